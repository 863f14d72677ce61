"""Which verdicts fail a test."""

from __future__ import annotations

from collections.abc import Collection


def fails(verdict: str, fail_on: Collection[str], *, strict: bool, update: bool) -> bool:
    if update:
        # An update replaces the baseline that the verdict is about.
        return False
    return verdict in fail_on or (strict and verdict in ("new", "incomparable"))
