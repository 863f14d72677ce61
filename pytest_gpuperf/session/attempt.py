"""What one run of one test has measured so far."""

from dataclasses import dataclass, field

import pytest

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


ATTEMPT = pytest.StashKey[Attempt]()
