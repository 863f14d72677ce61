"""Which baselines a command changes: a folder, or a history's own."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from .. import settings, values
from ..errors import GpuperfError, redacted
from ..history import access
from ..history.layout import History
from ..records import DeviceInfo, Run
from ..store import baselines, runs, writing
from ..store.baselines import Baselines
from ..store.imported import UNKNOWN_DEVICE
from . import common
from .project import Project

T = TypeVar("T")


def declare(parser: argparse.ArgumentParser, *, imports: bool = False) -> None:
    add = parser.add_argument
    add(
        "--baselines",
        type=common.place,
        metavar="DIR",
        help="the baseline folder; by default the history's own, or else the project's",
    )
    add("--history", type=common.place, metavar="PATH_OR_URL", help="a history folder or git repository")
    add("--push", action="store_true", help="commit and push the history")
    if imports:
        add("--device-key", help="the device that pytest-benchmark's JSON was measured on; by default this machine's")


class Shelf:
    """The baselines of each device, loaded when first asked for."""

    def __init__(self, folder: Path | None, history: History | None) -> None:
        self._folder, self.history = folder, history
        self.loaded: dict[str, Baselines] = {}

    def devices(self) -> list[str]:
        if self._folder:
            return sorted(path.stem for path in self._folder.glob("*.json"))
        return self.history.devices() if self.history else []

    def __getitem__(self, key: str) -> Baselines:
        if key not in self.loaded:
            own = self.history.baselines(key) if self.history and not self._folder else None
            self.loaded[key] = Baselines(baselines.path_for(self._folder or Path(), key)) if own is None else own
        return self.loaded[key]


class Target:
    def __init__(self, arguments: argparse.Namespace, project: Project) -> None:
        self.history: str | None = arguments.history
        self.folder: Path | None = None
        self._push: bool = arguments.push
        given = arguments.baselines or (None if self.history else project.setting("baselines") or "baselines")
        base = Path() if arguments.baselines else project.root
        if given and access.is_remote(given, base):
            if self.history:
                raise GpuperfError("with --history, --baselines must be a folder")
            self.history = str(base / given) if (base / given).exists() else given
        elif given and (base / given / "snapshots").is_dir() and not self.history:
            self.history = str(base / given)
        elif given:
            self.folder = base / Path(given).expanduser()
        if self._push and not self.history:
            raise GpuperfError("--push needs --history; a baseline folder is committed with the rest of your project")

    @property
    def shown(self) -> str:
        return " and ".join(redacted(str(place)) for place in (self.folder, self.history) if place)

    def change(self, work: Callable[[Shelf], T], message: str, *, publishes: bool = False) -> T:
        """Apply ``work``, perhaps several times. With ``publishes`` it puts baselines in the history itself."""

        def attempt(history: History | None) -> tuple[Shelf, T]:
            outcome = work(shelf := Shelf(self.folder, history))
            for key, entries in shelf.loaded.items():
                if history and entries.changed and not publishes:
                    history.put_baselines(key, entries)
            return shelf, outcome

        def applied() -> tuple[Shelf, T]:
            return access.change(self.history, attempt, message, push=self._push) if self.history else attempt(None)

        if self.history and not (publishes or access.is_remote(self.history) or Path(self.history).exists()):
            raise GpuperfError(f"there is no history at {self.history}; `gpuperf record --history` starts one")
        if self.folder is None:
            return applied()[1]
        if self.history and self.folder.resolve() == Path(self.history).resolve():
            raise GpuperfError("--baselines and --history must be different folders")
        with writing.locked(self.folder):
            shelf, outcome = applied()
            for entries in shelf.loaded.values():
                if entries.changed:
                    writing.write_text(entries.path, entries.dumps())
        return outcome


def load_runs(paths: Sequence[Path], arguments: argparse.Namespace, project: Project) -> list[Run]:
    loaded = list(map(runs.load, paths))
    if all(run.device.key != UNKNOWN_DEVICE for run in loaded):
        if arguments.device_key and {run.device.key for run in loaded} != {arguments.device_key}:
            raise GpuperfError("--device-key is for pytest-benchmark's JSON; a run file names its own device")
        return loaded
    key = arguments.device_key or project.setting("device_key") or _this_device(project)
    device = DeviceInfo(settings.checked(values.file_name, "device key", key, "--device-key"))
    return [replace(run, device=device) if run.device.key == UNKNOWN_DEVICE else run for run in loaded]


def _this_device(project: Project) -> str:
    try:
        from ..timing import device
    except ImportError:
        raise GpuperfError("pytest-benchmark's JSON does not name its device; give --device-key") from None
    key = device.open_device(device.resolve(project.setting("device") or "auto")).key
    print(f"pytest-benchmark's JSON does not name its device, so it is taken for this one, {key}; see --device-key")
    return key
