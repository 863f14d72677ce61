"""Rewrite the published schemas that are generated from the records. The package itself does not read these copies."""

import ast
import dataclasses
import inspect
import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pytest_gpuperf.history.summaries import RunSummary
from pytest_gpuperf.records import Run
from pytest_gpuperf.store import formats, imported, schemas
from pytest_gpuperf.store.baselines import SHARED, BaselineFile, CountsFile
from pytest_gpuperf.timing.checkup import Checkup

FOLDER = Path(__file__).resolve().parent.parent / "pytest_gpuperf/schemas"
KINDS = {
    "baseline": (BaselineFile, "pytest-gpuperf baseline file"),
    "counts": (CountsFile, "pytest-gpuperf file of counts"),
    "run": (Run, "pytest-gpuperf run file"),
    "history": (RunSummary, "A run summary in a pytest-gpuperf history"),
    "doctor": (Checkup, "The output of gpuperf doctor --json"),
    "pytest-benchmark": (imported.Saved, "What pytest-gpuperf reads of pytest-benchmark's JSON"),
}


def text(kind: str) -> str:
    record, title = KINDS[kind]
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **schemas.of(record)}
    _describe(record, schema)
    if kind in formats.NUMBERS:
        schema["required"].insert(0, "format")
        schema["properties"] = {"format": {"const": formats.NUMBERS[kind]}, **schema["properties"]}
    if kind == "baseline":
        baseline = schema["properties"]["entries"]["additionalProperties"]["properties"]["anchor"]
        for name in SHARED:
            baseline["properties"][name]["type"].append("string")
    return _laid_out(schema) + "\n"


def _describe(hint: Any, schema: dict[str, Any]) -> None:
    """Give each key the docstring of its field."""
    is_container = get_origin(hint) in (tuple, list, dict, Mapping)
    for inner in get_args(hint):
        _describe(inner, schema.get("items", schema.get("additionalProperties", {})) if is_container else schema)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and "properties" in schema:
        texts = _docstrings(hint)
        for member in schemas.members(hint):
            own = schema["properties"][member.key] = dict(schema["properties"][member.key])
            _describe(member.hint, own)
            if member.name in texts:
                own["description"] = texts[member.name]


def _docstrings(record: type) -> dict[str, str]:
    classes = (each for each in reversed(record.__mro__) if dataclasses.is_dataclass(each))
    pairs = (pair for each in classes for pair in itertools.pairwise(ast.parse(inspect.getsource(each)).body[0].body))
    return {
        field.target.id: after.value.value.replace("``", "`")
        for field, after in pairs
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _laid_out(value: object, indent: str = "") -> str:
    """Whatever is short stays on one line."""
    flat = json.dumps(value)
    if not isinstance(value, dict) or len(flat) <= 120:
        return flat
    rows = [f"{indent}  {json.dumps(key)}: {_laid_out(item, indent + '  ')}" for key, item in value.items()]
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


if __name__ == "__main__":
    for name in KINDS:
        (FOLDER / f"{name}.schema.json").write_text(text(name), encoding="utf-8")
