"""The ranks that take one measurement in step. Nobody is waited for until the function first communicates."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from .. import clock, stats
from ..errors import GpuperfError
from ..records import Note, RankTime, Reading
from ..store.codec import from_json
from ..timing.lockstep import Lockstep
from ..timing.subject import Subject
from .board import Board
from .links import Absent, encoded
from .tap import Operation, Tap

__tracebackhide__ = True
T = TypeVar("T")
SPIN_S, SPIN_TO_START_S, POLL_S = 0.002, 0.05, 0.05
"""A rank polls for a while before it sleeps: waking takes long, and leaves its core cold for the next sample."""
_STAND_ASIDE = getattr(os, "sched_yield", int)


class Departure(NamedTuple):
    """Why a rank is no longer in a test or a measurement."""

    outcome: str
    """``passed``, ``skipped`` or ``failed``."""
    cause: str = ""


class Abandoned(Exception):
    """Another rank has gone."""

    def __init__(self, departure: Departure) -> None:
        super().__init__(departure.cause)
        self.departure = departure


class BeginAgain(Exception):
    """The function communicated only after several calls, which the ranks had made at their own pace."""


class Terms(NamedTuple):
    key: str
    """The same on each rank for the same measurement, if it communicates."""
    name: str
    """Stands for ``key`` where it does not."""
    timeout_s: float
    may_go_alone: bool
    """The limits fix the number of calls, so other ranks may be making theirs outside pytest."""
    connect: Callable[[], None]
    departure: Callable[[int], Departure | None]
    """From the test."""


class Team(Lockstep):
    def __init__(self, board: Board, terms: Terms, subjects: Sequence[Subject]) -> None:
        self._board, self._terms, self._subjects = board, terms, subjects
        self._tag = b"%08x" % zlib.crc32(terms.key.encode("utf-8", "surrogatepass"))
        self.partners: set[int] = set()
        """Those that this rank itself communicates with."""
        self.has_joined = self.is_overdue = self._is_late = self._is_formed = False
        self._turn: object = None
        self._seen: defaultdict[object, set[tuple[str, int]]] = defaultdict(set)
        self._tap: Tap | None = Tap(self._before)

    def join(self, ranks: Iterable[int]) -> None:
        """Wait until these are in the same measurement, so that nothing is sent which would go unanswered."""
        self._terms.connect()
        board, topic = self._board, f"in {self._terms.key}"
        if not self.has_joined:
            self.has_joined = True
            board.post(topic)
            self._is_late = any(each.calls > 1 for each in self._subjects)
        for rank in sorted(set(ranks) - self.partners - {board.rank}):
            self._wait_for(rank, topic)
            self.partners.add(rank)

    def close(self, departure: Departure) -> None:
        self._untap()
        self._board.post(f"out {self._terms.key if self.has_joined else self._terms.name}", departure)

    def _untap(self) -> None:
        if self._tap:
            self._tap.close()
            self._tap = None

    def _before(self, operation: Operation) -> None:
        self.backend = self.backend or operation.backend
        self.world_size = max(self.world_size or 1, len(operation.ranks))
        if operation.kind:
            self._seen[self._turn].add((operation.kind, len(operation.ranks)))
        if self.active and not set(operation.ranks) <= set(self.members):
            raise GpuperfError("some calls communicate with more ranks than the first one did; set ranks='together'")
        began = clock.now()
        try:
            if len(operation.ranks) > 1 and not self._is_formed:
                self.join(operation.ranks)
        except Absent as absent:
            if not self._terms.may_go_alone:
                advice = "if it makes the matching calls outside gpuperf, set ranks='alone', warmup_iters and max_iters"
                raise GpuperfError(f"{absent}; raise rank_timeout or, {advice}") from None
            self.partners, self._is_formed = set(), True
        self.waited_s += (clock.now() - began) * (self._turn is not None)

    def _form(self) -> None:
        """The team is everyone who is connected to this rank through partners."""
        board, topic = self._board, f"partners {self._terms.key}"
        board.post(topic, sorted(self.partners))
        members = [board.rank]
        for rank in members:
            self._wait_for(rank, topic)
            members += set(board.read(rank, topic)) - set(members)
        self.members, self.leads, self._is_formed = sorted(members), board.rank == min(members), True
        self.world_size = len(members)
        if self.any(self._is_late):
            for subject in self._subjects:
                for _ in range(self.most(subject.calls) - subject.calls):
                    subject.prepare()
                    subject.call()
            raise BeginAgain

    def _wait_for(self, rank: int, topic: str) -> None:
        board, timeout_s = self._board, self._terms.timeout_s
        if not board.wait(lambda: board.read(rank, topic) is not None or self._departure(rank), timeout_s):
            self.is_overdue = not self._terms.may_go_alone
            raise Absent(f"rank {rank} did not reach this measurement in {timeout_s:g} s")
        if (gone := self._departure(rank)) and (gone.outcome != "passed" or board.read(rank, topic) is None):
            raise Abandoned(gone)

    def _departure(self, rank: int) -> Departure | None:
        said = self._board.read(rank, f"out {self._terms.key}") or self._board.read(rank, f"out {self._terms.name}")
        if (gone := Departure(*said) if said else self._terms.departure(rank)) is None or gone.outcome != "passed":
            return gone
        if not said:
            return gone._replace(
                cause=f"rank {rank} did not make this measurement, whose function communicates with it"
            )
        problem = f"rank {rank} finished this measurement without communicating"
        return gone._replace(cause=f"{problem}; set ranks='together' to keep all ranks in step from the first call")

    def share(self, value: T, spin_s: float = SPIN_S) -> list[T]:
        if self.partners and not self._is_formed:
            self._form()
        if not self.active:
            return [value]
        own, message = self._board.rank, encoded(value)
        for rank in self.members:
            if rank != own:
                self._board.links[rank].steps.send(self._tag + message)
        began = clock.real_now()
        return [json.loads(message if rank == own else self._receive(rank, began, spin_s)) for rank in self.members]

    def _receive(self, rank: int, began: float, spin_s: float) -> bytes:
        channel = self._board.links[rank].steps
        while True:
            waited_s = clock.real_now() - began
            if channel.is_ready(0 if waited_s < spin_s else POLL_S):
                if (message := channel.receive()) is None:
                    self._wait_for(rank, "")
                elif message.startswith(self._tag):  # Any other is left from a measurement that was abandoned.
                    return message[len(self._tag) :]
            elif waited_s < spin_s:
                _STAND_ASIDE()
            else:
                self._give_up_if_due(rank, waited_s)

    def _give_up_if_due(self, awaited: int, waited_s: float) -> None:
        for rank in set(self.members) - {self._board.rank}:
            if (gone := self._departure(rank)) and gone.outcome != "passed":
                raise Abandoned(gone)
        if waited_s > self._terms.timeout_s:
            problem = f"rank {awaited} has not come back from a call in {self._terms.timeout_s:g} s"
            self.is_overdue = True
            raise GpuperfError(f"{problem}; if the ranks' collectives do match, raise rank_timeout")

    def start(self) -> None:
        self.share(0, SPIN_TO_START_S)

    def before_sample(self) -> None:
        if self.world_size and all(each.calls for each in self._subjects):
            self._untap()

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self._subjects)

    @property
    def is_point_to_point(self) -> bool:
        return any(kind == "send_recv" for seen in self._seen.values() for kind, _ in seen)

    def turn_of(self, subject: object) -> None:
        self._turn = subject

    def collective(self, subject: object) -> tuple[str, int] | None:
        return next(iter(found)) if len(found := self._seen[subject]) == 1 else None

    def slowest(
        self, samples: Sequence[float], reading: Reading
    ) -> tuple[tuple[float, ...], Reading, tuple[RankTime, ...]]:
        medians = self.share(reading.median_s)
        if not self.active:
            return super().slowest(samples, reading)
        at = medians.index(max(medians))
        found: list[object] = self.share([samples, reading] if reading.median_s == medians[at] else [])[at]
        ranks = tuple(map(RankTime, self.members, map(stats.rounded, medians)))
        return from_json(tuple[float, ...], found[0]), from_json(Reading, found[1]), ranks

    def notes(self, own: Iterable[Note]) -> list[Note]:
        """Each code once. One that only some ranks have says which."""
        if not self.active:
            return list(own)
        by_code: defaultdict[str, dict[int, Note]] = defaultdict(dict)
        for rank, theirs in zip(self.members, self.share(list(own)), strict=True):
            for each in from_json(tuple[Note, ...], theirs):
                by_code[each.code].setdefault(rank, each)
        found = []
        for by_rank in by_code.values():
            first = by_rank[min(by_rank)]
            where = "" if len(by_rank) == len(self.members) else f"on rank {', '.join(map(str, by_rank))}: "
            found.append(replace(first, text=where + first.text))
        return found
