"""Ranks run side by side, as the two sides of a race do. One that falls behind the rest cannot blame the machine."""

from collections.abc import Sequence
from dataclasses import replace

from ... import stats
from .. import device_noise, noise, stragglers
from ..evidence import Case, Evidence, Lateness, Step, WantLateness
from ..judgement import Judgement, reason
from . import same_inputs, stored

BEHIND = reason("rank-behind", "slower", "Over the tolerance, and one rank has fallen behind the others by as much")
PAUSES_S = (0.0, 0.25, 0.5, 1.0)
"""Before each look. A core that is disturbed is seldom so for all of them."""
SHARE_EXCUSED = 0.25
"""Of the calls in a look."""


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    entry, tolerance = case.entry, case.settings.tolerance
    if judgement.reason not in (stored.WITHIN_NOISE, same_inputs.SAME) or (judgement.ratio or 0) <= 1 + tolerance:
        return judgement
    if (
        not (entry and len(entry.baseline.late_s) == (case.workload.world_size or 0) > 1)
        or case.settings.confirm == "off"
        or device_noise.is_device_time(entry.baseline)
    ):
        return judgement
    median_s, before = judgement.new_s or 0.0, entry.baseline.late_s
    following_s = median_s * noise.estimate(entry, evidence.passes).follows_machine
    suspects = [
        at
        for at in range(len(before))
        if _is_behind(
            evidence.lateness,
            at,
            tolerance * entry.baseline.median_s + max(stragglers.lead(before, at), 0),
            following_s,
        )
    ]
    if suspects and len(evidence.lateness) < len(PAUSES_S):
        return WantLateness(PAUSES_S[len(evidence.lateness)], median_s)
    return replace(judgement, reason=BEHIND, detail="one rank has fallen behind the others") if suspects else judgement


def _is_behind(looks: Sequence[Lateness], at: int, limit_s: float, following_s: float) -> bool:
    """In every look so far, and in most by more than the speed of its own core explains."""
    explained = 0
    for calls, probes in looks:
        if (
            not calls
            or (lead_s := stats.quantile([stragglers.lead(call, at) for call in calls], SHARE_EXCUSED)) <= limit_s
        ):
            return False
        explained += lead_s - following_s * stragglers.lead(probes, at) / probes[at] <= limit_s
    return 2 * explained < len(PAUSES_S)
