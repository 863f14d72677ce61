"""Declaring the flags and config keys, and resolving the settings for the whole run."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pytest

from .. import settings
from ..errors import GpuperfError, suggest
from ..settings import TABLE, Setting, Settings


class Resolved(NamedTuple):
    settings: Settings
    sources: dict[str, str]
    """Where each setting that is not a default came from."""


_NEED_ON = ("--gpuperf-strict", "--gpuperf-json", "--gpuperf-markdown", "--gpuperf-report-dir")
_RESOLVED = pytest.StashKey[Resolved]()
IN_WORKER = pytest.StashKey[bool]()
_PRISTINE = pytest.StashKey[tuple[dict[str, str], list[str]]]()


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpuperf", "GPU kernel benchmarks (gpuperf)").addoption
    add("--gpuperf", action="store_true", help="Time benchmarks and compare them with their baselines.")
    add("--gpuperf-update", action="store_true", help="Record the results as baselines. Implies --gpuperf.")
    add("--gpuperf-against", metavar="REF", help="Race every benchmark against this git ref. Implies --gpuperf.")
    add("--gpuperf-strict", action="store_true", help="Also fail on new and incomparable, and if nothing was judged.")
    add("--gpuperf-kernel", action="append", metavar="GLOB", help="Keep only these kernels. Repeat, or use commas.")
    add("--gpuperf-json", metavar="PATH", help="Write the run file: every result with its samples.")
    add("--gpuperf-markdown", metavar="PATH", help="Write the summary as Markdown, for a job summary or a PR comment.")
    add(
        "--gpuperf-trace",
        action="store_true",
        help="Time nothing; make one warmed call in an NVTX range, for ncu or nsys.",
    )
    # Native TOML tables are typed, and only pytest 9.2 and later let a key take either a number or text.
    kind: Any = (str | int | float | bool) if pytest.version_tuple[:2] >= (9, 2) else "string"
    for setting in TABLE.values():
        text = f"{setting.help}. Default: {setting.shown}."
        add(setting.flag, dest=setting.key, metavar=setting.name.split("_")[-1].upper(), help=text.replace("%", "%%"))
        parser.addini(setting.key, text, type=kind, default=None)


def pristine(config: pytest.Config) -> tuple[dict[str, str], list[str]]:
    """The environment and import path from before any conftest changed them: the old commit has its own conftest."""
    return config.stash.setdefault(_PRISTINE, (dict(os.environ), [os.path.abspath(entry) for entry in sys.path]))


def is_on(config: pytest.Config) -> bool:
    if IN_WORKER in config.stash:
        return False  # A race worker measures for its parent, and judges and writes nothing.
    if config.getoption("gpuperf_against") is not None:
        return True
    return any(config.getoption(name) for name in ("gpuperf", "gpuperf_update", "gpuperf_trace"))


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


def raise_refusal(workeroutput: Mapping[str, object]) -> None:
    if refusal := workeroutput.get("gpuperf_refusal"):
        raise pytest.UsageError(f"gpuperf: {refusal}")


def resolve(config: pytest.Config) -> Resolved:
    if _RESOLVED not in config.stash:
        flags = {
            s.name: s.read(value, s.flag) for s in TABLE.values() if (value := config.getoption(s.key)) is not None
        }
        layers = [
            (settings.from_fbgemm(os.environ), settings.FBGEMM),
            (settings.from_tunableop(os.environ), settings.TUNABLEOP),
            (_from_config(config), {s.name: _config_source(config, s) for s in TABLE.values()}),
            (settings.from_environment(os.environ), {s.name: s.variable for s in TABLE.values()}),
            (flags, {s.name: s.flag for s in TABLE.values()}),
        ]
        resolved, sources = Settings(), dict[str, str]()
        for given, names in layers:
            resolved = resolved.overlay(given)
            if given.keys() & settings.TUNABLEOP.keys():
                sources = {name: source for name, source in sources.items() if name not in settings.TUNABLEOP}
            sources |= {name: names[name] for name in given}
        config.stash[_RESOLVED] = Resolved(resolved, sources)
    return config.stash[_RESOLVED]


def device_name(config: pytest.Config) -> tuple[str, str]:
    """The ``device`` setting and its source. It is the only setting that counts while the plugin is off."""
    setting = TABLE["device"]
    for value, source in (
        (config.getoption(setting.key), setting.flag),
        (os.environ.get(setting.variable, "").strip(), setting.variable),
        (config.getini(setting.key), _config_source(config, setting)),
    ):
        if value:
            return str(value).strip(), source
    return "auto", "default"


def _config_source(config: pytest.Config, setting: Setting) -> str:
    return f"{setting.key} in {config.inipath.name if config.inipath else 'the configuration'}"


def _from_config(config: pytest.Config) -> dict[str, Any]:
    keys = [setting.key for setting in TABLE.values()]
    # pytest only warns of an unknown key, and has no public list of those in the file.
    in_file = getattr(config, "_inicfg" if hasattr(config, "_inicfg") else "inicfg", ())
    for key in (*in_file, *(override.partition("=")[0] for override in config.getoption("override_ini") or ())):
        if key.startswith("gpuperf_") and key not in keys and not _declared(config, key):
            raise GpuperfError(f"unknown config key {key!r} in {config.inipath or '-o'}: {suggest(key, keys)}")
    given = {}
    for setting in TABLE.values():
        try:
            value = config.getini(setting.key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise GpuperfError(f"{error}. Write it as one quoted string") from None
        if value not in (None, ""):
            given[setting.name] = setting.read(value, _config_source(config, setting))
    return given


def _declared(config: pytest.Config, key: str) -> bool:
    try:
        config.getini(key)
    except ValueError:
        return False
    return True
