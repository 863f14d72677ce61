"""For each gradient of the reference, the one of the function that it is held to."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from ..timing import tensors
from ..timing.backward import Backward
from . import closeness, leaves, twins
from .effects import Effects
from .leaves import Leaf


def labels(subject: Backward, named: Mapping[str, Any]) -> list[str]:
    """One for each of its leaves."""
    known = {id(each): name for name, each in reversed(list(named.items()))}
    ids = [*subject.arguments, *map(id, subject.leaves[len(subject.arguments) :])]
    return [label(known.get(each, f"parameter {at}")) for at, each in enumerate(ids)]


def label(name: str) -> str:
    return f"the gradient of {name}"


class Pairing:
    """A parameter is the reference's own, a copy of it, or holds its values in another layout."""

    def __init__(
        self,
        ours: Backward,
        theirs: Backward,
        our_labels: list[str],
        their_labels: list[str],
        left_out: Collection[int],
    ) -> None:
        self._labels = their_labels
        count = len(theirs.arguments)
        places = {id(each): at for at, each in enumerate(ours.leaves)}
        self._leaves = {at: each for at, each in enumerate(theirs.leaves) if at < count or id(each) not in left_out}
        self._pairs = {at: at if at < count else places.get(id(each)) for at, each in self._leaves.items()}
        wanted, free = self._unpaired(ours)
        by_label = {label: at for at, label in enumerate(our_labels)}
        found = twins.find(
            {their_labels[at]: each for at, each in wanted.items()}, {our_labels[at]: each for at, each in free.items()}
        )
        self._pairs |= {at: by_label[found[their_labels[at]]] for at in wanted if their_labels[at] in found}
        wanted, free = self._unpaired(ours)
        self._by_value = _ByValue(wanted, free)
        self._strangers = [at for at in free if at not in self._by_value.ours]
        self._alone = [at for at in wanted if at not in self._by_value.theirs]
        self.unchecked: list[str] = []

    def _unpaired(self, ours: Backward) -> tuple[dict[int, torch.Tensor], dict[int, torch.Tensor]]:
        wanted = {at: self._leaves[at] for at, twin in self._pairs.items() if twin is None}
        return wanted, {at: each for at, each in enumerate(ours.leaves) if at not in self._pairs.values()}

    def excuse(self, actual: Effects) -> None:
        """Weights that were scaled or folded have other gradients. With no such one, the reference's are missing."""
        strange = (actual.returned.get(str(at)) for at in self._strangers)
        if any(isinstance(each, torch.Tensor) and closeness.numbers(each).any() for each in strange):
            self.unchecked = [self._labels[at] for at in self._alone]
            self._leaves = {at: each for at, each in self._leaves.items() if at not in self._alone}

    def of_ours(self, effects: Effects) -> Effects:
        found = {at: effects.returned.get(str(twin)) for at, twin in self._pairs.items()}
        return self._named(effects, found | self._by_value.summed(effects.returned, is_ours=True))

    def of_theirs(self, effects: Effects) -> Effects:
        found = {at: effects.returned.get(str(at)) for at in self._leaves}
        return self._named(effects, found | self._by_value.summed(effects.returned, is_ours=False))

    def _named(self, effects: Effects, found: Mapping[int, Leaf | None]) -> Effects:
        """A gradient that is missing counts as zeros."""
        returned = {}
        for at, leaf in self._leaves.items():
            gradient = found[at]
            returned[self._labels[at]] = leaves.plain(torch.zeros_like(leaf)) if gradient is None else gradient
        return replace(effects, returned=returned)


class _ByValue:
    """However weights are joined, split or transposed, the gradients of all that have one value add up to the same."""

    def __init__(self, theirs: Mapping[int, torch.Tensor], ours: Mapping[int, torch.Tensor]) -> None:
        self.theirs: list[int] = []
        self.ours: list[int] = []
        """The parameters that were found on the other side."""
        sides = [{at: each.detach() for at, each in side.items() if _is_plain(each)} for side in (theirs, ours)]
        if not all(sides):
            return
        everything = [each for side in sides for each in side.values()]
        self._dtype = twins.coarsest(*(each.dtype for each in everything))
        flat = torch.cat([each.flatten().to(everything[0].device, self._dtype) for each in everything])
        values, numbers = flat.unique(return_inverse=True)
        split = iter(numbers.split([each.numel() for each in everything]))
        wanted, free = ({at: next(split).view(each.shape) for at, each in side.items()} for side in sides)
        self._is_matched = _counts(wanted, values) == _counts(free, values)
        self._numbers = {True: free, False: wanted}
        """Of each element's value, by whether the parameter is ours."""
        self.theirs, self.ours = ([at for at in side if self._is_found(side[at])] for side in (wanted, free))

    def _is_found(self, numbers: torch.Tensor) -> bool:
        return 2 * int(self._is_matched[numbers].count_nonzero()) > numbers.numel()

    def summed(self, gradients: Mapping[str, Leaf], *, is_ours: bool) -> dict[int, Leaf]:
        """In the layout of the reference's parameters."""
        if not self.theirs:
            return {}
        sums = torch.zeros_like(self._is_matched, dtype=torch.promote_types(self._dtype, torch.float32))
        for at, numbers in self._numbers[is_ours].items():
            if isinstance(gradient := gradients.get(str(at)), torch.Tensor):
                sums.index_add_(0, numbers.flatten(), closeness.numbers(gradient).flatten().to(sums))
        sums = sums.masked_fill(~self._is_matched, 0).to(self._dtype)
        return {at: sums[self._numbers[False][at]] for at in self.theirs}


def _is_plain(parameter: torch.Tensor) -> bool:
    return bool(tensors.of(parameter)) and parameter.dtype in closeness.ROUNDING


def _counts(numbers: Mapping[int, torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    return torch.cat([each.flatten() for each in numbers.values()]).bincount(minlength=len(values))
