"""What is fixed for a whole run: settings, device, baselines and identity. Bad input is found here, up front."""

import contextlib
import functools
import os
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

import pytest

from .. import clock, settings, values
from ..devices.choice import open_device
from ..devices.targets import library
from ..errors import GpuperfError
from ..gate import count_entries
from ..history import lookup
from ..provenance.copies import Copies
from ..provenance.folder import Folder
from ..provenance.git import GitError
from ..provenance.repo import Repo
from ..records import new_run_id
from ..render import FORMATS, renderer
from ..render.hints import Hints
from ..reports.schedule import Schedule
from ..reports.sink import Sink
from ..settings import Settings
from ..store import hardware, runs, writing
from ..store.baselines import Baselines
from ..store.location import Location
from . import options, selection
from .branch import Branch


class Context:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._from_controller = getattr(config, "workerinput", {})
        self.settings = options.resolve(config)
        self.update: bool = config.getoption("gpuperf_update")
        self.strict: bool = config.getoption("gpuperf_strict")
        self.trace: bool = config.getoption("gpuperf_trace")
        self.device = open_device(selection.device(config))
        if config.getoption("gpuperf_target") is not None and not self.device.target:
            raise GpuperfError(_why_no_target(self.settings))
        self.count = bool(config.getoption("gpuperf_count") or self.device.target)
        if self.trace and (self.update or self.strict or self.count):
            others = "--gpuperf-update or --gpuperf-strict or --gpuperf-count or --gpuperf-target"
            raise GpuperfError(f"--gpuperf-trace times nothing, so cannot go with {others}")
        if not self.count:
            _check_clock()
        self.outputs = {name: path for name in FORMATS if (path := self._output(f"--gpuperf-{name}"))}
        for name in self.outputs:
            renderer(name)  # It may need an extra.
        self._usual_key = self.device_key()
        self.counts_info = count_entries.device(self.device.torch.type)
        if self.device.target:
            self.counts_info = count_entries.target(self.device.target, self.device.name)
        self.device_info = self.counts_info if self.count else self.device.info(self._usual_key)
        self.versions = self.device.versions()
        self._open_project()
        self.against = self._resolve_against(config.getoption("gpuperf_against"))
        python = Path(self.settings.race_python or "").expanduser()
        if python.is_absolute() and not (python.is_file() and os.access(python, os.X_OK)):
            raise GpuperfError(f"race_python {python} from {self.settings.sources['race_python']} is not a program")
        self.location = Location.of(self.settings.baselines, config.rootpath)
        self._open_baselines()
        self.branch = Branch(config.rootpath, self.repo, self.settings.main_branch, self.baselines, self.against)
        self.branch.rename(self.counts)
        if self.update:
            writing.check_writable(self.baselines.path, self.settings.sources.get("baselines", "--gpuperf-update"))
        for path in self.outputs.values():
            stored = (self.baselines.path.resolve(), self.counts.path.resolve())
            if path.resolve() in stored and path.name != os.path.basename(os.devnull):
                raise GpuperfError(f"writing {path} would overwrite the baselines; use --gpuperf-update")
        self.run_id: str = self._from_controller.get("gpuperf_run_id") or new_run_id(self.settings.run_prefix)
        if self.settings.report_dir and not (self.trace or self.count):
            Schedule(self.settings)
            self.sink(self.settings).check(self.settings.sources["report_dir"])
        self.started = datetime.now(timezone.utc).isoformat(timespec="seconds")

    @functools.cached_property
    def cached_run(self) -> Path | None:
        cache = getattr(self.config, "cache", None)
        with contextlib.suppress(OSError):
            return cache and cache.mkdir("gpuperf") / Path(runs.IN_CACHE).name
        return None

    @functools.cached_property
    def hints(self) -> Hints | None:
        """None where there are no baselines to change."""
        saved = self.outputs.get("json")
        kept = saved if saved and not writing.is_stream(saved) else self.cached_run
        start, root, on_main = self.config.invocation_params.dir, self.config.rootpath, self.branch.on_main
        in_review = on_main is False or (on_main is None and bool(self.location.history))
        return None if self.against else Hints(self.location, start, self.run_id, kept, root, in_review)

    @property
    def baseline_file(self) -> Path:
        """Where the project keeps this device's baselines, whether or not this run uses them."""
        return self.baselines.path if self.location.history else self.location.file(self.device_info.key)

    @property
    def written(self) -> list[Path]:
        """The files and folders that runs write, which are no change to the project."""
        given = (self.config.getoption("xmlpath", None), self.settings.report_dir, self.location.history)
        bases = (self.config.invocation_params.dir, self.config.rootpath)
        return [*self.outputs.values(), *(base / name for name in filter(None, given) for base in bases)]

    @property
    def why_no_git(self) -> str:
        return self.git_error or f"{self.config.rootpath} is not in a git repository"

    def _open_project(self) -> None:
        self.repo: Repo | None = None
        self.commit, self.dirty = self.settings.commit, False
        self.git_error: str | None = None
        try:
            if repo := Repo.around(self.config.rootpath):
                self.commit, self.dirty, self.repo = repo.head, bool(repo.modified), repo
        except GitError as error:
            self.git_error = f"git failed: {error}"
        self.project = self.repo or Folder(self.config.rootpath)
        self.copies = Copies(self.project)

    def _open_baselines(self) -> None:
        """Under ``--gpuperf-count``, the run's own baselines are the counts."""
        self.baselines, self.baselines_shown = self._find_baselines(self.device_info.key)
        if hardware.differs(self.baselines.device, self.device_info):
            self.device_info = hardware.qualified(self.device_info)
            self.baselines, self.baselines_shown = self._find_baselines(self.device_info.key)
        self.counts = self.baselines
        if not self.count:
            try:
                self.counts = self._find_baselines(self.counts_info.key)[0]
            except lookup.OutOfReach:  # Times can be gated without them.
                self.counts = Baselines.of(None, "")

    def _find_baselines(self, key: str) -> tuple[Baselines, str]:
        config = self.config
        # The controller's copy, so that a push in between cannot give xdist's workers different ones.
        if (text := self._from_controller.get("gpuperf_baselines", {}).get(key)) is not None:
            return Baselines.of(text.encode() or None, "the history"), ""
        if self.against or self.trace:
            against = self.against and f"against {config.getoption('gpuperf_against')} ({self.against[:7]})"
            return Baselines.of(None, ""), against or "no baselines"
        name = self.location.shown(config.invocation_params.dir)
        if self.location.history is None:
            path = self.location.file(key)
            shown = os.path.join(name, path.relative_to(str(self.location.folder)))
            return Baselines(path), shown if path.exists() else f"{shown} (not recorded yet)"
        if self.update:
            advice = "use gpuperf record or accept"
            raise GpuperfError(f"{name} is a history, which --gpuperf-update does not change; {advice}")
        if self.git_error:
            raise GpuperfError(f"baselines from {name} are chosen by commit, and {self.git_error}")
        if self.repo is None:
            return lookup.baselines_without_git(self.location.history, name, key, self.commit)
        return lookup.baselines_at_head(self.location.history, name, key, self.repo)

    def _resolve_against(self, ref: str | None) -> str | None:
        if ref is None:
            return None
        if self.update:
            raise GpuperfError("--gpuperf-against uses no baselines, so it cannot go with --gpuperf-update")
        if self.repo is None:
            raise GpuperfError(f"--gpuperf-against needs git, and {self.why_no_git}")
        if commit := self.repo.obtain(ref):
            return commit
        shallow = self.repo.shallow_ends
        fix = "this clone is shallow, so run `git fetch --unshallow`" if shallow else "check it, or fetch it"
        raise GpuperfError(f"--gpuperf-against={ref!r} is not a commit here; {fix}")

    def _output(self, flag: str) -> Path | None:
        given = self.config.getoption(flag)
        if given is None:
            return None
        path = self.config.invocation_params.dir / Path(given).expanduser()
        writing.check_writable(path, flag)
        return path

    def sink(self, resolved: Settings) -> Sink:
        """A relative ``report_dir`` is under the rootdir, unless it was given in the shell."""
        in_shell = resolved.sources["report_dir"].startswith(("--", "GPUPERF", "FBGEMM"))
        base = self.config.invocation_params.dir if in_shell else self.config.rootpath
        return Sink(str(resolved.report_dir), self.run_id, base)

    def device_key(self) -> str:
        if self.settings.device_key:
            return self.settings.device_key
        default = self.device.key
        key = self.config.hook.pytest_gpuperf_device_key(config=self.config, device=self.device.torch, default=default)
        return default if key is None else str(settings.checked(values.file_name, "device key", key, "its hook"))

    def settings_for(self, item: pytest.Item) -> Settings:
        return functools.reduce(Settings.overlay, selection.marked(item).layers, self.settings)

    def check(self, items: Iterable[pytest.Item]) -> None:
        """Check what needs the tests and their conftest files to have been loaded."""
        if (key := self.device_key()) != self._usual_key:
            advice = "move it to the top conftest.py"
            raise GpuperfError(f"pytest_gpuperf_device_key gave {key!r} only after collection began; {advice}")
        if self.count:
            return
        selection.plan(self.config, self.settings, self.device)
        for item in items:
            skipped = item.get_closest_marker("skip") or item.get_closest_marker("skipif")
            if not skipped and selection.marked(item).requires in (None, self.device.torch.type):
                selection.plan(self.config, self.settings_for(item), self.device)
                Schedule(self.settings_for(item))


def _why_no_target(given: Settings) -> str:
    if given.device == "cpu":
        return f"--gpuperf-target needs a CUDA device, and {given.sources['device']} names the CPU"
    if library.active():
        return "--gpuperf-target has lost its card; CUDA_VISIBLE_DEVICES must stay as it has set it"
    return "--gpuperf-target must be on the command line or in addopts, with the plugin installed or named by -p"


def _check_clock() -> None:
    began = clock.now()
    clock.sleep(0.001)
    if clock.now() == began:
        raise GpuperfError("the clock was frozen before this plugin was loaded, so nothing can be timed")
