"""Reading JSON files strictly. Anything doubtful is refused, with the file, the place and the cause."""

from __future__ import annotations

import contextlib
import copy
import functools
import gc
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn, cast

from ..errors import GpuperfError

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
FORMAT = 1
MANY = 50
"""Entries or results. Beyond this, compiling a schema costs less than interpreting it."""
Where = Path | str


class BadFile(GpuperfError):
    """A file that is damaged, as opposed to one that is merely unreadable or too new."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise GpuperfError(f"cannot read {path}: {error.strerror}") from None
    return _within_limit(raw, path)


def _within_limit(raw: bytes | None, path: Where) -> bytes:
    if raw is None or len(raw) > MAX_BYTES:
        raise GpuperfError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB")
    return raw


def decode(raw: bytes, path: Where) -> str:
    """Decode JSON as editors and shells save it: UTF-8, -16 or -32, with or without a byte order mark, or gzipped."""
    try:
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
        return _within_limit(raw, path).decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is not UTF-8 text (byte {error.start})") from None
    except (OSError, EOFError, zlib.error):
        raise BadFile(f"{path} is a damaged gzip file") from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def parse(text: str, path: Where) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise BadFile(f"{path} has a duplicate key {twice!r}; keep one of the two")
        return found

    def constant(name: str) -> NoReturn:
        match = re.search(rf"[:,\[]\s*({name})\s*[,\]}}]", text)
        raise BadFile(f"{path} line {_line(text, match.start(1) if match else 0)} has {name} where a number should be")

    try:
        data = json.loads(text, object_pairs_hook=unique, parse_constant=constant)
        _check_depth(data)
    except RecursionError:
        raise BadFile(f"{path} is nested deeper than the limit of {MAX_DEPTH}") from None
    except json.JSONDecodeError as error:
        raise BadFile(f"{path} {_diagnose(text, error)}") from None
    except ValueError as error:
        raise BadFile(f"{path} is not valid JSON: {error}") from None
    return data


def _check_depth(data: Any) -> None:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        if not (level := gc.get_referents(*level)):  # The items of every list and dict, at the speed of C.
            return
    raise RecursionError


def load(path: Path) -> Any:
    return parse(read_text(path), path)


def kind_of(data: Any) -> str:
    """Tell the kinds of file apart by a key that only each has. A file with none is taken for a damaged run file."""
    keys = {
        "results": "run",
        "entries": "baseline",
        "benchmarks": "pytest-benchmark",
        "points": "history",
        "indices_params": "tbe-config",
    }
    return next((kind for key, kind in keys.items() if isinstance(data, dict) and key in data), "run")


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _diagnose(text: str, error: json.JSONDecodeError) -> str:
    if match := re.search(r"^(<{7}|={7}|>{7})", text, re.MULTILINE):
        return f"has a merge conflict marker at line {_line(text, match.start())}; resolve the conflict"
    if not text.strip():
        return "is empty"
    if text.startswith("version https://git-lfs"):
        return "is a Git LFS pointer; run `git lfs pull`"
    if error.pos >= len(text.rstrip()) or not text.rstrip().endswith("}"):
        return f"is cut short at line {error.lineno}"
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"


@functools.cache
def schema(kind: str) -> dict[str, Any]:
    text = resources.files("pytest_gpuperf").joinpath(f"schemas/{kind}.schema.json").read_text(encoding="utf-8")
    return dict(json.loads(text))


def validate(data: Any, kind: str, path: Where, *, fast: bool = False) -> None:
    """Check the format number, then the schema."""
    number = data.get("format") if isinstance(data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {FORMAT}: upgrade pytest-gpuperf")
    check_schema(data, kind, path, fast=fast)


@functools.cache
def _compiled(kind: str) -> Callable[[Any], object]:
    import fastjsonschema

    return cast("Callable[[Any], object]", fastjsonschema.compile(copy.deepcopy(schema(kind))))


def check_schema(data: Any, kind: str, path: Where, *, fast: bool = False) -> None:
    """``fast`` is for one of many files. The compiled check only clears a file; jsonschema says what is wrong."""
    parts = data.values() if isinstance(data, dict) else ()
    if fast or any(isinstance(part, (list, dict)) and len(part) > MANY for part in parts):
        with contextlib.suppress(ValueError, ImportError):
            _compiled(kind)(data)
            return
    import jsonschema

    error = next(jsonschema.Draft7Validator(schema(kind)).iter_errors(data), None)
    if error is not None:
        message = error.message if len(error.message) < 160 else f"{error.message[:60]} ... {error.message[-60:]}"
        raise BadFile(f"{path} is not a valid {kind} file: {_place(error.absolute_path)}{message}")


def _place(keys: Iterable[str | int]) -> str:
    place = "".join(f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in keys).lstrip(".")
    return f"at {place}, " if place else ""
