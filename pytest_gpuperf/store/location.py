"""Where baselines live, and the command that changes them there."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from .. import secrets
from ..errors import GpuperfError
from ..work import FOLDER, KEY_PREFIX
from .project import Project


def is_remote(place: str, base: Path = Path()) -> bool:
    # Git's rule: a colon before the first slash, unless it follows a drive letter.
    if re.match(r"[^/\\:]{2,}:", place) and not (base / place).exists():
        return True
    return all((base / place.partition("#")[0] / name).exists() for name in ("HEAD", "objects", "refs"))


def shown(path: Path, start: Path) -> str:
    return str(path.relative_to(start) if path.is_relative_to(start) else path)


@dataclass(frozen=True)
class Location:
    """A baseline folder, a history, or for ``record`` both."""

    folder: Path | None = None
    history: str | None = None

    @classmethod
    def of(cls, setting: str, base: Path) -> Location:
        """Read the ``baselines`` setting."""
        path = base / os.path.expanduser(setting)
        if is_remote(os.path.expanduser(setting), base):
            return cls(history=str(path) if Path(str(path).partition("#")[0]).exists() else setting)
        if secrets.plain_url(setting) != setting and not path.exists():  # A folder of that name would be committed.
            raise GpuperfError(f"baselines {setting!r} has a login, and is no git URL; check how it is spelt")
        is_history = any((path / each).is_dir() for each in ("snapshots", "accepted"))
        return cls(history=str(path)) if is_history else cls(folder=path)

    def file(self, device_key: str) -> Path:
        assert self.folder is not None
        if device_key.startswith(KEY_PREFIX):
            return self.folder / FOLDER / f"{device_key.removeprefix(KEY_PREFIX)}.json"
        return self.folder / f"{device_key}.json"

    def device_keys(self) -> list[str]:
        assert self.folder is not None
        counted = (KEY_PREFIX + path.stem for path in (self.folder / FOLDER).glob("*.json"))
        return [*sorted(path.stem for path in self.folder.glob("*.json")), *sorted(counted)]

    def shown(self, start: Path) -> str:
        places = [secrets.plain_url(shown(self.folder, start))] if self.folder else []
        if self.history:
            places.append(
                secrets.plain_url(shown(Path(self.history), start) if os.path.isabs(self.history) else self.history)
            )
        return " and ".join(places)

    def accept_words(self, start: Path, run_file: Path | None = None) -> str:
        """What ``gpuperf accept``, typed in ``start``, must be told in order to take that run into these baselines."""
        words = [f"--{'history' if self.history else 'baselines'}={self.shown(start)}"]
        if self.history and is_remote(self.history):
            words.append("--push")
        with contextlib.suppress(GpuperfError):
            project = Project(start)
            found = project.settings("baselines")
            from_file = found.sources.get("baselines", "gpuperf_").startswith("gpuperf_")  # A shell's may be gone.
            if self.folder and from_file and Location.of(found.baselines, project.root) == self:
                words = []
            if run_file == project.last_run:
                run_file = None
        if run_file:
            words.append(shown(run_file, start))
        return "".join(f" {shlex.quote(word)}" for word in words)
