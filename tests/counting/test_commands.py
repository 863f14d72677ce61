"""Commands that meet both the times and the counts of a folder of baselines."""

import json
import threading

from pytest_gpuperf.cli import main
from pytest_gpuperf.store import baselines
from pytest_gpuperf.store.location import Location

PLAIN, WAITING = "return x @ x", "float(x[0, 0])\nreturn x @ x"
OPTIONAL = (
    "import os, pytest\nif os.path.exists('off'): pytest.importorskip('absent')\ndef test_o(gpuperf): gpuperf(int)"
)
QUICK = "--gpuperf-max-iters=5"


def test_prune_keeps_a_skipped_module_that_the_runs_own_baselines_lack(kernel, cli):
    project = kernel.project
    project.write("test_optional.py", OPTIONAL)
    kernel.record(PLAIN)
    recorded = project.counts_file.read_text()
    project.write("off", "")
    project.run(QUICK)
    assert "0 benchmarks removed" in cli("prune", project.run_file)
    assert project.counts_file.read_text() == recorded


def test_compare_with_a_file_of_times_judges_the_counts_beside_it(kernel, cli):
    project = kernel.write(PLAIN)
    project.record(QUICK)
    kernel.write(WAITING).run(QUICK, "--gpuperf-confirm=off")
    assert "waits for the host 0 -> 1" in cli("compare", project.baseline, project.run_file, code=1)


def test_accept_waits_for_an_update_of_the_counts(kernel):
    project = kernel.project
    kernel.change(PLAIN, WAITING)
    accept = threading.Thread(target=main, args=(["accept", "--reason=Needed", str(project.run_file)],))
    with baselines.editing(Location(project.path / "baselines"), "counts-cpu") as stored:
        accept.start()
        accept.join(0.5)
        stored["test_k.py::test_other"] = stored["test_k.py::test_k"]
    accept.join()
    entries = json.loads(project.counts_file.read_text())["entries"]
    assert [each["baseline"]["work"]["counts"].get("waits") for each in entries.values()] == [1, None]


def test_a_timed_run_with_a_time_missing_is_refused(kernel, cli):
    project = kernel.write(PLAIN)
    project.run(QUICK)
    data = json.loads(project.run_file.read_text())
    data["results"][0]["median_s"] = None
    project.run_file.write_text(json.dumps(data))
    assert "neither a time nor counts for test_k.py::test_k" in cli(
        "accept", "--reason=Needed", project.run_file, code=2
    )
