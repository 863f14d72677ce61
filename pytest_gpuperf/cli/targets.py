"""Which baselines a command changes: a folder, or a history's own."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from .. import settings, values
from ..errors import GpuperfError
from ..history import access
from ..history.layout import History
from ..provenance.git import GitError
from ..provenance.repo import Repo
from ..records import DeviceInfo, Run
from ..store import hardware, runs, writing
from ..store.baselines import Baselines
from ..store.imported import UNKNOWN_DEVICE
from ..store.location import Location, is_remote
from ..store.project import Project
from . import common

T = TypeVar("T")


def declare(parser: argparse.ArgumentParser, *, imports: bool = False) -> None:
    add = parser.add_argument
    folder = "the baseline folder; by default the history's own, or else the project's"
    add("--baselines", type=common.place, metavar="DIR", help=folder)
    add("--history", type=common.place, metavar="PATH_OR_URL", help="a history folder or git repository")
    add("--push", action="store_true", help="commit and push the history")
    if imports:
        add("--device-key", help="the device that pytest-benchmark's JSON was measured on; by default this machine's")


class Shelf:
    """The baselines of each device, loaded when first asked for. A folder's come before a history's own."""

    def __init__(self, folder: Path | None, history: History | None) -> None:
        self._folder = folder
        self.history = history
        self.loaded: dict[str, Baselines] = {}

    def devices(self) -> list[str]:
        if self._folder:
            return Location(self._folder).device_keys()
        return self.history.devices() if self.history else []

    def homed(self, run: Run) -> Run:
        """The run, under a key of its own if a different card of the same name has taken its key."""
        is_taken = hardware.differs(self[run.device.key].device, run.device)
        return replace(run, device=hardware.qualified(run.device)) if is_taken else run

    def __getitem__(self, key: str) -> Baselines:
        if key not in self.loaded:
            history = None if self._folder else self.history
            self.loaded[key] = history.baselines(key) if history else Baselines(Location(self._folder).file(key))
        return self.loaded[key]


class Target:
    def __init__(self, arguments: argparse.Namespace) -> None:
        location = _location(arguments.baselines, arguments.history)
        self.folder = location.folder
        self.history = location.history
        self.shown = location.shown(Path.cwd())
        self._push = arguments.push
        if self._push and not self.history:
            raise GpuperfError("--push needs --history; a baseline folder is committed with the rest of your project")
        if self.folder and self.history and self.folder.resolve() == Path(self.history).resolve():
            raise GpuperfError("--baselines and --history must be different folders")

    def baselines(self) -> dict[str, Baselines]:
        """By device."""
        with access.reading(self.history) if self.history else contextlib.nullcontext() as history:
            shelf = Shelf(self.folder, history)
            return {key: shelf[key] for key in shelf.devices()}

    def change(self, work: Callable[[Shelf], T], message: str, *, publishes: bool = False) -> T:
        """Apply ``work``, perhaps several times. With ``publishes`` it puts baselines in the history itself."""

        def attempt(history: History | None) -> tuple[T, list[Baselines]]:
            shelf = Shelf(self.folder, history)
            outcome = work(shelf)
            changed = {key: entries for key, entries in shelf.loaded.items() if entries.changed}
            if history and not publishes:
                for key, entries in changed.items():
                    history.put_baselines(key, entries)
            return outcome, list(changed.values()) if self.folder else []

        if self.history and not publishes:
            access.require(self.history)
        with writing.locked(self.folder) if self.folder else contextlib.nullcontext():
            if self.history:
                outcome, unsaved = access.change(self.history, attempt, message, push=self._push)
            else:
                outcome, unsaved = attempt(None)
            for entries in unsaved:
                writing.write_text(entries.path, entries.dumps())
        return outcome


def _location(baselines: str | None, history: str | None) -> Location:
    if history:
        if baselines and is_remote(baselines):
            raise GpuperfError("with --history, --baselines must be a folder")
        return Location(Path(baselines) if baselines else None, history)
    if baselines:
        return Location.of(baselines, Path())
    project = Project(Path.cwd())
    return Location.of(project.settings("baselines").baselines, project.root)


def repo() -> Repo | None:
    try:
        return Repo.around(Path.cwd())
    except GitError as error:
        common.say(f"gpuperf: commits are ordered by date, because git failed: {error}", file=sys.stderr)
        return None


def load_runs(paths: Sequence[Path], arguments: argparse.Namespace) -> list[Run]:
    loaded = list(map(runs.load, paths))
    if all(run.device.key != UNKNOWN_DEVICE for run in loaded):
        if arguments.device_key and {run.device.key for run in loaded} != {arguments.device_key}:
            raise GpuperfError("--device-key is for pytest-benchmark's JSON; a run file names its own device")
        return loaded
    machines = dict.fromkeys(_machine(run) for run in loaded if run.device.key == UNKNOWN_DEVICE)
    if len(machines) > 1:
        common.say(f"note: these runs are from different machines or Pythons: {'; '.join(machines)}")
    key = arguments.device_key or _this_device()
    device = DeviceInfo(settings.checked(values.file_name, "device key", key, "--device-key"))
    return [replace(run, device=device) if run.device.key == UNKNOWN_DEVICE else run for run in loaded]


def _machine(run: Run) -> str:
    return f"{run.versions.get('machine', 'an unnamed machine')} with Python {run.versions.get('python', 'unknown')}"


def _this_device() -> str:
    found = Project(Path.cwd()).settings("device", "device_key")
    if found.device_key:
        return found.device_key
    try:
        from ..devices import choice
    except ImportError:
        raise GpuperfError("pytest-benchmark's JSON does not name its device; give --device-key") from None
    key = choice.open_device(choice.resolve(found.device)).key
    print(f"pytest-benchmark's JSON does not name its device, so it is taken for this one, {key}; see --device-key")
    return key
