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
from ..provenance.git import GitError, Repo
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
    """The baselines of each device, loaded when first asked for."""

    def __init__(self, folder: Path | None, history: History | None) -> None:
        self._folder, self.history = folder, history
        self.loaded: dict[str, Baselines] = {}

    def devices(self) -> list[str]:
        if self._folder:
            return sorted(path.stem for path in self._folder.glob("*.json"))
        return self.history.devices() if self.history else []

    def homed(self, run: Run) -> Run:
        """The run, under a key of its own if a different card of the same name has taken its key."""
        return (
            replace(run, device=hardware.qualified(run.device))
            if hardware.differs(self[run.device.key].device, run.device)
            else run
        )

    def __getitem__(self, key: str) -> Baselines:
        if key not in self.loaded:
            own = self.history.baselines(key) if self.history and not self._folder else None
            self.loaded[key] = Baselines(Location(self._folder).file(key)) if own is None else own
        return self.loaded[key]


class Target:
    def __init__(self, arguments: argparse.Namespace) -> None:
        given, history, self._push = arguments.baselines, arguments.history, arguments.push
        if history:
            if given and is_remote(given):
                raise GpuperfError("with --history, --baselines must be a folder")
            location = Location(given and Path(given), history)
        elif given:
            location = Location.of(given, Path())
        else:
            project = Project(Path.cwd())
            location = Location.of(project.settings("baselines").baselines, project.root)
        self.folder, self.history, self.shown = location.folder, location.history, location.shown(Path.cwd())
        if self._push and not self.history:
            raise GpuperfError("--push needs --history; a baseline folder is committed with the rest of your project")

    def read(self, work: Callable[[Shelf], T]) -> T:
        with access.reading(self.history) if self.history else contextlib.nullcontext() as history:
            return work(Shelf(self.folder, history))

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

        if self.history and not (publishes or is_remote(self.history) or Path(self.history).exists()):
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
    if len(machines := dict.fromkeys(_machine(run) for run in loaded if run.device.key == UNKNOWN_DEVICE)) > 1:
        common.say(f"note: these runs are from different machines or Pythons: {'; '.join(machines)}")
    if not (key := arguments.device_key):
        found = Project(Path.cwd()).settings("device", "device_key")
        key = found.device_key or _this_device(found.device)
    device = DeviceInfo(settings.checked(values.file_name, "device key", key, "--device-key"))
    return [replace(run, device=device) if run.device.key == UNKNOWN_DEVICE else run for run in loaded]


def _machine(run: Run) -> str:
    return f"{run.versions.get('machine', 'an unnamed machine')} with Python {run.versions.get('python', 'unknown')}"


def _this_device(name: str) -> str:
    try:
        from ..devices import choice
    except ImportError:
        raise GpuperfError("pytest-benchmark's JSON does not name its device; give --device-key") from None
    key = choice.open_device(choice.resolve(name)).key
    print(f"pytest-benchmark's JSON does not name its device, so it is taken for this one, {key}; see --device-key")
    return key
