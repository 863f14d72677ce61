"""All that one call does: what it returns, what it writes, and its gradients."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ..timing import containers, tensors
from . import leaves, state
from .leaves import Leaf
from .rules import Rules
from .saved import Saved

RESULT = "result"
GRADIENT = ".grad (from backward)"
"""It follows a tensor's name."""


class Write(NamedTuple):
    before: Leaf | None
    """None if the call has added it."""
    after: Leaf


@dataclass
class Effects:
    """By name, and safe from later calls."""

    returned: dict[str, Leaf] = field(default_factory=dict)
    written: dict[str, Write] = field(default_factory=dict)
    handed_back: set[str] = field(default_factory=set)
    """What it has returned and written, where those are the same memory."""
    drew: bool = False
    """It drew random numbers."""
    result: Any = None
    """As it was returned, for the test's own comparison."""


class LeftOut:
    """What ``ignore=`` names: objects, tensors or parts of them, and functions that pick those from a result."""

    def __init__(self, ignore: Any, result: Any = None) -> None:
        given = list(ignore) if isinstance(ignore, (list, tuple)) else [ignore]
        picks = [each for each in given if is_pick(each)]
        named = [each for each in (ignore, *given) if each is not None and not is_pick(each)]
        self.ids = _ids(state.reached(named))
        """Of what is left out whole."""
        self._reached = state.reached([*named, *(each(result) for each in picks if result is not None)])
        self.picked = _ids(each for each in self._reached if not state.is_array(each))
        self._views = state.tensors_in(self._reached)

    def copy(self, leaf: Leaf, values: Leaf | None = None) -> Leaf:
        """Of the leaf, or of other values that it has had, with zeros for what is left out."""
        made = leaves.copied(leaf) if values is None else values
        for tensor, original in zip(tensors.of(made), tensors.of(leaf), strict=False):
            mask = self._mask(original)
            if mask is not None and mask.shape == tensor.shape:
                made = tensors.wide(tensor).masked_fill(mask, 0).to(tensor.dtype)
        return made

    def has_all_of(self, leaf: Leaf, write: Write) -> bool:
        """Whether a write to the leaf has changed nothing else."""
        is_whole = all(mask is not None and mask.all() for mask in map(self._mask, tensors.of(leaf)))
        if is_whole or write.before is None:
            return True
        return leaves.same(self.copy(leaf, write.before), self.copy(leaf, write.after))

    def _mask(self, tensor: torch.Tensor) -> torch.Tensor | None:
        views = [each for each in self._views if tensors.places([each]) == tensors.places([tensor])]
        if not views:
            return None
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        mask = torch.zeros(size, dtype=torch.bool, device=tensor.device)
        for view in views:
            is_alike = view.element_size() == tensor.element_size()
            (mask.as_strided(view.shape, view.stride(), view.storage_offset()) if is_alike else mask).fill_(True)
        return mask.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _ids(values: Iterable[Any]) -> set[int]:
    """Equal numbers may be one object, so those cannot be told by theirs."""
    return {id(each) for each in values if state.holds_state(each)}


def is_pick(value: object) -> bool:
    return callable(value) and not isinstance(value, torch.nn.Module)


class Watch(NamedTuple):
    """Some state, by name. ``saved`` has copies of its tensors, but for those that no call is taken to write."""

    named: Callable[[Collection[int]], Mapping[str, Any]]
    """Is given the ids of what to leave out."""
    saved: Saved
    rules: Rules

    def before(self) -> dict[str, tuple[Any, Leaf]]:
        """Each value, with what it holds. That is copied only if an input was given other values."""
        found = {}
        for name, value in self.named(LeftOut(self.rules.ignore).ids).items():
            now, copy = leaves.plain(value), self.saved.copy_of(value)
            if copy is not None:
                now = kept if leaves.same(now, kept := leaves.plain(copy)) else leaves.copied(now)
            found[name] = value, now
        return found

    def effects(self, before: Mapping[str, tuple[Any, Leaf]], result: Any) -> Effects:
        """Of the call that has just returned."""
        left_out = LeftOut(self.rules.ignore, result)
        returned = {name: leaves.plain(each) for name, each in leaves.of_result(RESULT, result, left_out.picked)}
        effects = Effects({name: left_out.copy(each) for name, each in returned.items()})
        effects.result = tensors.mapped(tensors.copied, result) if self.rules.check else None
        for name, value in (
            dict.fromkeys(before, leaves.MISSING) | dict(self.named(LeftOut(self.rules.ignore).ids))
        ).items():
            was, old = before.get(name, (None, None))
            is_only_watched = value is was and state.is_array(value) and self.saved.copy_of(value) is None
            is_a_new_cache = value is not was and name.endswith(containers.PRIVATE)  # That could not be undone.
            if is_only_watched or is_a_new_cache:
                continue
            new = leaves.plain(value)
            if old is None or not leaves.same(old, new):
                effects.written[name] = Write(None if old is None else left_out.copy(new, old), left_out.copy(new))
                if aliases := _in_the_memory_of(new, returned.items()):
                    effects.handed_back |= set(aliases)
                    if LeftOut([returned[each] for each in aliases]).has_all_of(new, effects.written[name]):
                        effects.handed_back.add(name)
        return effects


def _in_the_memory_of(leaf: Leaf, others: Iterable[tuple[str, Leaf]]) -> list[str]:
    place = tensors.places(tensors.of(leaf))
    return [name for name, each in others if place & tensors.places(tensors.of(each))]
