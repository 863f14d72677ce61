"""The trend page's view by commit: what did this merge do?"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from ..history import effects
from ..history.effects import Effect
from ..history.summaries import RunSummary
from ..history.trends import Trend, Trends
from ..work import Culprit
from .lines import printable

MOST_EFFECTS = 30
"""Of one commit. An upgrade of torch can change every benchmark."""


def of(trends: Trends, ordered: Sequence[Trend]) -> list[dict[str, Any]]:
    """Newest first. An effect names its benchmark by its place in ``ordered``."""
    found: dict[object, list[tuple[int, Effect]]] = defaultdict(list)
    for row, trend in enumerate(ordered):
        for effect in effects.of(trends, trend):
            found[trends.runs[effect.run].commit or effect.run].append((row, effect))
    runs = {trends.runs[number].commit or number: trends.runs[number] for number in trends.oldest_first}
    before = [None, *runs.values()]
    return [_commit(run, old, found[key]) for (key, run), old in zip(runs.items(), before, strict=False)][::-1]


def _commit(run: RunSummary, before: RunSummary | None, found: list[tuple[int, Effect]]) -> dict[str, Any]:
    found = sorted(found, key=lambda pair: (not pair[1].is_red, -max(pair[1].ratio, 1 / pair[1].ratio)))
    tally = Counter(_status(effect) for _, effect in found)
    is_next = before and before.depth and run.depth == before.depth + 1
    return {
        "id": run.commit or "no commit",
        "subject": printable(run.subject or ""),
        "day": day(run),
        "since": before.commit[:9] if before and before.commit and not is_next else "",
        "tally": ", ".join(f"{count} {status}" for status, count in tally.items()) or "no change",
        "effects": [_effect(*each) for each in found[:MOST_EFFECTS]],
        "more": len(found[MOST_EFFECTS:]),
    }


def _effect(row: int, effect: Effect) -> list[object]:
    return [row, _status(effect), printable(effect.words), shown(effect.lines)]


def _status(effect: Effect) -> str:
    if effect.is_red:
        return "slower"
    return "changed" if effect.ratio == 1 else "more" if effect.ratio > 1 else "less"


def day(run: RunSummary) -> str:
    return f"{datetime.fromtimestamp(run.time, timezone.utc):%Y-%m-%d}"


def shown(lines: Sequence[Culprit]) -> list[list[str]]:
    places = (f"{each.file}:{each.line}" if each.line else each.file for each in lines)
    return [list(map(printable, (place, each.code, each.added))) for place, each in zip(places, lines, strict=True)]
