"""A race that breaks says why, leaves nothing behind (the `repo` fixture checks), and clears no suspect."""

import signal
import subprocess
import sys
import time

import pytest

from tests.project import PLUGINS
from tests.race.conftest import kernel, leftovers

IN_OLD_SIDE = "if 'gpuperf-race-' in __file__: "


def broken_in_the_old_side(repo, statement):
    repo.write("kernel.py", kernel(before=f"import torch, time\ndef trouble():\n    {IN_OLD_SIDE}{statement}"))
    repo.write("test_k.py", "import kernel\ndef test_k(gpuperf): kernel.trouble(); gpuperf(kernel.run)\n")
    repo.commit()
    repo.record()


@pytest.mark.parametrize(
    ("statement", "phrase"),
    [
        ("time.sleep(600)", "did not answer in 3 s"),
        ("os.abort()", "crashed with SIGABRT"),
        ("os._exit(3)", "exited with code 3"),
        ("raise torch.OutOfMemoryError('CUDA out of memory')", "ran out of memory"),
        ("__import__('pytest').skip('no')", "skipped the test"),
    ],
)
def test_a_worker_that_breaks(repo, statement, phrase):
    broken_in_the_old_side(repo, statement)
    options = ["--gpuperf-race-timeout=3s"] if "sleep" in statement else []
    assert repo.run(*options).says(phrase).only["reason"] == "no-race"


def test_a_test_missing_from_the_old_commit(recorded):
    for path in (recorded.baseline, recorded.path / "test_k.py"):
        path.write_text(path.read_text().replace("::test_k", "::test_new").replace("def test_k", "def test_new"))
    assert recorded.run().says("has no such benchmark").only["reason"] == "no-race"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_an_interrupted_race_shows_progress_and_leaves_nothing(repo, tmp_path, stop):
    reached, log = tmp_path / "reached", tmp_path / "log"
    broken_in_the_old_side(repo, f"open({str(reached)!r}, 'w'); time.sleep(600)")
    start = "import signal, pytest; from pytest_gpuperf.session import racing; racing.QUIET_S = 0.1; signal.signal(2, signal.default_int_handler); raise SystemExit(pytest.main())"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-c", start, *PLUGINS, "--gpuperf"], cwd=repo.path, stdout=output, stderr=output
        ) as run,
    ):
        wait_for(lambda: reached.exists() and "gpuperf: racing test_k.py::test_k" in log.read_text())
        assert leftovers()
        run.send_signal(stop)
    assert run.returncode == (2 if stop == signal.SIGINT else -9)
    assert "unchanged" not in log.read_text()
    wait_for(lambda: not leftovers())
