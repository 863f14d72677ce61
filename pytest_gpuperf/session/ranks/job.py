"""This process's place among the ranks: finding the others, and knowing which test each has got to."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Sequence

import pytest

from ...distributed import groups, links
from ...distributed.board import Board
from ...distributed.team import Departure
from ...notes import note
from ...records import Note
from ..context import Context

CLAIMED = "_PYTEST_GPUPERF_RANK"
"""Tells a process that a test has started that the rank in its variables is not its own."""
DONE = "done"


class Job:
    def __init__(self, context: Context, on_news: Callable[[], None], on_connect: Callable[[], None]) -> None:
        self._context, self._on_connect = context, on_connect
        self.board = Board(on_news)
        self._is_launched = "RANK" in os.environ and CLAIMED not in os.environ
        self._absent: links.Absent | None = None
        self._keys: dict[str, str] = {}
        self._places: dict[int, dict[str, int]] = {}

    def begin(self) -> None:
        """Under torchrun the ranks meet at once. Otherwise they meet through the first process group."""
        if self._is_launched:
            os.environ[CLAIMED], timeout_s = "1", self._context.settings.rank_timeout
            self._context.config.add_cleanup(_disclaim)
            if not hasattr(self._context.config, "workerinput") and (
                place := groups.torchruns_meeting_place(timeout_s)
            ):
                self._meet(*place)

    def connect_if_launched(self) -> None:
        if self._is_launched and groups.is_distributed() and not (self.board.links or self._absent):
            self._meet(*groups.meeting_place())

    def connect(self) -> None:
        if not (self.board.links or self._absent):
            self._meet(*groups.meeting_place())
        if self._absent:
            raise links.Absent(*self._absent.args)

    @property
    def absence(self) -> str | None:
        return str(self._absent) if self._absent else None

    def _meet(self, store: object, rank: int, size: int) -> None:
        context, board = self._context, self.board
        board.post("run", [context.run_id, context.device.identity if context.device.asynchronous else None])
        try:
            board.connect(rank, links.connect(store, rank, size, context.settings.rank_timeout))
        except links.Absent as absent:
            self._absent = absent.with_traceback(None)
            return
        board.wait_for_all("run")
        context.run_id = (board.read(0, "run") or [context.run_id])[0]
        self._on_connect()

    def collected(self, items: Sequence[pytest.Item], has_errors: bool) -> None:
        """A case is known by its place among its function's, since its id may have the rank or the card in it."""
        counts = Counter[str]()
        for item in items:
            counts[function := item.nodeid.partition("[")[0]] += 1
            self._keys[item.nodeid] = f"{function}#{counts[function]}"
        self.board.post("uncollected", has_errors)
        self.board.post("tests", self._keys)

    def key(self, nodeid: str) -> str:
        return self._keys.get(nodeid, nodeid)

    def nodeid(self, key: str) -> str | None:
        return next((nodeid for nodeid, each in self._keys.items() if each == key), None)

    def check_order(self) -> None:
        board = self.board
        for rank in board.links.keys() - self._places.keys():
            board.wait(functools.partial(self._has_collected, rank))
            theirs = board.read(rank, "tests") or {}
            self._places[rank] = {key: place for place, key in enumerate(theirs.values())}
            if [each for each in theirs if each in self._keys] != [each for each in self._keys if each in theirs]:
                advice = "give a plugin that shuffles them one seed for all, and parametrise by lists, not sets"
                pytest.exit(
                    f"gpuperf: the ranks have their tests in different orders; {advice}", pytest.ExitCode.USAGE_ERROR
                )

    def _has_collected(self, rank: int) -> bool:
        return self.board.read(rank, "tests") is not None or self.has_ended(rank)

    def has_ended(self, rank: int) -> bool:
        return rank in self.board.dead or self.board.read(rank, DONE) is not None

    def departure(self, rank: int, key: str, attempt: int) -> Departure | None:
        """None while that rank is in this test, or has yet to reach it."""
        board, places = self.board, self._places.get(rank)
        if said := board.read(rank, f"left {key} {attempt}") or board.read(rank, f"left {key}"):
            return Departure(*said["departure"])
        if rank in board.dead:
            return Departure("failed", f"rank {rank} died")
        if places is not None and key not in places and board.read(rank, "uncollected"):
            return Departure("failed", f"rank {rank} could not collect this test; see its own output")
        if places is not None and (key not in places or places.get(board.read(rank, "at"), -1) > places[key]):
            return Departure("passed", f"rank {rank} does not run this test")
        return Departure("failed", f"rank {rank} has stopped its run") if self.has_ended(rank) else None

    def notes(self) -> tuple[Note, ...]:
        cards = [(self.board.read(rank, "run") or [None])[-1] for rank in (self.board.rank, *self.board.links)]
        text = "ranks share a card, and each is slowed by the others; start no more than there are cards"
        return (note("shared-device", text),) if cards[0] and cards.count(cards[0]) > 1 else ()


def _disclaim() -> None:
    os.environ.pop(CLAIMED, None)
