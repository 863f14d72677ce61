"""Calls that all begin from the same inputs, state and random numbers."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..timing import tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import dice, leaves, other_values, saved, state
from .effects import Effects, Watch
from .rules import Change

__tracebackhide__ = True


class Replay:
    def __init__(self, subjects: Sequence[Subject], objects: Iterable[Any], test_file: str) -> None:
        """The members of ``objects`` are put back too. A list in which a test keeps its own notes is none of them."""
        near = [array for each in subjects for array in state.near(each, test_file)]
        reached = [value for each in subjects for value in state.of(each, test_file)]
        self.saved = saved.Saved([*near, *reached], near, saved.holders(state.reached(objects)))
        self.saved.add_gradients([*near, *reached])
        self._generators = list(filter(dice.is_generator, reached))
        self._dice = dice.Dice(self._generators)
        self._kept: tuple[saved.Saved, dice.Dice] | None = None
        self._is_dirty = self._is_to_keep = False

    def rewind(self) -> None:
        if self._is_to_keep:
            self._kept, self._is_to_keep = (self.saved.changes(), dice.Dice(self._generators)), False
        if self._is_dirty:
            self.saved.put_back()
            self._dice.put_back()
        self._is_dirty = True

    def change(self, change: Change, fresh: Sequence[Any], nudged: Sequence[Any]) -> bool:
        """Says whether there was anything to make fresh, if that was asked for."""
        if change.fresh and not other_values.refresh(self._copied(fresh), *change.fresh):
            return False
        if change.nudge is not None:
            if not any(map(other_values.is_nudged, tensors.of(self._copied(nudged)))):
                self.saved.add(state.among(self.saved.watched, nudged)[:1])
            other_values.nudge(self._copied(nudged), change.nudge, change.rounding)
        return True

    def _copied(self, arrays: Iterable[Any]) -> list[Any]:
        return [each for each in arrays if self.saved.copy_of(each) is not None]

    def call(self, subject: Subject, watch: Watch, change: Change) -> Effects:
        """A backward pass has only its gradients, by their number: what it overwrites is autograd's own."""
        rolls = dice.Dice(self._generators)
        if not isinstance(subject, Backward):
            before = watch.before()
            effects = watch.effects(before, _returned(subject))
        else:
            subject = subject if change.of_a_loss is None else subject.with_a_loss_of(change.of_a_loss)
            subject.forward()
            if change.nudge is not None:
                other_values.nudge(subject.of_the_outputs, change.nudge, change.rounding)
            gradients = enumerate(_returned(subject))
            effects = Effects(
                {str(at): leaves.copied(leaves.plain(each)) for at, each in gradients if each is not None}
            )
        effects.drew = rolls.were_rolled()
        subject.settle()
        return effects

    def keep(self) -> None:
        """What the latest call has done is to stand in the end."""
        self._is_to_keep = True

    def close(self) -> None:
        if not self._is_to_keep:
            self.rewind()
            for each in self._kept or ():
                each.put_back()


def set_up(subject: Subject) -> None:
    """The test's own ``setup``. A backward pass gets its graph later, from the values of the call."""
    if setup := subject.users_setup if isinstance(subject, Backward) else subject.setup:
        setup()


def _returned(subject: Subject) -> Any:
    if subject.onlooker and not subject.calls:
        subject.onlooker.before_first()
    return subject.returned()
