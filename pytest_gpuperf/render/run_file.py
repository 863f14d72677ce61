"""A run as its run file."""

from ..store import runs
from .summary import Summary


def render(summary: Summary) -> str:
    return runs.dumps(summary.run)
