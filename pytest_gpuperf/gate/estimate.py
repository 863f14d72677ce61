"""What a witness says, and the verdict that follows from it."""

from typing import NamedTuple

from ..records import Verdict


class Estimate(NamedTuple):
    """New over old. All that is known of its noise lies between ``low`` and ``high``."""

    ratio: float
    low: float
    high: float

    def verdict(self, limit: float) -> Verdict | None:
        """None while it cannot tell. Only a ratio inside the tolerance is ever ``unchanged``."""
        if self.low > limit:
            return "slower"
        if self.high > limit:
            return None
        if self.ratio >= 1 / limit:
            return "unchanged"
        return "faster" if self.high < 1 else None

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.ratio * factor, self.low * factor, self.high * factor)
