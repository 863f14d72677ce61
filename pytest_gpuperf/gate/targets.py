"""The findings that only a target has. It shows that a kernel has changed, but seldom which way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import units
from ..records import Finding
from ..work import OTHER_LINES, Launched, Work
from . import weights

MAY_PAY_OFF = 16.0
"""Weighted work on the host, about four launches, that a rewritten kernel may well earn back."""
MOST_NAMED = 2
_FACTS = {
    "grid": "grid",
    "block": "block",
    "registers": "registers",
    "shared_bytes": "shared bytes",
}


def spills(old: Work, new: Work, tolerance: float) -> Finding | None:
    before, now = old.of("spills"), new.of("spills")
    if now <= before * (1 + tolerance):
        return None
    changes = _changes(old.launches, [each for each in new.launches if each.spills])
    detail = "; ".join([f"spills {before} -> {now} bytes a thread", *changes[:1]])
    return Finding(kind="work", verdict="slower", reason="spills", detail=detail, old=before, new=now)


def doubts(old: Work, new: Work) -> Iterator[Finding]:
    if changes := _changes(old.launches, new.launches) or _other_operands(old, new):
        more = f" and {len(changes) - MOST_NAMED} more" if len(changes) > MOST_NAMED else ""
        detail = f"needs a card: {'; '.join(changes[:MOST_NAMED])}{more}"
        yield Finding(kind="work", verdict="inconclusive", reason="needs-card", detail=detail)
    if new.of("guesses"):
        line = next((each for each in new.lines if each.counts.get("guesses")), None)
        place = f" at {line.file}:{line.number}" if line and line.number else ""
        detail = f"needs a card: its work may depend on a value read back{place}, and values are not real here"
        yield Finding(kind="work", verdict="inconclusive", reason="values", detail=detail)


def may_pay_off(old: Work, new: Work, tolerance: float) -> bool:
    """Whether all that has grown is a few small launches, beside a kernel that has been rewritten."""
    on_host = weights.on_host(new) - weights.on_host(old)
    on_card = weights.weigh(new) - weights.weigh(old) - on_host
    is_rewritten = bool(_compiled(old) - _compiled(new)) and bool(_compiled(new) - _compiled(old))
    return is_rewritten and on_host <= MAY_PAY_OFF and on_card <= tolerance * weights.weigh(old)


def _compiled(work: Work) -> set[str | None]:
    return {each.code for each in work.launches if each.registers}


def _changes(old: Sequence[Launched], new: Sequence[Launched]) -> list[str]:
    """Words for each kernel that is launched in a way, or as often, as it was not before."""
    before, now = _counted(old), _counted(new)
    gone = {each.name: each for each in before - now}
    added = {each.name: each for each in now - before}
    return [_words(gone.get(name), each, (now - before)[each]) for name, each in added.items()]


def _other_operands(old: Work, new: Work) -> list[str]:
    names = (name for name, ways in new.operands.items() if set(ways.split()) - set(old.operands.get(name, "").split()))
    return [f"{name} has other shapes, strides or options" for name in names]


def _counted(launches: Sequence[Launched]) -> Counter[Launched]:
    return Counter({replace(each, count=1): each.count for each in launches})


def _words(old: Launched | None, new: Launched, more: int) -> str:
    if new.name == OTHER_LINES:
        return "some of its many launches differ"
    if old is None:
        return f"{units.plural(more, 'more launch')} of {new.name}"
    pairs = ((word, getattr(old, name) or 0, getattr(new, name) or 0) for name, word in _FACTS.items())
    parts = ["other code"] if old.code != new.code else []
    parts += [f"{word} {before} -> {after}" for word, before, after in pairs if before != after]
    parts += ["other candidates to autotune"] if old.candidates != new.candidates and not parts else []
    return f"{new.name} has {', '.join(parts) or f'arguments {old.arguments} -> {new.arguments}'}"
