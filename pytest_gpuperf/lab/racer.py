"""Racing one benchmark against an old commit: fresh processes, short turns, random order."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..checks import across
from ..checks.rules import AS_GIVEN, Question, Rules
from ..errors import NoRace
from ..gate.case import Heading, Outputs, Traces, Trial
from ..provenance import environment
from ..provenance.commits import Finder
from ..provenance.repo import Repo
from ..provenance.sources import CODE_SUFFIXES
from ..records import AnyBaseline, Sources
from ..timing import turns
from ..work import Work
from .guards import Guards
from .helper import Helper
from .opening import Entrant, opened
from .pool import LARGE, PROFILING, Pair, Pool
from .protocol import Count, Counted, Observed, Ready, Timed, Trace, Traced, Turn
from .starting import Starter


class Racer:
    """Its methods raise ``NoRace`` unless a race can be held and is real."""

    def __init__(
        self, repo: Repo, finder: Finder, guards: Guards, starter: Starter, resident: Callable[[], Helper]
    ) -> None:
        self._finder = finder
        self._guards = guards
        self._starter = starter
        self.pool = Pool(repo, starter, resident)
        self._checked: dict[Pair, tuple[int, int]] = {}
        self._shared_data: dict[Pair, set[str]] = {}

    def opponent(self, baseline: AnyBaseline, now: Sources) -> str:
        if baseline.sources and (commit := self._finder.commit(baseline)):
            return self._finder.shared(commit, baseline.sources, now, self.pool.commits)
        raise NoRace(self._finder.why_missing(baseline))

    def trial(self, entrant: Entrant, commit: str, heading: Heading) -> Trial:
        limit_s = min(entrant.timeout_s, 20.0) + 100 * entrant.call_s
        burst_call_s = entrant.call_s if heading.launch else None
        cores: list[int | None] = []

        def turn(helper: Helper) -> Sequence[float]:
            """Whoever goes second in a round takes the core that the first was on."""
            reply = helper.ask(Turn(cores[-1] if len(cores) % 2 else None, burst_call_s), Timed, limit_s)
            cores.append(reply.core)
            return reply.samples_s

        with self._opened(entrant, commit, heading.pair, heading.together) as (pair, theirs):
            old, new = (functools.partial(turn, helper) for helper in pair)
            rounds = turns.take_rounds(old, new, heading.is_over, self._starter.waiting)
        return Trial(
            pair=0 if entrant.is_large else heading.pair,
            is_only_pair=entrant.is_large,
            rounds=rounds,
            commit=commit,
            old_peak_bytes=theirs.peak_bytes,
            old_graph_breaks=theirs.graph_breaks,
            old_versions=theirs.versions,
            shared_file=min(self._shared_data[pair], default=""),
            borrowed=_borrowed(entrant, pair),
            old_environment={**theirs.conditions.flags, **environment.stored(theirs.conditions.variables)},
        )

    def traces(self, entrant: Entrant, commit: str) -> Traces:
        with self._opened(entrant.untimed(), commit, PROFILING) as (pair, _):
            old, new = (helper.ask(Trace(), Traced, entrant.timeout_s) for helper in pair)
        return Traces(old.launches, new.launches, old.failure or new.failure, old.functions, new.functions)

    def counts(self, entrant: Entrant, commit: str) -> tuple[Work, Work]:
        """The old side's work, and the new side's."""
        with self._opened(entrant.untimed(), commit, 0) as (pair, _):
            old, new = (helper.ask(Count(), Counted, entrant.timeout_s) for helper in pair)
        if not (old.work and new.work):
            raise NoRace(f"a fresh process could not count it: {old.failure or new.failure}")
        borrowed = _borrowed(entrant, pair)
        return old.work, replace(new.work, unseen={**new.work.unseen, borrowed: 1}) if borrowed else new.work

    def outputs(self, entrant: Entrant, commit: str, rules: Rules, arguments: list[str]) -> Outputs:
        def ask(helper: Helper, question: Question) -> str | None:
            reply = helper.ask(question, Observed, entrant.timeout_s)
            if reply.failure and question.change == AS_GIVEN:
                raise NoRace(f"{helper.label} met {reply.failure}")
            return reply.file

        with self._opened(entrant.uncalled(), commit, 0) as (pair, _):
            old, new = (functools.partial(ask, helper) for helper in pair)
            return across.compare(old, new, rules, arguments)

    @contextlib.contextmanager
    def _opened(self, entrant: Entrant, commit: str, number: int, together: int = 0) -> Iterator[tuple[Pair, Ready]]:
        """Yields the pair, and what its old side has said."""
        assert entrant.read is not None
        if not self.pool.commits:
            self._guards.check_test_run()
        number = LARGE if entrant.is_large else number
        pair = self.pool.pair(commit, number, entrant.read.ignored, together)
        try:
            for helper in self.pool.helpers(commit):
                helper.wait_until_up(entrant.timeout_s)
            with opened(entrant, pair[:: self.pool.order(number)]) as ready:
                yield pair, ready[pair.old]
        except NoRace as error:
            if not all(helper.alive for helper in pair):
                self.pool.discard(commit, number, error)
            built = [name for name in entrant.read.ignored if name.endswith(CODE_SUFFIXES)]
            is_the_old_sides = type(error) is NoRace and str(error).startswith(pair.old.label)
            if built and is_the_old_sides and not self._starter.origin.settings.build_command:
                problem = str(error).removesuffix(f"; {pair.old.advice}")
                raise NoRace(f"{problem}; it has no {min(built)}, so set build_command") from None
            raise
        self._check(pair, commit)

    def _check(self, pair: Pair, commit: str) -> None:
        seen = (len(pair.old.files), len(pair.new.files))
        if seen == self._checked.get(pair):
            return
        tree = self.pool.commits[commit].tree
        scratch = self._starter.home.scratch
        copied = {name for name in self.pool.shown[tree].files if str(tree / name) in pair.old.files}
        self._shared_data[pair] = copied | self._guards.check_sides(pair.old.files, pair.new.files, tree, scratch)
        if not pair.new.is_live:
            self._guards.check_sides(pair.new.files, pair.old.files, self.pool.new_side.root, scratch)
        self._checked[pair] = seen


def _borrowed(entrant: Entrant, pair: Pair) -> str:
    """A cache of tuned settings, say, would give the old code the new code's speed."""
    assert entrant.read is not None
    found = entrant.read.cached & pair.old.files
    return f"{min(found)}, which this run wrote and the old commit then read" if found else ""
