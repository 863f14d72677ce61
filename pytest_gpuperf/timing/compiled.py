"""What ``torch.compile`` has done. Nothing here imports it: a process that has not, has compiled nothing."""

import contextlib
import cProfile
import re
import sys
import types
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

MAX_BREAKS = 8
MAX_LENGTH = 160


def _counted(kind: str) -> Mapping[str, int]:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return counters.get(kind, {})  # type: ignore[no-any-return]


def graphs() -> int:
    return _counted("stats").get("unique_graphs", 0)


def breaks() -> Counter[str]:
    """By Dynamo's heading and explanation, which do not change with a line's number."""
    found = Counter[str]()
    # A branch on a tensor's value, in the compiled function's own frame, is filed under what is not implemented.
    branches = {key: count for key, count in _counted("unimplemented").items() if "branch" in str(key).lower()}
    for message, count in {**branches, **_counted("graph_break")}.items():
        heading, *rest = (line.strip() for line in str(message).strip().splitlines() or [""])
        why = [line.removeprefix("Explanation: ") for line in rest if line.startswith("Explanation: ")]
        found[re.sub(r"( at)? 0x[0-9a-f]+", "", ": ".join([heading, *why[:1]]))[:MAX_LENGTH]] += count
    return found


def limits_hit() -> int:
    counts = _counted("unimplemented").items()
    return sum(count for message, count in counts if re.search("limit (exceeded|reached)", str(message)))


def awaits_backward() -> bool:
    """Whether ``mode="reduce-overhead"`` will replay no graph for as long as its latest outputs are alive."""
    local = getattr(sys.modules.get("torch._inductor.cudagraph_trees"), "local", None)
    managers = (each.tree_manager for each in getattr(local, "tree_manager_containers", {}).values())
    return any(getattr(each, "running_forwards_with_pending_backwards", False) for each in managers)


def _profiled(call: Callable[[], object]) -> dict[types.CodeType, list[Any]]:
    """What each function called. Nothing, while another profiler is at work."""
    profile = cProfile.Profile(builtins=False)
    with contextlib.ExitStack() as stack:
        if sys.getprofile() is None:
            with contextlib.suppress(ValueError):
                stack.enter_context(profile)
        call()
    rows: list[Any] = [row for row in profile.getstats() if isinstance(row.code, types.CodeType)]
    return {row.code: [each.code for each in row.calls or ()] for row in rows}


def code_run_by(call: Callable[[], object]) -> list[types.CodeType]:
    return list(_profiled(call))


def run_eagerly(call: Callable[[], object]) -> list[str]:
    """The functions that have compiled versions, and whose own code ran all the same inside a compiled call."""
    frames = sys.modules["torch._dynamo.eval_frame"]
    callees = _profiled(call)
    inside = [code for code in callees if code.co_filename == frames.__file__]
    seen = set(inside)
    for code in inside:
        fresh = {each for each in callees[code] if each in callees} - seen
        inside += fresh
        seen |= fresh
    return sorted({code.co_name for code in inside if frames._debug_get_cache_entry_list(code)})


def may_reuse_outputs() -> bool:
    """Inductor's CUDA graphs hand out tensors that look fresh, and take their memory back at the next call."""
    return "torch._inductor.cudagraph_trees" in sys.modules
