"""Racing one benchmark against an old commit: fresh processes, short turns, random order."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..gate import raced, screen
from ..gate.judgement import Judgement
from ..gate.paired import Round
from ..records import Workload
from ..store import loaded
from ..store.codec import from_json
from ..store.git import Repo
from ..timing import turns
from . import explain
from .errors import NoRace, OtherWorkload, RaceBroke
from .guards import Guards
from .pool import PROFILING, Launch, Pair, Pool
from .process import Worker


@dataclass(frozen=True)
class Entrant:
    """The benchmark, as the workers are told of it."""

    request: Mapping[str, Any]
    workload: Workload
    median_s: float
    tolerance: float
    timeout_s: float
    on_cpu: bool


class Outcome(NamedTuple):
    judgement: Judgement
    fastest_old_s: float
    old_peak_bytes: int | None


class Racer:
    def __init__(self, repo: Repo, launch: Launch, waiting: Callable[[], None]) -> None:
        self.pool = Pool(repo, launch, waiting)
        self._guards, self._waiting = Guards(repo, launch.path), waiting
        self._checked: dict[Pair, tuple[int, int]] = {}

    def race(self, entrant: Entrant, commit: str) -> Outcome:
        """Raises ``NoRace`` unless a race was held and was real."""
        self._guards.check_installed(loaded.module_files())
        heats: list[raced.Heat] = []
        for number in itertools.cycle(range(raced.PAIRS)):
            with self._opened(entrant, commit, number, "time") as (pair, ready):
                heats.append(raced.Heat(number, self._heat(entrant, pair)))
            if judgement := raced.judge(heats, entrant.tolerance, threaded=(entrant.workload.threads or 1) > 1):
                break
        assert judgement is not None
        fastest = min(heat.estimate.old_s for heat in heats)
        return Outcome(judgement.adding(f"raced against {commit[:7]}"), fastest, ready[0].get("peak_bytes"))

    def _heat(self, entrant: Entrant, pair: Pair) -> list[Round]:
        limit_s = min(entrant.timeout_s, 20.0) + 100 * entrant.median_s
        cores: list[int | None] = []

        def turn(worker: Worker) -> float:
            """Whoever goes second in a round takes the core that the first was on."""
            reply = worker.ask("turn", limit_s, core=cores[-1] if len(cores) % 2 else None)
            cores.append(reply["core"])
            return float(reply["seconds"])

        old, new = (functools.partial(turn, worker) for worker in pair)
        done = functools.partial(raced.heat_is_over, tolerance=entrant.tolerance)
        return turns.take_rounds(old, new, done, self._waiting)

    def why_slower(self, entrant: Entrant, commit: str, judgement: Judgement) -> str:
        try:
            with self._opened(entrant, commit, PROFILING, "profile") as (pair, _):
                profiles = [[worker.ask("profile", entrant.timeout_s)["profile"] for worker in pair] for _ in range(3)]
        except NoRace as error:
            return f"no profile: {error}"
        old, new = zip(*profiles, strict=True)
        return explain.difference(old, new, (judgement.new_s or 0.0) - (judgement.old_s or 0.0), entrant.on_cpu)

    @contextlib.contextmanager
    def _opened(
        self, entrant: Entrant, commit: str, number: int, purpose: str
    ) -> Iterator[tuple[Pair, list[dict[str, Any]]]]:
        """Have both workers run the test as far as the measurement. Each opening allocates the inputs anew."""
        pair = self.pool.pair(commit, number)
        try:
            ready = self._open(entrant, pair, purpose)
            self._check(pair, commit)
            for worker, reply in zip(pair, ready, strict=True):
                if changes := screen.differences(from_json(Workload, reply["workload"]), entrant.workload):
                    raise OtherWorkload(
                        f"{worker.label} runs another workload in a fresh process: {', '.join(changes)}"
                    )
                if reply["spoiled"]:
                    raise NoRace(f"{worker.label} cannot be timed: {reply['spoiled']}")
            yield pair, ready
        except NoRace as error:
            self._close(entrant, pair, commit, number, error)
            raise
        except BaseException:
            self.pool.discard(commit, number)
            raise
        self._close(entrant, pair, commit, number, None)
        self._check(pair, commit)  # Again, for code that was loaded only during the turns.

    def _open(self, entrant: Entrant, pair: Pair, purpose: str) -> list[dict[str, Any]]:
        # On a GPU one after the other: an autotuner that shares the card picks the wrong kernel.
        replies, errors = [], []
        for group in [pair] if entrant.on_cpu else [(worker,) for worker in pair]:
            for worker in group:
                worker.send("open", purpose=purpose, **entrant.request)
            for worker in group:
                try:
                    replies.append(worker.receive(entrant.timeout_s))
                except NoRace as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return replies

    def _close(self, entrant: Entrant, pair: Pair, commit: str, number: int, error: NoRace | None) -> None:
        if all(worker.alive for worker in pair):
            try:
                for worker in pair:
                    worker.send("close")
                for worker in pair:
                    worker.receive(entrant.timeout_s)
                return
            except RaceBroke as late:
                if error is None:
                    self.pool.discard(commit, number, late)
                    raise
        self.pool.discard(commit, number, error)

    def _check(self, pair: Pair, commit: str) -> None:
        if (seen := (len(pair.old.files), len(pair.new.files))) != self._checked.get(pair):
            self._guards.check_installed(pair.old.files)
            self._guards.check_sides(pair.old.files, pair.new.files, self.pool.commits[commit].tree, self.pool.scratch)
            self._checked[pair] = seen
