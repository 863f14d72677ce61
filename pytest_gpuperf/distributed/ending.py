"""The end of a run: rank 0 hears from the others, writes everything, and tells them the exit code."""

import os
import sys
from typing import Any

from ..records import Result
from ..store.codec import from_json
from .board import BYE
from .job import DONE, Job
from .shared_test import outlive_torchrun

LINGER_S = 30.0
WRITING_S = 2.0
ByTest = dict[str, tuple[Result, ...]]


class Ending:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._board = job.board
        self._broken: dict[str, str] = {}

    def teardown_failed(self, nodeid: str) -> None:
        self._broken[self._job.key(nodeid)] = f"error in teardown on rank {self._board.rank}"

    def gather(self, own: ByTest, code: int) -> ByTest:
        """On rank 0, returns the results of tests that it skipped or does not have."""
        board = self._board
        by_key = {self._job.key(nodeid): results for nodeid, results in own.items()}
        board.post(DONE, {"code": code, "broken": self._broken, "has": list(by_key)})
        board.wait_for(board.links, DONE)
        known = set(self._last_words().get(0, {}).get("has", ()))
        board.post("more", {key: results for key, results in by_key.items() if key not in known})
        found: ByTest = {}
        if board.rank == 0:
            board.wait_for(board.links, "more")
            # So that a file which pytest writes on each rank ends up as this one's.
            board.wait_for(board.links, "exit", timeout_s=WRITING_S)
            for rank in board.ranks:
                for key, results in (board.read(rank, "more") or {}).items():
                    found.setdefault(self._job.nodeid(key), from_json(tuple[Result, ...], results))
        return found

    def _last_words(self) -> dict[int, Any]:
        return {rank: self._board.read(rank, DONE) for rank in self._board.ranks if self._board.read(rank, DONE)}

    def broken(self) -> dict[str, str]:
        """The tests whose teardown failed on some rank, and on which."""
        said = self._last_words().values()
        return {self._job.nodeid(key): why for each in said for key, why in each["broken"].items()}

    def problems(self, own_code: int) -> list[str]:
        said = self._last_words()
        found = [f"rank {rank} died" for rank in self._board.ranks if rank not in said]
        for rank, each in said.items():
            if each["code"] and not own_code:
                found.append(f"rank {rank} ended with exit code {each['code']}; see its own output")
        return found

    def exit_code(self, own: int) -> int:
        """Rank 0's."""
        self._board.post("exit", own)
        self._board.wait_for([0], "exit")
        code = self._board.read(0, "exit")
        return 1 if code is None else int(code)

    def linger(self) -> None:
        """torchrun ends every rank once one has exited with a failure, even one that is still printing."""
        if self._board.links:
            sys.stdout.flush()
            if self._board.read(0, "exit") and "TORCHELASTIC_RUN_ID" in os.environ:
                outlive_torchrun()
            self._board.post(BYE)
            self._board.wait_for(self._board.links, BYE, timeout_s=LINGER_S)
