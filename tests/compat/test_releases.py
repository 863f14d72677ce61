"""Each folder here is named after a released commit, and holds what that commit wrote and offered. Never edit one."""

import gzip
import json
import operator
import shutil
from pathlib import Path

import pytest
import torch

from pytest_gpuperf import values
from pytest_gpuperf.history import access
from pytest_gpuperf.notes import RETIRED
from pytest_gpuperf.store import formats
from pytest_gpuperf.store.baselines import Baselines
from pytest_gpuperf.store.codec import to_json
from pytest_gpuperf.tbe import TBEConfig
from pytest_gpuperf.timing.checkup import Checkup
from tests.compat import sample, surface


@pytest.fixture(params=[path.parent for path in Path(__file__).parent.glob("*/names.txt")], ids=lambda path: path.name)
def release(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "release"))


@pytest.fixture
def latest(tmp_path):
    """The one release that had ranks and allowances."""
    return Path(shutil.copytree(Path(__file__).parent / "129402e", tmp_path / "latest"))


@pytest.fixture
def slowed(project):
    """The project that the releases measured, at the commit that made it 20% slower."""
    sample.commit(project.path, 1)
    sample.commit(project.path, 1.2)
    return project


WITHDRAWN = ("straggler", "spoiled")
"""Public names that are gone on purpose."""


def leaves(value, path=""):
    """Each value by its path, but for those that say nothing."""
    if not isinstance(value, (dict, list)):
        return {} if value is None else {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, f"{path}.{key}").items()}


def lost(stored, now):
    """What a file had that its rewrite has neither in the same place nor among the retired values."""
    kept = {(path.replace(".retired.", "."), value) for path, value in leaves(now).items()}
    had = {(path.replace(".lapse.", ".unapproved."), value) for path, value in leaves(stored).items()}
    return had - kept - {(".format", 1)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def on_this_torch(path):
    path.write_text(path.read_text().replace("2.13.0+cpu", torch.__version__))


def test_every_public_name_remains_and_no_call_needs_more(release):
    then, now = set((release / "names.txt").read_text().splitlines()), set(surface.names())
    assert [name for name in then - now if not any(word in name for word in WITHDRAWN)] == []
    for owner, _, parameter in (name.rstrip(")").partition("(") for name in now - then if "(" in name):
        is_optional = f"{owner}({parameter.split(': ')[-1].removesuffix(' is optional')} is optional)" in now
        assert is_optional or owner not in then or "var_" in parameter, f"{owner} now needs {parameter}"


def test_fail_on_takes_every_code_or_names_its_successor(release):
    for code in {line.split()[1] for line in (release / "codes.txt").read_text().splitlines()}:
        try:
            assert values.failures(code) == {code}
        except ValueError as refusal:
            assert f"its successor is {RETIRED[code]!r}" in str(refusal)


def test_every_file_is_valid_and_a_read_changes_none(release, cli, tmp_path):
    before = contents(release)
    count = sum(".json" in path.name or path.suffix == ".toml" for path in before)
    assert f"{count} of {count} files valid" in cli("validate", release)
    assert "2 runs" in cli("report", f"--history={release}/history", f"--html={tmp_path}/out.html")
    assert "2 slower" in cli("compare", release / "first.json", release / "slower.json", code=1)
    assert "2 slower" in cli("compare", release / "baselines/box.json", release / "slower.json", code=1)
    assert contents(release) == before


def test_run_files_are_rewritten_whole(release, cli, tmp_path):
    paths = [path for path in release.glob("*.json") if path.name != "doctor.json"]
    assert len(paths) >= 2
    for path in paths:
        cli("merge", path, "-o", tmp_path / "once.json")
        cli("merge", tmp_path / "once.json", "-o", tmp_path / "twice.json")
        stored, now = json.loads(path.read_text()), json.loads((tmp_path / "twice.json").read_text())
        assert now["format"] == 2
        now["results"].sort(key=lambda row: [each["id"] for each in stored["results"]].index(row["id"]))
        assert {path for path, _ in lost(stored, now)} <= {".incomplete_because"}  # A merge gives its own.


def test_baselines_are_rewritten_whole(release):
    for path in (*release.rglob("box.json"), *release.rglob("*.gz")):
        stored = json.loads((gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()))
        loaded = Baselines(path)
        now = json.loads(loaded.dumps())
        assert (now["format"], lost(stored, now)) == (2, set())
        assert lost(stored["entries"], {key: entry_json(loaded, stored, key) for key in loaded}) == set()
        assert dict(Baselines.of(loaded.dumps().encode(), "the rewrite")) == dict(loaded)


def entry_json(loaded, stored, key):
    """From the record, since an entry that the migration leaves alone is written from its text."""
    entry = to_json(loaded[key])
    if digest := stored["entries"][key]["anchor"].get("distributions"):
        assert entry["anchor"]["distributions"] == stored["distributions"][digest]
        entry["anchor"]["distributions"] = digest
    return entry


def test_what_has_no_field_survives_changes_to_its_entry(latest, cli):
    for old, new in (("test_all_reduce", "test_sum"), ("test_sum", "test_total")):
        cli("mv", old, new, f"--baselines={latest}/ranks")
    (entry,) = json.loads((latest / "ranks/box.json").read_text())["entries"].values()
    assert entry["anchor"]["retired"]["late_s"] == [3.05e-05, 0.00517]


def test_other_files_open_whole(release):
    for path in release.glob("reports/tbe-*"):
        assert lost(json.loads(path.read_text()), TBEConfig.load(path).to_dict()) == set()
    with access.reading(str(release / "history")) as history:
        summaries = {summary.run_id: to_json(summary) for summary in history.runs()}
    assert len(summaries) == 2
    for path in release.glob("history/runs/*/*/*"):
        stored = json.loads(path.read_text())
        assert lost(stored, summaries[stored["run_id"]]) == set()
    stored = json.loads((release / "doctor.json").read_text())
    assert lost(stored, to_json(formats.read(Checkup, stored, "doctor", "doctor.json"))) == set()


def test_a_watched_model_unpickles_and_runs(release):
    model = torch.load(release / "watched-model.pt", weights_only=False)
    assert model(torch.tensor([[0, 2]])).tolist() == [[4, 6]]


@pytest.mark.long
def test_its_baselines_still_gate_and_their_commit_is_still_raced(release, slowed):
    shutil.copytree(release / "baselines", slowed.path / "baselines")
    on_this_torch(slowed.baseline)
    before = slowed.baseline.read_bytes()
    commit = slowed.entries["test_jittery"]["anchor"]["commit"]
    outcome = slowed.run().says(f"raced against {commit[:7]}")
    then = json.loads((release / "slower.json").read_text())["results"]
    assert outcome.verdicts == {row["id"].partition("::")[2]: row["verdict"] for row in then}
    assert (outcome.code, slowed.baseline.read_bytes()) == (1, before)


def test_its_allowance_still_allows_as_much_and_no_more(latest, slowed):
    for name in ("baselines", "gpuperf-allowances"):
        shutil.copytree(latest / name, slowed.path / name)
    on_this_torch(slowed.baseline)
    args = ("--gpuperf-confirm=off", "-k", "steady")
    slowed.run(*args).says("Accumulate in fp32").counts(passed=2, deselected=5)
    sample.commit(slowed.path, 2)
    slowed.run(*args).counts(failed=2, deselected=5)


def test_its_history_still_gates_and_is_carried_on_in_the_new_format(release, slowed, cli):
    history = release / "history"
    old_runs = contents(history / "runs")
    assert "is recorded already" in cli("record", release / "slower.json", f"--history={history}")
    args = ("--gpuperf-confirm=off", f"--gpuperf-baselines={history}", "-k", "jittery")
    assert slowed.run(*args).only["verdict"] == "unchanged"
    unchanged = shutil.copy(slowed.run_file, release / "unchanged.json")
    sample.commit(slowed.path, 2)
    outcome = slowed.run(*args)
    assert (outcome.code, outcome.only["verdict"]) == (1, "slower")
    cli("record", unchanged, slowed.run_file, f"--history={history}")
    assert json.loads((history / "baselines/box.json").read_text())["format"] == 2
    assert old_runs.items() < contents(history / "runs").items()
    assert "4 runs" in cli("report", f"--history={history}", "--html=out.html")
    assert "More exact" in (slowed.path / "out.html").read_text()


def test_its_runs_can_be_recorded_and_accepted(release, slowed, cli):
    cli("record", release / "first.json", release / "slower.json")
    assert slowed.entries["test_jittery"]["unapproved"]["ratio"] == pytest.approx(1.2, abs=0.02)
    cli("accept", release / "slower.json", "-k", "jittery", "--reason=More exact")
    assert slowed.entries["test_jittery"]["anchor"]["median_s"] == pytest.approx(0.0012, rel=0.02)


def test_each_result_gets_the_findings_that_its_one_verdict_stood_for(latest, cli, tmp_path):
    cli("merge", latest / "simulated.json", "-o", tmp_path / "run.json")
    rows = {row["kernel"]: row for row in json.loads((tmp_path / "run.json").read_text())["results"]}
    found = {
        name: ", ".join(f"{each['kind']} {each['waiver'] or each['verdict']}" for each in row["findings"])
        for name, row in rows.items()
    }
    assert found == {
        "same": "time unchanged",
        "slower": "time slower",
        "faster": "time faster",
        "larger": "time unchanged, memory slower",
        "larger_allowed": "time unchanged, memory allowed",
        "both": "time slower, memory slower",
        "budget": "time inconclusive, budget slower",
        "speedup": "speedup slower",
        "changed": "time incomparable",
        "idle": "time inconclusive",
    }
    assert (rows["larger"]["reason"], rows["larger"]["retired"]["reason"]) == ("memory", "more-memory")


def test_recording_such_a_run_moves_only_the_baselines_that_it_should(latest, project, cli):
    before = Baselines(path := latest / "simulated/box.json")
    cli("record", latest / "simulated.json", f"--baselines={path.parent}")
    after = Baselines(path).items()
    gated = operator.attrgetter("baseline.median_s", "baseline.peak_bytes")
    moved = {entry.kernel for key, entry in after if key in before and gated(entry) != gated(before[key])}
    assert moved == {"faster", "larger_allowed"}
    assert {entry.kernel for _, entry in after if entry.unapproved} >= {"slower", "larger", "both", "changed"}
    said = cli("allow", latest / "simulated.json", "--reason=Intended")
    assert "test_larger: up to 110% more memory" in said and "test_budget" not in said


def test_a_first_pass_that_the_release_found_disturbed_does_not_become_the_baseline(latest, project, cli):
    run = json.loads((latest / "slower.json").read_text())
    row = next(row for row in run["results"] if row["kernel"] == "lookup")
    row |= {"median_s": 0.003, "samples_s": [0.003] * 5, "interval": None}
    (latest / "disturbed.json").write_text(json.dumps(run))
    cli("record", latest / "disturbed.json")
    assert project.entries["test_lookup"]["anchor"]["median_s"] == row["new_s"] == 0.001
