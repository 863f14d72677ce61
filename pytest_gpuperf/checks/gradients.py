"""Which of two functions' gradients belong together."""

from collections import Counter
from collections.abc import Sequence

import torch

from ..timing import inputs, tensors
from ..timing.backward import Backward
from . import state

Named = dict[str, torch.Tensor]
Found = Sequence[torch.Tensor | None]


def paired(ours: Backward, actual: Found, theirs: Backward, expected: Found, test_file: str) -> tuple[Named, Named]:
    """A parameter that each side has a copy of is known by its values. A gradient that is missing counts as zeros."""
    count = theirs.arguments
    names = _names([ours, theirs], test_file)
    pairs = {f"input {at}": (ours.leaves[at], theirs.leaves[at]) for at in range(count)}
    used, wanted = ours.leaves[count:], theirs.leaves[count:]
    matches = _matched(wanted, used, names)
    # With weights that are laid out in its own way, a function may well leave the reference's unused.
    if len(matches) == len(used) < len(wanted):
        idle = [each for each in state.tensors_in(state.of(ours, test_file)) if each.requires_grad]
        matches = _matched(wanted, [*used, *state.without(idle, ours.leaves)], names) | matches
    for at, leaf in enumerate(wanted):
        if id(leaf) in matches:
            pairs[f"parameter {at} {names.get(id(leaf), '')}".strip()] = matches[id(leaf)], leaf
    our_gradients = _gradients({key: leaf for key, (leaf, _) in pairs.items()}, ours, actual)
    return our_gradients, _gradients({key: leaf for key, (_, leaf) in pairs.items()}, theirs, expected)


def _names(subjects: Sequence[Backward], test_file: str) -> dict[int, str]:
    modules = (module for each in subjects for module in inputs.modules(each, test_file))
    return {id(each): name.replace("_orig_mod.", "") for module in modules for name, each in module.named_parameters()}


def _matched(
    wanted: Sequence[torch.Tensor], among: Sequence[torch.Tensor], names: dict[int, str]
) -> dict[int, torch.Tensor]:
    """By the id of each wanted one. Fresh norms all have the same weights, so names decide before values alone do."""
    found = {id(each): each for each in state.without(wanted, state.without(wanted, among))}
    for by_name in (True, False):
        free = tensors.of(state.without(among, found.values()))
        claims = {}
        for leaf in tensors.of([each for each in wanted if id(each) not in found]):
            named = (each for each in free if not by_name or names.get(id(each), "") == names.get(id(leaf)))
            equal = [each for each in named if tensors.same(each, leaf)]
            if len(equal) == 1:
                claims[id(leaf)] = equal[0]
        counts = Counter(map(id, claims.values()))
        found |= {key: each for key, each in claims.items() if counts[id(each)] == 1}
    return found


def _gradients(leaves: Named, subject: Backward, found: Found) -> Named:
    known = {id(leaf): each for leaf, each in zip(subject.leaves, found, strict=True) if each is not None}
    return {key: known[id(leaf)] if id(leaf) in known else torch.zeros_like(leaf) for key, leaf in leaves.items()}
