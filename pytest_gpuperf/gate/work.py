"""The findings that rest on counts."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .. import units
from ..errors import NoRace
from ..notes import note
from ..records import Finding, Note, Reading, Verdict
from ..settings import Settings
from ..work import Work
from . import device_noise, differences, targets, weights
from .allowances import EVENTS
from .case import CountCase, CountLab
from .race import Race

TENSOR_SLACK = 2**20
"""Bytes of tensors that may always be added."""


class Sides(NamedTuple):
    old: Work
    new: Work


class Held(NamedTuple):
    """The findings, and the counts behind them. There are none of those if nothing could be compared."""

    findings: Sequence[Finding] = ()
    sides: Sides | None = None

    @property
    def has_more_work(self) -> bool:
        is_steady = self.sides is not None and not self.sides.new.most
        return is_steady and any(each.reason == "work" and each.verdict == "slower" for each in self.findings)


def hold(case: CountCase, lab: CountLab) -> Held:
    """Stored counts will do, unless another torch or Python has made them, or the data may have moved them."""
    if not_comparable := differences.finding(case):
        return Held([not_comparable])
    upgrades = differences.versions(case.entry.baseline.versions, case.versions) if case.entry else {}
    if case.entry and not upgrades:
        stored = Sides(case.entry.baseline.work, case.work)
        return Held(_confirmed(findings(stored, case.settings), stored, case, lab), stored)
    try:
        sides = Sides(case.work, case.work) if case.against and case.same_tree else Sides(*lab.recount(case.against))
    except NoRace as cause:
        return Held([_not_counted(case, cause, ", ".join(upgrades.values()))])
    first, *others = (replace(each, counted="again") for each in findings(sides, case.settings))
    said = f"{', '.join(upgrades.values())}, so the baseline's commit was counted too" if upgrades else ""
    if case.against and not case.is_named:
        said = f"counted against {case.against[:7]}"
    return Held([first.adding(said), *others], sides)


def _not_counted(case: CountCase, cause: NoRace, upgrades: str) -> Finding:
    if upgrades:
        detail = f"not gated; {upgrades}, and the baseline's commit could not be counted: {cause}"
        return Finding(kind="work", verdict="incomparable", reason="workload-changed", detail=detail, counted="again")
    return differences.not_raced(case, "work", cause, "not compared")


def _confirmed(found: list[Finding], stored: Sides, case: CountCase, lab: CountLab) -> list[Finding]:
    """A call that reads values back can do other work on other data, so the old commit is given this run's."""
    may_follow_data = stored.old.of("waits") or stored.old.most or stored.new.most
    if may_follow_data and any(each.verdict == "slower" for each in found):
        with contextlib.suppress(NoRace):
            again = Sides(*lab.recount())
            return [_unless_level(each, find(again, case.settings, each.reason)) for each in found]
    return found


def _unless_level(finding: Finding, again: Finding | None) -> Finding:
    if finding.verdict != "slower" or (again and again.verdict == "slower"):
        return finding
    why = "the baseline's commit does as much here, so it follows the data or something outside git"
    return replace(finding, verdict="inconclusive", reason="environment", counted="again").adding(why)


def findings(sides: Sides, settings: Settings) -> list[Finding]:
    """The first is on weighted work. The others are there only if something has grown, or needs a card."""
    found = _of_one_way(sides, settings)
    if not (sides.old.otherwise or sides.new.otherwise):
        return found
    others = Sides(*(replace(each, counts=each.otherwise or each.counts) for each in sides))
    failing = {each.reason for each in _of_one_way(others, settings) if each.verdict == "slower"}
    return [_on_one_branch(each) if each.verdict == "slower" and each.reason not in failing else each for each in found]


def _on_one_branch(finding: Finding) -> Finding:
    return replace(finding, verdict="inconclusive", reason="values").adding(
        "but only if a branch on a value goes one way"
    )


def _of_one_way(sides: Sides, settings: Settings) -> list[Finding]:
    found = (
        _weight(sides, settings.work_tolerance),
        _more(sides, "waits", "waits for the host"),
        _more(sides, "graphs", "compiled graphs") if sides.old.of("graphs") else None,
        _eager(sides),
        _memory(sides, settings.memory_tolerance),
        targets.spills(*sides, settings.work_tolerance),
    )
    doubts = () if any(each and each.verdict == "slower" for each in found) else targets.doubts(*sides)
    return [replace(each, counted="stored") for each in (*found, *doubts) if each]


def find(sides: Sides, settings: Settings, reason: str) -> Finding | None:
    return next((each for each in findings(sides, settings) if each.reason == reason), None)


def _weight(sides: Sides, tolerance: float) -> Finding:
    old, new = map(weights.weigh, sides)
    limit = 1 + tolerance
    detail = f"work {units.change(new / old)}"
    finding = Finding(kind="work", verdict="unchanged", reason="work", detail=detail, old=old, new=new, limit=limit)
    if new > limit * old:
        finding = replace(finding, verdict="slower", detail=f"{detail}, limit {units.percent(tolerance)}")
        if targets.may_pay_off(*sides, tolerance):
            return replace(finding, verdict="inconclusive", reason="needs-card").adding("a kernel was rewritten too")
        return finding if new > limit * weights.heaviest(sides.old) else _within_its_range(finding)
    if unseen := [name for name, count in sides.new.unseen.items() if count > sides.old.unseen.get(name, 0)]:
        why = f"it now has more that cannot be counted: {units.some(unseen, differences.MAX_NAMED)}"
        return replace(finding, verdict="inconclusive", reason="unseen").adding(why)
    return replace(finding, verdict="faster") if limit * weights.heaviest(sides.new) < old else finding


def _within_its_range(finding: Finding) -> Finding:
    return replace(finding, verdict="inconclusive", reason="noisy").adding("some of the old calls did as much")


def _most(work: Work, name: str) -> int:
    return (work.most or work.counts).get(name, 0)


def _more(sides: Sides, name: str, words: str) -> Finding | None:
    old, new = (each.of(name) for each in sides)
    if new <= old:
        return None
    finding = Finding(kind="work", verdict="slower", reason=name, detail=f"{words} {old} -> {new}", old=old, new=new)
    return finding if new > _most(sides.old, name) else _within_its_range(finding)


def _eager(sides: Sides) -> Finding | None:
    """More operators in a part that was eager already are only more work, unless they have left a graph."""
    old, new = sides
    has_more_eager = new.of("eager") > _most(old, "eager")
    has_left_graphs = new.of("compiled") < old.of("compiled") and _uncompiled(new) > _uncompiled(old)
    has_fallen_back = (
        not new.of("graphs")
        or (has_more_eager and not old.of("eager"))
        or (has_left_graphs and (has_more_eager or new.of("graphs") < old.of("graphs")))
    )
    if not (old.of("graphs") and has_fallen_back):
        return None
    detail = (
        "compiled code has fallen back to eager"
        if new.of("eager") or new.of("graphs")
        else "no compiled graph runs any more"
    )
    return Finding(kind="work", verdict="slower", reason="eager", detail=detail, old=0, new=1)


def _uncompiled(work: Work) -> int:
    return work.of("operators") + work.of("kernels") - work.of("compiled")


def _memory(sides: Sides, tolerance: float) -> Finding | None:
    old, new = (each.of("peak_bytes") for each in sides)
    if new <= _most(sides.old, "peak_bytes") * (1 + tolerance) + TENSOR_SLACK:
        return None
    return Finding(
        kind="memory",
        verdict="slower",
        reason="memory",
        detail=f"peak memory {units.size(old)} -> {units.size(new)}, limit {units.percent(tolerance)}",
        old=max(old, 1),
        new=new,
        limit=1 + tolerance,
    )


def why_not_compared(held: Held) -> list[Note]:
    """Of a timed benchmark. Whatever else keeps counts from being compared does so for its time too."""
    failed = (each for each in held.findings if each.verdict == "incomparable" and each.counted)
    return [note("not-counted", f"its work is {each.detail}") for each in failed]


def beside_time(held: Held, others: Sequence[Finding], first: Reading) -> list[Finding]:
    """Of a timed benchmark, whose own findings are ``others``. The allocator knows its memory best."""
    if held.sides is None:
        return []
    if held.sides.new.most:  # Its size may follow how many calls the samples took, as a growing cache's does.
        return [each for each in held.findings if each.reason in EVENTS]
    weight, *rest = held.findings
    has_memory = any(each.kind == "memory" for each in others)
    rest = [each for each in rest if not (each.kind == "memory" and has_memory)]
    return [_under_time(weight, others[0], held.sides, first), *rest]


def _under_time(weight: Finding, timed: Finding, sides: Sides, first: Reading) -> Finding:
    """Only more work says anything that a time does not, and a time that includes that work outranks it."""
    assert weight.old and weight.limit
    if weight.verdict != "slower":
        return replace(weight, verdict="unchanged", detail=_if_it_explains(weight, timed))
    on_host = weights.on_host(sides.new) - weights.on_host(sides.old)
    if timed.kind != "time" or (device_noise.is_device_time(first) and 1 + on_host / weight.old > weight.limit):
        return weight
    grown = weight.detail.partition(",")[0]
    if timed.verdict in _CLEARING:
        return replace(weight, verdict="unchanged", counted="cleared", detail=f"{grown}, which its time clears")
    return replace(weight, waiver="allowed", detail=grown) if timed.waiver == "allowed" else weight


_CLEARING: tuple[Verdict, ...] = ("unchanged", "faster")


def _if_it_explains(weight: Finding, timed: Finding) -> str:
    """Beside a race there has been an edit, so even a small difference is news."""
    if weight.old == weight.new:
        return "same work" if timed.interval and timed.kind == "time" else ""
    return weight.detail if timed.interval or timed.verdict in ("slower", "faster") else ""


def of_a_lost_race(lab: CountLab, race: Race | None, timed: Finding) -> Sides | None:
    """With no counts stored, those of the commit that was raced can still say where to look."""
    if race and timed.verdict == "slower":
        with contextlib.suppress(NoRace):
            return Sides(*lab.recount(race.commit))
    return None
