"""How counts become entries. A timed run has them too, and is stored as two runs: of times, and of counts."""

from collections import Counter
from dataclasses import replace

from .. import stats
from ..errors import GpuperfError
from ..records import CountBaseline, CountEntry, DeviceInfo, Result, Run, Sources, Unmeasured, Workload
from ..settings import Settings
from ..work import COUNT, KEY_PREFIX, OTHER_LINES, Line, Work
from . import differences, weights, work
from .judgement import Judgement

MOST_LINES = 60
_LESS = {
    "work": "less work",
    "waits": "fewer waits for the host",
    "graphs": "fewer compiled graphs",
    "eager": "more of it is compiled",
    "spills": "fewer spills",
    "memory": "less peak memory",
}


def device(kind: str) -> DeviceInfo:
    return DeviceInfo(KEY_PREFIX + kind, f"counts on {kind}")


def target(key: str, name: str) -> DeviceInfo:
    return DeviceInfo(KEY_PREFIX + key, f"{name} as a target, with no card")


def workload(timed: Workload) -> Workload:
    """Without what belongs to a machine or a timer."""
    return replace(timed, method=COUNT, l2=None, threads=None)


def parts(run: Run) -> list[Run]:
    """A run for each file of baselines that it has results for. Beside a time, counts that vary are not stored."""
    counted = [each for each in run.results if each.work and not each.work.most]
    if run.device.key.startswith(KEY_PREFIX):
        return [run]
    times = replace(run, results=tuple(map(_times_of, run.results)))
    if not counted:
        return [times]
    assert counted[0].work is not None
    uncounted = (Unmeasured(each.id, "not counted") for each in run.results if not each.work or each.work.most)
    counts = replace(
        run,
        device=device(counted[0].work.device),
        results=tuple(map(_counts_of, counted)),
        unmeasured=(*run.unmeasured, *uncounted),
    )
    return [times, counts]


def _times_of(result: Result) -> Result:
    """A CPU's peak memory is counted, so it is stored with the counts."""
    if result.work is None:
        return result
    found = [each for each in result.findings if not each.counted]
    judged = Judgement(found, result.cause).fields() if len(found) < len(result.findings) else {}
    return replace(result, work=None, peak_bytes=None if result.threads else result.peak_bytes, **judged)


def _counts_of(result: Result) -> Result:
    assert result.work is not None
    found = [each for each in result.findings if each.counted]
    judged = Judgement(found, "", result.lines).fields() if found else {"verdict": "new", "reason": "no-baseline"}
    kept = ("id", "kernel", "calls", "allowances", "sources", "baseline_work", "work_tolerance", "memory_tolerance")
    return Result(
        **{name: getattr(result, name) for name in kept},
        **vars(workload(result.workload)),
        **judged,
        median_s=None,
        samples_s=(),
        peak_bytes=result.work.of("peak_bytes"),
        work=result.work,
        notes=result.notes,
    )


def fresh(result: Result, run: Run, old: CountEntry | None) -> CountEntry:
    if result.work is None:
        raise GpuperfError(f"that run has neither a time nor counts for {result.id}")
    read = result.sources
    baseline = CountBaseline(
        commit=run.commit,
        sources=read and Sources(read.hash, read.files, tree=read.tree),
        versions=differences.counting_versions(run.versions),
        work=stored(result.work),
    )
    entry = CountEntry(baseline=baseline, kernel=result.kernel, workload=result.workload)
    return replace(entry, was=old.was, recorded=old.recorded) if old else entry


def stored(whole: Work) -> Work:
    """Sorted, with nothing that moves when lines do, and with the lightest of very many lines as one."""
    lines = sorted(whole.lines, key=lambda line: _worth(line, whole), reverse=True)
    kept = sorted(lines[:MOST_LINES], key=lambda line: (line.file, line.function, line.number or 0))
    kept = [replace(line, number=None, callers=()) for line in kept]
    if rest := lines[MOST_LINES:]:
        counts = sum((Counter(line.counts) for line in rest), Counter[str]())
        names = sum((Counter(line.operators) for line in rest), Counter[str]())
        kept.append(Line(file=OTHER_LINES, counts=dict(sorted(counts.items())), operators=dict(sorted(names.items()))))
    return replace(whole, lines=tuple(kept))


def _worth(line: Line, whole: Work) -> tuple[bool, float]:
    """A line that calls others may turn out to be the cause of their work."""
    is_telling = any(line.counts.get(name) for name in ("waits", "graphs", "breaks", "eager", "spills", "own_calls"))
    return is_telling, weights.of_counts(line.counts, whole.device)


def weight(counts: Work) -> float:
    return stats.rounded(weights.weigh(counts))


def outdated(entry: CountEntry, result: Result, run: Run, settings: Settings) -> str:
    """Why the entry no longer describes it, in either direction. Empty while it is within the tolerances."""
    assert result.work is not None
    if changes := differences.workload(entry.workload, result.workload):
        return changes
    if upgrades := differences.versions(entry.baseline.versions, differences.counting_versions(run.versions)):
        return ", ".join(upgrades.values())
    sides = work.Sides(entry.baseline.work, result.work)
    if grown := [each for each in work.findings(sides, settings) if each.verdict == "slower"]:
        return "; ".join("more work" if each.reason == "work" else each.detail for each in grown)
    if shrunk := [each for each in work.findings(work.Sides(*sides[::-1]), settings) if each.verdict == "slower"]:
        return "; ".join(_LESS[each.reason] for each in shrunk)
    if (sides.old.launches, sides.old.operands) != (sides.new.launches, sides.new.operands):
        return "its launches have changed"
    if sides.old.of("guesses") != sides.new.of("guesses"):
        return "it reads other values"
    return "" if sides.old.unseen == sides.new.unseen else "what cannot be counted has changed"
