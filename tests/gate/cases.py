"""Cases made by hand, and a lab that follows a script. On the CPU, the baseline is always 1 ms."""

from pytest_gpuperf.errors import NoRace
from pytest_gpuperf.gate import rule
from pytest_gpuperf.gate.case import Case, Lab, Traces, Trial
from pytest_gpuperf.gate.rounds import Round
from pytest_gpuperf.records import Baseline, Calls, Entry, Launch, Reading, Result, Workload
from pytest_gpuperf.settings import TABLE, Settings

WALL = Workload(method="wall", threads=1)
EVENTS = Workload(method="events", l2="cold")
STEADY, JITTERY = 0.001, 0.03
UNTOUCHED = {"same_files": True, "same_tree": True}
UPGRADED = {**UNTOUCHED, "environment": {"numpy": "numpy 1 -> 2"}}


def reading(ms, jitter=JITTERY, mean_ms=None, **probes):
    return Reading(
        median_s=ms / 1000,
        low_s=ms / 1000 / (1 + 1.28 * jitter),
        mean_s=(mean_ms or ms) / 1000,
        jitter=jitter,
        cpu_share=1.0,
        probes_s=probes or {"python": 1},
    )


def entry(jitter=JITTERY, unapproved=None, used=(), runs_s=(0.001,), **baseline):
    stored = Baseline(**{**vars(reading(1, jitter)), "versions": {"numpy": "1"}, **baseline})
    return Entry(baseline=stored, runs_s=runs_s, kernel="k", workload=WALL, unapproved=unapproved, used=used)


def on_gpu(us, clock=1):
    return reading(us / 1000, 0.02, clock=clock)


def gpu_case(us, count=1, *, recorded=None, **given):
    baseline = Baseline(**vars(on_gpu(us)), launches=(Launch("k", count, us / 1e6),), **recorded or {})
    stored = Entry(baseline=baseline, runs_s=(us / 1e6,), kernel="k", workload=EVENTS)
    return case(entry=stored, workload=EVENTS, **given)


def case(**given):
    """By default, the code has been edited."""
    settings = Settings(**{name: given.pop(name) for name in list(given) if name in TABLE})
    return Case(**{"entry": entry(), "workload": WALL, "settings": settings, **given})


def rounds(*ratios, old_ms=1):
    return [Round([old_ms / 1000], [ratio * old_ms / 1000]) for ratio in ratios * (12 // len(ratios) or 1)]


class Script(Lab):
    """`later` is every further pass, and `fresh` those of other processes; both are as `first` unless given.

    `race` has the ratio, or the rounds, of each pair. Without it there is no race. `own` is the same for a race
    against `base`, which is main, and `launch` for one of launch times.
    """

    def __init__(self, first, *, later=None, fresh=(), race=(), own=(), launch=(), base=None, versus=(), notes=()):
        super().__init__(first, notes)
        self.later, self.fresh = later or first, [first] if fresh == () else fresh
        self.races, self.base, self.turns = {"old": race, "main": own, "launch": launch}, base, versus
        self.processes = 0
        self.old_environment = None

    def repeat(self, enough):
        while not enough(self.passes):
            self.passes.append(self.later)

    def remeasure(self, process, enough):
        self.processes += bool(self.fresh)
        return [self.fresh[process % len(self.fresh)]] if self.fresh else []

    def trial(self, heading):
        is_main = self.base and heading.commit == self.base.commit
        pairs = self.races["main" if is_main else "launch" if heading.launch else "old"]
        if not pairs:
            raise NoRace("there is no git")
        self.processes += 2
        given = pairs[heading.pair % len(pairs)]
        taken = given if isinstance(given, list) else rounds(given, old_ms=self.passes[0].median_s * 1000 / given)
        return Trial(heading.pair, taken, heading.commit or "c0ffee1234", old_environment=self.old_environment)

    def traces(self, commit):
        return Traces((Launch("k", 1, 1e-6),), (Launch("k", 1, 1.0),))

    def versus(self, is_over):
        return self.turns

    def main(self):
        return self.base


def judge(question, first, **script):
    """The result, as a run file would have it."""
    lab = first if isinstance(first, Lab) else Script(first, **script)
    fields = rule.judge(question, lab).fields()
    known = {"id": "k", "kernel": "k", "method": "wall", "median_s": 1, "calls": Calls(), "samples_s": ()}
    return Result(**known, notes=tuple(lab.notes), **fields)
