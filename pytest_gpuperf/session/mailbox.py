"""A way for a test that has forked to tell its parent what became of a measurement."""

import contextlib
import pickle
import tempfile
from typing import Generic, TypeVar

T = TypeVar("T")


class Mailbox(Generic[T]):
    """It is a file, which every child inherits, and which takes any amount while nobody reads it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def post(self, letter: T) -> None:
        self._file.write(pickle.dumps(letter))

    def take(self) -> list[T]:
        letters = []
        self._file.seek(0)
        with contextlib.suppress(EOFError):
            while True:
                letters.append(pickle.load(self._file))
        self._file.truncate(0)
        self._file.seek(0)
        return letters

    def close(self) -> None:
        self._file.close()
