"""Recorded benchmarks that gave no result, and allowances that name nothing."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ... import units
from ...errors import nearest
from ...gate import grants
from ...records import Run, Unmeasured
from ...render import lines
from ...store.allowances import names
from ..context import Context


def with_absences(run: Run, context: Context) -> Run:
    entries, measured = context.baselines, {result.id for result in run.results}
    missing, gone = {each.id: each for each in run.unmeasured}, []
    for key in (key for key in entries if key not in measured):
        test = next((each for each in (key, key.rpartition("::")[0]) if each in missing), None)
        if not (test or run.complete):
            continue
        entry, found = entries[key], missing[test] if test else Unmeasured(key, "recorded, and no longer in the suite")
        if found.baseline_s:  # Another measurement of the same test.
            continue
        found = replace(found, baseline_s=entry.anchor.median_s)
        if given := [each for each in grants.unused(context.branch.grants(key), entry) if each.admit == "gone"]:
            found = replace(found, why=f"{found.why}; allowed: {grants.reasons(given)}", excuse="allowed")
        elif not test and entry.lapse and entry.lapse.gone and context.branch.base(entry):
            found = replace(found, why=f"gone from main since {str(entry.lapse.since)[:7]}", excuse="inherited")
        if test:
            missing[test] = found
        else:
            gone.append(found)
    return replace(run, unmeasured=tuple(missing.values()), gone=tuple(gone))


def problems(run: Run, fail_on: Collection[str], by_test: Mapping[str, Collection[str]]) -> Iterator[str]:
    for kind, absent, what in (("unmeasured", run.unmeasured, "gave no result"), ("gone", run.gone, "left the suite")):
        recorded = (each for each in absent if each.baseline_s)
        if ids := [each.id for each in recorded if (each.excuse or kind) in by_test.get(each.id, fail_on)]:
            listed = ", ".join(map(lines.printable, ids[:3])) + f" and {len(ids) - 3} more" * (len(ids) > 3)
            yield f"fail_on has {kind}, and {units.plural(len(ids), 'recorded benchmark')} {what}: {listed}"


def warnings(run: Run, context: Context) -> Iterator[str]:
    if "gone" in context.settings.fail_on and not run.complete:
        yield f"fail_on has gone, which only a complete run can show, and {run.incomplete_because}"
    allowances, recorded = context.branch.allowances, context.baselines
    yield from (
        f"{allowances.name_of(path)} is not read: an allowance is a .toml file" for path in allowances.passed_over
    )
    ids = {*recorded, *run.ids} if allowances.files else ()
    known = {name for key in ids for name, _ in names(key, recorded)}
    for allowance in allowances.files:
        for name in (name for name, terms in allowance.benchmarks.items() if terms.admit != "gone"):
            if name not in known:
                guess = f"; did you mean {match}?" if (match := nearest(name, known, 0.8)) else ""
                where = "" if run.complete else " in this run or the baselines"
                yield f"{allowances.name_of(allowance.path)} allows {name}, which matches no benchmark{where}{guess}"
