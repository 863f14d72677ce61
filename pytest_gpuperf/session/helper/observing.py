"""In a helper process: making the calls by which the parent compares the results of two commits."""

import itertools
import re
from pathlib import Path

from ...checks.alone import Alone, Observation
from ...checks.leaves import Leaf
from ...checks.rules import Question
from ...errors import first_line
from ...lab.protocol import Observed
from .. import real_files
from ..request import Request

_NUMBERS = itertools.count()


class Observing:
    def __init__(self, request: Request, folder: Path, root: Path) -> None:
        self._request = request
        self._folder, self._root = folder, root
        self._alone: Alone | None = None

    def answer(self, question: Question) -> Observed:
        file = str(self._folder / f"observation-{next(_NUMBERS)}")
        try:
            with real_files.in_reach():
                values = Observation.load(question.start_from).values if question.start_from else {}
            if found := self._begun(question).observe(question, values):
                self._hide_own_folders(found.effects.returned)
                with real_files.in_reach():
                    found.save(file)
        except Exception as error:  # The values may be none that it can take, or there may be no room for copies.
            return Observed(None, f"{type(error).__name__}: {first_line(error)}")
        return Observed(file if found else None)

    def _hide_own_folders(self, returned: dict[str, Leaf]) -> None:
        """A path that is returned leads elsewhere on each side."""
        own = re.compile(rf"{re.escape(str(self._folder))}[^'\"]*|{re.escape(str(self._root))}")
        returned |= {name: own.sub("...", each) for name, each in returned.items() if isinstance(each, str)}

    def _begun(self, question: Question) -> Alone:
        request = self._request
        if self._alone is None:
            if request.shared:
                request.shared.hand_to(None)
            self._alone = Alone(request.subject, request.rules, str(request.item.path), question.arguments)
        return self._alone

    def close(self) -> None:
        if self._alone:
            self._alone.close()
