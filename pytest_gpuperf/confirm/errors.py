"""Why a race could not be held, or does not count."""

from __future__ import annotations


class NoRace(Exception):
    """The message says why, and what would allow one."""


class RaceBroke(NoRace):
    """A race should have been possible, and something failed. That must never leave a suspect looking unchanged."""


class MissingTest(RaceBroke):
    pass


class OtherWorkload(NoRace):
    pass
