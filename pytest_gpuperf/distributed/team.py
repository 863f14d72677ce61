"""The ranks that take one measurement in step. Nobody is waited for until the function first communicates."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from .. import clock, stats
from ..errors import GpuperfError
from ..notes import note
from ..records import Note, RankTime, Reading
from ..store.codec import from_json
from ..timing.lockstep import BeginAgain, Lock, Lockstep
from ..timing.subject import Subject
from . import bus, groups
from .departures import Abandoned, Departure
from .job import Job, Visit
from .links import Absent, encoded
from .tap import Operation, Tap

__tracebackhide__ = True
T = TypeVar("T")
SPIN_S = 0.002
"""A rank polls for a while before it sleeps: waking takes long, and leaves its core cold for the next sample."""
SPIN_TO_START_S = 0.05
POLL_S = 0.05
_STAND_ASIDE = getattr(os, "sched_yield", int)
SHARED_CARD = note(
    "shared-device", "ranks share a card, and each is slowed by the others; start no more than there are cards"
)


class Team(Lockstep):
    """``label`` is the same on each rank for the same measurement, if it communicates. Otherwise ``name`` is."""

    def __init__(
        self, job: Job, visit: Visit, name: str, label: str, subjects: Sequence[Subject], timeout_s: float
    ) -> None:
        self.in_group = groups.is_distributed()
        self._job = job
        self._board = job.board
        self._visit = visit
        self._name = f"{visit}::{name}"
        self._key = f"{visit} {label}"
        self._subjects = subjects
        self._timeout_s = timeout_s
        self._tag = b"%08x" % zlib.crc32(self._key.encode("utf-8", "surrogatepass"))
        self.partners: set[int] = set()
        """Those that this rank itself communicates with."""
        self.has_joined = self.is_overdue = self._is_late = self._is_alone = False
        self._turn: object = None
        self._seen: defaultdict[object, set[tuple[str, int]]] = defaultdict(set)
        self._tap = Tap()

    def begin(self, mode: str) -> None:
        """Takes the ``ranks`` setting."""
        self._is_alone = mode == "alone"
        if not self._is_alone:
            self._tap.open(self._before)
        if mode == "together" and (self.in_group or self._board.links):
            self._job.connect()
            self._join(self._board.links)

    def _join(self, ranks: Iterable[int]) -> None:
        """Wait until these are in the same measurement, so that nothing is sent which would go unanswered."""
        self._job.connect()
        topic = f"in {self._key}"
        if not self.has_joined:
            self.has_joined = True
            self._board.post(topic)
            self._is_late = any(each.calls > 1 for each in self._subjects)
        for rank in sorted(set(ranks) - self.partners - {self._board.rank}):
            self._wait_for(rank, topic)
            self.partners.add(rank)

    def close(self, departure: Departure) -> None:
        self._tap.close()
        if not self._is_alone:  # Its name may be that of another measurement on the other ranks.
            self._board.post(f"out {self._key if self.has_joined else self._name}", departure)

    def _before(self, operation: Operation) -> None:
        self.backend = self.backend or operation.backend
        self.world_size = max(self.world_size or 1, len(operation.ranks))
        if operation.kind:
            self._seen[self._turn].add((operation.kind, len(operation.ranks)))
        if self.active and not set(operation.ranks) <= set(self.members):
            raise GpuperfError("some calls communicate with more ranks than the first one did; set ranks='together'")
        began = clock.now()
        try:
            if len(operation.ranks) > 1 and not self.active:
                self._join(operation.ranks)
        except Absent as absent:
            advice = "if it makes the matching calls outside gpuperf, set ranks='alone', warmup_iters and max_iters"
            raise GpuperfError(f"{absent}; raise rank_timeout or, {advice}") from None
        if self._turn is not None:
            self.waited_s += clock.now() - began

    def _form(self) -> None:
        """The team is everyone who is connected to this rank through partners."""
        board = self._board
        topic = f"partners {self._key}"
        board.post(topic, sorted(self.partners))
        members = [board.rank]
        for rank in members:
            self._wait_for(rank, topic)
            members += set(board.read(rank, topic)) - set(members)
        self.members = sorted(members)
        self.leads = board.rank == min(members)
        self.world_size = len(members)
        if self.any(self._is_late):
            for subject in self._subjects:
                for _ in range(self.most(subject.calls) - subject.calls):
                    subject.prepare()
                    subject.call()
            raise BeginAgain

    def _wait_for(self, rank: int, topic: str) -> None:
        board = self._board
        if not board.wait(lambda: board.read(rank, topic) is not None or self._departure(rank), self._timeout_s):
            self.is_overdue = True
            raise Absent(f"rank {rank} did not reach this measurement in {self._timeout_s:g} s")
        gone = self._departure(rank)
        if gone and (gone.outcome != "passed" or board.read(rank, topic) is None):
            raise Abandoned(gone)

    def _departure(self, rank: int) -> Departure | None:
        said = self._board.read(rank, f"out {self._key}") or self._board.read(rank, f"out {self._name}")
        gone = Departure(*said) if said else self._job.departure(rank, self._visit)
        if gone is None or gone.outcome != "passed":
            return gone
        if said:
            advice = "set ranks='together' to keep all ranks in step from the first call"
            return Departure("passed", f"rank {rank} finished this measurement without communicating; {advice}")
        return Departure("passed", f"rank {rank} did not make this measurement, whose function communicates with it")

    def share(self, value: T, spin_s: float = SPIN_S) -> list[T]:
        if self.partners and not self.active:
            self._form()
        if not self.active:
            return [value]
        own = self._board.rank
        message = encoded(value)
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
                message = channel.receive()
                if message is None:
                    self._wait_for(rank, "")
                elif message.startswith(self._tag):  # Any other is left from a measurement that was abandoned.
                    return message[len(self._tag) :]
            elif waited_s < spin_s:
                _STAND_ASIDE()
            else:
                self._give_up_if_due(rank, waited_s)

    def _give_up_if_due(self, awaited: int, waited_s: float) -> None:
        for rank in set(self.members) - {self._board.rank}:
            gone = self._departure(rank)
            if gone and gone.outcome != "passed":
                raise Abandoned(gone)
        if waited_s > self._timeout_s:
            problem = f"rank {awaited} has not come back from a call in {self._timeout_s:g} s"
            self.is_overdue = True
            raise GpuperfError(f"{problem}; if the ranks' collectives do match, raise rank_timeout")

    @property
    def needs_others(self) -> bool:
        return self.active or bool(self.in_group and self._board.links)

    def having_device(self, lock: Lock) -> AbstractContextManager[tuple[Note, ...]]:
        """Ranks wait for each other, so none of them can wait for the device alone."""
        if not (self.in_group or self._board.links):
            return lock()
        return nullcontext((SHARED_CARD,) if self._job.shares_card() else ())

    def start(self) -> None:
        self.share(0, SPIN_TO_START_S)

    def before_sample(self) -> None:
        if self.world_size and all(each.calls for each in self._subjects):
            self._tap.close()

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self._subjects)

    @property
    def is_point_to_point(self) -> bool:
        return any(kind == "send_recv" for seen in self._seen.values() for kind, _ in seen)

    def turn_of(self, subject: object) -> None:
        self._turn = subject

    def bus_factor(self, subject: object) -> float | None:
        found = list(self._seen[subject])
        return bus.factor(*found[0]) if self.active and len(found) == 1 else None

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
