"""What to do about a verdict. A command that is printed here does just that when pasted, or refuses."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import GpuperfError
from ..gate.proposal import can_be_allowed, terms_for
from ..records import EXCUSED, Result, Terms
from ..store.allowances import is_name
from ..store.location import Location, shown
from ..store.project import Project
from .lines import printable

UNGATED = ("new", "incomparable")
_NOT_KEPT = "run again with --gpuperf-json=run.json, since this run's results were not kept"
_ADVICE = {"budget": "intended? raise its budget", "speedup": "intended? lower its min_speedup", "lost-work": ""}


def is_acceptable(result: Result) -> bool:
    """Whether a new baseline would change its verdict."""
    is_held_in_test = result.verdict == "slower" and result.reason in _ADVICE
    return not is_held_in_test and result.min_speedup is None


class Hints(NamedTuple):
    location: Location
    start: Path
    run_id: str
    run_file: Path | None
    root: Path
    in_review: bool
    """It is a pull request's run, or may be."""

    def allow(self, wanted: Mapping[str, Terms]) -> str:
        """A plain slowdown needs no run file, so its hint can be pasted from a CI log."""
        project = None
        with contextlib.suppress(GpuperfError):
            project = Project(self.start)
        place = [] if project and project.root == self.root else [f"--rootdir={shown(self.root, self.start)}"]
        (key, terms), *others = wanted.items()
        command = ["gpuperf", "allow", *(() if others else ("-k", printable(key)))]
        survives_pasting = is_name(key) and key.isascii() and key.isprintable()
        if survives_pasting and not others and terms.up_to and terms == Terms(up_to=terms.up_to):
            return f'{shlex.join([*command, f"--up-to={terms.up_to:.0%}", *place])} --reason "..."'
        if self.run_file is None:
            return _NOT_KEPT
        command += [] if project and project.last_run == self.run_file else [shown(self.run_file, self.start)]
        return f'{shlex.join([*command, *place])} --reason "..." --from-run={self.run_id[-8:]}'

    def _command(self, choice: str) -> str:
        if self.run_file is None:
            return _NOT_KEPT
        words = self.location.accept_words(self.start, self.run_file)
        return f'gpuperf accept {choice} --reason "..."{words} --from-run={self.run_id[-8:]}'

    def accept(self, names: Sequence[str]) -> str:
        """For slower results."""
        choice = f"-k {shlex.quote(printable(names[0]))}" if len(names) == 1 else "--verdict=slower"
        return ("intended? " if self.run_file else "to accept it, ") + self._command(choice)

    def bisect(self, run_file: Path) -> str:
        return f"which commit? gpuperf bisect {shlex.quote(f'--run={shown(run_file, self.start)}')}"

    def record(self) -> str:
        if self.location.folder:
            return "record them with --gpuperf-update"
        command = self._command(f"--verdict={','.join(UNGATED)}")
        return f"record them with {command}" if self.run_file else command

    def about(self, result: Result) -> str:
        if not is_acceptable(result):
            return _ADVICE.get(result.reason, "")
        if result.reason in EXCUSED:
            return ""
        if self.in_review and result.verdict in ("slower", *UNGATED):
            wanted = {result.id: terms_for(result)}
            return "intended? " + (self.allow(wanted) if can_be_allowed(result) else "raise its launch_tolerance")
        if result.verdict in UNGATED:
            return self.record().replace(" them ", " it ", 1)
        return self.accept([result.id]) if result.verdict in ("slower", "faster") else ""
