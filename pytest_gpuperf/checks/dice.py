"""Whether random numbers were drawn, and drawing the same ones again."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from ..timing.subject import Subject


def is_generator(value: object) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (torch.Generator, random.Random, *((numpy.Generator, numpy.RandomState) if numpy else ()))
    return issubclass(type(value), kinds)


class Dice:
    """The state of the generators that everything shares, and of ``own``."""

    def __init__(self, own: Iterable[Any] = ()) -> None:
        shared = (torch.default_generator, *torch.cuda.default_generators, random, sys.modules.get("numpy.random"))
        usable = (each for each in (*shared, *own) if each is not None and not isinstance(each, random.SystemRandom))
        self._states: list[tuple[Any, Any]] = [(each, state_of(each)) for each in usable]

    def were_rolled(self) -> bool:
        return not all(_is_same(state_of(each), state) for each, state in self._states)

    def seed(self, number: int) -> None:
        """The generators that everything shares."""
        random.seed(number)
        for each in (torch.default_generator, *torch.cuda.default_generators):
            each.manual_seed(number)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(number)

    def put_back(self) -> None:
        for each, state in self._states:
            set_state(each, state)


class _OfDevice:
    """The generator of a back end that offers no such object."""

    def __init__(self, device: torch.device) -> None:
        module = torch.get_device_module(device.type)
        self.get_state = lambda: module.get_rng_state(device)
        self.set_state = lambda state: module.set_rng_state(state, device)


@contextlib.contextmanager
def left_as_by_plain_calls(subjects: Mapping[Subject, int], own: Iterable[Any], device: torch.device) -> Iterator[None]:
    """Once each subject has had so many calls, whatever else is drawn is put back."""
    own = [*own, *([] if device.type in ("cpu", "cuda") else [_OfDevice(device)])]
    noted: list[Dice] = []

    def note() -> None:
        if not noted and all(subject.calls >= calls for subject, calls in subjects.items()):
            noted.append(Dice(own))

    note()
    for subject in subjects:
        subject.between_calls = note
    try:
        yield
    finally:
        for subject in subjects:
            subject.between_calls = None
        for each in noted:
            each.put_back()


def set_state(generator: Any, state: Any) -> None:
    if hasattr(type(generator), "bit_generator"):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


def state_of(generator: Any) -> Any:
    if hasattr(type(generator), "bit_generator"):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _is_same(now: Any, before: Any) -> bool:
    return torch.equal(now, before) if isinstance(now, torch.Tensor) else pickle.dumps(now) == pickle.dumps(before)
