"""Racing one benchmark against an old commit: fresh processes, short turns, random order."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..gate.evidence import Heat, NoRace, OtherWorkload, RaceBroke, Traces
from ..gate.rules import comparable, raced
from ..provenance import loaded
from ..provenance.anchors import Finder
from ..provenance.git import Repo
from ..records import Anchor, Workload
from ..timing import turns
from .guards import Guards
from .pool import PROFILING, Pair, Pool
from .process import Helper
from .protocol import Close, Closed, Open, Ready, Timed, Trace, Traced, Turn
from .starting import Starter


class Entrant(NamedTuple):
    """The benchmark, as the helpers are told of it."""

    request: Open
    workload: Workload
    call_s: float
    timeout_s: float
    on_cpu: bool

    def check(self, helper: Helper, ready: Ready) -> None:
        if changes := comparable.differences(ready.workload, self.workload):
            raise OtherWorkload(f"{helper.label} runs another workload in a fresh process: {changes}")
        if ready.spoiled:
            raise NoRace(f"{helper.label} cannot be timed: {ready.spoiled}")

    def untimed(self) -> "Entrant":
        return self._replace(request=self.request._replace(timed=False))


class Racer:
    """Its methods raise ``NoRace`` unless a race can be held and is real."""

    def __init__(self, repo: Repo, baseline_file: Path, starter: Starter) -> None:
        self.pool, self._finder = Pool(repo, starter), Finder(repo, baseline_file)
        self._repo, self._starter, self._guards = repo, starter, Guards(repo, starter.origin.path)
        self._checked: dict[Pair, tuple[int, int]] = {}

    def opponent(self, anchor: Anchor, versions: Mapping[str, str]) -> str:
        if anchor.sources is None:
            raise NoRace("the baseline does not say which code it measured; commit, then run --gpuperf-update")
        if name := comparable.changed_library(anchor.versions, versions):
            raise NoRace(
                f"the baseline was recorded with {name} {anchor.versions[name]}, and both sides would run "
                f"{versions[name]}; --gpuperf-update makes this version the reference"
            )
        if commit := self._finder.commit(anchor):
            return self._finder.shared(commit, anchor.sources, self.pool.commits)
        if self._repo.shallow_ends:
            raise RaceBroke("this shallow clone lacks the baseline's commit; fetch it all (fetch-depth: 0)")
        advice = "commit it, or run --gpuperf-update on a clean tree"
        raise NoRace(f"no commit holds the code that the baseline measured; {advice}")

    def heat(self, entrant: Entrant, commit: str, number: int, launch_tolerance: float | None = None) -> Heat:
        """With ``launch_tolerance`` it is a heat of launch times."""
        self._guards.check_installed(loaded.module_files())
        limit_s, cores = min(entrant.timeout_s, 20.0) + 100 * entrant.call_s, list[int | None]()

        tolerance, burst_call_s = (
            (entrant.request.timing.tolerance, None) if launch_tolerance is None else (launch_tolerance, entrant.call_s)
        )

        def turn(helper: Helper) -> float:
            """Whoever goes second in a round takes the core that the first was on."""
            reply = helper.ask(Turn(cores[-1] if len(cores) % 2 else None, burst_call_s), Timed, limit_s)
            cores.append(reply.core)
            return reply.seconds

        with self._opened(entrant, commit, number) as (pair, ready):
            old, new = (functools.partial(turn, helper) for helper in pair)
            done = functools.partial(raced.heat_is_over, tolerance=tolerance)
            return Heat(number, turns.take_rounds(old, new, done, self._starter.waiting), commit, ready[0].peak_bytes)

    def traces(self, entrant: Entrant, commit: str) -> Traces:
        try:
            with self._opened(entrant.untimed(), commit, PROFILING) as (pair, _):
                old, new = (helper.ask(Trace(), Traced, entrant.timeout_s) for helper in pair)
        except NoRace as error:
            return Traces(failure=str(error))
        return Traces(old.launches, new.launches, old.failure or new.failure)

    @contextlib.contextmanager
    def _opened(self, entrant: Entrant, commit: str, number: int) -> Iterator[tuple[Pair, list[Ready]]]:
        """Have both helpers run the test as far as the measurement. Each opening allocates the inputs anew."""
        pair = self.pool.pair(commit, number)
        try:
            step = self.pool.order(number)
            ready = self._open(entrant, pair[::step])[::step]
            self._check(pair, commit)
            for helper, reply in zip(pair, ready, strict=True):
                entrant.check(helper, reply)
            yield pair, ready
        except NoRace as error:
            self._close(entrant, pair, commit, number, error)
            raise
        except BaseException:
            self.pool.discard(commit, number)
            raise
        self._close(entrant, pair, commit, number, None)
        self._check(pair, commit)  # Again, for code that was loaded only during the turns.

    def _open(self, entrant: Entrant, pair: tuple[Helper, ...]) -> list[Ready]:
        for helper in pair:
            helper.greet(self._starter.origin.options, entrant.timeout_s)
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
            self._guards.check_installed(pair.old.files)
            self._guards.check_sides(
                pair.old.files, pair.new.files, self.pool.commits[commit].tree, self._starter.scratch
            )
            self._checked[pair] = seen
