"""Random bag lengths and ids. Memory grows with the batch, never with the table."""

import bisect
import itertools
import math

import numpy as np

from .estimator import MAX_HEAVY, MAX_STEP, NO_FIT, Floats, Ints
from .population import Law
from .traffic import IndicesParams

LISTED = 256
"""The first ranks of the tail get exact probabilities; beyond them the continuous law is as good."""
WELL_SEEN = 10
"""An id that is drawn less often than this may be hot by chance, and then says nothing of the working set."""
USUAL_STEP = 1.15
ROUNDING_VARIANCE = 1 / 6
GOLDEN = 0.6180339887498949


def lengths(mean: float, variance: float, bags: int, random: np.random.Generator) -> Ints:
    """Whole lengths whose total is ``mean * bags``. A gamma law stays above 0 without losing its mean or spread."""
    variance -= ROUNDING_VARIANCE
    drawn = random.gamma(mean**2 / variance, 1.0, bags) if mean > 0 and variance > 0 else np.ones(bags)
    drawn = drawn if drawn.any() else np.ones(bags)
    ends = np.floor(np.round(np.cumsum(drawn) * (mean * bags / drawn.sum()), 6) + random.random()).astype(np.int64)
    return random.permutation(np.diff(ends, prepend=0))


def fitted(params: IndicesParams, rows: int, count: int) -> Law:
    """As in FBGEMM, the Zipf tail runs over all the table that is not a heavy hitter.

    A tail that would be far too thin that way was fitted on a small working set, and is kept to one.
    """
    heavy = np.array(params.heavy_hitters[:rows], dtype=float)
    q, s = params.zipf_q, params.zipf_s
    mass = max(0.0, 1 - heavy.sum())
    first = mass * _tail(len(heavy), q, s, rows)[0]
    if heavy.size and (q, s) == NO_FIT and first > heavy[-1]:
        return Law(q, 0.0, rows)  # This pair means that nothing fitted, and taken literally it would invent hot ids.
    if len(heavy) == MAX_HEAVY and heavy[-1] * count >= WELL_SEEN and heavy[-1] > MAX_STEP * first > 0:
        return Law(q, s, _working_set(heavy[-1] / mass, rows, q, s))
    return Law(q, s, rows)


def ids(params: IndicesParams, law: Law, rows: int, count: int, rotation: int, random: np.random.Generator) -> Ints:
    """Heavy hitter j is id ``rotation + j``, and the tail follows."""
    heavy = np.array(params.heavy_hitters[:rows], dtype=float)
    shares = np.concatenate([heavy, max(0.0, 1 - heavy.sum()) * _tail(len(heavy), *law)])
    if not shares.any():
        shares[0] = 1
    drawn = random.choice(shares.size, count, p=shares / shares.sum()).astype(np.int64)
    first = shares.size - 1
    far = drawn == first
    drawn[far] = _far_ranks(first, *law, random.random(int(far.sum())))
    return np.where(drawn >= rows - rotation, drawn - (rows - rotation), drawn + rotation)


def scattered(ids: Ints, rows: int) -> Ints:
    """Spread neighbours over the table, as a hash does, but with no two ids meeting."""
    stride = next(step for step in itertools.count(round(rows * GOLDEN)) if math.gcd(step, rows) == 1)
    return np.asarray(ids.astype(np.int64 if rows < 2**31 else object) * stride % rows, dtype=np.int64)


def _working_set(last_heavy: float, rows: int, q: float, s: float) -> int:
    """How many ids the tail was fitted on. A config does not say, but a fitted tail joins the heavy hitters."""
    ends = range(MAX_HEAVY + 1, rows)
    return ends.start + bisect.bisect(ends, -last_heavy / USUAL_STEP, key=lambda end: -_tail(MAX_HEAVY, q, s, end)[0])


def _tail(first: int, q: float, s: float, rows: int) -> Floats:
    """The probabilities of the listed ranks, and last that of all the others."""
    end = min(rows, first + LISTED)
    low, high = end + q - 0.5, rows + q - 0.5
    scale = first + q
    others = 0.0
    if rows > end:
        span = np.log(high / low)
        others = low * (low / scale) ** -s * (span if s == 1 else np.expm1((1 - s) * span) / (1 - s))
    weights = np.append(((np.arange(first, end) + q) / scale) ** -s, others)
    return np.asarray(weights / (weights.sum() or 1))


def _far_ranks(first: int, q: float, s: float, rows: int, uniform: Floats) -> Ints:
    if not uniform.size:
        return np.empty(0, np.int64)
    low = first + q - 0.5
    span = np.log((rows + q - 0.5) / low)
    logs = uniform * span if s == 1 else np.log1p(uniform * np.expm1((1 - s) * span)) / (1 - s)
    ranks = np.minimum(first + low * np.expm1(logs), np.nextafter(2.0**63, 0)).astype(np.int64)
    return np.asarray(np.clip(ranks, first, rows - 1))
