"""Heavy hitters and a Zipf tail for a batch of ids, with the values that FBGEMM's estimator gives.

FBGEMM sums over every distinct id at each point of a grid. Here ids with equal counts are summed at once through the
log-gamma function, and the normaliser by the Euler-Maclaurin formula, so only the counting grows with the batch.
"""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Floats = NDArray[np.float64]

MAX_HEAVY = 20
HEAVY_MASS = 0.9
NO_FIT = (1.0, 2.0)
MAX_STEP = 5.0
"""The last heavy hitter must be between 1 and this many times as likely as the first id of the tail."""
Q_PENALTY = 1e-4
RANK_SHIFT = 0.875
"""An accident of FBGEMM's table of logarithms, without which the fits differ."""

_Q = np.array([quarter / 4 * 10**power for power in range(5) for quarter in range(4, 40)])[:, None]
_S = np.array(list(itertools.accumulate([0.01] * 199)))[None, :]  # Added up, as FBGEMM does, for the same last digits.
_DIRECT_TERMS = 8
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)


def fit(ids: Ints) -> tuple[tuple[float, ...], float, float]:
    """The heavy hitters, q and s. ``ids`` must not be negative."""
    if not ids.size:
        return (), *NO_FIT
    counts, repeats = (column[::-1] for column in np.unique(_counts(ids), return_counts=True))
    shares = counts / ids.size
    ends = np.cumsum(repeats)
    top = np.repeat(shares[:MAX_HEAVY], np.minimum(repeats[:MAX_HEAVY], MAX_HEAVY))[:MAX_HEAVY]
    heavy = top[: np.searchsorted(np.cumsum(top), HEAVY_MASS, side="right") + 1]
    in_tail = ends > len(heavy)
    tail = _fit_tail(shares[in_tail], np.append(len(heavy), ends[in_tail]), heavy[-1]) if in_tail.any() else NO_FIT
    return tuple(heavy.tolist()), *tail


def _counts(ids: Ints) -> Ints:
    if ids.max() < 2 * ids.size:
        table = np.bincount(ids)
        return table[table > 0]
    ordered = np.sort(ids)  # A table would be as large as the largest id.
    return np.diff(np.flatnonzero(ordered[1:] != ordered[:-1]), prepend=-1, append=ids.size - 1)


def _fit_tail(shares: Floats, edges: Ints, last_heavy: float) -> tuple[float, float]:
    """The ids ranked from ``edges[i]`` up to ``edges[i + 1]`` each have ``shares[i]``."""
    mass = float((shares * np.diff(edges)).sum())
    first = int(edges[0])
    log_gamma = torch.lgamma(torch.from_numpy(edges[None, :] + _Q + RANK_SHIFT)).numpy()
    log_ranks = (np.diff(log_gamma, axis=1) * shares).sum(axis=1, keepdims=True)
    normaliser = _power_sum(first, int(edges[-1]))
    step = last_heavy / (mass * (_power(first) / normaliser))
    score = -mass * np.log(normaliser) - _S * log_ranks - Q_PENALTY * _Q
    score[(step < 1) | (step > MAX_STEP)] = -np.inf
    row, column = np.unravel_index(score.argmax(), score.shape)
    return (float(_Q[row, 0]), float(_S[0, column])) if np.isfinite(score[row, column]) else NO_FIT


def _power(rank: int) -> Floats:
    return np.asarray(np.exp(-_S * np.log(rank + _Q)))


def _power_sum(first: int, end: int) -> Floats:
    """The sum of ``(k + q) ** -s`` for ``first <= k < end``, over the whole grid."""
    middle = min(end, first + _DIRECT_TERMS)
    total = np.asarray(sum(map(_power, range(first, middle))))
    if middle == end:
        return total
    low, high = middle + _Q, end + _Q
    at_low, at_high = _power(middle), _power(end)
    total += at_low * low * np.expm1((1 - _S) * np.log(high / low)) / (1 - _S) + (at_low - at_high) / 2
    rising = _S
    for order, weight in zip(itertools.count(1, 2), _BERNOULLI):
        total += weight * rising * (at_low / low**order - at_high / high**order)
        rising = rising * (_S + order) * (_S + order + 1)
    return total
