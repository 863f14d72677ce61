"""Whether a function still does what it did in an old commit. Each version runs in a process of its own."""

import functools
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from ..gate.case import Outputs
from . import agreement, closeness
from .alone import Observation
from .effects import RESULT, Effects
from .rules import AS_GIVEN, Change, Question, Rules

Ask = Callable[[Question], str | None]
"""Has one side make a call, and returns the file of its ``Observation``. Only a changed call may have none."""
OLD = "the old code"


def compare(old: Ask, new: Ask, rules: Rules, arguments: list[str]) -> Outputs:
    """Only a gross difference counts, so whatever bf16 could explain does not."""
    question = Question(arguments)
    theirs, ours = _first(old, question), _first(new, question)
    found = _Versions(old, new, rules, question, theirs, ours).hold()
    others = [name for name, digest in theirs.digests.items() if _has_other_values(digest, ours.digests.get(name))]
    if not (found.wrong and others):
        return found
    # Those may be random, or packed in another way. So it is wrong only if it is so on the old code's values too.
    file = old(question._replace(wanted=others))
    assert file is not None

    def on_old_values(asked: Question) -> str | None:
        return new(asked._replace(start_from=file))

    found = _Versions(old, on_old_values, rules, question, theirs, _first(on_old_values, question)).hold()
    os.remove(file)
    return found


def _first(ask: Ask, question: Question) -> Observation:
    file = ask(question)
    assert file is not None
    return _taken(file)


def _taken(file: str) -> Observation:
    try:
        return Observation.load(file)
    finally:
        os.remove(file)


def _has_other_values(digest: str, other: str | None) -> bool:
    return other is not None and digest != other and digest.split()[0] == other.split()[0]


class _Versions:
    def __init__(
        self, old: Ask, new: Ask, rules: Rules, question: Question, theirs: Observation, ours: Observation
    ) -> None:
        both_inputs = {*theirs.inputs} & {*ours.inputs}
        fresh = sorted(name for name in both_inputs if theirs.digests[name] == ours.digests[name])
        self._question = question._replace(fresh=fresh)
        self._known = {*theirs.known, *theirs.effects.written} & {*ours.known, *ours.effects.written}
        self._unsteady: Collection[str] = ()
        self._first = ours.effects, theirs.effects
        sides = (functools.partial(self._effects, ask) for ask in (new, old))
        self._judge = agreement.Judge(next(sides), next(sides), rules, OLD, lambda: closeness.COARSEST)

    def _effects(self, ask: Ask, change: Change) -> Effects | None:
        file = ask(self._question._replace(change=change))
        return self._shared(_taken(file).effects) if file else None

    def _shared(self, effects: Effects) -> Effects:
        """What only one version has is its own business."""
        returned = {name: each for name, each in effects.returned.items() if self._counts(name)}
        written = {name: each for name, each in effects.written.items() if self._counts(name)}
        return replace(effects, returned=returned, written=written)

    def _counts(self, name: str) -> bool:
        return (name.startswith(RESULT) or name in self._known) and name not in self._unsteady

    def hold(self) -> Outputs:
        actual, expected = map(self._shared, self._first)
        outcome = self._judge.hold(actual, expected)
        if outcome.wrong and agreement.differ_by_chance(actual, expected):
            return Outputs(unchecked="the two draw other random numbers, so only their sizes were compared")
        if outcome.wrong and not self._unsteady:
            again = self._judge.theirs(AS_GIVEN)
            self._unsteady = agreement.moved(again, expected) if again else ()
            if self._unsteady:
                return self.hold()
        if outcome.wrong:
            return _wrong(outcome.wrong)
        if outcome.is_blind:
            return Outputs(unchecked="it returns and writes nothing, or only zeros or noise")
        if wrong := self._judge.on_fresh_values(expected):
            return _wrong(wrong, f" {agreement.REMEMBERED}")
        return Outputs(unchecked=f"{min(self._unsteady)} differs from call to call" if self._unsteady else "")


def _wrong(wrong: Mapping[str, str], when: str = "") -> Outputs:
    first, *others = wrong
    more = f"; {len(others)} more of its effects differ too" if others else ""
    return Outputs(wrong=f"its results differ from {OLD}'s{when}. {first}: {wrong[first]}{more}")
