"""Where reports go: a folder, or any fsspec URL."""

import contextlib
import functools
import hashlib
import os
import re
import sys
import uuid
from pathlib import Path
from typing import Any

from .. import secrets
from ..errors import GpuperfError, first_line
from ..store import writing

MAX_NAME = 80


def slug(text: str) -> str:
    """Text as part of a file name. Whatever has to be changed gains a hash, so that no two names meet."""
    tidy = re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_.")[-MAX_NAME:]
    if text and tidy == text:
        return text
    return f"{tidy}-{hashlib.sha256(text.encode('utf-8', 'surrogatepass')).hexdigest()[:8]}"


def rank() -> tuple[int, int] | None:
    """This process's rank and the world size, in a distributed job."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    given = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "1")
    return (int(given[0]), int(given[1])) if all(text.isdecimal() for text in given) else None


def ranked(name: str) -> str:
    return f"{name}-rank{place[0]}" if (place := rank()) else name


class Sink:
    def __init__(self, report_dir: str, run_id: str, base: Path) -> None:
        self._is_url = "://" in report_dir
        folder = report_dir.removesuffix("/") if self._is_url else str(base / Path(report_dir).expanduser())
        self._folder = f"{folder}/{run_id}"
        self.shown = secrets.plain_url(self._folder)

    @functools.cached_property
    def _remote(self) -> tuple[Any, str]:
        import fsspec

        try:
            filesystem, path = fsspec.core.url_to_fs(self._folder)
        except ImportError as error:
            extra = "; it is in pytest-gpuperf[s3]" if self._folder.startswith("s3") else ""
            raise GpuperfError(f"{first_line(error)}{extra}") from None
        # On a bucket store a folder needs no making, and asking for one may create the bucket.
        if not getattr(filesystem, "async_impl", False):
            filesystem.makedirs(path, exist_ok=True)
        return filesystem, path

    def write(self, name: str, text: str) -> None:
        if not self._is_url:
            writing.write_text(Path(self._folder, name), text)
            return
        try:
            filesystem, path = self._remote
            filesystem.pipe_file(f"{path}/{name}", text.encode())
        except Exception as error:  # Every back end has exceptions of its own.
            cause = secrets.about(self._folder, first_line(error))
            raise GpuperfError(f"cannot write to {self.shown}: {cause}") from None

    def check(self, source: str) -> None:
        """Find out before anything is measured whether files can be written."""
        if not self._is_url:
            writing.check_writable(Path(self._folder, "stats.jsonl"), source)
            return
        name = f".probe-{uuid.uuid4().hex}"
        self.write(name, "")
        with contextlib.suppress(Exception):  # Credentials may allow writing only.
            self._remote[0].rm_file(f"{self._remote[1]}/{name}")
