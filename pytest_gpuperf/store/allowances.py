"""Allowance files: one small TOML file for each approved change, in a folder under the rootdir."""

import re
import uuid
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import values
from ..errors import GpuperfError, suggest
from ..provenance.sources import ALLOWANCES, PROSE_SUFFIXES
from ..records import Allowance, AnyEntry, Terms
from ..settings import checked
from . import formats, limits, toml_files, writing

_ADMITS = ("new", "changed", "gone")
_SYNTAX = 'it must be plain TOML, with ids, text and percentages in "straight quotes"'


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected true or false, without quotes")
    return value


_PARSERS: dict[str, Callable[[object], Any]] = {
    "up_to": values.fraction,
    "memory": values.fraction,
    "waits": values.count(least=1),
    "graphs": values.count(least=1),
    "spills": values.count(least=1),
    "eager": _switch,
    "admit": lambda value: values.choice(*_ADMITS)(str(value).lower()),
    "was": values.text,
    "with_main": _switch,
}


class AllowanceFile(NamedTuple):
    path: Path
    reason: str
    benchmarks: Mapping[str, Terms]


class Allowances:
    def __init__(self, root: Path) -> None:
        self.root = root
        found = sorted(path for path in (root / ALLOWANCES).rglob("*") if not path.is_dir() and path.name[0] != ".")
        self.files = [load(path) for path in found if path.suffix.lower() == ".toml"]
        self.passed_over = [path for path in found if path.suffix.lower() not in (".toml", *PROSE_SUFFIXES)]
        self._by_name: dict[str, list[Allowance]] = {}
        self._by_old_name: dict[str, list[tuple[str, Allowance]]] = {}
        self._last_uses: tuple[object, set[tuple[str, str]]] = None, set()
        for each in self.files:
            for name, terms in each.benchmarks.items():
                allowance = Allowance(file=self.name_of(each.path), reason=each.reason, **vars(terms))
                self._by_name.setdefault(name, []).append(allowance)
                if terms.was:
                    self._by_old_name.setdefault(whole(terms.was, name), []).append((name, allowance))

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root / ALLOWANCES).as_posix()

    def naming(self, key: str, recorded: Mapping[str, AnyEntry]) -> list[Allowance]:
        """Those that name a benchmark, with ``was`` as the whole of its old id."""
        found = []
        for name, rest in names(key, recorded):
            for each in self._by_name.get(name, ()):
                spent = key not in recorded and (each.file, name) in self._uses(recorded)
                found.append(replace(each, was=each.was and whole(each.was, key) + rest, spent=spent))
            # One that has taken an old name uses that file up too, or it would be renamed in its turn.
            for _, each in self._by_old_name.get(name, ()):
                found.append(Allowance(file=each.file, reason=each.reason, spent=True))
        return found

    def _uses(self, recorded: Mapping[str, AnyEntry]) -> set[tuple[str, str]]:
        """Each file that has been used, with each name of its users. It is worked out once for these entries."""
        if self._last_uses[0] is not recorded:
            users = ((file, key) for key, entry in recorded.items() for file in entry.used)
            self._last_uses = recorded, {(file, name) for file, key in users for name, _ in names(key, recorded)}
        return self._last_uses[1]

    def renames(self, recorded: Mapping[str, AnyEntry]) -> dict[str, str]:
        """New ids by old ones."""
        found = (
            (key, whole(new, key) + rest)
            for key in (recorded if self._by_old_name else ())
            for name, rest in names(key, recorded)
            for new, allowance in self._by_old_name.get(name, ())
            if allowance.file not in recorded[key].used
        )
        return {old: new for old, new in found if new not in recorded}


def names(key: str, recorded: Container[str]) -> Iterator[tuple[str, str]]:
    """What a benchmark may be called, each with the rest of its id: that or its test's, with or without the file."""
    file = key.partition("::")[0]
    for cut in (len(key), *(match.start() for match in re.finditer(r"::|\[", key))):
        if cut > len(file) and (cut == len(key) or key[:cut] not in recorded):
            yield from ((name, key[cut:]) for name in (key[:cut], key[len(file) + 2 : cut]))


def is_name(text: str) -> bool:
    """As against an expression for ``-k``. A case's own id may hold anything."""
    return bool(re.fullmatch(r"[^\s()]+", re.sub(r"\[.*?\]", "", text)))


def whole(name: str, beside: str) -> str:
    """A name without a file is in that of the other."""
    return name if ".py::" in name or ".py::" not in beside else f"{beside.partition('::')[0]}::{name}"


def load(path: Path) -> AllowanceFile:
    try:
        data = toml_files.load(path, limits.ALLOWANCE)
    except UnicodeDecodeError:
        raise GpuperfError(f"{path} is not UTF-8 text; save it as that") from None
    except OSError as error:
        raise GpuperfError(f"cannot read the allowance {path}: {error.strerror}; mend or delete it") from None
    except ValueError as error:
        advice = "" if isinstance(error, limits.Oversize) else f"; {_SYNTAX}"
        raise GpuperfError(f"cannot read the allowance {path}: {error}{advice}") from None
    formats.refuse_newer(data, "allowance", path)
    data = _known(data, ["reason", "benchmarks", "format", *_PARSERS], path)
    reason = checked(values.text, "reason", data.get("reason") or "...", str(path))
    if reason == "...":
        raise GpuperfError(f'{path} must say why the change is intended, as reason = "..." above any table')
    named = data.get("benchmarks")
    if isinstance(named, (str, list)):
        listed = [named] if isinstance(named, str) else named
        shared = {} if data.keys() & _PARSERS.keys() else "changed"
        named = {checked(values.text, "benchmark", name, str(path)): shared for name in listed}
    if not (named and isinstance(named, dict)):
        raise GpuperfError(f'{path} names no benchmark; add benchmarks = ["test_file.py::test_name"]')
    defaults = {key: data[key] for key in _PARSERS if key in data}
    benchmarks = {name.strip(): _terms(each, defaults, name, path) for name, each in named.items()}
    return AllowanceFile(path, reason, benchmarks)


def _known(table: Mapping[str, Any], keys: list[str], where: object) -> dict[str, Any]:
    plain = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(plain) < len(table):
        raise GpuperfError(f"{where} gives one key twice, in two spellings")
    if unknown := sorted(plain.keys() - keys):
        raise GpuperfError(f"unknown key {unknown[0]!r} in {where}: {suggest(unknown[0], keys)}")
    return plain


def _terms(given: object, defaults: Mapping[str, Any], name: str, path: Path) -> Terms:
    where = f"{name!r} in {path}"
    if name in ("reason", *_PARSERS):
        raise GpuperfError(f"{where} must come before [benchmarks]")
    if not isinstance(given, dict):
        given = {"admit" if isinstance(given, str) and given.strip().isalpha() else "up_to": given}
    table = {**defaults, **_known(given, list(_PARSERS), where)}
    return Terms(**{key: checked(_PARSERS[key], key, value, where) for key, value in table.items()})


def dumps(reason: str, benchmarks: Mapping[str, Terms]) -> str:
    import tomli_w

    def written(terms: Terms) -> object:
        given = {key: value for key, value in vars(terms).items() if value is not None}
        table = {key: f"{value * 100:.10g}%" if isinstance(value, float) else value for key, value in given.items()}
        return next(iter(table.values())) if table.keys() in ({"up_to"}, {"admit"}) else table

    text = tomli_w.dumps({"reason": reason, "benchmarks": {key: written(each) for key, each in benchmarks.items()}})
    return text.encode("utf-8", "replace").decode()


def save(root: Path, reason: str, benchmarks: Mapping[str, Terms]) -> Path:
    """Under a name that no other branch will choose."""
    words = re.findall(r"[a-z0-9]{1,20}", reason.lower())[:5]
    path = root / ALLOWANCES / f"{'-'.join([*words, uuid.uuid4().hex[:8]])}.toml"
    text = dumps(reason, benchmarks)
    try:
        toml_files.parse(text.encode(), limits.ALLOWANCE)
    except limits.Oversize as error:
        raise GpuperfError(f"cannot write the allowance: {error}") from None
    writing.write_text(path, text)
    return path
