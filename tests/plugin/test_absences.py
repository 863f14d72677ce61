"""Green means compared: what has no result is named, and can fail the run."""

import pytest

pytestmark = pytest.mark.usefixtures("scripted")
SUITE = "def test_a(gpuperf): gpuperf(work, {})\n{}\ndef test_b(gpuperf): gpuperf.measure(work, name='x')\n"


@pytest.fixture
def shrunk(project):
    project.tests(SUITE.format(1, "") + "def test_deleted(gpuperf): gpuperf(work)").record()
    return project.tests(SUITE.format(1, "@pytest.mark.skip") + "def test_never(gpuperf): pytest.skip()")


@pytest.mark.parametrize(("fail_on", "named"), [("slower", None), ("unmeasured", "test_b"), ("gone", "test_deleted")])
def test_skipped_and_gone(shrunk, fail_on, named):
    outcome = shrunk.run(f"--gpuperf-fail-on={fail_on}", "--gpuperf-markdown=out.md")
    outcome.says("GONE          test_deleted", "1 of 4 judged: 1 unchanged; 2 not measured, 1 gone")
    errors = [line for line in outcome.text.splitlines() if line.startswith("ERROR")]
    assert (outcome.code, [line.rpartition("::")[2] for line in errors]) == ((1, [named]) if named else (0, []))
    assert "| gone | test\\_deleted | was 1.00 ms |" in (shrunk.path / "out.md").read_text().partition("<details>")[0]


def test_a_filtered_run_cannot_say_what_is_gone_and_says_so(shrunk):
    outcome = shrunk.run("-k", "test_a", "--gpuperf-fail-on=gone").says("only a complete run can show")
    assert (outcome.code, outcome.run["gone"]) == (0, [])


def test_a_marker_can_make_its_own_skip_fatal(shrunk):
    shrunk.tests(SUITE.format(1, "@pytest.mark.skip\n@pytest.mark.gpuperf(fail_on='unmeasured')"))
    assert shrunk.run().code == 1


def test_a_note_can_fail_a_test_and_its_row_is_never_folded_away(project, monkeypatch):
    project.tests(SUITE.format(1, "")).record()
    monkeypatch.setattr("torch.__version__", "99.0")
    project.tests(SUITE.format(0.25, "")).run("--gpuperf-markdown=out.md").counts(passed=2)
    text = (project.path / "out.md").read_text()
    assert "<details>" not in text and "Geometric mean of 2 changes: **-50.0%**" in text
    project.run("--gpuperf-fail-on=versions-changed").counts(failed=2)
    project.run("--gpuperf-fail-on=version-changed").refused("did you mean 'versions-changed'")
