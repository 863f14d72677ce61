"""What recording a run on main does to one entry. Under ``ratchet`` a baseline's time can only fall, unless allowed."""

from dataclasses import replace

from .. import stats, units
from ..records import Entry, Result, Run, Unapproved
from . import grants, offline
from .entries import Move, accepted, fresh, rehomed, typical_s, with_run, within_tolerance
from .rules import allowed, comparable, memory

POLICIES = ("ratchet", "latest")


def verdict(entry: Entry, result: Result, run: Run) -> str:
    """The run's own verdict, if it was about this baseline. Otherwise what stored numbers say."""
    if result.baseline_s == entry.baseline.median_s:
        return result.verdict
    return offline.judge(entry, result, run, replace(offline.settings_of(result), budget=None)).verdict


def step(entry: Entry | None, result: Result, run: Run, policy: str, *, lost: bool) -> Move:
    """``lost`` says that the baseline can no longer be raced."""
    given = grants.unused(result.allowances, entry)
    changes = comparable.differences(entry.workload, result.workload) if entry else ""
    if (entry is None or changes) and (admitting := grants.admitting(given, "incomparable" if entry else "new")):
        return accepted(run, reason := grants.reasons(admitting), entry, result)._replace(why=f"allowed: {reason}")
    if entry is None:
        return Move(fresh(result, run), "added")
    found, taken = "incomparable" if changes else verdict(entry, result, run), fresh(result, run, entry)
    if found in ("slower", "inconclusive") and (move := _allowed(entry, result, run)):
        return move
    if policy == "latest":
        return Move(taken if changes else replace(taken, runs_s=with_run(entry, result).runs_s), "replaced", changes)
    begun = entry.unapproved or Unapproved(since=run.commit)
    unapproved = Unapproved(since=begun.since, time=begun.time, commit=run.commit)
    # A bound has had no effect while the baseline stays, and is still needed once the rest has been mended.
    waiting = {each.file for each in given if each.up_to or each.memory}
    used = tuple(each.file for each in result.allowances if each.file not in waiting)
    if changes:
        why = f"{changes}; it is not gated until you allow or accept it"
        return Move(replace(entry, unapproved=replace(unapproved, workload=result.workload)), "skipped", why, used)
    if found == "slower":
        beyond = f" than its allowance of {units.percent(most - 1)}" if (most := grants.bound(given)) > 1 else ""
        why = f"slower{beyond}, so the baseline stays; if that is intended, allow or accept it"
        return Move(replace(entry, unapproved=_slower(unapproved, entry, result)), "skipped", why, used)
    if found == "faster" and result.median_s < entry.baseline.median_s:
        return Move(taken, "replaced", "a confirmed gain")
    # A gain that was raced in a slow minute has no better time to store, but later races must be against it.
    if found == "faster" or (lost and found == "unchanged"):
        return Move(rehomed(with_run(entry, result), result, run), "kept", "races now use this commit")
    return (
        within_tolerance(entry, result, run)
        if found == "unchanged"
        else Move(with_run(entry, result), "kept", used=entry.used)
    )


def _ratio(entry: Entry, result: Result) -> float:
    """A race's figure is free of the machine's speed, and holds even if the baseline has moved since."""
    if result.baseline_s == entry.baseline.median_s or (result.ratio and result.baseline_s):
        return (result.ratio or 1) * (result.baseline_s or 0) / entry.baseline.median_s
    return typical_s(result) / entry.baseline.median_s


def _allowed(entry: Entry, result: Result, run: Run) -> Move | None:
    given = [each for each in grants.unused(result.allowances, entry) if each.up_to or each.memory]
    limits, ratio, most = offline.settings_of(result), _ratio(entry, result), grants.bound(given)
    peaks, is_its_verdict = (entry.baseline.peak_bytes, result.peak_bytes), result.baseline_s == entry.baseline.median_s
    is_slower, is_larger = ratio > 1 + limits.tolerance, memory.grew(*peaks, limits.memory_tolerance)
    if is_larger and memory.grew(*peaks, grants.bound(given, "memory") - 1, memory.SLACK):
        return None
    # The gate passes a race whose interval reaches the bound, and lets memory through while the time is undecided.
    has_passed = result.reason == allowed.ALLOWED.code and is_its_verdict
    least = result.interval[0] if has_passed and result.interval else ratio
    takes_time = is_slower and most > 1 and least <= stats.rounded(most)
    if not (takes_time or (is_larger and (has_passed or not is_slower))):
        return None
    why = f"allowed: {(reason := grants.reasons(given))}"
    if takes_time:
        # A race's own times include what slowed both of its sides, which nobody has allowed.
        new_s = min(result.new_s or typical_s(result), entry.baseline.median_s * max(ratio, most))
        return accepted(run, reason, entry, replace(result, new_s=new_s))._replace(why=why)
    baseline = replace(entry.baseline, peak_bytes=result.peak_bytes, reason=reason)
    return Move(replace(entry, baseline=baseline, unapproved=None), "kept", why)


def _slower(unapproved: Unapproved, entry: Entry, result: Result) -> Unapproved:
    """Its figures follow only changes beyond the tolerance, or small slowdowns could add up on top of them."""
    limits, ratio, before = offline.settings_of(result), _ratio(entry, result), entry.unapproved or Unapproved()
    if before.ratio and max(ratio / before.ratio, before.ratio / ratio) <= 1 + limits.tolerance:
        ratio = before.ratio
    peak = (
        result.peak_bytes
        if memory.grew(entry.baseline.peak_bytes, result.peak_bytes, limits.memory_tolerance)
        else None
    )
    if peak and before.peak_bytes and not memory.grew(before.peak_bytes, peak, limits.memory_tolerance):
        peak = min(peak, before.peak_bytes)
    return replace(unapproved, ratio=stats.rounded(ratio) if ratio > 1 + limits.tolerance else None, peak_bytes=peak)
