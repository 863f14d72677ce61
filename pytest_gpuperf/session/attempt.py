"""What one run of one test has measured so far."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

import pytest

from ..errors import GpuperfError
from ..records import Result


@dataclass
class Attempt:
    results: list[Result] = field(default_factory=list)
    failing: list[Result] = field(default_factory=list)
    fail_on: frozenset[str] = frozenset()
    over: bool = False
    gated: bool = False
    traced: bool = False
    sent: bool = False
    process: int = field(default_factory=os.getpid)
    """The one that reports the test."""

    def add(self, part: Attempt) -> None:
        if twice := {each.id for each in self.results} & {each.id for each in part.results}:
            raise GpuperfError(f"two processes have measured {min(twice)}; give each measurement its own name=")
        self.results += part.results
        self.failing += part.failing
        self.fail_on |= part.fail_on
        self.traced |= part.traced


ATTEMPT = pytest.StashKey[Attempt]()
