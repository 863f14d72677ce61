"""A race: the current code and an old commit, in pairs of fresh processes that take turns.

Each process has a bias of its own that no number of rounds removes: on a CPU, up to 60% from the physical pages that
its buffers happen to get. Pairs differ from each other only as processes of one side do, since the machine's speed
cancels within each. So their spread is the measure of that bias, and a change must stand clear of it.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from .. import stats
from . import device_noise, host_noise, rounds
from .case import Case, Heading, Lab, Trial
from .estimate import Estimate

TRIAL_S = 0.4
MAX_ROUNDS = 60
STUDENT = {4: 8.05, 5: 5.95, 6: 5.03}
"""By the number of pairs: how many standard errors equal code exceeds once in 500."""
STUDENT_95 = {4: 3.18, 5: 2.78, 6: 2.57}
"""And how many on either side hold the truth 95 times in 100."""


class Plan(NamedTuple):
    fewest_pairs: int
    """It takes this many to show a change."""
    pairs_to_fail: int
    """And this many to show a slowdown."""
    most_pairs: int
    most_trials: int


ON_DEVICE = Plan(2, 2, 2, 8)
"""A GPU process's bias is known and small, and each process holds a context."""
ON_HOST = Plan(4, 4, 6, 18)
THREADED = Plan(4, 6, 6, 18)
IN_ONE_PAIR = Plan(1, 1, 1, 3)


class Race(NamedTuple):
    estimate: Estimate
    old_s: float
    trials: Sequence[Trial]

    @property
    def commit(self) -> str:
        return self.trials[0].commit

    @property
    def by_pair(self) -> list[float]:
        return _by_pair(self.trials)


def run(
    case: Case, lab: Lab, limit: float, *, launch: bool = False, commit: str | None = None, is_contested: bool = False
) -> Race:
    """Hold trials until they settle it, or no more could. Raises ``NoRace``.

    ``is_contested`` says that the test run is far slower, so that one pair is not enough to clear it.
    """
    on_device = device_noise.is_device_time(lab.passes[0]) and not launch
    plan = ON_DEVICE if on_device else _plan_on_host(case)
    is_over = functools.partial(_trial_is_over, limit)
    needs_pairs = is_contested or case.is_named
    has_all_doubt = case.is_named and not on_device
    trials: list[Trial] = []
    while True:
        together = plan.fewest_pairs if trials or needs_pairs else 0
        trials.append(lab.trial(Heading(len(trials) % plan.most_pairs, is_over, together, launch, commit)))
        commit = trials[0].commit
        every_round = [each for trial in trials for each in trial.rounds]
        old_s = rounds.old_s(every_round)
        bias = device_noise.race_bias_s(case, lab.launches, old_s) / old_s if on_device else 0.0
        by_pair = _by_pair(trials)
        plan = IN_ONE_PAIR if trials[0].is_only_pair else plan
        estimate = _across_pairs(rounds.estimate(every_round), by_pair, limit, plan, bias, has_all_doubt)
        if trials[0].is_only_pair:  # Nothing shows the bias of its processes, so that is taken to be the usual.
            estimate = estimate._replace(
                low=estimate.low / (1 + (device_noise.RELATIVE if on_device else host_noise.USUAL))
            )
        if needs_pairs and len(by_pair) < plan.fewest_pairs:
            continue
        if len(trials) >= plan.most_trials or _is_settled(case, estimate, by_pair, limit):
            return Race(estimate, old_s, trials)


def _plan_on_host(case: Case) -> Plan:
    return THREADED if (case.workload.threads or 1) > 1 else ON_HOST


def _trial_is_over(limit: float, taken: Sequence[rounds.Round], elapsed: float) -> bool:
    if not rounds.enough(taken, elapsed):
        return False
    found = rounds.estimate(taken)
    is_settled = found.low > limit or (found.high <= limit and found.ratio <= _halfway(limit))
    return is_settled or elapsed >= TRIAL_S or len(taken) >= MAX_ROUNDS


def _halfway(limit: float) -> float:
    return (1 + limit) / 2


def _by_pair(trials: Sequence[Trial]) -> list[float]:
    pairs = sorted({trial.pair for trial in trials})
    return [stats.median([rounds.estimate(t.rounds).ratio for t in trials if t.pair == pair]) for pair in pairs]


def _across_pairs(
    pooled: Estimate, by_pair: Sequence[float], limit: float, plan: Plan, bias: float, has_all_doubt: bool
) -> Estimate:
    """Widen the interval of all rounds by what the pairs leave in doubt.

    Without ``has_all_doubt``, a middle pair that is well inside the limit is enough to keep the interval there.
    """
    ratio, low, high = pooled
    shows_a_change = len(by_pair) >= plan.fewest_pairs and abs(ratio - 1) > bias
    least, most = (
        _left_open(by_pair, bias) if len(by_pair) >= plan.fewest_pairs else (min(1, *by_pair) / _halfway(limit), 1.0)
    )
    if not (shows_a_change and len(by_pair) >= plan.pairs_to_fail and _stands_clear(by_pair, limit)):
        low = min(low, least, limit)
    if shows_a_change and max(by_pair) < 1 / _halfway(limit):
        most = min(most, max(by_pair))
    high = max(high, most if has_all_doubt else min(most, limit))
    if len(by_pair) == 1:  # A bias can hide a change too, so one pair clears only what is well inside.
        high = max(high, ratio * limit / _halfway(limit))
    elif len(by_pair) not in STUDENT or stats.median(by_pair) > _halfway(limit):
        high = max(high, *by_pair)
    return Estimate(ratio, low, high)


def _left_open(by_pair: Sequence[float], bias: float) -> tuple[float, float]:
    """The least and the most that the ratio may be. Of six pairs, the highest and the lowest are trimmed."""
    if len(by_pair) not in STUDENT_95:
        return min(by_pair) / (1 + bias), max(by_pair) + bias
    logs = sorted(map(math.log, by_pair))
    kept = logs[1:-1] if len(logs) == max(STUDENT_95) else logs
    spread = statistics.stdev(min(max(each, kept[0]), kept[-1]) for each in logs)
    margin = STUDENT_95[len(kept)] * spread * math.sqrt(len(logs)) / len(kept)
    return math.exp(statistics.fmean(kept) - margin), math.exp(statistics.fmean(kept) + margin)


def _stands_clear(by_pair: Sequence[float], limit: float) -> bool:
    if len(by_pair) not in STUDENT:
        return min(by_pair) > limit
    logs = list(map(math.log, by_pair))
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    return stats.median(by_pair) > limit and statistics.fmean(logs) > STUDENT[len(logs)] * error


def _is_settled(case: Case, estimate: Estimate, by_pair: Sequence[float], limit: float) -> bool:
    """With every pair heard, more trials could at best turn a level race into a pass, and it is the dearest to hold."""
    verdict = estimate.verdict(limit)
    may_be_a_gain = case.is_named and verdict != "faster" and estimate.low < 1 / limit
    if may_be_a_gain and estimate.ratio < 1 / _halfway(limit):
        return False
    return bool(verdict) or (len(by_pair) == max(STUDENT) and estimate.ratio <= _halfway(limit))
