"""The search for the commit that slowed one benchmark: by counts, which are exact and quick, and then by races."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import units
from ..errors import NoRace
from ..gate import bisection, culprits, work
from ..gate.allowances import EVENTS
from ..gate.estimate import Estimate
from ..provenance.repo import Repo
from ..records import Finding
from ..render import lines
from ..settings import Settings

Count = Callable[[str, str], work.Sides]
Duel = Callable[[str, str, float], Estimate]
Ratio = Callable[[str, str, float], float]
"""Each holds a commit against an older one, which comes first. The number is the limit that matters."""


@dataclass
class Search:
    repo: Repo
    name: str
    good: str
    bad: str
    settings: Settings
    say: Callable[[str], None]

    def run(self, count: Count, duel: Duel | None) -> tuple[bool, Sequence[str]]:
        """Whether a commit was found, and words for the outcome."""
        if duel is None:
            counted = self._by_counts(count)
            return (True, counted[1]) if counted else (False, [f"{self._ends} has no more work than {self.good[:7]}"])
        counted = None
        with contextlib.suppress(NoRace):
            counted = self._by_counts(count)
        limit = 1 + self.settings.tolerance
        whole = duel(self.good, self.bad, limit)
        if whole.verdict(limit) != "slower":
            return (True, counted[1]) if counted else (False, [self._not_slower(whole)])
        if counted and (step := self._step_at(counted[0], duel, whole)):
            return True, [*counted[1], f"  a race against the commit before reads {units.change(step)}"]
        found = self._search(lambda old, commit, limit: duel(old, commit, limit).ratio, whole.ratio)
        step = found.after / found.before
        words = self._words(f"was slowed {units.change(step)}", found)
        if whole.low / step > limit:
            total = units.change(whole.ratio)
            words.append(f"in all it is {total} on {self.good[:7]}, so other commits may have added to that")
        return True, [*words, *(counted[1] if counted and counted[0] != found.commits else ())]

    @property
    def _ends(self) -> str:
        return f"{self.name}: {self.bad[:7]}"

    def _not_slower(self, whole: Estimate) -> str:
        tolerance = self.settings.tolerance
        words = {"unchanged": f"within the tolerance of {units.percent(tolerance)}", "faster": "faster"}
        why = words.get(whole.verdict(1 + tolerance) or "", "too close to the limit to call")
        return f"{self._ends} is {units.change(whole.ratio)} on {self.good[:7]}, {why}"

    def _step_at(self, commits: Sequence[str], duel: Duel, whole: Estimate) -> float | None:
        """The slowdown of these commits, if it is over half of the whole."""
        with contextlib.suppress(NoRace):
            step = duel(self._parent(commits[0]), commits[-1], math.sqrt(whole.ratio)).ratio
            return step if step > math.sqrt(whole.ratio) else None
        return None

    def _by_counts(self, count: Count) -> tuple[Sequence[str], list[str]] | None:
        """The commits that added the work, and words with its lines. None if there is no more."""
        count = functools.cache(count)
        if not (grown := self._grown(count(self.good, self.bad))):
            return None

        def ratio(old: str, commit: str, _limit: float) -> float:
            finding = work.find(count(old, commit), self.settings, grown[0].reason)
            self.say(f"{commit[:7]} against {old[:7]}: {finding.detail if finding else 'no more'}")
            return _size(finding)

        found = self._search(ratio, _size(grown[0]))
        sides = count(self._parent(found.commits[0]), found.commits[-1])
        own = self._grown(sides) or work.findings(sides, self.settings)[:1]
        words = self._words(f"was given more work ({'; '.join(each.detail for each in own)})", found)
        return found.commits, [*words, *(f"    {each}" for each in lines.culprits(culprits.name(sides, own)))]

    def _grown(self, sides: work.Sides) -> list[Finding]:
        return [each for each in work.findings(sides, self.settings) if each.verdict == "slower"]

    def _search(self, ratio: Ratio, total: float) -> bisection.Found:
        def unless_broken(old: str, limit: float, commit: str) -> float | None:
            try:
                return ratio(old, commit, limit)
            except NoRace as error:
                self.say(f"skipping {commit[:7]}: {error}")
                return None

        def search(old: str, commits: Sequence[str], slow: float) -> bisection.Found:
            limit = math.sqrt(slow)  # Halfway, which finds the largest step and stands clearest of noise.
            return bisection.search(commits, {commits[-1]: slow}, limit, functools.partial(unless_broken, old, limit))

        found = search(self.good, self._between(self.good, self.bad), total)
        # A merge is only the messenger, if the branch that it brings is slow by itself. That is measured from where it
        # forked, since main may have been slower or faster there than at the good commit.
        while len(found.commits) == 1 and (tip := self.repo.resolve(f"{found.commits[0]}^2")):
            inner, limit = self._between(f"{found.commits[0]}^1", tip), math.sqrt(found.after / found.before)
            fork = self.repo.resolve(f"{inner[0]}^1") if inner else None
            if not fork or (slow := unless_broken(fork, limit, tip) or 0) <= limit:
                break
            found = search(fork, inner, slow)
        return found

    def _parent(self, commit: str) -> str:
        return self.repo.resolve(f"{commit}^1") or self.good

    def _between(self, old: str, new: str) -> list[str]:
        return self.repo.run("rev-list", "--first-parent", "--reverse", f"{old}..{new}", "--").split()

    def _words(self, what: str, found: bisection.Found) -> list[str]:
        by = "this commit" if len(found.commits) == 1 else "one of these commits, of which only the last could be run"
        return [f"{self.name} {what} by {by}:", *(f"  {each} {self.repo.facts(each)[1]}" for each in found.commits)]


def _size(finding: Finding | None) -> float:
    """As a ratio. There may have been no wait, graph or spill before."""
    if finding is None:
        return 1.0
    return ((finding.new or 0) + 1) / ((finding.old or 0) + 1) if finding.reason in EVENTS else finding.ratio or 1.0
