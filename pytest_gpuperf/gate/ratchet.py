"""What recording a run on main does to one entry. Under ``ratchet`` a baseline's time can only fall, unless allowed."""

from dataclasses import replace

from .. import stats, units
from ..records import Allowance, AnyEntry, CountEntry, Entry, Finding, Result, Run, Unapproved
from ..work import Work
from . import allowances, count_entries, differences, findings, offline, work
from .entries import Move, accepted, fresh, recounted, rehomed, typical_s, with_run, within_tolerance

POLICIES = ("ratchet", "latest")


def against(entry: AnyEntry, result: Result, run: Run) -> Result:
    """The run's own findings, if they were about this baseline. Otherwise what stored numbers say."""
    if isinstance(entry, CountEntry):
        is_about_it = result.baseline_work == count_entries.weight(entry.baseline.work)
    else:
        is_about_it = result.baseline_s == entry.baseline.median_s
    return result if result.findings and is_about_it else offline.judged(entry, result, run)


def step(entry: AnyEntry | None, result: Result, run: Run, policy: str, *, lost: bool) -> Move:
    """``lost`` says that the baseline can no longer be raced."""
    given = allowances.unused(result.allowances, entry)
    changes = differences.workload(entry.workload, result.workload) if entry else ""
    admitting = allowances.admitting(given, "incomparable" if entry else "new")
    if admitting and (entry is None or changes):
        reason = allowances.reasons(admitting)
        return accepted(run, reason, entry, result)._replace(why=f"allowed: {reason}")
    if entry is None:
        return Move(fresh(result, run), "added")
    result = against(entry, result, run)
    if isinstance(entry, CountEntry):
        return _of_counts(entry, result, run, policy, given)
    # An undecided slowdown uses its allowance too, or the file would wait for ever.
    grown = [each for each in result.findings if each.kind != "budget" and _has_grown(each)]
    if grown and (move := _allowed(entry, result, run, given, grown)):
        return move
    if policy == "latest":
        taken = fresh(result, run, entry)
        assert isinstance(taken, Entry)
        return Move(taken if changes else replace(taken, runs_s=with_run(entry, result).runs_s), "replaced", changes)
    if changes or any(each.verdict == "slower" for each in grown):
        return _held(entry, result, run, given, changes)
    return _passed(entry, result, run, lost=lost)


def _of_counts(entry: CountEntry, result: Result, run: Run, policy: str, given: list[Allowance]) -> Move:
    """Counts follow whatever has passed: a gain, an upgrade, or more work that a time has cleared."""
    failed = [each for each in result.findings if each.verdict in ("slower", "incomparable")]
    if failed and all(_is_covered(given, each) for each in failed):
        reason = allowances.reasons(given)
        return accepted(run, reason, entry, result)._replace(why=f"allowed: {reason}")
    is_doubtful = any(each.reason in ("noisy", "environment") for each in result.findings)
    if policy == "latest" or not (failed or is_doubtful):
        return recounted(entry, result, run)
    if not failed:
        return Move(entry, "kept", used=entry.used)
    assert result.work is not None
    begun, unapproved = _seen_again(entry, run)
    if failed[0].verdict == "incomparable":
        unapproved = replace(unapproved, workload=result.workload)
    else:
        unapproved = replace(unapproved, work=_mains_work(begun, result))
    grounds = ("over its limit" if each.reason == "work" else each.detail for each in failed)  # Its row has the ratio.
    why = f"{'; '.join(grounds)}; the counts stay until you allow or accept it"
    return Move(replace(entry, unapproved=unapproved), "skipped", why, _used_while_held(result, given))


def _seen_again(entry: AnyEntry, run: Run) -> tuple[Unapproved, Unapproved]:
    """How main had departed so far, and the same beginning with this run's commit and no figures."""
    begun = entry.unapproved or Unapproved(since=run.commit)
    return begun, Unapproved(since=begun.since, time=begun.time, commit=run.commit)


def _is_covered(given: list[Allowance], finding: Finding) -> bool:
    if finding.verdict == "incomparable":
        return bool(allowances.admitting(given, finding.verdict))
    return bool(given) and (finding.waiver == "allowed" or allowances.covers(given, finding))


def _mains_work(before: Unapproved, result: Result) -> Work:
    """It follows only changes beyond the tolerance, or small ones could add up on top of it."""
    assert result.work is not None
    now = replace(result.work, lines=())
    found = work.findings(work.Sides(before.work or now, now), offline.settings_of(result))
    return before.work if before.work and all(each.verdict == "unchanged" for each in found) else now


def _used_while_held(result: Result, given: list[Allowance]) -> tuple[str, ...]:
    """A bound has had no effect while the baseline stays, and is still needed once the rest has been mended."""
    waiting = {each.file for each in given if each.has_bound}
    return tuple(each.file for each in result.allowances if each.file not in waiting)


def _has_grown(finding: Finding) -> bool:
    is_over = (finding.ratio or 0.0) > (finding.limit or 1)
    return finding.verdict == "slower" or (finding.verdict == "inconclusive" and is_over)


def _allowed(entry: Entry, result: Result, run: Run, given: list[Allowance], grown: list[Finding]) -> Move | None:
    covered = {each.kind for each in grown if allowances.covers(given, each)}
    if not covered or any(each.verdict == "slower" and each.kind not in covered for each in grown):
        return None
    reason = allowances.reasons(each for each in given if each.up_to or each.memory)
    if "time" in covered:
        # The time may include what slowed both sides of a race, which nobody has allowed.
        most_s = entry.baseline.median_s * allowances.bound(given, "time")
        return accepted(run, reason, entry, result, most_s)._replace(why=f"allowed: {reason}")
    baseline = replace(entry.baseline, peak_bytes=result.peak_bytes, reason=reason)
    return Move(replace(entry, baseline=baseline, unapproved=None), "kept", f"allowed: {reason}")


def _held(entry: Entry, result: Result, run: Run, given: list[Allowance], changes: str) -> Move:
    """The baseline stays, and the entry says how main has departed from it."""
    begun, unapproved = _seen_again(entry, run)
    if changes:
        unapproved = replace(unapproved, workload=result.workload)
        why = f"{changes}; it is not gated until you allow or accept it"
    else:
        unapproved = replace(unapproved, ratio=_mains_ratio(begun, result), peak_bytes=_mains_peak(begun, result))
        most = allowances.bound(given, "time")
        beyond = f" than its allowance of {units.percent(most - 1)}" if most > 1 else ""
        why = f"slower{beyond}, so the baseline stays; if that is intended, allow or accept it"
    return Move(replace(entry, unapproved=unapproved), "skipped", why, _used_while_held(result, given))


def _mains_ratio(before: Unapproved, result: Result) -> float | None:
    """It follows only changes beyond the tolerance, or small slowdowns could add up on top of it."""
    limit, ratio = 1 + offline.settings_of(result).tolerance, result.ratio or 1
    if before.ratio and 1 / limit <= ratio / before.ratio <= limit:
        ratio = before.ratio
    return stats.rounded(ratio) if ratio > limit else None


def _mains_peak(before: Unapproved, result: Result) -> int | None:
    if not (result.peak_bytes and any(each.kind == "memory" and each.verdict == "slower" for each in result.findings)):
        return None
    tolerance = offline.settings_of(result).memory_tolerance
    if before.peak_bytes and not findings.grew(before.peak_bytes, result.peak_bytes, tolerance):
        return min(result.peak_bytes, before.peak_bytes)
    return result.peak_bytes


def _passed(entry: Entry, result: Result, run: Run, *, lost: bool) -> Move:
    """Once main has merged another result, later changes are to be held to that."""
    has_other_result = result.findings[0].reason == "wrong-result"
    verdict = "faster" if has_other_result else result.findings[0].verdict
    if verdict == "faster" and typical_s(result) < entry.baseline.median_s:
        why = "quicker, with another result" if has_other_result else "a confirmed gain"
        return Move(fresh(result, run, entry), "replaced", why)
    # A gain that was raced in a slow minute has no better time to store, but later races must be against it.
    if verdict == "faster" or (lost and verdict == "unchanged"):
        return Move(rehomed(with_run(entry, result), result, run), "kept", "races now use this commit")
    if verdict == "unchanged":
        return within_tolerance(entry, result, run)
    return Move(with_run(entry, result), "kept", used=entry.used)
