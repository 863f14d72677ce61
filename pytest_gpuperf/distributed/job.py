"""This process's place among the ranks: finding the others, and knowing which test each has got to."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..devices import host
from . import groups, links
from .board import Board
from .departures import Departure

CLAIMED = "_PYTEST_GPUPERF_RANK"
"""Tells a process that a test has started that the rank in its variables is not its own."""
DONE = "done"


class Visit(NamedTuple):
    """Names one run of one test in the same way on every rank."""

    key: str
    attempt: int | None
    """None stands for all."""


class Job:
    def __init__(self, run_id: str, card: str | None, timeout_s: float, on_connect: Callable[[str], None]) -> None:
        """``on_connect`` is given rank 0's run id."""
        self.timeout_s = timeout_s
        self.board = Board()
        self.board.post("run", run_id)
        self.board.post("card", f"{host.machine()} {card}" if card else "")  # Each machine can have an xpu:0.
        self.absence: str | None = None
        """Why the ranks could not meet."""
        self._on_connect = on_connect
        self._is_launched = "RANK" in os.environ and CLAIMED not in os.environ
        self._keys: dict[str, str] = {}
        self._places: dict[int, dict[str, int]] = {}

    def begin(self, *, is_worker: bool) -> None:
        """Under torchrun the ranks meet at once. Otherwise they meet through the first process group."""
        if self._is_launched:
            os.environ[CLAIMED] = "1"
            if groups.has_torchruns_store() and not is_worker:
                self._meet(functools.partial(groups.torchruns_meeting_place, self.timeout_s))

    def close(self) -> None:
        if self._is_launched:
            os.environ.pop(CLAIMED, None)

    def connect_if_launched(self) -> None:
        if self._is_launched and groups.is_distributed():
            self._meet(groups.meeting_place)

    def connect(self) -> None:
        self._meet(groups.meeting_place)
        if self.absence:
            raise links.Absent(self.absence)

    def _meet(self, place: Callable[[], tuple[object, int, int]]) -> None:
        if self.board.links or self.absence:
            return
        store, rank, size = place()
        try:
            self.board.connect(rank, links.connect(store, rank, size, self.timeout_s))
        except links.Absent as absent:
            self.absence = str(absent)
            return
        self.board.wait_for(self.board.links, "card")
        self._on_connect(self.board.read(0, "run") or self.board.read(rank, "run"))

    def shares_card(self) -> bool:
        own = self.board.read(self.board.rank, "card")
        return bool(own) and any(self.board.read(rank, "card") == own for rank in self.board.links)

    def collected(self, nodeids: Iterable[str], *, has_errors: bool) -> None:
        """A case is known by its place among its function's, since its id may have the rank or the card in it."""
        counts = Counter[str]()
        for nodeid in nodeids:
            function = nodeid.partition("[")[0]
            counts[function] += 1
            self._keys[nodeid] = f"{function}#{counts[function]}"
        self.board.post("uncollected", has_errors)
        self.board.post("tests", self._keys)

    def key(self, nodeid: str) -> str:
        return self._keys.get(nodeid, nodeid)

    def nodeid(self, key: str) -> str:
        return next((nodeid for nodeid, each in self._keys.items() if each == key), key)

    def has_one_order(self) -> bool:
        """Waits for the tests of each rank that has yet to be checked."""
        for rank in self.board.links.keys() - self._places.keys():
            self.board.wait_for([rank], "tests", DONE)
            theirs = self.board.read(rank, "tests") or {}
            self._places[rank] = {key: place for place, key in enumerate(theirs.values())}
            if [each for each in theirs if each in self._keys] != [each for each in self._keys if each in theirs]:
                return False
        return True

    def has_ended(self, rank: int) -> bool:
        return rank in self.board.dead or self.board.read(rank, DONE) is not None

    def departure(self, rank: int, visit: Visit) -> Departure | None:
        """None while that rank is in this test, or has yet to reach it."""
        board = self.board
        said = board.read(rank, f"left {visit}") or board.read(rank, f"left {Visit(visit.key, None)}")
        if said:
            return Departure(*said)
        if rank in board.dead:
            return Departure("failed", f"rank {rank} died")
        places = self._places.get(rank)
        if places is not None:
            if visit.key not in places and board.read(rank, "uncollected"):
                return Departure("failed", f"rank {rank} could not collect this test; see its own output")
            if visit.key not in places or places.get(board.read(rank, "at"), -1) > places[visit.key]:
                return Departure("passed", f"rank {rank} does not run this test")
        return Departure("failed", f"rank {rank} has stopped its run") if self.has_ended(rank) else None
