"""Racing one benchmark against an old commit: fresh processes, short turns, random order."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import NoRace, OtherWorkload, RaceBroke
from ..gate import differences
from ..gate.case import Heading, Traces, Trial
from ..provenance import loaded
from ..provenance.commits import Finder
from ..provenance.repo import Repo
from ..provenance.sources import CODE_SUFFIXES, Read
from ..records import Baseline, Sources, Workload
from ..timing import turns
from .guards import Guards
from .helper import Helper
from .pool import PROFILING, Pair, Pool
from .protocol import Close, Closed, Open, Ready, Timed, Trace, Traced, Turn
from .starting import Starter


class Entrant(NamedTuple):
    """The benchmark, as the helpers are told of it."""

    request: Open
    workload: Workload
    call_s: float
    timeout_s: float
    on_cpu: bool
    read: Read | None = None

    def check(self, helper: Helper, ready: Ready) -> None:
        if changes := differences.workload(ready.workload, self.workload):
            raise OtherWorkload(f"{helper.label} runs another workload in a fresh process: {changes}")
        if ready.spoiled:
            raise NoRace(f"{helper.label} cannot be timed: {ready.spoiled}")

    def untimed(self) -> "Entrant":
        return self._replace(request=self.request._replace(timed=False))


class Racer:
    """Its methods raise ``NoRace`` unless a race can be held and is real."""

    def __init__(self, repo: Repo, finder: Finder, guards: Guards, starter: Starter) -> None:
        self._repo, self._finder, self._guards, self._starter = repo, finder, guards, starter
        self.pool = Pool(repo, starter)
        self._checked: dict[Pair, tuple[int, int]] = {}
        self._shared_data: dict[Pair, set[str]] = {}

    def opponent(self, baseline: Baseline, now: Sources) -> str:
        if baseline.sources and (commit := self._finder.commit(baseline)):
            return self._finder.shared(commit, baseline.sources, now, self.pool.commits)
        raise (RaceBroke if self._repo.shallow_ends else NoRace)(self._finder.why_missing(baseline))

    def trial(self, entrant: Entrant, commit: str, heading: Heading) -> Trial:
        self._guards.check_installed(loaded.module_files())
        limit_s = min(entrant.timeout_s, 20.0) + 100 * entrant.call_s
        burst_call_s = entrant.call_s if heading.launch else None
        cores: list[int | None] = []

        def turn(helper: Helper) -> Sequence[float]:
            """Whoever goes second in a round takes the core that the first was on."""
            reply = helper.ask(Turn(cores[-1] if len(cores) % 2 else None, burst_call_s), Timed, limit_s)
            cores.append(reply.core)
            return reply.samples_s

        with self._opened(entrant, commit, heading.pair, heading.together) as (pair, (theirs, _)):
            old, new = (functools.partial(turn, helper) for helper in pair)
            rounds = turns.take_rounds(old, new, heading.is_over, self._starter.waiting)
        shared_file = min(self._shared_data[pair], default="")
        return Trial(heading.pair, rounds, commit, theirs.peak_bytes, theirs.graph_breaks, theirs.versions, shared_file)

    def traces(self, entrant: Entrant, commit: str) -> Traces:
        try:
            with self._opened(entrant.untimed(), commit, PROFILING) as (pair, _):
                old, new = (helper.ask(Trace(), Traced, entrant.timeout_s) for helper in pair)
        except NoRace as error:
            return Traces(failure=str(error))
        return Traces(old.launches, new.launches, old.failure or new.failure, old.functions, new.functions)

    @contextlib.contextmanager
    def _opened(
        self, entrant: Entrant, commit: str, number: int, together: int = 0
    ) -> Iterator[tuple[Pair, list[Ready]]]:
        """Have both helpers run the test as far as the measurement. Each opening allocates the inputs anew."""
        assert entrant.read is not None
        pair = self.pool.pair(commit, number, entrant.read.ignored, together)
        try:
            step = self.pool.order(number)
            ready = self._open(entrant, pair[::step])[::step]
            self._check(pair, commit)
            for helper, reply in zip(pair, ready, strict=True):
                entrant.check(helper, reply)
            yield pair, ready
        except NoRace as error:
            self._close(entrant, pair, commit, number, error)
            built = [name for name in entrant.read.ignored if name.endswith(CODE_SUFFIXES)]
            is_the_old_sides = type(error) is RaceBroke and str(error).startswith(pair.old.label)
            if (
                built
                and is_the_old_sides
                and not self._starter.origin.build_command
                and "build_command" not in str(error)
            ):
                raise RaceBroke(f"{error}; it has no {min(built)}, so set build_command") from None
            raise
        except BaseException:
            self.pool.discard(commit, number)
            raise
        self._close(entrant, pair, commit, number, None)
        self._check(pair, commit)  # Again, for code that was loaded only during the turns.

    def _open(self, entrant: Entrant, pair: tuple[Helper, ...]) -> list[Ready]:
        # On a GPU one after the other: an autotuner that shares the card picks the wrong kernel.
        replies, errors = [], []
        for group in [pair] if entrant.on_cpu else [(helper,) for helper in pair]:
            for helper in group:
                helper.send(entrant.request)
            for helper in group:
                try:
                    replies.append(helper.receive(Ready, entrant.timeout_s))
                except NoRace as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return replies

    def _close(self, entrant: Entrant, pair: Pair, commit: str, number: int, error: NoRace | None) -> None:
        if all(helper.alive for helper in pair):
            try:
                for helper in pair:
                    helper.send(Close())
                for helper in pair:
                    helper.receive(Closed, entrant.timeout_s)
                return
            except RaceBroke as late:
                if error is None:
                    self.pool.discard(commit, number, late)
                    raise
        self.pool.discard(commit, number, error)

    def _check(self, pair: Pair, commit: str) -> None:
        if (seen := (len(pair.old.files), len(pair.new.files))) != self._checked.get(pair):
            tree, shared = self.pool.commits[commit].tree, self._starter.scratch
            copied = {name for name in self.pool.shown[tree].files if str(tree / name) in pair.old.files}
            self._shared_data[pair] = copied | self._guards.check_sides(pair.old.files, pair.new.files, tree, shared)
            if (other := self.pool.new_side.root) != self._repo.root:
                self._guards.check_sides(pair.new.files, pair.old.files, other, shared)
            self._checked[pair] = seen
