"""The settings table. Keywords, flags, environment variables, config keys and the docs all derive from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from . import values
from .errors import GpuperfError, nearest, redacted, suggest

METHODS = ("auto", "wall", "events", "graph", "profiler")
TUNABLEOP = {
    "warmup_ms": "PYTORCH_TUNABLEOP_MAX_WARMUP_DURATION_MS",
    "warmup_iters": "PYTORCH_TUNABLEOP_MAX_WARMUP_ITERATIONS",
}
FBGEMM = {
    "report_interval": "FBGEMM_REPORT_INPUT_PARAMS_INTERVAL",
    "report_start": "FBGEMM_REPORT_INPUT_PARAMS_ITER_START",
    "report_end": "FBGEMM_REPORT_INPUT_PARAMS_ITER_END",
    "report_dir": "FBGEMM_REPORT_INPUT_PARAMS_BUCKET",
}


def _setting(default: object, parse: Callable[[object], object], shown: str, help: str, *, run: bool = False) -> Any:
    return field(default=default, metadata={"parse": parse, "shown": shown, "help": help, "whole_run": run})


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """Resolved values. Tolerances are fractions, and the budget is in seconds."""

    warmup_ms: float | None = _setting(
        None, values.milliseconds(zero=True), "automatic", "Warm up for this long after the first call"
    )
    warmup_iters: int | None = _setting(
        None, values.count(least=0), "automatic", "Warm up for this many calls, the first included"
    )
    max_ms: float | None = _setting(
        None,
        values.milliseconds(zero=False),
        "100, stretched to 2000 for five samples",
        "Stop sampling after this long",
    )
    max_iters: int | None = _setting(None, values.count(least=1), "none", "Stop sampling after this many calls")
    tolerance: float = _setting(0.05, values.fraction, "5%", "The slowdown that is allowed, as 2.5% or 0.025")
    budget: float | None = _setting(None, values.duration, "none", "An absolute limit such as 500us; needs no baseline")
    memory_tolerance: float = _setting(0.1, values.fraction, "10%", "The growth in peak device memory that is allowed")
    method: str = _setting(
        "auto", values.text, "auto", "wall, events, graph, profiler, or a hook's. auto is events on CUDA, else wall"
    )
    l2: str | None = _setting(
        None,
        values.choice("cold", "warm"),
        "cold for events and profiler, else warm",
        "cold flushes the L2 cache before each call; warm does not",
    )
    fail_on: frozenset[str] = _setting(
        frozenset({"slower"}),
        values.verdicts,
        "slower",
        "Verdicts that fail a test, comma-separated; none only reports",
    )
    confirm: str = _setting(
        "auto",
        values.choice("auto", "race", "rerun", "off"),
        "auto",
        "auto races suspects; race, everything; rerun suits tests with side effects; off",
    )
    race_timeout: float = _setting(
        120.0, values.duration, "120s", "How long a race worker may take to reach the measurement"
    )
    report_dir: str | None = _setting(None, values.text, "off", "A folder or fsspec URL. Switches iteration reports on")
    report_interval: int | None = _setting(None, values.count(least=1), "none", "Report every nth iteration")
    report_start: int | None = _setting(None, values.count(least=0), "0", "The first iteration to report")
    report_end: int | None = _setting(None, values.count(least=-1), "-1", "The last iteration to report; -1 is no end")
    report_probability: float | None = _setting(None, values.probability, "none", "Report iterations at random")
    report_seed: int = _setting(0, values.count(least=0), "0", "Seeds report_probability")
    report_limit: int = _setting(
        1000, values.count(least=1), "1000", "The most config files, and runtime records, for one measurement"
    )
    build_command: str | None = _setting(
        None, values.text, "none", "A shell command that builds an exported commit in place, for a race", run=True
    )
    device: str = _setting(
        "auto", values.text, "auto", "A torch device such as cuda:1. auto is an accelerator, else the CPU", run=True
    )
    device_key: str | None = _setting(None, values.file_name, "from the hardware", "Names the baseline file", run=True)
    baselines: str = _setting(
        "baselines", values.text, "baselines", "A folder under the rootdir, or a history's folder or git URL", run=True
    )
    run_prefix: str | None = _setting(None, values.file_name, "none", "Put before the uuid in the run id", run=True)

    def overlay(self, given: Mapping[str, Any]) -> Settings:
        """Return these settings with parsed values from a source of higher precedence."""
        if given.keys() & TUNABLEOP.keys():
            given = {**dict.fromkeys(TUNABLEOP), **given}  # The warmup limits travel as a pair.
        return replace(self, **given) if given else self

    def filled(self, defaults: Mapping[str, Any]) -> Settings:
        """Return these settings with ``defaults`` wherever no source has given a value."""
        taken = TUNABLEOP if (self.warmup_ms, self.warmup_iters) != (None, None) else ()
        unset = {
            name: value
            for name, value in defaults.items()
            if name not in taken and getattr(self, name) in (None, "auto")
        }
        return replace(self, **unset) if unset else self


class Setting(NamedTuple):
    name: str
    parse: Callable[[object], object]
    shown: str
    help: str
    whole_run: bool

    @property
    def flag(self) -> str:
        return "--gpuperf-" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "GPUPERF_" + self.name.upper()

    @property
    def key(self) -> str:
        return "gpuperf_" + self.name

    def read(self, value: object, source: str) -> object:
        return checked(self.parse, self.name, value, source)


TABLE = {spec.name: Setting(spec.name, **spec.metadata) for spec in fields(Settings)}


def checked(parse: Callable[[object], Any], name: str, value: object, source: str) -> Any:
    """Parse one value, or refuse it with its name, its source and the valid form."""
    try:
        return parse(value)
    except ValueError as error:
        raise GpuperfError(f"bad {name} {redacted(repr(value))} from {source}: {error}") from None


def from_keywords(keywords: Mapping[str, object], source: str, others: Iterable[str] = ()) -> dict[str, Any]:
    """Parse marker or ``measure()`` keywords. ``others`` are the source's own keywords, offered as suggestions."""
    given = {}
    for name, value in keywords.items():
        setting = TABLE.get(name)
        if setting is None:
            valid = [*others, *(s.name for s in TABLE.values() if not s.whole_run)]
            raise GpuperfError(f"unknown keyword {name!r} in {source}: {suggest(name, valid, most=len(valid))}")
        if setting.whole_run:
            raise GpuperfError(
                f"{name!r} in {source} applies to the whole run: "
                f"set it with {setting.flag}, {setting.variable} or the config key {setting.key}"
            )
        if value is not None:
            given[name] = setting.read(value, source)
    return given


def from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    """Parse ``GPUPERF_*``. An empty variable is unset, as CI templates leave them so."""
    known = {setting.variable: setting for setting in TABLE.values()}
    for name in environ:
        # Only near misses are refused: a project may have GPUPERF_ variables of its own.
        if name.startswith("GPUPERF_") and name not in known and (match := nearest(name[8:].lower(), TABLE, 0.8)):
            raise GpuperfError(f"unknown environment variable {name}: did you mean {TABLE[match].variable}?")
    return {s.name: s.read(environ[name], name) for name, s in known.items() if environ.get(name, "").strip()}


def from_tunableop(environ: Mapping[str, str]) -> dict[str, Any]:
    """Parse TunableOp's warmup variables, where zero and below mean unset."""
    return {
        name: TABLE[name].read(environ[variable], variable)
        for name, variable in TUNABLEOP.items()
        if environ.get(variable, "").strip() and checked(values.number, name, environ[variable], variable) > 0
    }


def from_fbgemm(environ: Mapping[str, str]) -> dict[str, Any]:
    given = {name: TABLE[name].read(environ[key], key) for name, key in FBGEMM.items() if environ.get(key, "").strip()}
    prefix = environ.get("FBGEMM_REPORT_INPUT_PARAMS_PATH_PREFIX", "").strip("/")
    if prefix and "report_dir" in given:
        given["report_dir"] = f"{str(given['report_dir']).removesuffix('/')}/{prefix}"
    return given
