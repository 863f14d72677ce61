"""Files that pytest-benchmark has saved."""

import json
import math

import pytest


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPERF_DEVICE_KEY", "box")


def saved(number, ms=1, cpu="Tortoise", python="3.11.7", rows=None, **row):
    stats = {"median": ms / 1000, "q1": ms / 1000, "q3": ms / 1000, "rounds": 30}
    data = {
        "machine_info": {"node": f"job-{number}", "python_version": python, "cpu": {"brand_raw": cpu}},
        "commit_info": {"id": str(number) * 40, "time": f"2025-0{number}-01T00:00:00+00:00"},
        "benchmarks": [{"fullname": "test_a.py::test_k", "stats": stats, **row}] * (rows or 1),
    }
    with open(name := f"{number}.json", "w") as file:
        json.dump(data, file)
    return name


@pytest.mark.parametrize(
    "row",
    [
        {"params": {"limit": math.inf, "fill": math.nan}},
        {"params": {"table": {1: "a", "1": "b"}}},
        {"extra_info": {"gpuperf": "theirs", "deep": json.loads("[" * 99 + "]" * 99)}},
        {"extra_info": None},
        {"rows": 2},
    ],
)
def test_whatever_is_in_fields_that_are_not_used(cli, row):
    assert "1 unchanged" in cli("compare", saved(1), saved(2, **row))
    cli("validate", "2.json")


def test_times_that_mean_nothing(cli):
    assert "[test_a.py::test_k].stats.median is nan" in cli("compare", saved(1), saved(2, math.nan), code=2)
    assert "its timer read zero" in cli("compare", saved(1), saved(2, 0))


@pytest.mark.parametrize(
    ("other", "said"), [({"cpu": "Hare"}, "Tortoise -> Hare"), ({"python": "3.13.1"}, "3.11 -> 3.13")]
)
def test_another_machine_or_python_is_named(cli, other, said):
    first, second = saved(1, 4), saved(2, **other)
    assert said in cli("compare", first, second)
    assert "not one run" in cli("merge", first, second, "-o", "joined.json", code=2)
    assert "different machines or Pythons" in cli("record", first, second, "--history=together")
    cli("record", first)
    assert said in cli("record", second)


def test_another_host_name_or_patch_release_is_the_same_machine(cli):
    assert "note" not in cli("compare", saved(1), saved(2, python="3.11.9")) + cli("record", "1.json", "2.json")
