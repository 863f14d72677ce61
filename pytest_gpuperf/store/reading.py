"""Reading files within their limits, and JSON strictly. Anything doubtful is refused, with its place and cause."""

import contextlib
import gc
import gzip
import io
import json
import os
import re
import select
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from .limits import MAX_DEPTH, NOT_ASCII, Limit

WRITER_WAIT_S = 1.0
MAX_GZIP_READS = 50_000
Where = Path | str


class BadFile(GpuperfError):
    """A file that is damaged, as opposed to one that is merely unreadable or too new."""


def table(data: Any, *keys: str) -> dict[str, Any]:
    """The object at that place in data that has not been checked, or else an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def head(path: Path, size: int) -> bytes:
    """Up to ``size`` bytes. A pipe is waited for only if something has it open for writing."""
    if not path.is_fifo():
        with path.open("rb") as file:
            return file.read(size)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        select.select([file], [], [], WRITER_WAIT_S)
        os.set_blocking(file.fileno(), True)
        if raw := file.read(size):
            return raw
    raise OSError(0, "it is a pipe that nothing writes to")


def read_bytes(path: Path, limit: Limit) -> bytes:
    """No more than it takes to tell that the file is over the limit."""
    try:
        return head(path, limit.size + 1)
    except OSError as error:
        raise GpuperfError(f"cannot read {path}: {error.strerror}") from None


def plain_text(raw: bytes, limit: Limit) -> str:
    """That of a TOML or ini file, for callers that name the file themselves."""
    limit.check_size(len(raw), "it")
    text = io.TextIOWrapper(io.BytesIO(raw), "utf-8-sig").read()
    limit.check(text, "it")
    return text


def load(path: Path, limit: Limit, holds: str = "an object") -> Any:
    return parse(read_text(path, limit), path, holds)


def read_text(path: Path, limit: Limit) -> str:
    return text_of(read_bytes(path, limit), path, limit)


def text_of(raw: bytes, path: Where, limit: Limit) -> str:
    """JSON's text, in whichever way it was saved."""
    limit.check_size(len(raw), path)
    try:
        if raw.startswith(b"\x1f\x8b"):
            NOT_ASCII.check(raw, path)
            raw = gzip.GzipFile(fileobj=_Zipped(raw)).read(limit.size + 1)
        limit.check(raw, path)
        if not raw.isascii():  # One wide character makes Python keep four bytes for each of the others.
            NOT_ASCII.check(raw, path)
        return raw.decode(json.detect_encoding(raw), "surrogatepass")
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is not UTF-8 text (byte {error.start})") from None
    except (OSError, EOFError, zlib.error):
        raise BadFile(f"{path} is a damaged gzip file") from None


class _Zipped(io.BytesIO):
    """gzip reads data by the block, but padding and headers by the byte, which could take minutes."""

    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > MAX_GZIP_READS:
            raise gzip.BadGzipFile
        return super().read(size)


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """While a file's values are built the garbage collector would go through them again and again, and find none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@uncollected()
def parse(text: str, path: Where, holds: str = "an object") -> Any:
    """``holds`` is "an object", "anything", or "lines" for a list of one object a line."""
    decoder = _Strict(holds)
    if holds != "lines":
        return decoder.one(text, path)
    return [decoder.one(line, f"{path}:{number}") for number, line in enumerate(text.strip().split("\n"), 1)]


class _Strict(json.JSONDecoder):
    def __init__(self, holds: str) -> None:
        super().__init__(object_pairs_hook=self._unique, parse_constant=self._constant)
        self._holds = holds
        self._doubt: Exception | None = None

    def _unique(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            self._doubt = self._doubt or ValueError(f"it has a duplicate key {twice!r}; keep one of the two")
        return found

    def _constant(self, name: str) -> float:
        self._doubt = self._doubt or FloatingPointError(name)
        return float(name)

    def one(self, text: str, path: Where) -> Any:
        if self._holds != "anything" and re.match(r"\s*\[(?!\[)", text):  # Before a huge one has been built.
            raise BadFile(f"{path} holds an array, and must be an object")
        try:
            data = self.decode(text)
            if isinstance(data, dict) and "benchmarks" in data and not data.keys() & {"results", "entries"}:
                return data  # pytest-benchmark writes whatever a test's parameters hold.
            if self._doubt:
                raise self._doubt
            if _is_too_deep(data):
                raise RecursionError
        except MemoryError:
            raise GpuperfError(f"{path} needs more memory than this process may have") from None
        except RecursionError:
            raise BadFile(f"{path} is nested deeper than the limit of {MAX_DEPTH}") from None
        except (ValueError, FloatingPointError) as error:
            raise BadFile(f"{path} {_diagnose(text, error)}") from None
        return data


def _is_too_deep(data: Any) -> bool:
    """The garbage collector lists a whole level in one call, many times faster than a walk in Python."""
    level = [data]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*filter(gc.is_tracked, level))
    return any(isinstance(item, (list, dict)) for item in level)


def _diagnose(text: str, error: Exception) -> str:
    """The text may be huge, so it is not copied."""
    if isinstance(error, FloatingPointError):
        match = re.search(rf"{error}(?<=[:,\[\s]{error})\s*[,\]}}]", text)
        line = text.count("\n", 0, match.start() if match else 0) + 1
        return f"line {line} has {error} where a number should be"
    if not isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {str(error).partition('; use sys.')[0]}"
    if text.startswith(("<" * 7, "=" * 7, ">" * 7), error.pos):
        return f"has a merge conflict marker at line {error.lineno}; resolve the conflict"
    if not text or text.isspace():
        return "is empty"
    if text.startswith("version https://git-lfs"):
        return "is a Git LFS pointer; run `git lfs pull`"
    if error.pos == len(text) or (error.pos and not text[-1000:].rstrip().endswith("}")):
        return f"is cut short at line {error.lineno}"
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
