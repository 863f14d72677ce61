"""Finding steps and slow drift in one benchmark's times, one a commit."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import ruptures
from numpy.typing import NDArray
from scipy import ndimage

Floats = NDArray[np.float64]

SHORTEST = 3
"""Commits that a new level must last."""
WINDOW, MARGIN = 400, 50
"""The search costs the square of its length on a flat series, so it is made in overlapping windows."""
PENALTY = 4.0
NEAR = 12
SMALLEST_STEP = 0.03
LEAST_NOISE = 0.002


class Step(NamedTuple):
    at: int
    """The first commit at the new level."""
    ratio: float


def noise(logs: Floats) -> float:
    """The standard deviation between commits, from successive differences so that steps do not count."""
    if len(logs) <= 2:
        return LEAST_NOISE
    changes = np.diff(logs)
    return max(LEAST_NOISE, float(np.median(np.abs(changes - np.median(changes)))) / 0.954)


def steps(logs: Floats) -> list[Step]:
    if len(logs) < 2 * SHORTEST:
        return []
    sigma = noise(logs)
    level = ndimage.median_filter(logs, size=2 * SHORTEST - 1, mode="mirror")
    calm = np.where(np.abs(logs - level) > 3 * sigma, level, logs)  # One or two bad runs are no change.
    edges = [0, *_candidates(calm / sigma), len(logs)]
    # The weakest goes first, so that each that remains is judged against the neighbours that remain.
    while len(edges) > 2:
        strengths = [_strength(logs, sigma, *edges[at - 1 : at + 2]) for at in range(1, len(edges) - 1)]
        weak = [at for at, own in enumerate(strengths) if own < 1 and own <= min(strengths[max(0, at - 1) : at + 2])]
        if not weak:
            break
        edges = [edge for at, edge in enumerate(edges) if at - 1 not in weak]
    for at in range(1, len(edges) - 1):
        edges[at] = _sharpened(logs, sigma, *edges[at - 1 : at + 2])
    return [Step(edges[at], math.exp(_jump(logs, *edges[at - 1 : at + 2]))) for at in range(1, len(edges) - 1)]


def _candidates(scaled: Floats) -> list[int]:
    found = []
    for start in range(0, len(scaled), WINDOW):
        first = max(0, start - MARGIN)
        part = scaled[first : start + WINDOW + MARGIN]
        search = ruptures.KernelCPD(kernel="linear", min_size=SHORTEST).fit(part - part.mean())
        cuts = search.predict(pen=PENALTY * math.log(len(part)))[:-1]
        found += [first + int(cut) for cut in cuts if start <= first + cut < start + WINDOW]
    return found


def _jump(logs: Floats, start: int, at: int, end: int, reach: int = NEAR) -> float:
    """Only nearby commits count, or a slow rise would look like a step."""
    return float(np.median(logs[at : min(end, at + reach)]) - np.median(logs[max(start, at - reach) : at]))


def _strength(logs: Floats, sigma: float, start: int, at: int, end: int) -> float:
    """1 or more for a step that is both large enough to matter and too large for noise."""
    error = sigma * math.sqrt(sum(1 / min(count, NEAR) for count in (at - start, end - at)))
    jump = min(abs(_jump(logs, start, at, end, reach)) for reach in (NEAR, 4 * NEAR))
    lower, upper = sorted((logs[start:at], logs[at:end]), key=np.median)
    if len(upper) < NEAR:  # Disturbed runs come in clusters, with a good one among them; a real level has none.
        jump = min(jump, float(upper.min() - np.median(lower)) + 2 * sigma)
    if np.abs(np.diff(logs[at - 2 : at + 2])).max() + 4 * sigma < 0.35 * jump:
        return 0.0  # A slope.
    return jump / max(SMALLEST_STEP, 7 * error)


def _sharpened(logs: Floats, sigma: float, start: int, at: int, end: int) -> int:
    """The best cut nearby, given that a run may be far above its level but not far below it."""
    first = max(start + SHORTEST, at - SHORTEST)
    last = min(end - SHORTEST, at + SHORTEST)
    sides = logs[max(start, at - NEAR) : at], logs[at : min(end, at + NEAR)]
    before, after = (np.minimum((logs[first:last] - np.median(side)) / sigma, 3.5) ** 2 for side in sides)
    return first + int(np.argmin(np.cumsum(np.append(0, before - after)))) if first < last else at


def drift(logs: Floats, found: list[Step], tolerance: float) -> float | None:
    """The slowdown that has built up in changes each within the tolerance, if it is beyond the tolerance and noise."""
    count = min(NEAR, len(logs) // 4)
    if count < 2:
        return None
    flat = logs.copy()
    for step in found:
        sudden = abs(logs[step.at] - logs[step.at - 1]) + 3 * noise(logs)
        if min(sudden, abs(math.log(step.ratio))) > math.log1p(tolerance):
            flat[step.at :] -= math.log(step.ratio)
    starts = range(0, len(flat) - count + 1, count)
    earlier = min(float(np.median(flat[a : b + count])) for a, b in itertools.pairwise([0, *starts]))
    rise = float(np.median(flat[-count:])) - earlier
    return math.exp(rise) if rise > max(math.log1p(tolerance), 9 * noise(logs) / math.sqrt(count) - 0.02) else None
