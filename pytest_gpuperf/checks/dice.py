"""Whether random numbers were drawn, and drawing the same ones again."""

import pickle
import random
import sys
from collections.abc import Iterable
from typing import Any

import torch


def is_generator(value: object) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (torch.Generator, random.Random, *((numpy.Generator, numpy.RandomState) if numpy else ()))
    return issubclass(type(value), kinds)


class Dice:
    """The state of the generators that everything shares, and of ``own``."""

    def __init__(self, own: Iterable[Any] = ()) -> None:
        shared = (torch.default_generator, *torch.cuda.default_generators, random, sys.modules.get("numpy.random"))
        usable = (each for each in (*shared, *own) if each is not None and not isinstance(each, random.SystemRandom))
        self._states: list[tuple[Any, Any]] = [(each, _state(each)) for each in usable]

    def were_rolled(self) -> bool:
        return not all(_is_same(_state(each), state) for each, state in self._states)

    def seed(self, number: int) -> None:
        """The generators that everything shares."""
        random.seed(number)
        for each in (torch.default_generator, *torch.cuda.default_generators):
            each.manual_seed(number)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(number)

    def put_back(self) -> None:
        for each, state in self._states:
            if hasattr(type(each), "bit_generator"):
                each.bit_generator.state = state
            else:
                (each.setstate if hasattr(each, "setstate") else each.set_state)(state)


def _state(generator: Any) -> Any:
    if hasattr(type(generator), "bit_generator"):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _is_same(now: Any, before: Any) -> bool:
    return torch.equal(now, before) if isinstance(now, torch.Tensor) else pickle.dumps(now) == pickle.dumps(before)
