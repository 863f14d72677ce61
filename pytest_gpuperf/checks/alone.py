"""Calls of a function that is to be held to its own version in another process."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch

from ..timing import inputs, tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import dice, gradients, leaves, names, state
from .effects import Effects, LeftOut, Watch, Write
from .leaves import Leaf
from .replay import Replay, set_up
from .rules import Question, Rules


class Observation(NamedTuple):
    effects: Effects
    digests: Mapping[str, str]
    """Of each tensor that the call could reach, as it was before."""
    known: Collection[str]
    """The name of all that could have been an effect."""
    inputs: Collection[str]
    """Those tensors that may be given fresh values."""
    values: Mapping[str, Leaf]
    """Of those that were asked for."""

    def save(self, path: str) -> None:
        """In plain types, since the other end may have another torch."""
        effects = self.effects
        written = {name: tuple(each) for name, each in effects.written.items()}
        torch.save([effects.returned, written, list(effects.handed_back), effects.drew, *self[1:]], path)

    @classmethod
    def load(cls, path: str) -> "Observation":
        returned, written, handed_back, drew, *rest = torch.load(path, "cpu", weights_only=True, mmap=True)
        writes = {name: Write(*each) for name, each in written.items()}
        return cls(Effects(returned, writes, set(handed_back), drew), *rest)


class Alone:
    """All of its calls begin from the state of now, which is there again after ``close``."""

    def __init__(self, subject: Subject, rules: Rules, test_file: str, arguments: Sequence[str]) -> None:
        self._subject, self._rules, self._test_file = subject, rules, test_file
        self._argument_names = arguments
        dice.Dice().seed(0)  # The two versions may have drawn more or less on their way here.
        own = filter(names.is_object, names.referred(subject, test_file).values())
        self._replay = Replay([subject], [subject.args, subject.kwargs, *own], test_file)

    def close(self) -> None:
        self._replay.close()

    def observe(self, question: Question, start_from: Mapping[str, Leaf]) -> Observation | None:
        """None if it has no such inputs to change."""
        subject, replay = self._subject, self._replay
        replay.rewind()
        set_up(subject)
        replay.saved.add(state.near(subject, self._test_file))
        named = self._state(LeftOut(self._rules.ignore).ids)
        arrays = {name: each for name, each in named.items() if state.is_array(each) and tensors.of(each)}
        self._take(start_from, arrays)
        digests = {name: _digest(*tensors.of(each)) for name, each in arrays.items()}
        values = {name: leaves.copied(leaves.plain(arrays[name])) for name in question.wanted}
        fresh = [arrays[name] for name in question.fresh if name in arrays]
        if not replay.change(question.change, fresh, list(arrays.values())):
            return None
        effects = replay.call(subject, Watch(self._state, replay.saved, self._rules), question.change)
        if replay.saved.takes_in_weights():
            return self.observe(question, start_from)
        known = list(named)
        if isinstance(subject, Backward):
            effects.returned = _by_name(effects.returned, gradients.labels(subject, named), named)
            known = list(map(gradients.label, named))
        return Observation(effects, digests, known, self._inputs(arrays), values)

    def _roots(self) -> tuple[names.Named, names.Named]:
        subject = self._subject
        return names.arguments(subject, self._argument_names), names.referred(subject, self._test_file)

    def _state(self, left_out: Collection[int]) -> names.Named:
        arguments, referred = self._roots()
        given = {id(each) for each in state.reached(arguments.values()) if state.holds_state(each)}
        return names.state_in(referred, {*left_out, *given}) | names.everything_in(arguments, left_out)

    def _inputs(self, arrays: names.Named) -> list[str]:
        inputs = set(map(id, state.outside_modules([names.used(self._subject), *self._roots()[1].values()])))
        return [name for name, each in arrays.items() if id(each) in inputs]

    def _take(self, values: Mapping[str, Leaf], arrays: names.Named) -> None:
        self._replay.saved.add(arrays[name] for name in values)
        for name, value in values.items():
            for ours, theirs in zip(tensors.of(arrays[name]), tensors.of(value), strict=True):
                tensors.put_back(ours, theirs)


def _digest(tensor: torch.Tensor) -> str:
    """It begins with the type and shape, and a space."""
    return f"{inputs.label(tensor)} {inputs.digest(tensors.checksum(tensor)[1:])}"


def _by_name(numbered: Mapping[str, Leaf], labels: Sequence[str], named: Collection[str]) -> dict[str, Leaf]:
    """A parameter that has only a number may have another in the other version."""
    known = set(map(gradients.label, named))
    return {labels[int(at)]: each for at, each in numbered.items() if labels[int(at)] in known}
