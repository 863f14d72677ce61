"""Two functions of one test: what they share, what each has a copy of, and calls of both from the same state."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from .. import units
from ..errors import first_line
from ..notes import note
from ..records import Note
from ..timing import inputs, tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import agreement, gradients, names, operators, state, twins
from .effects import GRADIENT, Effects, LeftOut, Watch
from .replay import Replay
from .rules import AS_GIVEN, Change, Rules

__tracebackhide__ = True


class Wrong(AssertionError):
    """Ours, and not an assertion of the function's own."""


class Both:
    """Made before either has been called, while what each has a copy of is still equal."""

    def __init__(
        self, subject: Subject, function: Callable[..., Any], rules: Rules, test_file: str, name: str, other: str
    ) -> None:
        self.subject, self.rules, self.test_file = subject, rules, test_file
        self.name, self.other = name, other
        self.theirs = type(subject)(function, subject.args, subject.kwargs, None)
        self.arguments = names.arguments(subject, names.of_arguments(self.theirs, subject.function))
        self.our_own, self.their_own = (names.referred(each, test_file) for each in (subject, self.theirs))
        modules = (inner for each in inputs.modules(subject, test_file) for inner in each.modules())
        given = state.reached(self.arguments.values())
        ours = set(map(id, state.without([*state.of(subject, test_file), *modules], given)))
        self.common = dict(names.common(self.their_own, ours))
        self._known = {id(each) for each in state.reached([*given, *self.common.values()]) if state.holds_state(each)}
        self.twins = twins.find(*(_tensors(self.own_state(each)) for each in (self.their_own, self.our_own)))
        self.synced: set[str] = set()
        """The twins that the reference writes."""
        self.notes: list[Note] = []
        self.has_agreed = False

    def own_state(self, roots: Mapping[str, Any], left_out: Collection[int] = ()) -> names.Named:
        return names.state_in(roots, {*self._known, *left_out})


class Calls:
    """Of both functions, from the state of now. The function's call on the test's own values is the one that stands."""

    def __init__(self, both: Both) -> None:
        self._both = both
        ours, theirs, test_file = both.subject, both.theirs, both.test_file
        own = filter(names.is_object, (*both.our_own.values(), *both.their_own.values()))
        self.replay = Replay([ours, theirs], [*both.arguments.values(), *both.common.values(), *own], test_file)
        self._has_history = ours.calls > 0
        self._pairing: gradients.Pairing | None = None
        self.judge = agreement.Judge(
            self._ours, self._theirs, both.rules, both.other, functools.cache(self._rounding), _has_other_ranks()
        )
        self.actual = self.expected = Effects()

    def hold(self, change: Change = AS_GIVEN) -> agreement.Outcome:
        both = self._both
        expected = self._call_theirs(change)
        actual = self._call_ours(change)
        assert actual and expected
        if change == AS_GIVEN:
            self.replay.keep()
            self._pair_gradients(actual)
        if self.replay.saved.takes_in_weights():
            raise Wrong(f"gpuperf: {both.name} writes to weights that {both.other} leaves alone")
        self.actual, self.expected = self._named(actual, is_ours=True), self._named(expected, is_ours=False)
        return self.judge.hold(self.actual, self.expected, change)

    def _ours(self, change: Change) -> Effects | None:
        try:
            effects = self._call_ours(change)
        except Exception as error:  # The reference has run on these values.
            return Effects({"result": f"a {type(error).__name__} ({first_line(error)})"})
        return effects and self._named(effects, is_ours=True)

    def _theirs(self, change: Change) -> Effects | None:
        with contextlib.suppress(Exception):  # These values are ours, and may be none that it can take.
            effects = self._call_theirs(change)
            return effects and self._named(effects, is_ours=False)
        return None

    def _rounding(self) -> float:
        self.replay.rewind()
        return operators.rounding(lambda: self._call(self._both.theirs, self._their_state, AS_GIVEN))

    def _begin(self, change: Change) -> bool:
        self.replay.rewind()
        both = self._both
        if both.synced:
            ours, theirs = both.own_state(both.our_own), both.own_state(both.their_own)
            for name in both.synced & theirs.keys():
                for twin in tensors.of(ours.get(both.twins[name])):
                    if twin.shape == theirs[name].shape:
                        tensors.put_back(theirs[name], twin.detach())
        return change == AS_GIVEN or self.replay.change(change, self._inputs(), state.of(both.theirs, both.test_file))

    def _inputs(self) -> list[Any]:
        """What both work on. Weights are no input, and may well have been packed or folded beforehand."""
        both = self._both
        used = ([names.used(each), *both.common.values()] for each in (both.subject, both.theirs))
        ours, theirs = map(state.outside_modules, used)
        found = state.among(theirs, ours) or state.outside_modules(both.arguments.values())
        left_out = LeftOut(both.rules.ignore).ids
        return [each for each in found if id(each) not in left_out]

    def _call_ours(self, change: Change) -> Effects | None:
        return self._call(self._both.subject, self._our_state, change) if self._begin(change) else None

    def _call_theirs(self, change: Change) -> Effects | None:
        """It begins from the function's state, as soon as it is seen to have some of its own."""
        both = self._both
        if not self._begin(change):
            return None
        effects = self._call(both.theirs, self._their_state, change)
        both.theirs.result = None
        stateful = (effects.written.keys() & both.twins.keys()) - both.synced
        both.synced |= stateful
        if self.replay.saved.takes_in_weights() or stateful:
            return self._call_theirs(change)
        shared = tuple(name + step for name in (*both.arguments, *both.common) for step in ".[")
        own = {name for name in effects.written if not f"{name}.".startswith(shared)}
        private = own - both.twins.keys()
        for name in own if private and self._has_history else private:  # Its twins follow from what has none.
            del effects.written[name]
        return effects

    def _call(self, subject: Subject, named: Callable[[Collection[int]], names.Named], change: Change) -> Effects:
        return self.replay.call(subject, Watch(named, self.replay.saved, self._both.rules), change)

    def _shared_state(self, left_out: Collection[int]) -> names.Named:
        named = names.state_in(self._both.common, left_out) | names.everything_in(self._both.arguments, left_out)
        found = {name + GRADIENT: each.grad for name, each in named.items() if state.keeps_gradient(each)}
        return named | {name: each for name, each in found.items() if each is not None and id(each) not in left_out}

    def _their_state(self, left_out: Collection[int]) -> names.Named:
        return self._both.own_state(self._both.their_own, left_out) | self._shared_state(left_out)

    def _our_state(self, left_out: Collection[int]) -> names.Named:
        """By the reference's names."""
        both = self._both
        own = both.own_state(both.our_own, left_out)
        synced = {name: own[both.twins[name]] for name in both.synced if both.twins[name] in own}
        return synced | self._shared_state(left_out)

    def _pair_gradients(self, actual: Effects) -> None:
        both = self._both
        ours, theirs = both.subject, both.theirs
        if not (isinstance(ours, Backward) and isinstance(theirs, Backward)):
            return
        our_labels = gradients.labels(ours, names.everything_in(both.our_own | both.arguments))
        their_labels = gradients.labels(theirs, names.everything_in(both.their_own | both.arguments))
        self._pairing = gradients.Pairing(ours, theirs, our_labels, their_labels, LeftOut(both.rules.ignore).ids)
        self._pairing.excuse(actual)
        if unchecked := self._pairing.unchecked:
            which = units.some(unchecked, agreement.MAX_NAMED)
            text = f"{which} was not checked: no parameter of {both.name} holds those values"
            both.notes.append(note("not-checked", text))

    def _named(self, effects: Effects, *, is_ours: bool) -> Effects:
        if self._pairing is None:
            return effects
        return self._pairing.of_ours(effects) if is_ours else self._pairing.of_theirs(effects)


def _tensors(named: names.Named) -> dict[str, torch.Tensor]:
    return {name: each for name, each in named.items() if isinstance(each, torch.Tensor)}


def _has_other_ranks() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
