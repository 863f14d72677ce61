"""Whatever the plugin writes, it can read."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("scripted")


def test_a_test_that_loads_no_tracked_file(project):
    project.write(".gitignore", "test_k.py\npytest.ini")
    project.one("gpuperf(work)").commit()
    project.record()
    assert "files" not in project.entries["test_k"]["anchor"]["sources"]  # As the first release wrote it, too.
    assert project.run().only["verdict"] == "unchanged"


@pytest.mark.parametrize(
    "body",
    [
        "gpuperf(work); benchmark(work)",
        "benchmark(work); gpuperf(work); gpuperf.measure(work, name='2')",
        "gpuperf.measure(work, budget='1e9s', tolerance='1e40%', memory_tolerance='1e40%', flops=1e300, nbytes=1e300)",
        "benchmark(work); benchmark.extra_info['deep'] = json.loads('[' * 99 + ']' * 99)",
        "gpuperf.measure(work, name='\\udcff')",
    ],
)
def test_odd_results(project, cli, tmp_path, body):
    outcome = project.tests(f"import json\ndef test_k(gpuperf, benchmark): {body}").record(
        f"--gpuperf-report-dir={tmp_path}/r"
    )
    assert len(project.entries) == len(outcome.run["results"]) == body.count("(work")
    cli("record", project.run_file, f"--history={tmp_path}/h")
    cli("validate", project.run_file, project.baseline, tmp_path)


def test_a_commit_from_before_1970(project, cli, tmp_path):
    run = project.one("gpuperf(work)").run().run
    project.run_file.write_text(json.dumps({**run, "committed": "1969-01-01T00:00:00+00:00"}))
    cli("record", project.run_file, f"--history={tmp_path}")
    cli("validate", tmp_path)


def test_the_job_summary_is_appended_to_whatever_it_holds(project, tmp_path, monkeypatch):
    (summary := tmp_path / "summary.md").write_bytes(b"caf\xe9\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    assert project.one("gpuperf(work)").run(f"--gpuperf-markdown={summary}").code == 0
    assert summary.read_bytes().startswith(b"caf\xe9\n\n### gpuperf")
