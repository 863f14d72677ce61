"""What is fixed for a whole run: settings, device, baselines and identity. Bad input is found here, up front."""

from __future__ import annotations

import os
import shlex
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pytest

from .. import settings, values
from ..errors import GpuperfError, redacted
from ..history import access
from ..records import DeviceInfo
from ..reports.schedule import Schedule
from ..reports.sink import Sink
from ..settings import Settings
from ..store import writing
from ..store.baselines import Baselines
from ..store.git import GitError, Repo
from ..timing import methods
from ..timing.device import open_device
from . import options, selection, sourcing, workloads


class Context:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings, self.sources = options.resolve(config)
        self.update: bool = config.getoption("gpuperf_update")
        self.strict: bool = config.getoption("gpuperf_strict")
        self.trace: bool = config.getoption("gpuperf_trace")
        if self.trace and (self.update or self.strict):
            raise GpuperfError(
                "--gpuperf-trace times nothing, so it cannot go with --gpuperf-update or --gpuperf-strict"
            )
        self.json_path = self._output("--gpuperf-json")
        self.markdown_path = self._output("--gpuperf-markdown")
        self.device = open_device(selection.device(config))
        self.device_info = DeviceInfo(self.device_key(), self.device.name, self.device.facts())
        self.versions = self.device.versions()
        self.repo = Repo.around(config.rootpath)
        try:
            self.commit, self.dirty = (self.repo.head, bool(self.repo.modified)) if self.repo else (None, False)
        except GitError:
            self.repo, self.commit, self.dirty = None, None, False
        self.against = self._resolve_against(config.getoption("gpuperf_against"))
        self.source = self._find_baselines()
        self.baselines = self.source.entries
        if self.update:
            writing.check_writable(self.baselines.path, self.sources.get("baselines", "--gpuperf-update"))
        for path in filter(None, (self.json_path, self.markdown_path)):
            if path.resolve() == self.baselines.path.resolve() and path.name != os.path.basename(os.devnull):
                raise GpuperfError(f"writing {path} would overwrite the baselines; use --gpuperf-update")
        fresh_id = "-".join(filter(None, (self.settings.run_prefix, str(uuid.uuid4()))))
        self.run_id: str = getattr(config, "workerinput", {}).get("gpuperf_run_id", fresh_id)
        if self.settings.report_dir and not self.trace:
            Schedule(self.settings)
            self.sink(self.settings).check(self.sources["report_dir"])
        self.started = datetime.now(timezone.utc).isoformat(timespec="seconds")

    @property
    def advise(self) -> str | None:
        """The flags with which ``gpuperf accept`` reaches this run's baselines, or None if it has none."""
        if self.against or not self.source.shown:
            return None if self.against else ""
        setting = self.settings.baselines
        return f" --history={shlex.quote(redacted(setting))}" + " --push" * access.is_remote(
            setting, self.config.rootpath
        )

    def _find_baselines(self) -> sourcing.Source:
        # The controller's copy, so that a push in between cannot give xdist's workers different ones.
        if (text := getattr(self.config, "workerinput", {}).get("gpuperf_baselines")) is not None:
            return sourcing.Source(Baselines.of(text.encode() or None, "the history"))
        if self.against or self.trace:
            return sourcing.Source(Baselines.of(None, ""), "no baselines")
        setting, key = self.settings.baselines, self.device_info.key
        return sourcing.find(setting, self.config.rootpath, key, self.repo, update=self.update)

    def _resolve_against(self, ref: str | None) -> str | None:
        if ref is None:
            return None
        if self.update:
            raise GpuperfError("--gpuperf-against uses no baselines, so it cannot go with --gpuperf-update")
        if self.repo is None:
            raise GpuperfError(f"--gpuperf-against needs git, and {self.config.rootpath} is not in a git repository")
        if commit := self.repo.resolve(ref):
            return commit
        fix = (
            "this clone is shallow, so run `git fetch --unshallow`"
            if self.repo.shallow_ends
            else "check it, or fetch it"
        )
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
        source = self.sources.get("report_dir", "") if resolved.report_dir == self.settings.report_dir else ""
        base = (
            self.config.invocation_params.dir
            if source.startswith(("--", "GPUPERF", "FBGEMM"))
            else self.config.rootpath
        )
        return Sink(str(resolved.report_dir), self.run_id, base)

    def device_key(self) -> str:
        if self.settings.device_key:
            return self.settings.device_key
        default = self.device.key
        key = self.config.hook.pytest_gpuperf_device_key(config=self.config, device=self.device.torch, default=default)
        return default if key is None else str(settings.checked(values.file_name, "device key", key, "its hook"))

    def settings_for(self, item: pytest.Item, given: Mapping[str, Any] | None = None) -> Settings:
        resolved = self.settings
        for layer in (*selection.marked(item).layers, given or {}):
            resolved = resolved.overlay(layer)
        return resolved

    def method(self, resolved: Settings, source: str) -> methods.Method:
        try:
            return methods.choose(resolved, self.device, workloads.timer_lookup(self.config, self.device))
        except GpuperfError as error:
            origin = self.sources["method"] if resolved.method == self.settings.method else source
            raise GpuperfError(f"bad method {resolved.method!r} from {origin}: {error}") from None

    def check(self, items: Iterable[pytest.Item]) -> None:
        """Check what needs the tests and their conftest files to have been loaded."""
        if (key := self.device_key()) != self.device_info.key:
            raise GpuperfError(
                f"pytest_gpuperf_device_key gave {key!r} only after collection began; move it to the top conftest.py"
            )
        self.method(self.settings, "")
        for item in items:
            skipped = item.get_closest_marker("skip") or item.get_closest_marker("skipif")
            if not skipped and selection.marked(item).requires in (None, self.device.torch.type):
                self.method(self.settings_for(item), f"the gpuperf marker of {item.nodeid}")
                Schedule(self.settings_for(item))

    def shown(self, path: Path) -> str:
        start = self.config.invocation_params.dir
        return str(path.relative_to(start) if path.is_relative_to(start) else path)
