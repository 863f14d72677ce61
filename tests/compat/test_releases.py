"""Each folder here is named after a released commit, and holds what that commit wrote and offered. Never edit one."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import torch

from pytest_gpuperf.gate.decide import REASONS
from pytest_gpuperf.history import access
from pytest_gpuperf.notes import NOTES
from pytest_gpuperf.store import runs
from pytest_gpuperf.store.baselines import Baselines
from pytest_gpuperf.store.codec import to_json
from pytest_gpuperf.tbe import TBEConfig
from tests.compat import sample, surface


@pytest.fixture(params=[path.parent for path in Path(__file__).parent.glob("*/names.txt")], ids=lambda path: path.name)
def release(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "release"))


RETIRED = ("straggler", "late_s", "rank-behind")


def holds(now, stored):
    """Whether nothing that was stored is lost. Keys may have been added."""
    if isinstance(stored, dict):
        return all(key in ("format", *RETIRED) or holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_every_public_name_remains_and_no_call_needs_more(release):
    then, now = set((release / "names.txt").read_text().splitlines()), set(surface.names())
    assert [name for name in then - now if not any(word in name for word in RETIRED)] == []
    for owner, _, parameter in (name.rstrip(")").partition("(") for name in now - then if "(" in name):
        is_optional = f"{owner}({parameter.split(': ')[-1].removesuffix(' is optional')} is optional)" in now
        assert is_optional or owner not in then or "var_" in parameter, f"{owner} now needs {parameter}"


def test_every_code_remains_with_its_verdict(release):
    now = {f"reason {code} {each.verdict}" for code, each in REASONS.items()} | {f"note {code}" for code in NOTES}
    assert set((release / "codes.txt").read_text().splitlines()) - now <= {"reason rank-behind slower"}


def test_every_file_opens_whole(release, cli):
    files = [path for path in release.rglob("*") if ".json" in path.name]
    assert f"{len(files)} of {len(files)} files valid" in cli("validate", release)
    for path in (release / "first.json", release / "slower.json"):
        assert holds(json.loads(runs.dumps(runs.load(path))), json.loads(path.read_text()))
    for path in (*release.rglob("box.json"), *release.rglob("*.gz")):
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
        loaded = Baselines(path)
        assert holds({key: to_json(entry) for key, entry in loaded.items()}, json.loads(text)["entries"])
        assert loaded.dumps() == text
    for path in release.glob("reports/tbe-*"):
        assert holds(TBEConfig.load(path).to_dict(), json.loads(path.read_text()))
    with access.reading(str(release / "history")) as history:
        assert (len(list(history.runs())), history.damaged) == (2, [])


def test_a_watched_model_unpickles_and_runs(release):
    model = torch.load(release / "watched-model.pt", weights_only=False)
    assert model(torch.tensor([[0, 2]])).tolist() == [[4, 6]]


def test_its_baselines_still_gate_and_its_baselines_are_still_raced(release, project):
    shutil.copytree(release / "baselines", project.path / "baselines")
    sample.commit(project.path, 1)
    sample.commit(project.path, 1.2)
    baseline = project.entries["test_jittery"]["anchor"]["commit"]
    project.baseline.write_text(project.baseline.read_text().replace("2.13.0+cpu", torch.__version__))
    outcome = project.run().says(f"raced against {baseline[:7]}")
    then = json.loads((release / "slower.json").read_text())["results"]
    assert outcome.verdicts == {row["id"].partition("::")[2]: row["verdict"] for row in then}


def test_its_history_can_be_read_by_commit_and_carried_on(release, project, cli):
    history = release / "history"
    sample.commit(project.path, 1)
    sample.commit(project.path, 1.2)
    assert "is recorded already" in cli("record", release / "slower.json", f"--history={history}")
    args = ("--gpuperf-confirm=off", f"--gpuperf-baselines={history}", "-k", "jittery")
    assert project.run(*args).only["verdict"] == "unchanged"
    cli("record", project.run_file, f"--history={history}")
    assert "3 runs" in cli("report", f"--history={history}", "--html=out.html")
    assert "More exact" in (project.path / "out.html").read_text()
    assert "2 slower" in cli("compare", release / "first.json", release / "slower.json", code=1)
