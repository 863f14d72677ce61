"""Reading JSON files strictly. Anything doubtful is refused, with the file, the place and the cause."""

import gc
import gzip
import io
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GpuperfError

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
Where = Path | str


class BadFile(GpuperfError):
    """A file that is damaged, as opposed to one that is merely unreadable or too new."""


class Document(NamedTuple):
    text: str
    data: Any


def table(data: Any, *keys: str) -> dict[str, Any]:
    """The object at that place in data that has not been checked, or else an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise GpuperfError(f"cannot read {path}: {error.strerror}") from None


def load(path: Path, holds: str = "an object") -> Any:
    return parse(read_bytes(path), path, holds).data


def parse(raw: bytes, path: Where, holds: str = "an object") -> Document:
    """``holds`` is "an object", "anything", or "lines" for a list of one object a line."""
    try:
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise GpuperfError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB")
        return Document(*json.loads(raw, cls=_Strict, path=path, holds=holds))
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is not UTF-8 text (byte {error.start})") from None
    except (OSError, EOFError, zlib.error):
        raise BadFile(f"{path} is a damaged gzip file") from None


class _Strict(json.JSONDecoder):
    def __init__(self, path: Where, holds: str) -> None:
        super().__init__(object_pairs_hook=self._unique, parse_constant=self._constant)
        self._path = path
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

    def decode(self, text: str, *_: object) -> Document:
        if self._holds != "lines":
            return Document(text, self._one(text, self._path))
        lines = enumerate(text.strip().split("\n"), 1)
        return Document(text, [self._one(line, f"{self._path}:{number}") for number, line in lines])

    def _one(self, text: str, path: Where) -> Any:
        if self._holds != "anything" and re.match(r"\s*\[(?!\[)", text):  # Before a huge one has been built.
            raise BadFile(f"{path} holds an array, and must be an object")
        try:
            data = super().decode(text)
            if isinstance(data, dict) and "benchmarks" in data and not data.keys() & {"results", "entries"}:
                return data  # pytest-benchmark writes whatever a test's parameters hold.
            if self._doubt:
                raise self._doubt
            if _is_too_deep(data):
                raise RecursionError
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
    def line(match: re.Match[str] | None) -> int:
        return text.count("\n", 0, match.start(1) if match else 0) + 1

    if isinstance(error, FloatingPointError):
        match = re.search(rf"[:,\[]\s*({error})\s*[,\]}}]", text)
        return f"line {line(match)} has {error} where a number should be"
    if not isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error}"
    if match := re.search(r"^(<{7}|={7}|>{7})", text, re.MULTILINE):
        return f"has a merge conflict marker at line {line(match)}; resolve the conflict"
    if not text.strip():
        return "is empty"
    if text.startswith("version https://git-lfs"):
        return "is a Git LFS pointer; run `git lfs pull`"
    if error.pos >= len(text.rstrip()) or (error.pos and not text.rstrip().endswith("}")):
        return f"is cut short at line {error.lineno}"
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
