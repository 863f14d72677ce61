"""The witnesses of a benchmark's time. Each returns an estimate, or None if it has nothing to say."""

import math
from collections.abc import Callable, Sequence

from ..errors import NoRace
from ..records import Reading
from . import device_noise, differences, race, stored
from .case import Case, Enough, Lab
from .estimate import Estimate

MOST_PASSES = 6
CALM_PASSES = 2
"""In one process. A time that is still over the limit after this many is not put down to a slow moment."""
FRESH_ON_HOST = 3
"""Processes. Each has a bias of its own, which on a GPU is known and small, so there one will do."""

Witness = Callable[[], Estimate | None]


class Witnesses:
    def __init__(self, case: Case, lab: Lab, *, has_more_work: bool = False) -> None:
        self._case, self._lab = case, lab
        self._has_more_work = has_more_work
        self._on_device = device_noise.is_device_time(lab.passes[0])
        self.fresh: list[list[Reading]] = []
        """The passes of each fresh process."""
        self.is_only_here = False
        """A fresh process was far quicker than the test run."""
        self._compared: tuple[object, stored.Comparison] | None = None
        self.race: race.Race | None = None
        self.no_race: NoRace | None = None
        self.shared: Sequence[str] = list(case.environment.values())
        """What has changed, and is the same on both sides of a race."""

    def in_order(self) -> list[tuple[str, Witness]]:
        """From cheap to dear. On the host a fresh process settles less than a race does, and takes as long."""
        stored, remeasure, race = ("stored", self._stored), ("remeasure", self._remeasure), ("race", self._race)
        last = ("remeasure", self._as_read)
        if self._case.entry is None:
            return [race]
        if self._case.settings.confirm == "race":
            return [race, remeasure, last]
        others = [remeasure, race] if self._on_device else [race, remeasure]
        return [stored, ("work", self._beside_work), *others, last]

    def here(self) -> stored.Comparison:
        """The test's own process."""
        return self._compare(self._lab.passes)

    def everywhere(self) -> stored.Comparison:
        return self._compare([*self._lab.passes, *(each for passes in self.fresh for each in passes)])

    def _stored(self) -> Estimate | None:
        """It can only clear: one process may be slow by any amount, and a baseline may be from a slow minute."""
        case = self._case
        is_as_recorded = case.same_files and not case.environment
        if is_as_recorded and not case.exact_calls:
            self._lab.repeat(self._enough_for(case.limit))
        found = self.here().estimate
        if is_as_recorded:  # A race would be the code against itself, so the reading stands.
            found = found._replace(high=found.ratio)
        return found if found.verdict(case.limit) == "unchanged" else None

    def _beside_work(self) -> Estimate | None:
        """More work and a longer time bear each other out. An allowance's bound needs a closer figure than this."""
        if not self._has_more_work or self._case.allowances:
            return None
        self._repeat_while_over(self._case.limit)
        found = self.here()
        if found.quickest <= max(self._case.limit, 1 + found.resolution):
            return None
        return Estimate(found.estimate.ratio, found.quickest, math.inf)

    def _race(self) -> Estimate | None:
        case = self._case
        if not is_worth_racing(case):
            return None
        try:
            found = self._hold_race()
            if case.entry and found.verdict(case.limit) == "unchanged" and self._exceeds(found.ratio):
                found = self._hold_race(is_contested=True)
            self._refuse_if_borrowed(found)
        except NoRace as cause:
            self.race, self.no_race = None, cause.with_traceback(None)
            return None
        if case.entry is None:
            return found
        # A race cannot see what slows both of its sides, or only the test run. That adds to a loss, and voids a pass.
        if found.low > case.limit:
            return found.times(self._rest(found.ratio))
        return None if self.shared or self._exceeds(found.ratio) else found

    def _hold_race(self, *, is_contested: bool = False) -> Estimate:
        self.race = race.run(self._case, self._lab, self._case.limit, is_contested=is_contested)
        self.shared = differences.shared(self._case, self.race.trials[-1])
        return self.race.estimate

    def _refuse_if_borrowed(self, found: Estimate) -> None:
        """What the old side has from the current code may hide a slowdown, and cannot make one."""
        assert self.race is not None
        if (borrowed := self.race.trials[-1].borrowed) and found.low <= self._case.limit:
            raise NoRace(f"both sides used {borrowed}; keep it under $TMPDIR, or name its variable in race_caches")

    def _rest(self, raced: float) -> float:
        """How much slower it is on top of a lost race. That takes the same evidence as it would to fail by itself."""
        most = raced * self._case.limit
        self._gather(most, is_accused=bool(self.shared))
        found = self.everywhere()
        low = self._as_read_low() if self.shared else found.estimate.low
        return found.quickest / raced if low > most else 1.0

    def _remeasure(self) -> Estimate:
        self._gather(self._case.limit, is_accused=self._must_fail_closed)
        found = self.everywhere().estimate
        if self.is_only_here and not self._case.has_changed:  # Earlier tests can slow this process.
            found = found._replace(low=0.0)
        return self._if_it_may_clear(found)

    def _gather(self, most: float, *, is_accused: bool) -> None:
        """Take more passes, here and in fresh processes, for as long as they could show it to be over ``most``."""

        def could_be_over() -> bool:
            here = self.here()
            return here.estimate.low > most or (is_accused and (self._on_device or here.quickest > most))

        if could_be_over():
            self._repeat_while_over(most)
        for process in range(len(self.fresh), 1 if self._on_device else FRESH_ON_HOST):
            is_cleared = self.fresh and self.everywhere().quickest <= most
            if is_cleared or self.is_only_here or not could_be_over():
                return
            if not (passes := self._lab.remeasure(process, self._enough_for(most))):
                return
            self._hear(passes)

    def _hear(self, passes: list[Reading]) -> None:
        """A fresh process counts only if it has reproduced the test run."""
        there = self._compare(passes).estimate
        if there.ratio < self.here().estimate.low:  # The machine may have recovered since.
            taken = len(self._lab.passes)
            self._lab.repeat(lambda so_far: len(so_far) > taken)
        self.is_only_here = there.high < self.here().estimate.low
        if not self.is_only_here:
            self.fresh.append(passes)

    def _as_read(self) -> Estimate:
        """Fail closed. With no witness left, the readings of several processes are taken as they are."""
        found = self.everywhere()
        ratio = found.estimate.ratio
        low = self._as_read_low() if self._must_fail_closed else 0.0
        hidden = ratio / found.machine / (1 + found.usual)  # By a machine that is faster than it was.
        return self._if_it_may_clear(Estimate(ratio, low, max(ratio, hidden, 1.0)))

    def _as_read_low(self) -> float:
        found = self.everywhere()
        if not (self.fresh or len(self._lab.passes) > 1) or found.quickest - 1 <= found.resolution:
            return 0.0
        return found.quickest if self.fresh else found.least / (1 + found.usual)  # One process has a bias of its own.

    def _if_it_may_clear(self, found: Estimate) -> Estimate:
        """Readings overrule neither a race that could not tell, nor a test run that is slow beyond noise."""
        may_clear = not self.race_is_open and self.here().estimate.low <= self._case.limit
        return found if may_clear else found._replace(high=math.inf)

    @property
    def race_is_open(self) -> bool:
        """It counted, and could not tell."""
        return bool(self.race and not self.shared and not self.race.estimate.verdict(self._case.limit))

    @property
    def _must_fail_closed(self) -> bool:
        """Something has changed, and no race speaks for it."""
        race_is_level = self.race and not self.shared and self.race.estimate.ratio <= self._case.limit
        return self._case.has_changed and not race_is_level

    def _exceeds(self, raced: float) -> bool:
        """Whether the test run is slower than a race, the usual noise and the machine account for."""
        self._repeat_while_over(self._most_explained(raced))
        return self.here().quickest > self._most_explained(raced)

    def _most_explained(self, raced: float) -> float:
        here = self.here()
        return max(raced, 1) * self._case.limit * (1 + here.usual) * max(here.machine, 1)

    def _repeat_while_over(self, most: float) -> None:
        """Much is at stake, so a calm probe is not taken for proof of a calm machine."""
        most_passes = CALM_PASSES if self._on_device else MOST_PASSES
        self._lab.repeat(lambda passes: self._compare(passes).quickest <= most or len(passes) >= most_passes)

    def _enough_for(self, most: float) -> Enough:
        def enough(passes: Sequence[Reading]) -> bool:
            calm = sum(map(self._lab.is_calm, passes))
            return self._compare(passes).quickest <= most or calm >= CALM_PASSES or len(passes) >= MOST_PASSES

        return enough

    def _compare(self, readings: Sequence[Reading]) -> stored.Comparison:
        """The same is asked many times over, which shows in the plugin's own cost."""
        asked = (list(readings), self._lab.launches, self._must_fail_closed)
        if self._compared is None or self._compared[0] != asked:
            found = stored.compare(self._case, readings, self._lab.launches, is_accused=self._must_fail_closed)
            self._compared = asked, found
        return self._compared[1]


def is_worth_racing(case: Case) -> bool:
    """Not if the two sides would be the same code in the same environment."""
    settings = case.settings
    has_other_python = settings.race_python and (case.is_named or case.environment)
    return settings.confirm == "race" or bool(has_other_python) or not case.same_tree
