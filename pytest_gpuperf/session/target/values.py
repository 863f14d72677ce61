"""Following values that are not real through a test: which failures they explain, and what they may have shaped."""

from collections.abc import Mapping
from types import FrameType, ModuleType, TracebackType
from typing import NamedTuple

import pytest
import torch

from ...devices.targets.answers import ANSWERS
from ...errors import first_line
from ...provenance import loaded
from . import errors
from .names import Names
from .statements import FIXTURES

NEEDS_A_CARD = "gpuperf: it needs a card, since values are not real on a target"


class Used(NamedTuple):
    """What a statement has been handed."""

    reads: int
    deep_reads: int
    """Single numbers that a function of the project's or a library's asked for, and may have kept."""
    times: int
    waved_through: int


class Values:
    """Those of one test and its fixtures, by the names of their variables."""

    def __init__(self, *, is_recorded: bool) -> None:
        self._is_recorded = is_recorded
        self._made_up: set[str] = set()
        self._shaped: set[str] = set()
        """Those whose size or state may follow a value that was read."""
        self._unbound: set[str] = set()
        self.is_all_shaped = False
        """A value has been read where it cannot be followed."""
        self.followed_up_to = ANSWERS.reads()
        self.running: list[Statement] = []
        self.passed_over: list[str] = []
        self.lost: list[str] = []
        """Why measurements could not be made."""

    def are_in(self, name: str) -> None:
        self._made_up.add(name)
        self._shaped.add(name)

    def may_shape_this_statement(self) -> bool:
        return self.is_all_shaped or any(not self._shaped.isdisjoint(each.names.mentioned) for each in self.running)

    def reads_in_this_statement(self) -> int:
        return ANSWERS.reads() - self.followed_up_to

    def begun(self, statement: "Statement") -> None:
        self.is_all_shaped |= ANSWERS.reads() > self.followed_up_to
        self.followed_up_to = ANSWERS.reads()
        self.running.append(statement)

    def ended(self, names: Names, frame: FrameType, used: Used, error: BaseException | None) -> bool:
        """Says whether to go on despite the error."""
        self.running.pop()
        self.followed_up_to = ANSWERS.reads()
        variables = {**frame.f_globals, **frame.f_locals} if self._made_up or used.reads else {}
        tainted = self._made_up.intersection(names.mentioned)
        uses_values = bool(used.reads or used.times) or any(_gives_values(each, names, variables) for each in tainted)
        if uses_values:
            self._made_up.update(names.bound)
        if used.reads or not self._shaped.isdisjoint(names.mentioned):
            self._shaped.update(name.partition(".")[0] for name in names.bound)
        if used.deep_reads or (used.reads and not names.kind and not names.bound):
            self._shaped.update(name for name in names.mentioned if _can_keep(name, variables))
        if error is None or not self._is_due_to_values(error, names, uses_values, used):
            return False
        self._unbound.update(names.bound)
        is_lost = errors.loses_a_measurement(error) or (not FIXTURES.isdisjoint(names.mentioned) and not names.kind)
        (self.lost if is_lost else self.passed_over).append(first_line(error))
        if names.kind == "return":
            pytest.skip(f"{NEEDS_A_CARD}: {first_line(error)}")
        return True

    def _is_due_to_values(self, error: BaseException, names: Names, uses_values: bool, used: Used) -> bool:
        if self._is_recorded and errors.loses_a_measurement(error):  # It used to run without values.
            return False
        if isinstance(error, NameError):
            return not self._unbound.isdisjoint(names.mentioned)
        if used.waved_through and (ANSWERS.is_endless() or "DID NOT RAISE" in str(error)):
            return True
        return uses_values and errors.may_be_due_to_values(error, looks_at_values=bool(names.valued))


VALUES = pytest.StashKey[Values]()
"""On an item, if values are not real."""


class Statement:
    def __init__(self, values: Values, names: Names, frame: FrameType) -> None:
        self._values = values
        self.names = names
        self._frame = frame

    def _so_far(self) -> Used:
        deep_reads = ANSWERS.asked.total() - ANSWERS.asked[self._frame.f_code]
        return Used(ANSWERS.reads(), deep_reads, ANSWERS.times(), ANSWERS.waved_through)

    def __enter__(self) -> None:
        ANSWERS.next_call()
        self._before = self._so_far()
        self._values.begun(self)

    def __exit__(self, kind: object, error: BaseException | None, tb: TracebackType | None) -> bool:
        used = Used(*(now - before for now, before in zip(self._so_far(), self._before, strict=True)))
        return self._values.ended(self.names, self._frame, used, error)


def _gives_values(name: str, names: Names, variables: Mapping[str, object]) -> bool:
    """A tensor on the card gives none until it is read. But one that is empty may be so because a zero was."""
    value = variables.get(name)
    if isinstance(value, torch.Tensor):
        return value.numel() == 0 or (name in names.valued and not value.is_cuda)
    return (name in names.valued and not callable(value)) or (isinstance(value, (list, tuple)) and not value)


def _can_keep(name: str, variables: Mapping[str, object]) -> bool:
    """Whether it could hold on to a value, as a model that caches a length does."""
    value = variables.get(name)
    if isinstance(value, ModuleType):
        return not loaded.is_installed(loaded.module_file(value) or torch.__file__)
    return not (value is None or name in FIXTURES or isinstance(value, (torch.Tensor, int, float, str, torch.device)))
