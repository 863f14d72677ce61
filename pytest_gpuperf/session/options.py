"""Declaring the flags and config keys, and resolving the settings for the whole run."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

import pytest

from .. import settings
from ..errors import GpuperfError, suggest
from ..render import FORMATS
from ..settings import TABLE, Given, Settings

_NEED_ON = (
    "--gpuperf-strict",
    "--gpuperf-unsettled",
    *(f"--gpuperf-{name}" for name in FORMATS),
    "--gpuperf-report-dir",
)
_EVERYDAY = ("tolerance", "fail_on", "device", "baselines")
_RESOLVED = pytest.StashKey[Settings]()
_NOTICES = pytest.StashKey[list[str]]()
IN_HELPER = pytest.StashKey[bool]()
ALL_SETTLED = pytest.StashKey[bool]()
"""``--gpuperf-unsettled`` has left nothing to run, which is a pass."""
_PRISTINE = pytest.StashKey[tuple[dict[str, str], list[str]]]()


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpuperf", "GPU kernel benchmarks (gpuperf)").addoption
    add("--gpuperf", action="store_true", help="Time benchmarks and compare them with their baselines.")
    add("--gpuperf-count", action="store_true", help="Count and judge work, and time nothing. Implies --gpuperf.")
    add("--gpuperf-update", action="store_true", help="Record the results as baselines. Implies --gpuperf.")
    add("--gpuperf-against", metavar="REF", help="Compare time and results with this git ref's. Implies --gpuperf.")
    add("--gpuperf-target", metavar="NAME", help="Count as on this NVIDIA card, such as h200, with none present.")
    add("--gpuperf-kernel", action="append", metavar="GLOB", help="Keep only these kernels. Repeat, or use commas.")
    add("--gpuperf-strict", action="store_true", help="Also fail on whatever was not compared.")
    for name, (_, text) in FORMATS.items():
        add(f"--gpuperf-{name}", metavar="PATH", help=text)
    more = parser.getgroup("gpuperf-more", "More of gpuperf").addoption
    more("--gpuperf-unsettled", metavar="PATH", help="Keep only the benchmarks that this run file has not cleared.")
    more("--gpuperf-trace", action="store_true", help="Time nothing; one warmed call in an NVTX range, for Nsight.")
    # Native TOML tables are typed, and only pytest 9.2 and later let a key take either a number or text.
    kind: Any = (str | int | float | bool) if pytest.version_tuple[:2] >= (9, 2) else "string"
    for setting in TABLE.values():
        text = f"{setting.help}. Default: {setting.shown}."
        metavar = setting.name.split("_")[-1].upper()
        add_to_group = add if setting.name in _EVERYDAY else more
        add_to_group(setting.flag, dest=setting.key, metavar=metavar, help=text.replace("%", "%%"))
        parser.addini(setting.key, text, type=kind, default=None)


def pristine(config: pytest.Config) -> tuple[dict[str, str], list[str]]:
    """The environment and import path from before any conftest changed them: the old commit has its own conftest."""
    return config.stash.setdefault(_PRISTINE, (dict(os.environ), [os.path.abspath(entry) for entry in sys.path]))


def is_on(config: pytest.Config) -> bool:
    """A helper process measures for its parent, and judges and writes nothing."""
    return IN_HELPER not in config.stash and asks_for_timing(config.option)


def asks_for_timing(flags: object) -> bool:
    given = vars(flags).get
    switches = ("gpuperf", "gpuperf_count", "gpuperf_update", "gpuperf_trace")
    return any(given(name) is not None for name in ("gpuperf_against", "gpuperf_target")) or any(map(given, switches))


def idle_flags(config: pytest.Config) -> list[str]:
    """Flags that promise a comparison or a file, given while the plugin is off."""
    return [] if is_on(config) else [flag for flag in _NEED_ON if config.getoption(flag)]


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except GpuperfError as error:
        raise pytest.UsageError(f"gpuperf: {error}") from None


@contextlib.contextmanager
def as_failure() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except GpuperfError as error:
        raise pytest.fail.Exception(f"gpuperf: {error}", pytrace=False) from None


@contextlib.contextmanager
def refusing(config: pytest.Config, items: list[pytest.Item]) -> Iterator[None]:
    """For bad input found at collection. An xdist worker that raised would crash, so it has the controller raise."""
    with as_usage_error():
        try:
            yield
        except GpuperfError as error:
            if not hasattr(config, "workeroutput"):
                raise
            config.workeroutput["gpuperf_refusal"] = str(error)
            items.clear()


def notices(config: pytest.Config) -> list[str]:
    """Lines for the end of the run, whether the plugin is on or off."""
    lines = config.stash.setdefault(_NOTICES, [])
    getattr(config, "workeroutput", {})["gpuperf_notices"] = lines
    return lines


def take_from_worker(config: pytest.Config, output: dict[str, Any]) -> None:
    """Under xdist only the workers collect."""
    notices(config).extend(output.get("gpuperf_notices", ()))
    config.stash[ALL_SETTLED] = output.get("gpuperf_all_settled", False)
    if refusal := output.get("gpuperf_refusal"):
        raise pytest.UsageError(f"gpuperf: {refusal}")


def resolve(config: pytest.Config) -> Settings:
    """While the plugin is off, only ``device`` counts."""
    if _RESOLVED not in config.stash:
        on = is_on(config)
        only = TABLE if on else {"device": TABLE["device"]}
        given = {s: config.getoption(s.key) for s in only.values()}
        flags = {s.name: Given(value, s.flag) for s, value in given.items() if value is not None and (on or value)}
        if on:
            _refuse_unknown(config)
        from_file = settings.from_config(functools.partial(_configured, config), config.inipath, only)
        config.stash[_RESOLVED] = settings.resolve(from_file, flags, only)
    return config.stash[_RESOLVED]


def _overrides(config: pytest.Config) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in config.getoption("override_ini") or ())


def _configured(config: pytest.Config, key: str) -> object:
    overrides = _overrides(config)  # pytest 8 leaves out of getini an -o in addopts, which the gpuperf command obeys.
    try:
        return overrides[key] if key in overrides else config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise GpuperfError(f"{error}. Write it as one quoted string") from None


def _refuse_unknown(config: pytest.Config) -> None:
    # pytest only warns of an unknown key, and has no public list of those in the file.
    in_file = getattr(config, "_inicfg" if hasattr(config, "_inicfg") else "inicfg", ())
    keys = (*in_file, *_overrides(config))
    ours = [setting.key for setting in TABLE.values()]  # A bad value of one of these is reported as it is read.
    unknown = [key for key in keys if key.lower().startswith("gpuperf") and not (key in ours or _declared(config, key))]
    where = config.inipath or "-o"
    settings.refuse_misspelt(unknown, where)
    for key in unknown:
        if key.startswith("gpuperf_"):
            raise GpuperfError(f"unknown config key {key!r} in {where}: {suggest(key, ours)}")


def _declared(config: pytest.Config, key: str) -> bool:
    try:
        config.getini(key)
    except ValueError:
        return False
    return True
