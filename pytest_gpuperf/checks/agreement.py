"""Whether two functions have the same effects. Each is asked through a ``Side``, here or in another process."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from ..timing import inputs, tensors
from . import closeness, leaves, mismatch, other_values
from .closeness import Bar
from .effects import GRADIENT, RESULT, Effects
from .leaves import Leaf
from .rules import AS_GIVEN, Change, Rules

__tracebackhide__ = True
NUDGES = 8
MAX_TEXT = 80
MAX_NAMED = 4
FEW_DRAWS = 32
"""So few random numbers may be of any size."""
REMEMBERED = "on fresh values in the same tensors, as if it remembered an earlier call's"
Side = Callable[[Change], Effects | None]
"""Makes a call. None if it has no such inputs to change, or cannot run on them."""


class Pair(NamedTuple):
    actual: Leaf
    expected: Leaf
    before: Leaf | None = None


class Outcome(NamedTuple):
    wrong: Mapping[str, str] = {}
    """Words for each effect that differs, by its name."""
    is_blind: bool = False
    """A function that wrote nothing and returned zeros would have passed."""


class Judge(NamedTuple):
    ours: Side
    theirs: Side
    rules: Rules
    other: str
    """What to call the other side."""
    rounding: Callable[[], float] = lambda: 0.0
    """The least to allow, whatever the types of the effects."""
    is_in_step: bool = False
    """Other ranks make the same calls, so no result may decide whether there is another."""

    def hold(self, actual: Effects, expected: Effects, change: Change = AS_GIVEN) -> Outcome:
        pairs = _pairs(actual, expected)
        by_the_test = self._by_the_test(actual, expected, pairs)
        is_checked = bool(self.rules.check)
        wrong = {name: words for name, pair in pairs.items() if (words := self._unlike(pair))}
        alike = {name: _Tensors.of(pair) for name, pair in pairs.items() if name not in wrong and _has_numbers(pair)}
        bars = {name: self._bar(each) for name, each in alike.items()}
        far = {name: each for name, each in alike.items() if not each.is_close(bars[name])}
        if far and not self.is_in_step:
            far = self._beyond_noise(far, bars, expected, change)
        wrong |= {name: self._words(each, bars[name]) for name, each in far.items()}
        has_text = any(isinstance(each.expected, str) and each.expected[0] in "'\"{[" for each in pairs.values())
        tells = is_checked or has_text or any(each.tells(bars[name]) for name, each in alike.items())
        return Outcome(by_the_test | {name: wrong[name] for name in pairs if name in wrong}, not tells)

    def _by_the_test(self, actual: Effects, expected: Effects, pairs: dict[str, Pair]) -> dict[str, str]:
        """The test's own comparison gets the results, or if there are none, each thing that was written."""
        check = self.rules.check
        if check is None:
            return {}
        asked = {name: pair[:2] for name, pair in pairs.items() if name in expected.written}
        if actual.result is not None or expected.result is not None:
            asked = {RESULT: (actual.result, expected.result)}
        for name in {*asked, *actual.returned, *expected.returned, *(expected.handed_back if RESULT in asked else ())}:
            pairs.pop(name, None)
        return {name: words for name, both in asked.items() if (words := _refusal(check, *both))}

    def _unlike(self, pair: Pair) -> str:
        """Words for a difference that no tolerance can bridge."""
        actual, expected, _ = pair
        if isinstance(actual, str) or isinstance(expected, str):
            is_alike = leaves.same(actual, expected)
        else:
            kinds = {
                (each.is_floating_point(), each.is_complex(), each.dtype == torch.bool) for each in (actual, expected)
            }
            has_lost_bits = actual.element_size() == 1 < expected.element_size() and actual.is_floating_point()
            is_alike = actual.shape == expected.shape and len(kinds) == 1
            is_alike = is_alike and not (has_lost_bits and self.rules.rtol is None)
        return "" if is_alike else f"it is {_brief(actual)} where {self.other} has {_brief(expected)}"

    def _bar(self, both: "_Tensors") -> Bar:
        """A tolerance that would let zeros pass is set aside."""
        plain = Bar(closeness.rounding(both.actual.dtype, both.expected.dtype))
        given = plain._replace(rtol=self.rules.rtol, atol=self.rules.atol)
        bars = (given, given._replace(atol=None)) if given != plain else ()
        return next((each for each in bars if both.fails_zeros(each)), plain)

    def _words(self, both: "_Tensors", bar: Bar) -> str:
        held_to = bar._replace(rtol=0.0, atol=0.0) if both.is_lost else bar
        words = mismatch.words(both.actual, both.expected, held_to, both.before, self.other)
        is_set_aside = (bar.rtol, bar.atol) != (self.rules.rtol, self.rules.atol)
        return f"{words}; the test's tolerance would pass zeros, so was not used" if is_set_aside else words

    def _beyond_noise(
        self, far: dict[str, "_Tensors"], bars: dict[str, Bar], expected: Effects, change: Change
    ) -> dict[str, "_Tensors"]:
        """Widen the bars by the reference's own rounding, for as long as that is needed. Returns what is still far."""
        least = self.rounding()
        for name in far:
            if bars[name].rounding:
                bars[name] = bars[name]._replace(rounding=max(bars[name].rounding, least))
        for rounding in sorted({bars[name].rounding for name in far}):
            for number in range(NUDGES + 1):
                far = {name: each for name, each in far.items() if not each.is_close(bars[name])}
                names = [name for name in far if bars[name].rounding == rounding and bars[name].atol is None]
                if not names or number == NUDGES:
                    break
                nudged = self.theirs(change._replace(nudge=number, rounding=rounding or least))
                for name, pair in _pairs(nudged, expected).items() if nudged else ():
                    if name in names and not self._unlike(pair):
                        bars[name] = far[name].widened(bars[name], _Tensors.of(pair).actual)
        return far

    def on_fresh_values(self, given: Effects) -> Mapping[str, str]:
        """What is wrong however the inputs are changed. ``given`` is the other side's, on the test's own values.

        A change may break a structure that a right kernel relies on, so a doubt stands only if no other clears it.
        """
        kinds = {other_values.SAFEST[0]: other_values.SAFEST[1:]} if self.is_in_step else other_values.FRESH
        for kind, ways in kinds.items():
            doubts: dict[str, str] | None = None
            for way in ways:
                changed, wrong = self._try(Change((kind, way)), given)
                if changed and doubts is None:
                    doubts = dict(wrong)
                elif doubts:
                    doubts = {name: words for name, words in doubts.items() if name in wrong or name not in changed}
                if doubts == {}:
                    break
            if doubts is not None:
                return doubts
        return {}

    def _try(self, change: Change, given: Effects) -> tuple[set[str], Mapping[str, str]]:
        """The effects that the change moves, and those that are then wrong."""
        expected = self.theirs(change)
        changed = moved(expected, given) if expected else set()
        if not (changed or self.is_in_step):
            return changed, {}
        actual = self.ours(change)
        if not (actual and expected):
            return set(), {}
        return changed | {RESULT}, self.hold(actual, expected, change).wrong


class _Tensors(NamedTuple):
    """A pair of one shape, as real numbers on one device."""

    actual: torch.Tensor
    expected: torch.Tensor
    before: torch.Tensor | None

    @classmethod
    def of(cls, pair: Pair) -> "_Tensors":
        actual, expected, before = pair
        assert isinstance(actual, torch.Tensor) and isinstance(expected, torch.Tensor)
        ours, theirs = (closeness.numbers(each.to(expected.device)) for each in (actual, expected))
        has_before = isinstance(before, torch.Tensor) and before.shape == expected.shape
        return cls(ours, theirs, closeness.numbers(before.to(expected.device)) if has_before else None)  # type: ignore[union-attr]

    @property
    def is_lost(self) -> bool:
        """It was left as it was. However small the update that it lacks, no rounding explains that."""
        if self.before is None or not tensors.same(self.actual, self.before.to(self.actual.dtype)):
            return False
        return not tensors.same(self.actual, self.expected.to(self.actual.dtype))

    def is_close(self, bar: Bar) -> bool:
        if tensors.same(self.actual, self.expected):
            return True
        return not self.is_lost and closeness.is_close(self.actual, self.expected, bar)

    def fails_zeros(self, bar: Bar) -> bool:
        """What is no number cannot be told from another of its kind, so does not count."""
        zeros = self.expected.new_zeros(()).expand(self.expected.shape)
        for nothing, theirs, *spread in tensors.pieces(
            zeros, self.expected, *([] if bar.spread is None else [bar.spread])
        ):
            numbers = tensors.wide(theirs).nan_to_num(0, 0, 0) if theirs.is_floating_point() else theirs
            if not closeness.is_close(nothing, numbers, bar._replace(spread=next(iter(spread), None))):
                return True
        return False

    def tells(self, bar: Bar) -> bool:
        """Whether a function that does nothing would fail it."""
        return self.fails_zeros(bar) if self.before is None else not tensors.same(self.before, self.expected)

    def widened(self, bar: Bar, nudged: torch.Tensor) -> Bar:
        return bar._replace(spread=closeness.widen(bar.spread, nudged, self.expected))


def _pairs(actual: Effects, expected: Effects) -> dict[str, Pair]:
    """A function may work in place where the other does not, if it returns what it wrote."""
    pairs = {}
    sides = (actual, expected)
    if not (any(map(_is_none, sides)) and all(map(_returns_nothing_new, sides))):
        for name in {**expected.returned, **actual.returned}:
            pairs[name] = Pair(actual.returned.get(name, leaves.MISSING), expected.returned.get(name, "nothing"))
    for name, (before, after) in expected.written.items():
        ours = actual.written[name].after if name in actual.written else before
        pairs[name] = Pair(leaves.MISSING if ours is None else ours, after, before)
    for name, (before, after) in actual.written.items():
        if name not in expected.written and name not in actual.handed_back and before is not None:
            pairs[name] = Pair(after, before)
    for name in actual.written.keys() ^ expected.written.keys():
        if name.endswith(GRADIENT):  # A kernel may compute by hand what its reference leaves to autograd.
            pairs.pop(name, None)
    return pairs


def _is_none(effects: Effects) -> bool:
    return all(isinstance(each, str) and each == "None" for each in effects.returned.values())


def _returns_nothing_new(effects: Effects) -> bool:
    return _is_none(effects) or effects.returned.keys() <= effects.handed_back


def _has_numbers(pair: Pair) -> bool:
    return isinstance(pair.expected, torch.Tensor)


def moved(now: Effects, before: Effects) -> set[str]:
    def has_moved(pair: Pair) -> bool:
        one, other, _ = pair
        if isinstance(one, str) or isinstance(other, str) or one.shape != other.shape:
            return not leaves.same(one, other)
        both = _Tensors.of(Pair(one, other))
        return not both.is_close(Bar(closeness.rounding(other.dtype)))

    return {name for name, pair in _pairs(now, before).items() if has_moved(pair)}


def differ_by_chance(actual: Effects, expected: Effects) -> bool:
    """Two right functions may use one seed in different ways. Their results are then of much the same size."""
    if not (actual.drew and expected.drew):
        return False
    for ours, theirs, _ in _pairs(actual, expected).values():
        if isinstance(ours, str) or isinstance(theirs, str) or ours.shape != theirs.shape:
            is_alike = leaves.same(ours, theirs)
        else:
            small, large = sorted(map(closeness.size, (ours, theirs)))
            is_alike = ours.numel() < FEW_DRAWS or large <= small * (1.25 + 10 / ours.numel() ** 0.5)
        if not is_alike:
            return False
    return True


def listed(wrong: Mapping[str, str]) -> list[str]:
    lines = [f"{name}: {words}" for name, words in wrong.items()]
    return lines if len(lines) <= MAX_NAMED else [*lines[:MAX_NAMED], f"and {len(lines) - MAX_NAMED} more"]


def _refusal(check: Callable[..., object], actual: object, expected: object) -> str:
    try:
        answer = check(actual, expected)
    except AssertionError as error:
        return f"check= refuses it: {error}" if str(error) else "check= refuses it"
    is_accepted = answer is None or bool(torch.as_tensor(answer).all())
    return "" if is_accepted else "check= refuses it"


def _brief(leaf: Leaf) -> str:
    text = leaf if isinstance(leaf, str) else inputs.label(leaf)
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 3]}..."
