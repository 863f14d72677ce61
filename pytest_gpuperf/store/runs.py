"""Run files: everything one pytest run measured and decided."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from ..records import Run
from . import formats, imported, limits, migrations, reading, writing
from .codec import to_json

IN_CACHE = "d/gpuperf/last-run.json"
"""Where the last run lies in pytest's cache folder."""


def dumps(run: Run) -> str:
    """One line a result, so that a file with thousands of samples stays small and can still be grepped."""
    data = {"format": formats.NUMBERS["run"], **to_json(run)}
    data |= {name: to_json(getattr(run, name), sparse=True) for name in ("unmeasured", "gone")}
    results = ",\n".join(json.dumps(result, allow_nan=False) for result in data.pop("results"))
    head = "".join(f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)},\n" for key, value in data.items())
    return f'{{\n{head}"results": [\n{results}\n]\n}}\n'


def save(run: Run, path: Path) -> None:
    writing.write_text(path, dumps(run))


@reading.uncollected()
def from_data(data: Any, path: Path) -> Run:
    kind = formats.kind_of(data)
    if kind not in ("run", "pytest-benchmark"):
        raise GpuperfError(f"{path} is a {kind} file; a run file comes from --gpuperf-json")
    run = formats.read(Run, data, kind, path) if kind == "run" else imported.from_data(data, path)
    for key, count in Counter(result.id for result in run.results).most_common(1):
        if count > 1:
            raise reading.BadFile(f"{path} has {count} results for {key}; keep one")
    return replace(run, results=tuple(map(migrations.with_findings, run.results)))


def load(path: Path) -> Run:
    return from_data(reading.load(path, limits.RUN), path)
