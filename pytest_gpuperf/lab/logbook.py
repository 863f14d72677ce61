"""What failed helpers and builds have printed. It may hold anything, so it stays in a file of the user's own."""

import contextlib
import os
import time
from pathlib import Path

import platformdirs

from .. import secrets

MAX_LOGS = 20
MAX_TAIL_BYTES = 2**20


class Logbook:
    def __init__(self) -> None:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        self._path = platformdirs.user_cache_path("pytest-gpuperf") / "logs" / name

    def keep(self, heading: str, text: str) -> str:
        """Returns words that point to it."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(secrets.masked(f"== {heading}\n{text}\n"))
        except OSError as error:
            return f"no log could be kept in {self._path.parent}: {error.strerror}"
        for old in sorted(self._path.parent.glob("*.log"))[:-MAX_LOGS]:
            with contextlib.suppress(OSError):
                old.unlink()
        return f"see {self._path}"


def tail(output: Path, start: int = 0) -> str:
    with output.open("rb") as file:
        file.seek(max(start, output.stat().st_size - MAX_TAIL_BYTES))
        return file.read().decode(errors="replace")
