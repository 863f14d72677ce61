"""A race that breaks says why, leaves nothing behind (the `repo` fixture checks), and clears nothing."""

import itertools
import pickle
import signal
import subprocess
import sys
import time

import pytest

from pytest_gpuperf import clock
from pytest_gpuperf.lab import process, protocol
from tests.lab.conftest import CONFTEST, LEVEL, TEST, judged, kernel, leftovers, touch
from tests.project import PLUGINS

IN_OLD_SIDE = "if 'gpuperf-race-' in __file__: "
ANOTHER_COMMIT = "a race needs a commit in which this test runs"


def broken_in_the_old_side(repo, statement):
    repo.write("kernel.py", kernel(before=f"import torch, time\ndef trouble():\n    {IN_OLD_SIDE}{statement}"))
    repo.write("test_k.py", "import kernel\ndef test_k(gpuperf): kernel.trouble(); gpuperf(kernel.run)\n")
    repo.commit()
    repo.record()
    touch(repo)


@pytest.mark.parametrize(
    ("statement", "phrase", "advice"),
    [
        ("open(os.environ['HUNG'], 'w'); time.sleep(600)", "did not answer in 120 s", "raise race_timeout"),
        ("os.abort()", "crashed with SIGABRT", ANOTHER_COMMIT),
        ("os._exit(3)", "exited with code 3", ANOTHER_COMMIT),
        ("raise torch.OutOfMemoryError('CUDA out of memory')", "ran out of memory", "needs room"),
        ("__import__('pytest').skip('no')", "skipped the test", ANOTHER_COMMIT),
    ],
)
def test_a_helper_that_breaks(repo, tmp_path, monkeypatch, statement, phrase, advice):
    broken_in_the_old_side(repo, statement)
    monkeypatch.setenv("HUNG", str(tmp_path / "hung"))
    if "sleep" in statement:  # The wait ends once the helper hangs, however long it took to get there.
        leaps = itertools.count(1000, 1000)
        monkeypatch.setattr(clock, "real_now", lambda: next(leaps) if (tmp_path / "hung").exists() else 0)
    assert "no-race" in repo.run("--gpuperf-confirm-budget=100000s").says(phrase, advice).notes


def test_a_slowdown_fails_when_the_old_side_is_broken(repo):
    broken_in_the_old_side(repo, "raise ImportError('no such name')")
    (path := repo.path / "kernel.py").write_text(path.read_text().replace("work(1,", "work(1.3,"))
    repo.run().counts(failed=1).says("raised ImportError: no such name", ANOTHER_COMMIT)


def test_a_helper_lets_go_of_a_test_that_ran_out_of_memory(repo):
    repo.write(
        "test_k.py",
        """
        import kernel, os, torch, weakref
        held = weakref.WeakSet()
        def test_large(gpuperf):
            held.add(x := torch.nn.ReLU())
            if "gpuperf-race-" in os.getcwd(): raise torch.OutOfMemoryError("CUDA out of memory")
            gpuperf(kernel.run)
        def test_after(gpuperf):
            assert not (held and "gpuperf-race-" in os.getcwd())
            gpuperf(kernel.run)
        """,
    )
    repo.commit()
    touch(repo)
    assert [judged(row) for row in repo.run("--gpuperf-against=HEAD").results.values()] == [
        ("inconclusive", "not-confirmed"),
        LEVEL,
    ]


def test_helpers_start_without_a_fork_server_that_has_died(recorded, monkeypatch):
    spawn = process.spawn
    monkeypatch.setattr(
        process, "spawn", lambda name, *args, **how: spawn(name.replace("forking", "gone"), *args, **how)
    )
    assert judged(recorded.run().only) == LEVEL


def test_a_test_missing_from_the_old_commit(recorded):
    for path in (recorded.baseline, recorded.path / "test_k.py"):
        path.write_text(path.read_text().replace("::test_k", "::test_new").replace("def test_k", "def test_new"))
    assert "no-race" in recorded.run().says("has no such benchmark", "gpuperf mv").notes


def test_gits_own_refusal_reaches_the_user(recorded, cli, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "git-failed" in recorded.run().says("safe.directory").notes
    assert recorded.run("--gpuperf-against=HEAD").says("safe.directory").code == 4
    recorded.run()
    assert "safe.directory" in cli("record", recorded.run_file)


@pytest.mark.parametrize("fault", ["filter", "object"])
def test_a_failed_export_gives_gits_reason(recorded, fault):
    if fault == "filter":
        recorded.write(".git/info/attributes", "* filter=large")
        for key, value in {"smudge": "echo quota exceeded >&2; false", "clean": "cat", "required": "true"}.items():
            recorded.git("config", f"filter.large.{key}", value)
    else:
        blob = recorded.git("rev-parse", "HEAD:kernel.py")
        (recorded.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    outcome = recorded.run().says("could not be exported", "quota exceeded" if fault == "filter" else "kernel.py")
    assert "no-race" in outcome.notes


def test_helpers_are_told_the_projects_options_and_no_secret(repo, monkeypatch):
    sent, send = [], protocol.send
    monkeypatch.setattr(
        protocol, "send", lambda pipe, message: (sent.append(pickle.dumps(message)), send(pipe, message))
    )
    repo.write(
        "conftest.py", CONFTEST + "    def pytest_addoption(parser): parser.addoption('--ms', type=int, default=1)"
    )
    repo.write(
        "test_k.py", "import kernel\ndef test_k(gpuperf, pytestconfig): gpuperf(kernel.work, pytestconfig.option.ms)"
    )
    repo.commit()
    touch(repo)
    secrets = (
        "--gpuperf-baselines=https://s3cret@host/h",
        "-ogpuperf_baselines=s3cret",
        "--gpuperf-report-dir=memory://s3cret",
    )
    assert repo.run("--gpuperf-against=HEAD", "--ms=3", "--junitxml=s3cret", *secrets).only["old_s"] == 0.003
    assert sent and b"s3cret" not in b"".join(sent)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
@pytest.mark.long
def test_an_interrupted_race_shows_progress_and_leaves_nothing(repo, tmp_path, stop):
    reached, log = tmp_path / "reached", tmp_path / "log"
    broken_in_the_old_side(repo, f"open({str(reached)!r}, 'w'); time.sleep(600)")
    start = "import signal, pytest; from pytest_gpuperf.session import progress; progress.QUIET_S = 0.1; signal.signal(2, signal.default_int_handler); raise SystemExit(pytest.main())"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-c", start, *PLUGINS, "--gpuperf"], cwd=repo.path, stdout=output, stderr=output
        ) as run,
    ):
        wait_for(lambda: reached.exists() and "gpuperf: confirming test_k.py::test_k" in log.read_text())
        assert leftovers()
        run.send_signal(stop)
    assert run.returncode == (2 if stop == signal.SIGINT else -9)
    assert "unchanged" not in log.read_text()
    wait_for(lambda: not leftovers())


def test_what_the_old_side_raises_is_in_a_log_alone(repo, tmp_path):
    broken_in_the_old_side(repo, "raise ValueError('wrong password' + ' swordfish'.upper())")
    outcome = repo.run().says("raised ValueError at kernel.py:5")
    (log,) = tmp_path.glob("cache/pytest-gpuperf/logs/*")
    assert ("SWORDFISH" in log.read_text(), str(log) in outcome.text) == (True, True)
    assert "SWORDFISH" not in outcome.text + repo.run_file.read_text()


def test_old_code_that_raises_in_the_middle_of_a_later_race_is_named(repo):
    repo.write("kernel.py", kernel() + "\ndef later(calls): run(); calls.append(1); assert len(calls) < 9, 'worn out'")
    later = "def test_later(gpuperf): gpuperf.measure(kernel.later, [], warmup_iters=1, max_iters=3)"
    repo.write("test_k.py", TEST.format(module="kernel") + later)
    repo.commit()
    repo.write("kernel.py", kernel() + "\ndef later(calls): run()")
    rows = repo.run("--gpuperf-against=HEAD").counts(passed=2).results
    assert "raised AssertionError at kernel.py" in rows["test_later"]["detail"]
