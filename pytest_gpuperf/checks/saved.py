"""A copy of what calls may change, from which it can be put back."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..timing import containers, tensors
from . import leaves, state
from .weights import Weights


class _Copy(NamedTuple):
    array: Any
    tensor: torch.Tensor
    """Itself, or a view of it."""
    values: torch.Tensor

    def differs(self) -> bool:
        if self.tensor.layout != torch.strided:
            return not leaves.same(leaves.plain(self.tensor), leaves.plain(self.values))
        return tensors.is_alive(self.tensor) and not tensors.same(self.tensor, self.values)

    def put_back(self) -> None:
        if self.tensor.layout != torch.strided:
            with torch.no_grad(), contextlib.suppress(RuntimeError):  # A compressed one cannot change its size.
                self.tensor.copy_(self.values)
        elif self.tensor.shape == self.values.shape:
            tensors.put_back(self.tensor, self.values)


class _Members(NamedTuple):
    """Of a list or the like, a dict, or an object. A module's private attributes may be torch's, or a wrapper's."""

    holder: Any
    members: Any

    @classmethod
    def of(cls, holder: Any) -> "_Members":
        kind = type(holder)
        if issubclass(kind, torch.nn.Module):
            return cls(holder, containers.public(vars(holder)))
        if issubclass(kind, (list, deque, set, bytearray)):
            return cls(holder, list(holder))
        return cls(holder, dict(holder if issubclass(kind, dict) else getattr(holder, "__dict__", {})))

    def differs(self) -> bool:
        now, then = _Members.of(self.holder).members, self.members
        if isinstance(then, dict):
            now, then = ([*each, *each.values()] for each in (now, then))
        return list(map(id, now)) != list(map(id, then))

    def put_back(self) -> None:
        holder = self.holder
        if isinstance(self.members, list):
            holder.clear()
            (holder.update if isinstance(holder, set) else holder.extend)(self.members)
            return
        attributes = holder if isinstance(holder, dict) else vars(holder)
        for key in _Members.of(holder).members.keys() - self.members.keys():
            del attributes[key]
        for key, value in self.members.items():
            attributes[key] = value


class _Gradient(NamedTuple):
    """A backward pass adds to it, or puts one where there was none."""

    holder: torch.Tensor
    gradient: torch.Tensor | None

    def differs(self) -> bool:
        return self.holder.grad is not self.gradient

    def put_back(self) -> None:
        self.holder.grad = self.gradient


def holders(values: Iterable[Any]) -> Iterator[Any]:
    """Those whose members can be replaced."""
    for each in values:
        if issubclass(type(each), torch.nn.Module):
            yield from (holder for inner in each.modules() for holder in (inner, inner._buffers))
        elif issubclass(type(each), (list, dict, deque, set, bytearray)) or containers.is_record(each):
            yield each


class Saved:
    def __init__(self, values: Sequence[Any], near: Sequence[Any], holding: Iterable[Any]) -> None:
        """Weights among ``values`` are only watched, unless they are ``near``: handed over by themselves."""
        self._weights = Weights(values, tensors.of(near))
        self._copies: dict[int, _Copy] = {}
        self._members = list(map(_Members.of, holding))
        self._gradients: list[_Gradient] = []
        self._versions: list[int] = []
        self.add(state.without(values, self._weights.watched))

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [each.tensor for each in self._copies.values()]

    @property
    def watched(self) -> list[torch.Tensor]:
        return self._weights.watched

    def add(self, values: Iterable[Any]) -> None:
        for array in values:
            if id(array) not in self._copies and (tensor := _restorable(array)) is not None:
                self._copies[id(array)] = _Copy(array, tensor, tensor.detach().clone())
                self._versions.append(tensors.version(tensor))

    def add_gradients(self, values: Iterable[Any]) -> None:
        """Those of watched weights are as large as the weights, so their values are not copied."""
        ends = list(filter(state.keeps_gradient, values))
        self._gradients += [_Gradient(each, each.grad) for each in ends]
        self.add(each.grad for each in state.without(ends, self.watched))

    def copy_of(self, array: Any) -> torch.Tensor | None:
        return self._copies[id(array)].values if id(array) in self._copies else None

    def takes_in_weights(self) -> bool:
        """Copy, as they are now, any weights that have turned out to be written. Says whether there were some."""
        found = self._weights.newly_written()
        self.add(found)
        return bool(found)

    def _changed(self) -> Iterator[_Copy | _Members | _Gradient]:
        everything: list[_Copy | _Members | _Gradient] = [*self._members, *self._gradients, *self._copies.values()]
        return (each for each in everything if each.differs())

    def has_changed(self) -> bool:
        return any(True for _ in self._changed())

    def was_written(self) -> bool:
        """Quick, but blind to a custom kernel."""
        return list(map(tensors.version, self.tensors)) != self._versions

    def put_back(self) -> None:
        for each in self._changed():  # Another may lie in memory that cannot be written.
            each.put_back()
        self._versions = list(map(tensors.version, self.tensors))

    def changes(self) -> "Saved":
        """What differs now, as it is now."""
        changed = list(self._changed())
        arrays = [each.array for each in changed if isinstance(each, _Copy)]
        found = Saved(arrays, arrays, [each.holder for each in changed if isinstance(each, _Members)])
        found._gradients = [_Gradient(each.holder, each.holder.grad) for each in self._gradients]
        return found


def _restorable(value: Any) -> torch.Tensor | None:
    if type(value) in (torch.Tensor, torch.nn.Parameter) and "sparse" in str(value.layout):
        return value  # type: ignore[no-any-return]
    return next(iter(state.tensors_in([value])), None)
