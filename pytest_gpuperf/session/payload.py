"""What travels on a test report from the process that ran the test. It is JSON text, which xdist can always carry."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

import pytest

from ..records import Result
from ..store.codec import from_json, to_json
from . import outgoing


@dataclass(frozen=True)
class Payload:
    results: tuple[Result, ...] = ()
    gated: bool = False
    """The test's own assertions held, and it was the gate that failed it."""
    traced: bool = False
    fail_on: tuple[str, ...] = ()
    """As the test's markers have it. Sent from its setup, in case it gives no result."""

    def attach(self, report: pytest.TestReport) -> None:
        masked = replace(self, results=tuple(map(outgoing.result, self.results)))
        report.gpuperf = json.dumps(to_json(masked))  # type: ignore[attr-defined]

    @classmethod
    def on(cls, report: pytest.TestReport) -> Payload | None:
        text = getattr(report, "gpuperf", None)
        return from_json(cls, json.loads(text)) if text else None
