import json
from pathlib import Path

import pytest

from pytest_gpuperf.provenance.mainline import Mainline
from pytest_gpuperf.provenance.repo import Repo
from pytest_gpuperf.records import Allowance, Finding, Note
from pytest_gpuperf.store.baselines import Baselines
from tests.unit import records

HERE = Path()


def entry(name="k", folder="baselines"):
    return Baselines(Path(folder, "h100.json"))[f"test_k.py::{name}"]


def contents():
    return {path: path.read_bytes() for path in HERE.rglob("*") if path.is_file()}


def test_small_slowdowns_cannot_add_up(cli):
    printed = [cli("record", records.saved(HERE, n, {"k": 1.04**n})) for n in range(10)]
    assert (entry().baseline.median_s, entry().runs_s) == (0.001, (0.001, 0.00104))
    assert ["slower, so the baseline stays" in text for text in printed] == [False] * 2 + [True] * 8


def test_a_gain_tightens_and_latest_follows(cli):
    for n, ms in enumerate([1, 0.97, 0.8]):
        cli("record", records.saved(HERE, n, {"k": ms}))
        assert entry().baseline.median_s == (0.0008 if n == 2 else 0.001)
    cli("record", records.saved(HERE, 3, {"k": 2, "added": 1}), "--policy=latest")
    assert (entry().baseline.median_s, entry("added").runs_s) == (0.002, (0.001,))


def test_what_is_not_confirmed_or_comparable_moves_nothing(cli):
    cli("record", records.saved(HERE, 0, {"k": 1}))
    for n, result in enumerate(
        [
            records.result("k", 0.5, **records.raced("unchanged", 1)),
            records.result("k", 0.5, notes=(Note("throttled", "hot", spoils=True),)),
            records.result("k", 0.5, method="graph"),
        ]
    ):
        cli("record", records.saved(HERE, 1 + n, {}, results=(result,)))
        assert entry().baseline.median_s == 0.001


@pytest.mark.parametrize("places", [[], ["--history=h"], ["--history=h", "--baselines=baselines"]])
@pytest.mark.parametrize("policy", ["ratchet", "latest"])
def test_twice_and_late_change_no_baseline(cli, places, policy):
    folder = "h/baselines" if len(places) == 1 else "baselines"
    early, late, newest = (records.saved(HERE, n, {"k": ms}) for n, ms in enumerate([1, 0.5, 1.01]))
    for path in (early, newest):
        cli("record", path, *places, f"--policy={policy}")
    before, kept = contents(), entry(folder=folder)
    cli("record", newest, early, *places, f"--policy={policy}")
    assert contents() == before
    assert "a newer commit is recorded" in cli("record", late, *places, f"--policy={policy}")
    assert entry(folder=folder) == kept
    assert len(list(HERE.glob("h/runs/**/*.json"))) == 3 * bool(places)


def test_one_bad_file_records_nothing(cli):
    Path("bad.json").write_text("{")
    assert "bad.json is cut short" in cli("record", records.saved(HERE, 0, {"k": 1}), "bad.json", "--history=h", code=2)
    assert "--push needs --history" in cli("record", "bad.json", "--push", code=2)
    escaping = records.saved(HERE, 0, {"k": 1}, device="../x")
    assert "device.key" in cli("record", escaping, code=2)
    assert not Path("h").exists() and not Path("baselines").exists()


def test_accept(cli):
    cli("record", records.saved(HERE, 0, {"k[1]": 1, "k[10]": 1, "other": 1}))
    slow = records.saved(HERE, 1, {"k[1]": 2, "k[10]": 2, "other": 2})
    cli("accept", slow, "-k", "k[1]", "--reason", 'safer "$(math)"')
    assert [entry(name).baseline.reason for name in ("k[1]", "k[10]")] == ['safer "$(math)"', None]
    cli("accept", slow, "-k", "not (K[1] or other)", "--reason=too")
    assert [entry(name).baseline.median_s for name in ("k[10]", "other")] == [0.002, 0.001]
    assert "did you mean 'other'" in cli("accept", slow, "-k", "othr", "--reason=x", code=2)
    assert "neither" in cli("accept", slow, "-k", "a b", "--reason=x", code=2)
    assert "must say why" in cli("accept", slow, "--reason= ", code=2)
    assert "no last run" in cli("accept", "--reason=x", code=2)


def test_mv(cli):
    for device in ("h100", "a100"):
        cli("record", records.saved(HERE, 0, {"k[1]": 1, "k[2]::back": 2, "k2": 3}, device))
    assert cli("mv", "k", "norm").count("->") == 4
    assert entry("norm[2]::back").was == ("test_k.py::k[2]::back",)
    before = contents()
    assert "already" in cli("mv", "k2", "norm[1]", code=2)
    assert "no entry is called" in cli("mv", "k", "x", code=2)
    assert contents() == before
    cli("mv", "test_k.py", "perf/test_k.py")
    assert next(iter(Baselines(Path("baselines/a100.json")))) == "perf/test_k.py::k2"


def test_prune(project, scripted, cli):
    project.write(
        "test_optional.py",
        "import os, pytest\nfrom tests.scripted import work\nif os.path.exists('off'): pytest.importorskip('absent')\ndef test_o(gpuperf): gpuperf(work)",
    )
    source = "def test_a(gpuperf): gpuperf(work)\n{0}def test_b(gpuperf): gpuperf.measure(work, name='x')\ndef test_{1}(gpuperf): gpuperf(work)\ndef test_plain(): pass"
    project.tests(source.format("", "c")).record()
    project.tests(source.format("@pytest.mark.skip\n", "d")).write("off", "")
    for args in (
        ["-k", "not test_d"],
        ["test_k.py"],
        ["--gpuperf-kernel=a"],
        ["-x", "--gpuperf-strict"],
        ["--ignore=test_optional.py"],
    ):
        project.pytest("--gpuperf", "--gpuperf-json=run.json", *args)
        assert "not a complete, unfiltered run" in cli("prune", "run.json", code=2)
    project.pytest("--gpuperf", "--gpuperf-json=run.json", "-m", "gpuperf")
    assert "removed test_k.py::test_c" in cli("prune", "run.json")
    assert list(project.entries) == ["test_a", "test_b::x", "test_o"]


def test_a_baseline_that_lost_its_commit_gets_a_new_one(project, scripted, cli):
    project.one("gpuperf(work, 1)").commit()
    project.one("gpuperf(work, 1.0)").record()
    commit = project.one("gpuperf(work, 1.02)").commit()
    project.pytest("--gpuperf", "--gpuperf-json=run.json")
    assert "races now use this commit" in cli("record", "run.json")
    baseline = project.entries["test_k"]["anchor"]
    assert (baseline["commit"], baseline["median_s"]) == (commit, 0.001)


def test_a_late_commit_keeps_its_own_baselines_whatever_the_dates_say(project, scripted, cli, tmp_path):
    commits = []
    for n, ms in enumerate([1, 1.01, 0.5]):
        commits.append(project.one(f"gpuperf(work, {ms})").commit())
        project.pytest("--gpuperf", f"--gpuperf-json={tmp_path}/{n}.json")
    for n in (0, 2, 1):
        cli("record", tmp_path / f"{n}.json", f"--history={tmp_path}/h")
    for commit, ms in zip(commits, [1, 1, 0.5], strict=True):
        project.git("checkout", "-q", commit)
        assert project.run(f"--gpuperf-baselines={tmp_path}/h").says(f"at {commit[:7]}").only["baseline_s"] == ms / 1000
    assert sorted(json.loads(path.read_text())["depth"] for path in tmp_path.glob("h/runs/**/*.json")) == [1, 2, 3]
    assert "files valid" in cli("validate", tmp_path / "h")


def test_a_first_pass_that_confirmation_disproved_is_not_stored(cli):
    cli("record", records.saved(HERE, 0, {}, results=(records.result("k", 3, new_s=0.002, interval=(1.9, 2.1)),)))
    assert entry().baseline.median_s == 0.002


def test_an_old_run_prunes_nothing_newer_and_a_typo_is_no_history(cli):
    old = records.saved(HERE, 0, {"k": 1}, complete=True)
    cli("record", old, records.saved(HERE, 1, {"k": 1, "newer": 3}))
    assert "0 benchmarks removed" in cli("prune", old)
    assert "no history at typo" in cli("prune", old, "--history=typo", code=2)
    with pytest.raises(SystemExit):
        cli("record", old, "--history=")
    cli("mv", "k", "newer", "--force")
    assert entry("newer").baseline.median_s == 0.001


@pytest.mark.parametrize(("up_to", "ms"), [(None, 1), (0.1, 1), (0.25, 1.25)])
def test_an_allowance_that_passed_for_memory_moves_the_time_only_within_its_bound(cli, up_to, ms):
    cli("record", records.saved(HERE, 0, {}, results=(records.result("k", 1, peak_bytes=10_000),)))
    memory = Finding(kind="memory", verdict="slower", reason="memory", old=10_000, new=20_000, limit=1.1)
    judged = records.raced("slower" if up_to == 0.25 else "inconclusive", 1.5, memory, low=1.2)
    given = (Allowance(file="a.toml", reason="why", memory=1.0, up_to=up_to),)
    result = records.result("k", 1.5, peak_bytes=20_000, allowances=given, **judged)
    cli("record", records.saved(HERE, 1, {}, results=(result,)))
    assert (entry().baseline.median_s, entry().baseline.peak_bytes) == (ms / 1000, 20_000)


def test_an_allowed_race_moves_the_baseline_no_further_than_the_bound(cli):
    cli("record", records.saved(HERE, 0, {"k": 1}))
    judged = records.raced("slower", 1.2) | {"new_s": 0.0017}
    result = records.result("k", 1.7, allowances=(Allowance(file="a.toml", reason="why", up_to=0.3),), **judged)
    cli("record", records.saved(HERE, 1, {}, results=(result,)))
    assert entry().baseline.median_s == 0.0013


def test_an_edit_that_main_has_timed_since_explains_nothing(project, scripted, cli, monkeypatch):
    for comment in ("", "# Harmless."):
        project.one(f"gpuperf(work, float(os.environ.get('MS', 1)))  {comment}", "confirm='rerun'").commit()
        project.run()
        cli("record", project.run_file)
    project.git("checkout", "-qb", "flags")
    monkeypatch.setenv("MS", "2")
    assert project.run().only["reason"] == "remeasure"


def test_in_a_fork_the_main_that_others_share_is_upstreams(project):
    shared, own = project.commit(), project.commit()

    def published():
        return Mainline(Repo.around(project.path), None).has_published(own)

    assert published() is None
    project.git("update-ref", "refs/remotes/origin/main", own)
    assert published() is True
    project.git("update-ref", "refs/remotes/upstream/main", shared)
    assert published() is False


@pytest.mark.parametrize(
    ("remote", "tracked", "has_main"),
    [("origin", False, True), ("upstream", False, True), ("company", True, True), ("company", False, False)],
)
def test_a_contributors_main_is_not_main(project, remote, tracked, has_main):
    stale, shared = project.commit(), project.commit()
    project.git("checkout", "-qb", "pr")
    theirs = project.commit()
    project.git("remote", "add", remote, "nowhere")
    project.git("update-ref", f"refs/remotes/{remote}/main", shared)
    project.git("branch", *(("-f", "main", stale) if has_main else ("-D", "main")))
    if tracked:
        project.git("branch", "-u", f"{remote}/main", "main")
    assert Mainline(Repo.around(project.path), None).base == shared
    project.git("remote", "add", "alice", "nowhere")
    project.git("update-ref", "refs/remotes/alice/main", theirs)
    main = Mainline(Repo.around(project.path), None)
    assert (main.base, main.has_published(theirs)) == ((shared, False) if has_main else (None, None))
    assert Mainline(Repo.around(project.path), f"{remote}/main").base == shared
