"""Reading JSON files strictly. Anything doubtful is refused, with the file, the place and the cause."""

from __future__ import annotations

import functools
import json
import re
from collections import Counter
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn

from ..errors import GpuperfError

MAX_BYTES = 256 * 2**20
FORMAT = 1


class BadFile(GpuperfError):
    """A file that is damaged, as opposed to one that is merely unreadable or too new."""


def read_text(path: Path) -> str:
    """Decode a file as editors and shells save JSON: UTF-8, -16 or -32, with or without a byte order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise GpuperfError(f"cannot read {path}: {error.strerror}") from None
    if raw is None or len(raw) > MAX_BYTES:
        raise GpuperfError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise BadFile(f"{path} is not UTF-8 text (byte {error.start})") from None


def parse(text: str, path: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise BadFile(f"{path} has a duplicate key {twice!r}; keep one of the two")
        return found

    def constant(name: str) -> NoReturn:
        match = re.search(rf"[:,\[]\s*({name})\s*[,\]}}]", text)
        raise BadFile(f"{path} line {_line(text, match.start(1) if match else 0)} has {name} where a number should be")

    try:
        return json.loads(text, object_pairs_hook=unique, parse_constant=constant)
    except RecursionError:
        raise BadFile(f"{path} is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise BadFile(f"{path} {_diagnose(text, error)}") from None
    except ValueError as error:
        raise BadFile(f"{path} is not valid JSON: {error}") from None


def load(path: Path) -> Any:
    return parse(read_text(path), path)


def kind_of(data: Any) -> str:
    """Tell the kinds of file apart by a key that only each has. A file with none is taken for a damaged run file."""
    keys = {"results": "run", "entries": "baseline", "benchmarks": "pytest-benchmark"}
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


def validate(data: Any, kind: str, path: Path) -> None:
    """Check the format number, then the schema."""
    number = data.get("format") if isinstance(data, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {FORMAT}: upgrade pytest-gpuperf")
    check_schema(data, kind, path)


def check_schema(data: Any, kind: str, path: Path) -> None:
    import jsonschema

    error = next(jsonschema.Draft7Validator(schema(kind)).iter_errors(data), None)
    if error is not None:
        message = error.message if len(error.message) < 160 else f"{error.message[:60]} ... {error.message[-60:]}"
        raise BadFile(f"{path} is not a valid {kind} file: {_place(error.absolute_path)}{message}")


def _place(keys: Iterable[str | int]) -> str:
    place = "".join(f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in keys).lstrip(".")
    return f"at {place}, " if place else ""
