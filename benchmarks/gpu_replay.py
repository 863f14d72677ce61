"""A replay of H200 data through the gate. It needs no GPU, and measures none.

Each recorded process is the baseline for each other, on one card and across two. A remeasure and the sides of a race
are drawn from the processes that remain. Slowdowns are made by scaling, and the code counts as edited in every case.
The noise model's constants are fitted on every second kernel, and the rest are reported apart.
``--beside=COMMIT`` also runs that commit's own replay.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_gpuperf import stats
from pytest_gpuperf.gate import device_noise, rule
from pytest_gpuperf.gate.case import Case, Enough, Heading, Lab, Trial
from pytest_gpuperf.gate.rounds import Round
from pytest_gpuperf.records import LAUNCHES_IN_PROBE, Baseline, Entry, Launch, Reading, Workload
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing import limits
from tests import h200

from . import release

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


class ReplayedLab(Lab):
    def __init__(self, new: Process, spare: Sequence[Process], scale: float) -> None:
        super().__init__(new.reading(scale))
        self._new, self._spare, self._scale = new, spare, scale
        self._trials = 0
        self.step = "stored"
        """The dearest witness that was asked."""

    def repeat(self, enough: Enough) -> None:
        while not enough(self.passes):
            self.passes.append(self._new.reading(self._scale))

    def remeasure(self, process: int, enough: Enough) -> list[Reading]:
        self.step = "remeasure"
        self.launches = self._spare[-1].launches(self._scale)
        return [self._spare[-1].reading(self._scale)]

    def trial(self, heading: Heading) -> Trial:
        self.step = "race"
        old, new = (itertools.cycle(self._spare[2 * heading.pair + side].samples) for side in (0, 1))
        turns = itertools.islice(zip(old, new, strict=True), 6 * self._trials, 6 * self._trials + 12)
        self._trials += 1
        return Trial(heading.pair, [Round([old_s], [new_s * self._scale]) for old_s, new_s in turns], "replayed")


def play(old: Process, new: Process, spare: Sequence[Process], scale: float) -> tuple[str, str]:
    """The verdict, and the furthest step that it took."""
    baseline = Baseline(**vars(old.reading()), launches=old.launches())
    entry = Entry(baseline=baseline, runs_s=(baseline.median_s,), kernel="", workload=WORKLOAD)
    lab = ReplayedLab(new, spare, scale)
    return rule.judge(Case(entry=entry, workload=WORKLOAD, settings=Settings()), lab).worst.verdict, lab.step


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="COMMIT")
    beside = parser.parse_args().beside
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
    if beside:
        print(f"\nCommit {beside}:\n", flush=True)
        with release.exported(beside) as folder:
            env = {**os.environ, "PYTHONPATH": str(folder)}
            subprocess.run([sys.executable, "-m", "benchmarks.gpu_replay"], cwd=folder, env=env, check=True)


if __name__ == "__main__":
    main()
