"""The ``gpuperf`` marker: reading it, giving it to every benchmark, and choosing tests by it."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import pytest

from .. import secrets, settings, values
from ..errors import GpuperfError, suggest
from . import options

if TYPE_CHECKING:
    import torch

    from ..devices.cpu import Device
    from ..timing.methods import Plan

_DEVICE_TYPE = values.choice("cuda", "cpu", "xpu", "mps", "hpu", "mtia", "npu", "xla")
_KEYWORDS = {"kernel": values.text, "requires": _DEVICE_TYPE}


class Marked(NamedTuple):
    kernel: str
    requires: str | None
    layers: tuple[settings.Layer, ...]
    """Parsed settings from the module's, the class's and the test's markers, in rising precedence."""


_MARKED = pytest.StashKey[Marked]()
DEVICE = pytest.StashKey["torch.device"]()
_PUBLIC = pytest.StashKey[dict[str, str]]()
NAMES = pytest.StashKey[set[str | None]]()
"""Those of the measurements that a test has made so far."""


def is_benchmark(item: pytest.Item) -> bool:
    """pytest-benchmark's tests count while the plugin is on, or when benchmarks are being chosen."""
    names = getattr(item, "fixturenames", ())
    if "gpuperf" in names or "benchmark" not in names:
        return "gpuperf" in names
    config = item.config
    # Not always, since -k would then match the marker's name.
    is_choosing = "gpuperf" in (config.getoption("markexpr") or "") or config.getoption("gpuperf_kernel")
    return bool(is_choosing or options.is_on(config) or options.IN_HELPER in config.stash)


def plain_id(config: pytest.Config, nodeid: str) -> str:
    """A node id without the ``@group`` that xdist's loadgroup adds, and without secrets."""
    grouped = config.getoption("loadgroup", False) or config.getoption("dist", None) == "loadgroup"
    return public(config, re.sub(r"@[^\]:]*$", "", nodeid) if grouped else nodeid)


def public(config: pytest.Config, name: str) -> str:
    """The first answer stands, so that no id changes during a run."""
    found = config.stash.setdefault(_PUBLIC, {})
    if name not in found:
        found[name] = secrets.in_name(name, secrets.known())
    return found[name]


def with_tests(ids: Iterable[str]) -> set[str]:
    """Results' ids, and all that could be those of their tests."""
    return {key.rsplit("::", cut)[0] for key in ids for cut in range(key.count("::"))}


def marked(item: pytest.Item) -> Marked:
    if _MARKED not in item.stash:
        source = f"the gpuperf marker of {item.nodeid}"
        own = {"kernel": getattr(item, "originalname", item.name).removeprefix("test_")}
        layers = []
        for marker in reversed(list(item.iter_markers("gpuperf"))):
            if marker.args:
                raise GpuperfError(f"{source} takes keywords only: write kernel={marker.args[0]!r}")
            given = dict(marker.kwargs)
            for name, parse in _KEYWORDS.items():
                if (value := given.pop(name, None)) is not None:
                    own[name] = settings.checked(parse, name, value, source)
            layers.append(settings.from_keywords(given, source, others=_KEYWORDS))
        item.stash[_MARKED] = Marked(own["kernel"], own.get("requires"), tuple(layers))
    return item.stash[_MARKED]


def mark(items: list[pytest.Item]) -> None:
    """Check every marker, and make ``-m gpuperf`` and ``-m "gpuperf(kernel='x')"`` find every benchmark."""
    for item in items:
        markers = list(item.iter_markers("gpuperf"))
        if markers or is_benchmark(item):
            kernel = marked(item).kernel
            if not any(marker.kwargs.get("kernel") == kernel for marker in markers):
                item.add_marker(pytest.mark.gpuperf(kernel=kernel))


def keep_kernels(config: pytest.Config, items: list[pytest.Item]) -> None:
    given = config.getoption("gpuperf_kernel")
    if not given:
        return
    kernels = {item: item.stash[_MARKED].kernel for item in items if _MARKED in item.stash}
    names = set(kernels.values())
    wanted: set[str] = set()
    for pattern in [part.strip() for text in given for part in text.split(",") if part.strip()] or given:
        matches = {name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)}
        if not matches:
            advice = suggest(pattern, sorted(names)) if names else "no benchmark was collected"
            raise GpuperfError(f"--gpuperf-kernel={pattern!r} matches no kernel: {advice}")
        wanted |= matches
    config.hook.pytest_deselected(items=[item for item in items if kernels.get(item) not in wanted])
    items[:] = [item for item in items if kernels.get(item) in wanted]


def device(config: pytest.Config) -> torch.device:
    if DEVICE not in config.stash:
        from ..devices.choice import resolve

        chosen = options.resolve(config)
        worker = getattr(config, "workerinput", {}).get("workerid", "") if options.is_on(config) else ""
        try:
            config.stash[DEVICE] = resolve(chosen.device, int(re.sub(r"\D", "", worker) or 0))
        except GpuperfError as error:
            raise GpuperfError(f"{error} (set by {chosen.sources.get('device', 'default')})") from None
    return config.stash[DEVICE]


def plan(config: pytest.Config, timing: settings.Timing, on: Device) -> Plan:
    from ..timing.methods import choose

    try:
        hook = config.hook.pytest_gpuperf_timer
        return choose(timing, on, lambda name: hook(config=config, method=name, device=on.torch))
    except GpuperfError as error:
        source = getattr(timing, "sources", {}).get("method", "the parent run")
        raise GpuperfError(f"bad method {timing.method!r} from {source}: {error}") from None


def set_up(item: pytest.Item) -> None:
    item.stash[NAMES] = set()
    requires = item.stash[_MARKED].requires if _MARKED in item.stash else None
    if requires and device(item.config).type != requires:
        item.add_marker(pytest.mark.skip(reason=f"requires {requires}"))
