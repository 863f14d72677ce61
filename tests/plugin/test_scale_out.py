import itertools
import json
import re

import pytest

from tests import forked
from tests.lab.conftest import CONFTEST
from tests.project import PLUGINS

XDIST = ("-p", "xdist", "-n2")
LOGGED = """
    import time as real
    def logged(kind):
        began = real.time()
        while real.time() < began + 0.02: pass
        with open("log", "a") as log: print(kind, os.getpid(), began, real.time(), file=log)
    @pytest.mark.parametrize("n", range(6))
    def test_k(gpuperf, n):
        logged("fixture")
        gpuperf.measure(logged, "timed", warmup_iters=1, max_iters=3)
"""


def check_turns(project):
    rows = [line.split() for line in (project.path / "log").read_text().splitlines()]
    assert len({pid for _, pid, _, _ in rows}) == 2
    for a, b in itertools.permutations(rows, 2):
        assert a[0] != "timed" or float(a[3]) <= float(b[2]) or float(b[3]) <= float(a[2])


@pytest.mark.long
def test_workers_give_the_same_verdicts_and_files_and_a_crash_loses_one_test(project):
    project.write("conftest.py", CONFTEST)
    project.tests("""
        @pytest.mark.xdist_group("g")
        @pytest.mark.parametrize("ms", [3, 1, 2])
        def test_k(gpuperf, ms):
            if os.environ.get("CRASH") and ms == 3: os._exit(1)
            gpuperf(work, ms)
        def test_adopted(benchmark): benchmark(work)
        @pytest.mark.skip
        def test_skipped(gpuperf): pass
    """)

    def stored():  # This process has loaded more distributions than a worker.
        return re.sub(r'(?s)"distributions": ({.*?\n},\n|"\w+")', "", project.baseline.read_text())

    plain, text = project.record("-p", "xdist"), stored()
    project.baseline.unlink()
    spread = project.record(*XDIST, "--dist=loadgroup").counts(passed=4, skipped=1)
    assert stored() == text
    assert [(row["id"], row["median_s"]) for row in spread.run["results"]] == [
        (row["id"], row["median_s"]) for row in plain.run["results"]
    ]
    assert (spread.run["unmeasured"], spread.run["complete"]) == (plain.run["unmeasured"], True)
    project.pytester._monkeypatch.setenv("CRASH", "1")
    crashed = project.run(*XDIST).counts(passed=3, failed=1, skipped=1).says("its worker crashed")
    assert list(crashed.verdicts.values()) == ["unchanged"] * 3


@pytest.mark.long
def test_workers_take_turns_on_the_cpu_and_a_suites_own_lock_is_no_deadlock(project):
    project.tests(
        LOGGED
        + """
    import filelock
    def test_locked(gpuperf):
        with filelock.FileLock("gpu.lock", timeout=60):
            real.sleep(0.5)
            gpuperf.measure(abs, 1, max_iters=1)
    """
    ).run(*XDIST, "--dist=each").counts(passed=14)
    check_turns(project)


def test_separate_runs_take_turns(project):
    project.tests(LOGGED)
    project.write(
        "conftest.py",
        """
        import glob, os, time
        def pytest_collection_finish():
            open(f"ready-{os.getpid()}", "w").close()
            while len(glob.glob("ready-*")) < 2: time.sleep(0.01)
    """,
    )
    runs = [forked.pytest([*PLUGINS, "--gpuperf"], project.path / f"out{n}") for n in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    check_turns(project)


def test_a_test_may_start_a_run_of_its_own(project, scripted):
    project.write("inner/inner.py", "from tests.scripted import work\ndef test_i(gpuperf): gpuperf(work)")
    project.tests(f"def test_k(): assert pytest.main([*{PLUGINS}, '--gpuperf', 'inner/inner.py']) == 0").run().counts(
        passed=1
    )


@pytest.mark.long
def test_workers_spread_over_the_cards(project, monkeypatch):
    monkeypatch.setenv("SIM_CARDS", "2")
    project.tests("""
        def test_k(gpuperf, gpuperf_device, worker_id):
            assert gpuperf_device.index == torch.cuda.current_device() == int(worker_id[2:])
            gpuperf(sim.machine().kernel, 100)
    """)
    project.run("-p", "tests.sim.plugin", *XDIST, "--dist=each", fresh=True).counts(passed=2)


def test_bad_input_is_a_short_error_under_xdist(project):
    project.one("gpuperf(work)").run("-p", "xdist", "-n1", "--gpuperf-kernel=nope").refused("matches no kernel")


def test_shards_merge_into_one_run(project, scripted, cli):
    project.tests("@pytest.mark.parametrize('ms', [1, 2])\ndef test_k(gpuperf, ms): gpuperf(work, ms)").commit()
    for ms in "12":
        project.pytest("--gpuperf", f"--gpuperf-json={ms}.json", "--gpuperf-run-prefix=ci", f"test_k.py::test_k[{ms}]")
    assert "0 of 2 judged: 2 new" in cli("merge", "1.json", "2.json", "1.json", "-o", "all.json")
    merged = json.loads((project.path / "all.json").read_text())
    assert merged["run_id"].startswith("ci-") and not merged["complete"]
    project.pytest("--gpuperf", "--gpuperf-json=again.json")
    assert "both measured" in cli("merge", "1.json", "again.json", "-o", "x.json", code=2)
    project.commit()
    project.pytest("--gpuperf", "--gpuperf-json=later.json")
    assert "has commit" in cli("merge", "1.json", "later.json", "-o", "x.json", code=2)
