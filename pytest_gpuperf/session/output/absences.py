"""Recorded benchmarks that gave no result, and allowances that name nothing."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ... import units
from ...errors import nearest
from ...gate import allowances
from ...gate.differences import LIBRARIES, MAX_NAMED
from ...history.absent import ON_PURPOSE
from ...provenance.distributions import ABSENT, Distributions
from ...records import Baseline, Run, Unmeasured
from ...render import lines
from ...store.allowances import names, whole
from ..context import Context

GONE = "recorded, and no longer in the suite"


def with_absences(run: Run, context: Context) -> Run:
    measured = {result.id for result in run.results}
    missing = {each.id: each for each in run.unmeasured}
    gone = []
    distributions = Distributions()
    for key in (key for key in context.baselines if key not in measured):
        test = next((each for each in (key, key.rpartition("::")[0]) if each in missing), None)
        if not (test or run.complete):
            continue
        found = missing[test] if test else Unmeasured(key, GONE)
        if found.is_recorded:  # Another measurement of the same test.
            continue
        baseline = context.baselines[key].baseline
        found = replace(found, baseline_s=baseline.median_s, counted=context.count or None)
        if isinstance(baseline, Baseline):
            found = replace(found, lacks=_lacks(baseline, run, distributions))
        if found.lacks:
            found = replace(found, why=f"{found.why}; no longer installed: {units.some(found.lacks, MAX_NAMED)}")
        found = _excused(found, key, context)
        if test:
            missing[test] = found
        else:
            gone.append(found)
    return replace(run, unmeasured=tuple(missing.values()), gone=tuple(gone))


def _excused(found: Unmeasured, key: str, context: Context) -> Unmeasured:
    """By an allowance, or because a branch has it from main, whether or not main has been recorded since."""
    branch, entry = context.branch, context.baselines[key]
    unused = allowances.unused(branch.allowances_for(key), entry)
    if given := [each for each in unused if each.admit == "gone"]:
        return replace(found, why=f"{found.why}; allowed: {allowances.reasons(given)}", excuse="allowed")
    as_on_main = "gone from main" if found.why.startswith(GONE) else f"{found.why}; as on main"
    if entry.absence:
        if entry.absence.in_code and branch.base(entry):
            return replace(found, why=f"{as_on_main} since {entry.absence.since[:7]}", excuse="inherited")
        return found
    may_be_in_code = found.why.startswith((GONE, *ON_PURPOSE)) and not found.lacks
    if may_be_in_code and branch.main_alone_changed(entry, context.baseline_file):
        return replace(found, why=f"{as_on_main}, which is not recorded yet", excuse="inherited")
    return found


def _lacks(baseline: Baseline, run: Run, distributions: Distributions) -> tuple[str, ...]:
    libraries = (name for name in LIBRARIES if name in baseline.versions and name not in run.versions)
    return (
        *libraries,
        *(name for name, now in distributions.installed(baseline.distributions).items() if now == ABSENT),
    )


def problems(run: Run, context: Context, by_test: Mapping[str, Collection[str]]) -> Iterator[str]:
    """``by_test`` is ``fail_on`` as each test's markers have it."""
    for kind, absent, what in (("unmeasured", run.unmeasured, "gave no result"), ("gone", run.gone, "left the suite")):
        ids = []
        for each in absent:
            is_named = (each.excuse or kind) in by_test.get(each.id, context.settings.fail_on)
            if each.is_recorded and (is_named or (context.strict and not each.excuse)):
                ids.append(lines.printable(each.id))
        if ids:
            why = "--gpuperf-strict is given" if context.strict else f"fail_on has {kind}"
            yield f"{why}, and {units.plural(len(ids), 'recorded benchmark')} {what}: {units.some(ids, MAX_NAMED)}"


def warnings(run: Run, context: Context) -> Iterator[str]:
    if "gone" in context.settings.fail_on and not run.complete:
        yield f"fail_on has gone, which only a complete run can show, and {run.incomplete_because}"
    given, recorded = context.branch.allowances, context.baselines
    yield from (f"{given.name_of(path)} is not read: an allowance is a .toml file" for path in given.passed_over)
    if not given.files:
        return
    known = {name for key in {*recorded, *run.ids} for name, _ in names(key, recorded)}
    olds = {name for key, entry in recorded.items() for old in (key, *entry.was) for name, _ in names(old, recorded)}
    where = "" if run.complete else " in this run or the baselines"
    for path, _, benchmarks in given.files:
        if context.branch.inherits(file := given.name_of(path)):
            continue
        # Once on main, a file outlives what it has removed or renamed.
        is_own = context.branch.brings(file)
        for name, terms in benchmarks.items():
            if name not in known and (is_own or not (terms.admit == "gone" or name in olds)):
                yield f"{file} allows {name}, which matches no benchmark{where}{_guess(name, known)}"
            if is_own and terms.was and (old := whole(terms.was, name)) not in olds:
                yield f"{file} says that {name} was {old}, which is not recorded{_guess(old, olds)}"


def _guess(name: str, known: Collection[str]) -> str:
    return f"; did you mean {match}?" if (match := nearest(name, known, 0.8)) else ""
