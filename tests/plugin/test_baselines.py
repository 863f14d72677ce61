import json
import re

import pytest

pytestmark = pytest.mark.usefixtures("scripted")
SUITE = "".join(f"def test_{name}(gpuperf): gpuperf(work, {{}})\n" for name in "abc")


@pytest.fixture
def recorded(project):
    project.tests(SUITE.format(1, 1, 1)).record()
    return project


def test_an_update_with_k_changes_one_line(recorded):
    before = recorded.baseline.read_text().splitlines()
    recorded.tests(SUITE.format(3, 3, 3)).record("-k", "test_b").says("REPLACED", "1.00 ms -> 3.00 ms")
    changed = [new for old, new in zip(before, recorded.baseline.read_text().splitlines(), strict=True) if old != new]
    assert [line.split('"')[1] for line in changed] == ["test_k.py::test_b"]
    assert recorded.run().verdicts == {"test_a": "slower", "test_b": "unchanged", "test_c": "slower"}


def test_entries_that_did_not_run_keep_their_text_however_it_is_formatted(recorded):
    text = json.dumps(json.loads(recorded.baseline.read_text()), indent=3).replace("0.001,", "1.0E-3,")
    recorded.baseline.write_text(text)
    recorded.record("-k", "test_c")
    assert (
        text[text.index('"test_k.py::test_a"') : text.index('"test_k.py::test_b"')].strip()
        in recorded.baseline.read_text()
    )


def test_small_slowdowns_cannot_creep_in_through_updates(recorded):
    for _ in range(10):
        recorded.tests(SUITE.format(1.04, 1, 1)).record("-k", "test_a")
    entry = recorded.entries["test_a"]
    assert (entry["anchor"]["median_s"], entry["runs_s"]) == (0.001, [0.00104] * 8)
    assert recorded.tests(SUITE.format(1.08, 1, 1)).run().verdicts["test_a"] == "slower"


def test_updates_to_neighbours_merge_in_git(recorded):
    recorded.commit()
    recorded.git("checkout", "-qb", "other")
    recorded.tests(SUITE.format(2, 3, 1)).record("-k", "test_a")
    recorded.commit()
    recorded.git("checkout", "-q", "main")
    recorded.tests(SUITE.format(2, 3, 1)).record("-k", "test_b")
    recorded.commit()
    recorded.git("merge", "-q", "other", "-m", "merge")
    assert [entry["anchor"]["median_s"] for entry in recorded.entries.values()] == [0.002, 0.003, 0.001]


def test_a_baseline_names_its_commit_and_the_files_that_the_test_loaded(project):
    project.write("mykernel.py", "MS = 1")
    project.tests("import mykernel\ndef test_k(gpuperf): gpuperf(work, mykernel.MS)")
    project.tests("def test_other(): pass", name="test_other.py")
    commit = project.commit()
    project.record()
    baseline = project.entries["test_k"]["anchor"]
    assert (baseline["commit"], baseline["sources"]["files"]) == (commit, ["mykernel.py", "pytest.ini", "test_k.py"])
    project.write("mykernel.py", "MS = 2")
    project.record()
    assert project.entries["test_k"]["anchor"]["sources"]["hash"] != baseline["sources"]["hash"]


def test_each_device_has_its_own_file(recorded):
    assert set(recorded.run("--gpuperf-device-key=h100").says("h100.json (not recorded yet)").verdicts.values()) == {
        "new"
    }


def median(text):
    return lambda old: re.sub(r'"median_s": [^,]+', f'"median_s": {text}', old, count=1)


@pytest.mark.parametrize("flags", [(), ("--gpuperf-update",)], ids=["gate", "update"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda old: old[:400], "is cut short"),
        (lambda old: "", "is empty"),
        (lambda old: old.replace("\n\n", "\n<<<<<<< HEAD\n", 1), "merge conflict marker at line 5"),
        (median("NaN"), "has NaN"),
        (median("1e999"), "anchor.median_s is inf, and must be smaller"),
        (median("0"), "entries.test_k.py::test_a.anchor.median_s is 0, and must be bigger than 0"),
        (median("-1"), "is -1, and must be bigger"),
        (median('"1ms"'), "is '1ms', and must be number"),
        (
            lambda old: old.replace('"format": 2', '"format": 3'),
            "has format 3, and this version reads up to 2: upgrade",
        ),
        (lambda old: old.replace("test_b", "test_a"), "duplicate key 'test_k.py::test_a'"),
        (lambda old: "[]", "holds an array, and must be an object"),
        (lambda old: "[" * 100_000, "deeper than the limit"),
    ],
)
def test_a_corrupt_baseline_is_refused_and_left_alone(recorded, scripted, damage, message, flags):
    text, scripted.calls = damage(recorded.baseline.read_text()), 0
    recorded.baseline.write_text(text)
    recorded.run(*flags).refused(recorded.baseline.name, message)
    assert (recorded.baseline.read_text(), scripted.calls) == (text, 0)
