"""What ``torch.compile`` has done. Nothing here imports it: a process that has not, has compiled nothing."""

import contextlib
import cProfile
import re
import sys
import types
from collections import Counter
from collections.abc import Callable, Mapping

MAX_BREAKS, MAX_LENGTH = 8, 160


def _counted(kind: str) -> Mapping[str, int]:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return counters.get(kind, {})  # type: ignore[no-any-return]


def graphs() -> int:
    return _counted("stats").get("unique_graphs", 0)


def breaks() -> Counter[str]:
    """By Dynamo's heading and explanation, which do not change with a line's number."""
    found = Counter[str]()
    for message, count in _counted("graph_break").items():
        heading, *rest = (line.strip() for line in str(message).strip().splitlines() or [""])
        why = [line.removeprefix("Explanation: ") for line in rest if line.startswith("Explanation: ")]
        found[re.sub(r"( at)? 0x[0-9a-f]+", "", ": ".join([heading, *why[:1]]))[:MAX_LENGTH]] += count
    return found


def has_hit_limit() -> bool:
    return any(re.search("limit (exceeded|reached)", str(message)) for message in _counted("unimplemented"))


def code_run_by(call: Callable[[], object]) -> list[types.CodeType]:
    """Nothing, while another profiler is at work."""
    profile = cProfile.Profile(builtins=False)
    if sys.getprofile() is None:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(ValueError):
                stack.enter_context(profile)
            call()
    return [row.code for row in profile.getstats() if isinstance(row.code, types.CodeType)]


def run_eagerly(call: Callable[[], object]) -> list[str]:
    """The functions that have compiled versions, and whose own code ran all the same inside a compiled call."""
    frames, codes = sys.modules["torch._dynamo.eval_frame"], code_run_by(call)
    if not any(code.co_filename == frames.__file__ for code in codes):
        return []
    return sorted({code.co_name for code in codes if frames._debug_get_cache_entry_list(code)})
