"""The law that a batch's ids were drawn from, worked back from the fit in its config.

The estimator fits the ranks of the ids that one batch happened to hold, and a config does not say how many those were.
Taken for the law of the whole table, its fit gives batches with far too many or too few distinct ids, and a lookup's
time follows that number. So this searches for the law whose batches would have been given the same fit.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .estimator import MAX_HEAVY, MAX_STEP, NO_FIT, Q_PENALTY, RANK_SHIFT, Floats
from .traffic import IndicesParams

ROUNDS = 7
TRIED = 100
KEPT = 12
KIND_COSTS = np.array([0, 1, 4, 14])
WORST_MISFIT = 40
BINS = 24
CHANCY = 16
"""Above this count, chance hardly changes an id's rank."""
GROUPS = np.array([2, 5, 10, MAX_HEAVY])
GROUP_ERRORS = np.array([0.4, 0.2, 0.05])
"""How far real traffic may leave a Zipf law in each group of heavy hitters, whose bounding ranks are GROUPS."""
S_GRID = 0.01
Q_GRID = 0.1
STEEPEST = 3.0
WIDEST_Q = 1e5


class Law(NamedTuple):
    """Rank k of the first ``used`` ids is drawn in proportion to ``(k + q) ** -s``."""

    q: float
    s: float
    used: int


def law(params: IndicesParams, rows: int, count: int) -> Law | None:
    """``count`` is the number of ids that were fitted. None if the fit is not the estimator's, or has a thin tail."""
    heavy = np.array(params.heavy_hitters) * count
    if len(heavy) != MAX_HEAVY or rows <= 2 * MAX_HEAVY or heavy.min() < 0.5 or count - heavy.sum() < MAX_HEAVY:
        return None
    if params.zipf_s > NO_FIT[1] or not 1 <= params.zipf_q <= WIDEST_Q:
        return None
    if heavy[MAX_HEAVY // 2] > 2**STEEPEST * heavy[-1]:  # A few hot ids above a cliff, and no Zipf law.
        return None
    misfit = functools.partial(_misfit, params=params, heavy=heavy, count=count)
    # Laws are (ln q, s, ln used). The plainest kind comes first, and each further one must fit clearly better.
    lows = [np.array([0, 0, np.log(least_used)]) for least_used in (rows, MAX_HEAVY + 1)]
    highs = [np.array([np.log(most_q), STEEPEST, np.log(rows)]) for most_q in (1, WIDEST_Q)]
    found = [_search(misfit, low, high) for low in lows for high in highs]
    errors = misfit(np.array(found)) + KIND_COSTS
    if errors.min() > WORST_MISFIT:
        return None
    log_q, s, log_used = found[errors.argmin()].tolist()
    return Law(math.exp(log_q), s, min(rows, round(math.exp(log_used))))


def _search(misfit: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """The cross-entropy method: each round draws around the best of the last."""
    random = np.random.default_rng(0)
    tried = random.uniform(low, high, (2 * TRIED, low.size))
    for _ in range(ROUNDS):
        best = tried[np.argsort(misfit(tried))[:KEPT]]
        steps = random.normal(0, KEPT**-0.5, (TRIED, KEPT)) @ (best - best.mean(axis=0))
        tried = np.clip(np.concatenate([best, best[random.integers(KEPT // 2, size=TRIED)] + steps]), low, high)
    return np.asarray(best[0])


def _misfit(laws: Floats, params: IndicesParams, heavy: Floats, count: int) -> Floats:
    """How far the fit of a typical batch of each law is from the config's, in squared standard errors."""
    q, s, used = np.exp(laws[:, :1]), laws[:, 1:2], np.exp(laws[:, 2:])
    tail = count - heavy.sum()
    ranks, widths = _bins(used, q)
    head = (np.arange(MAX_HEAVY) + q) ** -s
    means = (ranks + q) ** -s
    scale = tail / (means * widths).sum(axis=1, keepdims=True)
    head, means = head * scale, means * scale
    at_least = _at_least(np.hstack([head, means]), np.hstack([np.ones_like(head), widths]))

    tops = np.minimum(at_least[:, :, None], GROUPS).sum(axis=1)
    tops += np.cumsum(np.maximum(head - CHANCY, 0), axis=1)[:, GROUPS - 1]
    seen = np.diff(np.cumsum(heavy)[GROUPS - 1])
    misfit = (np.log(np.maximum(np.diff(tops), 1e-9) / seen) ** 2 / (GROUP_ERRORS**2 + 1 / seen)).sum(axis=1)
    if (params.zipf_q, params.zipf_s) != NO_FIT:
        surplus = np.maximum(means - CHANCY, 0) * widths
        misfit += _other_fit(params, at_least, ranks, surplus, count)
    return np.asarray(misfit)


def _bins(end: Floats, q: Floats | float) -> tuple[Floats, Floats]:
    """The middle ranks and the widths of bins that cover the tail, each wider than the last by one factor."""
    first = MAX_HEAVY + q - 0.5
    edges = first * ((end + q - 0.5) / first) ** np.linspace(0, 1, BINS + 1)
    return np.sqrt(edges[:, 1:] * edges[:, :-1]) - q, np.diff(edges)


def _at_least(means: Floats, widths: Floats) -> Floats:
    """How many ids a batch holds at least once, at least twice, and so on. Each id's count is a Poisson variable."""
    exactly = widths * np.exp(-means)
    ids = (-widths * np.expm1(-means)).sum(axis=1)
    found = []
    for times in range(1, CHANCY + 1):
        found.append(ids)
        exactly *= means / times
        ids = ids - exactly.sum(axis=1)
    return np.asarray(np.maximum(np.stack(found, axis=1), 0))


def _other_fit(params: IndicesParams, at_least: Floats, ranks: Floats, surplus: Floats, count: int) -> Floats:
    """How far the estimator would have moved s and q for each batch, to first order and within its limits."""
    q, s = params.zipf_q, params.zipf_s
    mass = 1 - sum(params.heavy_hitters)
    # Its score changes with s by the mean of ln(rank + q), and with q by that of s / (rank + q): law less batch.
    edges = np.maximum(at_least, MAX_HEAVY + 1)
    shifted = ranks + q + RANK_SHIFT
    low, high = MAX_HEAVY + q + RANK_SHIFT - 0.5, edges + q + RANK_SHIFT - 0.5
    logs = np.hstack([high * np.log(high) - high - low * np.log(low) + low, surplus * np.log(shifted)])
    inverses = s * np.hstack([np.log(high / low), surplus / shifted])
    in_batch = np.array([logs.sum(axis=1), inverses.sum(axis=1)]) / np.hstack([high - low, surplus]).sum(axis=1)

    ranks, widths = _bins(edges[:, :1], q)
    weights = widths * ((ranks + q) / (MAX_HEAVY + q)) ** -s
    terms = np.array([np.log(ranks + q), s / (ranks + q)])
    log_step = np.log(params.heavy_hitters[-1] / mass * weights.sum(axis=1))
    weights /= weights.sum(axis=1, keepdims=True)
    in_law = (terms * weights).sum(axis=2)
    by_s, by_q = in_law - in_batch
    terms = terms - in_law[:, :, None]
    step_by_s = np.maximum(in_law[0] - np.log(MAX_HEAVY + q), 1e-9)
    step_by_q = in_law[1] - s / (MAX_HEAVY + q)

    variance = np.maximum((terms[0] ** 2 * weights).sum(axis=1), 1e-9)
    other_s = np.clip(by_s / variance, (log_step - np.log(MAX_STEP)) / step_by_s, log_step / step_by_s)
    is_free = other_s == by_s / variance
    s_by_q = -np.where(is_free, (terms[0] * terms[1] * weights).sum(axis=1) / variance, step_by_q / step_by_s)
    slope = by_q - Q_PENALTY / mass + s_by_q * by_s
    slope = np.maximum(slope, 0) if q == 1 else slope
    curve = np.maximum(((terms[1] + s_by_q[:, None] * terms[0]) ** 2 * weights).sum(axis=1), 1e-30)
    chance = 1 / (mass * count)
    s_misfit = np.maximum(other_s, S_GRID - s) ** 2 / (S_GRID**2 + chance / np.minimum(variance, 2))
    q_error = S_GRID**2 + chance + np.abs(by_s) * S_GRID * ~is_free + curve * (Q_GRID * q) ** 2
    return np.asarray(s_misfit + slope**2 / curve / q_error)
