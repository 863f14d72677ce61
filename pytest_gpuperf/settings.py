"""The settings table. Keywords, flags, environment variables, config keys and the docs all derive from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from . import values
from .errors import GpuperfError, nearest, suggest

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
_MS = values.milliseconds(zero=False)
_MS_OR_ZERO = values.milliseconds(zero=True)
CI_COMMITS = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT")
_COUNT = values.count(least=0)
_CONFIRM = values.choice("auto", "race", "rerun", "off")


def _setting(default: object, parse: Callable[[object], object], shown: str, help: str, *, run: bool = False) -> Any:
    return field(default=default, metadata={"parse": parse, "shown": shown, "help": help, "whole_run": run})


class Given(NamedTuple):
    value: Any
    source: str


Layer = Mapping[str, Given]
"""What one source gives, by setting."""


@dataclass(frozen=True, repr=False, eq=False)
class Timing:
    """The settings that timers and the sampler see. Helper processes are sent these, and no others."""

    warmup_ms: float | None = _setting(None, _MS_OR_ZERO, "automatic", "Warm up for this long after the first call")
    warmup_iters: int | None = _setting(None, _COUNT, "automatic", "Warm up for this many calls, the first included")
    max_ms: float | None = _setting(
        None, _MS, "100, stretched to 2000 for five samples", "Stop sampling after this long"
    )
    max_iters: int | None = _setting(None, values.count(least=1), "none", "Stop sampling after this many calls")
    tolerance: float = _setting(0.05, values.fraction, "5%", "The slowdown that is allowed, as 2.5% or 0.025")
    method: str = _setting(
        "auto", values.text, "auto", "wall, events, graph, profiler, or a hook's. auto is events on CUDA, else wall"
    )
    l2: str | None = _setting(
        None,
        values.choice("cold", "clean", "warm"),
        "cold for events and profiler, else warm",
        "Before each call, cold overwrites the L2 cache, clean empties it by reading, and warm leaves it",
    )


@dataclass(frozen=True, repr=False, eq=False)
class Settings(Timing):
    """Resolved values. Tolerances are fractions, and the budget is in seconds."""

    budget: float | None = _setting(None, values.duration, "none", "An absolute limit such as 500us; needs no baseline")
    work_tolerance: float = _setting(0.05, values.fraction, "5%", "The growth in weighted work that is allowed")
    memory_tolerance: float = _setting(0.1, values.fraction, "10%", "The growth in peak memory that is allowed")
    launch_tolerance: float | None = _setting(
        None, values.fraction, "off", "The growth in the host's time to launch that is allowed. Needs a race"
    )
    fail_on: frozenset[str] = _setting(
        frozenset({"slower"}),
        values.failures,
        "slower",
        "What fails, comma-separated: verdicts, unmeasured, gone, inherited, allowed, note codes; none only reports",
    )
    confirm: str = _setting(
        "auto",
        _CONFIRM,
        "auto",
        "auto confirms what is in doubt; race races everything; rerun suits tests with side effects; off",
    )
    race_timeout: float = _setting(
        120.0, values.duration, "120s", "How long a helper process may take to reach the measurement"
    )
    ranks: str = _setting(
        "auto",
        values.choice("auto", "together", "alone"),
        "auto",
        "Whether the ranks of a process group measure in step. auto does so if the function communicates",
    )
    rank_timeout: float = _setting(120.0, values.duration, "120s", "How long a rank may keep a measurement waiting")
    report_dir: str | None = _setting(None, values.text, "off", "A folder or fsspec URL. Switches iteration reports on")
    report_interval: int | None = _setting(None, values.count(least=1), "none", "Report every nth iteration")
    report_start: int | None = _setting(None, _COUNT, "0", "The first iteration to report")
    report_end: int | None = _setting(None, values.count(least=-1), "-1", "The last iteration to report; -1 is no end")
    report_probability: float | None = _setting(None, values.probability, "none", "Report iterations at random")
    report_seed: int = _setting(0, _COUNT, "0", "Seeds report_probability")
    report_limit: int = _setting(
        1000, values.count(least=1), "1000", "The most config files, and runtime records, for one measurement"
    )
    build_command: str | None = _setting(
        None, values.text, "none", "A shell command that builds an exported commit in place, for a race", run=True
    )
    race_python: str | None = _setting(
        None, values.text, "this one", "The old side's interpreter. A relative path is under the export", run=True
    )
    race_caches: tuple[str, ...] = _setting(
        (),
        values.variables,
        "none",
        "More variables that name a compile cache, for each side to have its own",
        run=True,
    )
    race_writable: tuple[str, ...] = _setting(
        (),
        values.folders,
        "none",
        "More folders that helper processes and builds may write to, comma-separated. / leaves them unconfined",
        run=True,
    )
    confirm_budget: float = _setting(
        900.0, values.duration, "900s", "The most time that a run spends on confirming", run=True
    )
    device: str = _setting(
        "auto", values.text, "auto", "A torch device such as cuda:1. auto is an accelerator, else the CPU", run=True
    )
    device_key: str | None = _setting(None, values.file_name, "from the hardware", "Names the baseline file", run=True)
    baselines: str = _setting(
        "baselines", values.text, "baselines", "A folder under the rootdir, or a history's folder or git URL", run=True
    )
    commit: str | None = _setting(
        None,
        values.commit,
        "from the variables of CI",
        "Names the commit if there is no git",
        run=True,
    )
    main_branch: str | None = _setting(
        None,
        values.text,
        "the pull request's target, origin's default, main or master",
        "The branch that changes are merged into",
        run=True,
    )
    run_prefix: str | None = _setting(None, values.file_name, "none", "Put before the uuid in the run id", run=True)
    sources: Mapping[str, str] = field(default_factory=dict)
    """Where each value that is not a default came from."""

    def overlay(self, layer: Layer) -> Settings:
        """Return these settings with parsed values from a source of higher precedence."""
        if not layer:
            return self
        unset = TUNABLEOP if layer.keys() & TUNABLEOP.keys() else {}  # The warmup limits travel as a pair.
        sources = {name: source for name, source in self.sources.items() if name not in unset}
        sources |= {name: given.source for name, given in layer.items()}
        changes: dict[str, Any] = dict.fromkeys(unset) | {name: given.value for name, given in layer.items()}
        return replace(self, sources=sources, **changes)

    def timing(self, **changes: Any) -> Timing:
        return Timing(**{spec.name: getattr(self, spec.name) for spec in fields(Timing)} | changes)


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


TABLE = {spec.name: Setting(spec.name, **spec.metadata) for spec in fields(Settings) if spec.metadata}


def checked(parse: Callable[[object], Any], name: str, value: object, source: str) -> Any:
    """Parse one value, or refuse it with its name, its source and the valid form."""
    try:
        return parse(value)
    except ValueError as error:
        raise GpuperfError(f"bad {name} {value!r} from {source}: {error}") from None


def resolve(config: Layer, flags: Layer, only: Collection[str] = TABLE) -> Settings:
    """The order of precedence, lowest first, for the plugin, the commands and ``TBEReporter``. Markers come on top."""
    resolved = Settings()
    variables = _variables({name: setting.variable for name, setting in TABLE.items()})
    for layer in (_of_ci(), _fbgemm(), _tunableop(only), config, variables, flags):
        resolved = resolved.overlay(_parsed({name: given for name, given in layer.items() if name in only}))
    return resolved


def _parsed(layer: Layer) -> Layer:
    return {name: Given(checked(TABLE[name].parse, name, *given), given.source) for name, given in layer.items()}


def from_config(get: Callable[[str], object], file: Path | None, only: Iterable[str]) -> Layer:
    where = file.name if file else "the configuration"
    found = ((name, TABLE[name].key, get(TABLE[name].key)) for name in only)
    return {name: Given(value, f"{key} in {where}") for name, key, value in found if value not in (None, "")}


def from_keywords(keywords: Mapping[str, object], source: str, others: Iterable[str] = ()) -> Layer:
    """Parse marker or ``measure()`` keywords. ``others`` are the source's own keywords, offered as suggestions."""
    for name in keywords:
        if (setting := TABLE.get(name)) is None:
            valid = [*others, *(s.name for s in TABLE.values() if not s.whole_run)]
            raise GpuperfError(f"unknown keyword {name!r} in {source}: {suggest(name, valid, most=len(valid))}")
        if setting.whole_run:
            ways = f"{setting.flag}, {setting.variable} or the config key {setting.key}"
            raise GpuperfError(f"{name!r} in {source} applies to the whole run: set it with {ways}")
    return _parsed({name: Given(value, source) for name, value in keywords.items() if value is not None})


def refuse_misspelt(keys: Iterable[str], file: object, only: Collection[str] = TABLE) -> None:
    """Refuse config keys and variables that nearly name a setting. A project may have others of its own."""
    for key in keys:
        if (meant := _meant(key, only)) and key != meant.key:
            raise GpuperfError(f"unknown config key {key!r} in {file}: did you mean {meant.key!r}?")
    for name in os.environ:
        if name.startswith("GPUPERF_") and (meant := _meant(name, only)) and name != meant.variable:
            raise GpuperfError(f"unknown environment variable {name}: did you mean {meant.variable}?")


def _meant(word: str, only: Collection[str]) -> Setting | None:
    prefix, _, name = word.lower().replace("-", "_").partition("_")
    match = nearest(name, TABLE, 0.8) if prefix == "gpuperf" else None
    return TABLE[match] if match and match in only else None


def _variables(names: Mapping[str, str]) -> dict[str, Given]:
    """An empty variable is unset, as CI templates leave them so."""
    return {name: Given(os.environ[key], key) for name, key in names.items() if os.environ.get(key, "").strip()}


def _tunableop(only: Collection[str]) -> Layer:
    """There, zero and below mean unset."""
    layer = _variables(TUNABLEOP)
    return {name: given for name, given in layer.items() if name in only and checked(values.number, name, *given) > 0}


def _of_ci() -> Layer:
    """Buildkite may give a word such as HEAD, which names nothing here."""
    names = (name for name in CI_COMMITS if values.COMMIT.fullmatch(os.environ.get(name, "")))
    return _variables({"commit": next(names, "")})


def _fbgemm() -> Layer:
    layer = _variables(FBGEMM)
    prefix = os.environ.get("FBGEMM_REPORT_INPUT_PARAMS_PATH_PREFIX", "").strip("/")
    if prefix and (bucket := layer.get("report_dir")):
        layer["report_dir"] = Given(f"{bucket.value.strip().removesuffix('/')}/{prefix}", bucket.source)
    return layer
