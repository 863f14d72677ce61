"""The schemas that are published say what the readers do."""

import copy
import json

import jsonschema
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.records import Launch, Note
from pytest_gpuperf.store import runs
from pytest_gpuperf.store.baselines import Baselines
from scripts import schema_files
from tests.unit import records

ODD_VALUES = [None, True, 0, -1, 1.0, 2.5, 1e31, "", "a" * 40 + "\n", [], [1], {}]


@pytest.mark.parametrize("kind", schema_files.KINDS)
def test_the_published_copy_is_current(kind):
    assert (schema_files.FOLDER / f"{kind}.schema.json").read_text() == schema_files.text(kind), "run `make docs`"


def damaged(data):
    """Copies with one value replaced or left out."""
    for key in data if isinstance(data, dict) else range(len(data)):
        inner = damaged(data[key]) if isinstance(data[key], (dict, list)) else ()
        for value in (*ODD_VALUES, *inner):
            other = copy.copy(data)
            other[key] = value
            yield other
        other = copy.copy(data)
        del other[key]
        yield other


@pytest.mark.parametrize("kind", ["run", "baseline"])
def test_a_reader_refuses_just_what_the_schema_does(kind, tmp_path, cli):
    result = records.result("k", 1, params={"n": 1}, notes=(Note("drift", ""),), launches=(Launch("mm", 1, 0.1),))
    path = records.saved(tmp_path, 0, {}, results=(result,))
    cli("record", path, f"--baselines={tmp_path}")
    if kind == "baseline":
        path = tmp_path / "h100.json"
    validator = jsonschema.Draft7Validator(json.loads(schema_files.text(kind)))
    refusals = 0
    for data in damaged(json.loads(path.read_text())):
        try:
            runs.from_data(data, path) if kind == "run" else Baselines.of(json.dumps(data).encode(), "it")
        except GpuperfError:
            refusals += 1
            assert not validator.is_valid(data), data
        else:
            assert validator.is_valid(data | {"format": 2}), data
    assert refusals > 100
