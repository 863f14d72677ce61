"""A replay of H200 data through the gate's own ``decide``. It needs no GPU, and measures none.

Each recorded process is the baseline for each other, on one card and across two. A second look and the sides of a race
are drawn from the processes that remain. Slowdowns are made by scaling. The noise model's constants are fitted on every
second kernel, and the rest are reported apart.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_gpuperf import stats
from pytest_gpuperf.gate import device_noise, evidence
from pytest_gpuperf.gate.decide import decide
from pytest_gpuperf.gate.evidence import Case, Evidence, Heat, Look, Traces
from pytest_gpuperf.gate.judgement import Judgement
from pytest_gpuperf.gate.paired import Round
from pytest_gpuperf.records import LAUNCHES_IN_PROBE, Baseline, Entry, Launch, Reading, Workload
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing import limits
from tests import h200

WORKLOAD = Workload(method="events", l2="cold")
SLOWDOWN = 1.1
SAMPLE_OVERHEAD_S = 250e-6
"""The margin of the hold, the flush, and the host's work around a sample. Each launch time is also held twice."""


class Process:
    def __init__(self, row: dict[str, Any], count: int) -> None:
        self.row, self.count, probes = row, count, row["probes_ns"]
        self.samples = [ns / 1e9 for ns in row.get("events_ns") or row["samples_ns"]]
        names = {"clock": "clock", "memory": "memory", "launches": "twenty_tiny_ops"}
        self.probes = {ours: probes[theirs] / 1e9 for ours, theirs in names.items() if theirs in probes}
        self.full_s = stats.median(self.samples)
        self.taken = self._as_sampled()

    def _as_sampled(self) -> list[float]:
        """The samples that the stopping rule would have taken."""
        launch_s = (self.row.get("launch_in_sample_ns") or self.row["launch_ns"]) / 1e9
        rule, each_s = limits.Sampling(None, None, Settings.tolerance), self.full_s + 2 * launch_s + SAMPLE_OVERHEAD_S
        enough = (n for n in range(1, len(self.samples)) if rule.done(self.samples[:n], n, n * each_s, on_device=True))
        return self.samples[: next(enough, None)]

    def reading(self, scale: float = 1) -> Reading:
        return stats.summarise([each * scale for each in self.taken], self.probes)

    def launches(self, scale: float = 1) -> tuple[Launch, ...]:
        """The second card was not traced. It ran the same code, so it is given the count, and no times."""
        return (Launch("kernels", self.count, stats.median(self.row.get("profiler_ns", [0, 0])[1:12]) * scale / 1e9),)


class Outcome(NamedTuple):
    kernel: str
    is_long: bool
    verdict: str
    step: str


def cards() -> dict[str, list[list[Process]]]:
    first, second = h200.processes("noise"), h200.processes("second-card")
    return {
        kernel: [[Process(row, rows[0]["launches"]) for row in card] for card in (rows, second[kernel])]
        for kernel, rows in first.items()
    }


def play(old: Process, new: Process, spare: Sequence[Process], scale: float) -> tuple[str, str]:
    """The verdict, and the furthest step that it took."""
    baseline = Baseline(**vars(old.reading()), launches=old.launches())
    entry = Entry(baseline=baseline, runs_s=(baseline.median_s,), kernel="", workload=WORKLOAD)
    case, known = Case(entry=entry, workload=WORKLOAD, settings=Settings()), Evidence(passes=(new.reading(scale),))
    while not isinstance(step := decide(case, known), Judgement):
        match step:
            case evidence.WantLook():
                known = replace(known, look=Look(spare[-1].reading(scale), spare[-1].launches(scale)))
            case evidence.WantHeat(pair=pair):
                sides = (
                    itertools.islice(itertools.cycle(spare[2 * pair + side].samples), 6 * len(known.heats), None)
                    for side in (0, 1)
                )
                rounds = [Round(a, b * scale) for a, b in itertools.islice(zip(*sides, strict=True), 12)]
                known = replace(known, heats=(*known.heats, Heat(pair, rounds, "replayed")))
            case evidence.WantTraces():
                known = replace(known, traces=Traces(spare[0].launches(), spare[1].launches(scale)))
            case _:
                known = replace(known, passes=(*known.passes, new.reading(scale)))
    return step.verdict, "race" if known.heats else "look" if known.look else "stored"


def outcomes(recorded: dict[str, list[list[Process]]], scale: float, seed: int = 0) -> Iterator[Outcome]:
    draw = random.Random(seed)
    for kernel, both in recorded.items():
        for card in both:
            for new, old in itertools.product(card, itertools.chain(*both)):
                if old is not new:
                    spare = [each for each in card if each not in (old, new)]
                    draw.shuffle(spare)
                    yield Outcome(kernel, both[0][0].full_s > 20e-6, *play(old, new, spare, scale))


def fit(recorded: dict[str, list[list[Process]]]) -> dict[str, float]:
    """A launch's share is read off the probe. Each other constant is the largest move of the kernels that show it."""
    by_process = list(
        zip(*([each.probes["launches"] / LAUNCHES_IN_PROBE for each in a] for a, _ in recorded.values()), strict=True)
    )
    levels = list(map(stats.median, by_process))
    scatter = [abs(one - other) for readings in by_process for one, other in itertools.combinations(readings, 2)]
    moves = [
        (a[0].count, min(times), max(times) - min(times))
        for a, b in recorded.values()
        if (times := [each.full_s for each in a + b])
    ]
    each_s = max(levels) - min(levels)
    first_s = max(moved for count, median, moved in moves if count == 1 and median < 20e-6) - each_s
    return {
        "FIRST_S": first_s,
        "SECOND_S": max(moved - first_s - n * each_s for n, median, moved in moves if n > 1 and median < 20e-6),
        "EACH_S": each_s,
        "EACH_PROBED_S": stats.quantile(scatter, 0.95),
        "RELATIVE": max(moved / median for count, median, moved in moves if count < 10 and median > 100e-6),
    }


def shares(found: Sequence[Outcome]) -> dict[str, float]:
    tests = {
        "fail": lambda each: each.verdict == "slower",
        "fail without a race": lambda each: each.verdict == "slower" and each.step != "race",
        "unchanged": lambda each: each.verdict == "unchanged",
        "inconclusive": lambda each: each.verdict == "inconclusive",
        "settled by stored numbers": lambda each: each.step == "stored",
        "raced": lambda each: each.step == "race",
    }
    return {name: sum(map(test, found)) / len(found) for name, test in tests.items()}


def flat_rule(recorded: dict[str, list[list[Process]]], scale: float, *, only_long: bool) -> float:
    """Only the first card has ``do_bench``'s medians."""
    pairs = [
        pair
        for first, _ in recorded.values()
        if first[0].full_s > 20e-6 or not only_long
        for pair in itertools.permutations((each.row["do_bench_ns"] for each in first), 2)
    ]
    return sum(new * scale > 1.05 * old for old, new in pairs) / len(pairs)


def main() -> None:
    recorded = cards()
    halves = {"fitted on": dict(list(recorded.items())[::2]), "held out": dict(list(recorded.items())[1::2])}
    print("A replay of H200 data. Nothing here ran on a GPU.\n")
    for name, value in fit(halves["fitted on"]).items():
        print(f"{name}: fitted {value:.3g}, in use {getattr(device_noise, name):.3g}")
    cases = (("Unchanged", 1, False), ("10% slower, over 20 us", SLOWDOWN, True), ("10% slower, all", SLOWDOWN, False))
    head = ["Case", "Kernels", "Pairs", *shares([Outcome("", False, "", "")]), "flat 5% on do_bench fails"]
    print("\n| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|")
    for (case, scale, only_long), (half, kernels) in itertools.product(cases, halves.items()):
        found = [each for each in outcomes(kernels, scale) if each.is_long or not only_long]
        figures = [*shares(found).values(), flat_rule(kernels, scale, only_long=only_long)]
        print(f"| {case} | {half} | {len(found)} | " + " | ".join(f"{share:.2%}" for share in figures) + " |")
    series = [each for both in recorded.values() for card in both for each in card]
    close = sum(abs(stats.median(each.taken) / each.full_s - 1) <= 0.015 for each in series) / len(series)
    taken = stats.median([len(each.taken) for each in series])
    print(f"\nAfter typically {taken:.0f} samples, the median is within 1.5% in {close:.1%} of {len(series)} series")


if __name__ == "__main__":
    main()
