"""The two things that keep a finding from failing its test: an allowance, and a main that had it already."""

import contextlib
from dataclasses import replace

from .. import stats, units
from ..errors import NoRace
from ..records import Allowance, Entry, Finding, Unapproved
from ..work import Work
from . import allowances, differences, race, stored, work
from .case import Case, CountCase, CountLab, Lab, Main
from .estimate import Estimate

_RACED = ("race", "launch")
_TERMS = {"time": "up_to", "work": "up_to", "memory": "memory"}
_SAME = Estimate(1, 1, 1)


def apply(case: Case, lab: Lab, finding: Finding) -> Finding:
    if finding.verdict in ("new", "incomparable"):
        return _not_compared(case, lab, finding)
    if finding.verdict == "slower" and finding.kind not in ("budget", "speedup"):  # Those limits are in the test.
        return _slower(case, lab, finding)
    return finding


def of_counts(case: CountCase, lab: CountLab, finding: Finding, held: work.Held) -> Finding:
    """Counts are exact, so a branch's own part is simply what it counts over main."""
    if finding.verdict in ("new", "incomparable"):
        return _not_compared(case, lab, finding)
    if finding.verdict != "slower" or finding.waiver or held.sides is None:
        return finding
    given = [each for each in allowances.unused(case.allowances, case.entry) if each.has_bound and not each.of_main]
    if allowances.covers(given, finding):
        return _allowed(finding, given)
    main = lab.main() if case.entry else None
    mains = _mains_work(case, lab, main, finding) if main else None
    if not (main and mains):
        return finding.adding(_why_not_allowed(case, finding, given))
    own = work.find(work.Sides(mains, held.sides.new), case.settings, finding.reason)
    if finding.ratio and own and own.ratio and finding.reason not in allowances.EVENTS:
        finding = replace(finding, main_ratio=stats.rounded(finding.ratio / own.ratio))
    if own is None or own.verdict != "slower":
        return replace(finding, waiver="inherited").adding(f"as on main since {_since(case, main)}")
    if allowances.covers(given, own):
        return _allowed(finding, given)
    return finding.adding(f"against main, {own.detail}", _why_not_allowed(case, finding, given))


def _mains_work(case: CountCase, lab: CountLab, main: Main, finding: Finding) -> Work | None:
    """None unless main's own code has a part in the finding."""
    assert case.entry is not None
    if main.moved:
        with contextlib.suppress(NoRace):
            mains = lab.recount(main.commit)[0]
            # Both are counted here, so that nothing outside git, such as an upgrade, is taken for main's change.
            part = work.find(work.Sides(lab.recount()[0], mains), case.settings, finding.reason)
            return mains if part and part.verdict == "slower" else None
    return case.entry.unapproved.work if case.entry.unapproved else None


def _since(case: Case | CountCase, main: Main) -> str:
    unapproved = case.entry.unapproved if case.entry else None
    return unapproved.since[:7] if unapproved and unapproved.since else main.since


def _slower(case: Case, lab: Lab, finding: Finding) -> Finding:
    """A branch answers for its own change, and main's allowances are for main's changes."""
    given = [each for each in _unused(case, finding) if not each.of_main]
    if allowances.covers(given, finding):
        return _allowed(finding, given)
    main = lab.main() if case.entry else None
    own = _own_part(case, lab, main, finding) if main else None
    if not (main and own):
        return finding.adding(_why_not_allowed(case, finding, given))
    if finding.ratio is None or finding.limit is None:
        return replace(finding, waiver="inherited").adding(f"as on main since {main.since}")
    limit, mains_part = finding.limit, finding.ratio / own.ratio
    if mains_part <= limit:
        return finding.adding(_why_not_allowed(case, finding, given))

    finding = replace(finding, main_ratio=stats.rounded(mains_part)).adding(_already(case, main, finding, own))
    on_top = [each for each in given if not each.with_main]
    if own.ratio <= limit:
        return replace(finding, waiver="inherited")
    if allowances.covers(on_top, finding, mains_part):
        return _allowed(finding, on_top)
    if own.low <= limit:
        return replace(finding, verdict="inconclusive", reason="noisy")
    return finding.adding(_why_not_allowed(case, finding, given))


def _own_part(case: Case, lab: Lab, main: Main, finding: Finding) -> Estimate | None:
    """The work tree over main. None if nothing says that main has any part in the finding."""
    assert case.entry is not None
    by_record = _over_known_main(case, lab, case.entry, finding)
    is_raced = finding.reason in _RACED
    is_as_recorded = by_record and by_record.low <= (finding.limit or 1)
    could_be_mains = main.moved or is_as_recorded or (is_raced and (by_record or main.same_tree))
    # A race with main shares the environment, which the branch may have changed.
    if not could_be_mains or (case.environment and not is_raced):
        return by_record
    if finding.kind in ("time", "launch"):
        return _SAME if main.same_tree else _race_with_main(case, lab, main, finding) or by_record
    return _SAME if main.same_files else by_record


def _race_with_main(case: Case, lab: Lab, main: Main, finding: Finding) -> Estimate | None:
    """It speaks only for a slowdown that races can see. Whatever they cannot is not shown to be main's."""
    assert finding.limit and finding.ratio
    try:
        if finding.reason not in _RACED:
            in_code = race.run(case, lab, finding.limit).estimate.ratio
            if finding.ratio > in_code * finding.limit * (1 + _noise(case, lab, finding)):
                return None
        return race.run(case, lab, finding.limit, launch=finding.kind == "launch", commit=main.commit).estimate
    except NoRace:
        return None


def _noise(case: Case, lab: Lab, finding: Finding) -> float:
    return stored.compare(case, lab.passes, lab.launches).usual if finding.kind == "time" else 0.0


def _over_known_main(case: Case, lab: Lab, entry: Entry, finding: Finding) -> Estimate | None:
    """By how far main was from the baseline when it was last recorded, and what it has been allowed since."""
    unapproved = entry.unapproved or Unapproved()
    level = 1.0
    if finding.kind == "time" and unapproved.ratio:
        level = unapproved.ratio
    if finding.kind == "memory" and unapproved.peak_bytes and finding.old:
        level = unapproved.peak_bytes / finding.old
    mains = [each for each in _unused(case, finding) if each.of_main]
    on_top = [each for each in mains if not each.with_main]
    known = max(level * allowances.bound(on_top, finding.kind), allowances.bound(mains, finding.kind))
    if known == 1 or finding.ratio is None:
        return None
    own = max(finding.ratio / known, 1)
    return Estimate(own, own / (1 + _noise(case, lab, finding)), own)


def _not_compared(case: Case | CountCase, lab: Lab | CountLab, finding: Finding) -> Finding:
    if given := allowances.admitting(allowances.unused(case.allowances, case.entry), finding.verdict):
        return replace(finding, waiver="allowed").adding(f"allowed: {allowances.reasons(given)}")
    main = None if case.is_named else lab.main()
    if main and case.entry is None and main.same_files and main.moved:
        return replace(finding, waiver="inherited").adding(f"main has it too, and {main.since} is not recorded yet")
    seen = case.entry.unapproved if main and case.entry else None
    if seen and seen.workload and not differences.workload(seen.workload, case.workload):
        return replace(finding, waiver="inherited").adding(f"main has been so since {str(seen.since)[:7]}")
    last = case.allowances[-1] if case.allowances and case.entry is None else None
    if last and last.spent:
        return finding.adding(f"{last.file} is used up")
    return finding.adding(f"{last.file} finds no entry for {last.was}" if last and last.was else "")


def _unused(case: Case, finding: Finding) -> list[Allowance]:
    return allowances.with_bound(allowances.unused(case.allowances, case.entry), finding.kind)


def _allowed(finding: Finding, given: list[Allowance]) -> Finding:
    most = "" if finding.limit is None else f" up to {units.percent(allowances.bound(given, finding.kind) - 1)}"
    return replace(finding, waiver="allowed").adding(f"allowed{most}: {allowances.reasons(given)}")


def _already(case: Case, main: Main, finding: Finding, own: Estimate) -> str:
    assert case.entry and finding.ratio
    since = _since(case, main)
    approved = allowances.reasons(each for each in _unused(case, finding) if each.of_main)
    text = f"main is already {units.change(finding.ratio / own.ratio)}"
    if since:
        text += f" since {since}"
    if approved:
        text += f" ({approved})"
    return text if own.ratio == 1 else f"{text}, and this change adds {units.change(own.ratio)}"


def _why_not_allowed(case: Case | CountCase, finding: Finding, given: list[Allowance]) -> str:
    """Say why an allowance that names it has not helped."""
    named = [each for each in case.allowances if not each.of_main]
    term = finding.reason if finding.reason in allowances.EVENTS else _TERMS.get(finding.kind)
    if not named or term is None or finding.reason == "lost-work":
        return ""
    bounds = [each for each in given if getattr(each, term)]
    if bounds and term in allowances.EVENTS:
        return f"{bounds[-1].file} allows {getattr(bounds[-1], term)}"
    if bounds:
        most = units.percent(allowances.bound(bounds, finding.kind) - 1)
        return f"{bounds[-1].file} allows up to {most} more {finding.kind}"
    if fresh := allowances.unused(named, case.entry):
        return f"{fresh[-1].file} gives no {term}"
    return next((f"{each.file} is used up" for each in reversed(named) if each.has_bound), "")
