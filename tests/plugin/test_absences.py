"""Green means compared: what has no result is named, and can fail the run."""

import pytest

from pytest_gpuperf.provenance.distributions import Distributions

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
    project.run("--gpuperf-fail-on=environment-changed").counts(failed=2)
    project.run("--gpuperf-fail-on=environment-change").refused("did you mean 'environment-changed'")


CASES = "import shapes\n@pytest.mark.parametrize('n', shapes.ALL)\ndef test_k(gpuperf, n): gpuperf(work)\n"


@pytest.fixture
def on_main(project, cli):
    """Commits shapes.py to main and records it. Returns how a branch that edits only the README then fares."""

    def land(shapes, *, gate=True):
        project.write("shapes.py", f"import os, pytest\n{shapes}")
        project.commit()
        project.run("-ogpuperf_confirm=off")
        cli("record", project.run_file)
        project.commit("Record")
        if gate:
            project.git("checkout", "-qB", "docs")
            outcome = project.run("--gpuperf-fail-on=gone,unmeasured", "-ogpuperf_confirm=off")
            project.git("checkout", "-q", "main")
            return outcome

    project.tests(CASES)
    return land


@pytest.mark.parametrize("shapes", ["[1]", "[1, pytest.param(2, marks=pytest.mark.skip)]"])
def test_a_branch_inherits_what_main_has_dropped_or_skipped_in_any_file(on_main, shapes):
    on_main("ALL = [1, 2]", gate=False)
    assert on_main(f"ALL = {shapes}").says("main since").code == 0


def test_a_later_edit_is_not_taken_for_the_cause_of_an_absence(on_main, project, monkeypatch):
    shapes = "ALL = [1] if 'LOST' in os.environ else [1, 2]"
    on_main(shapes, gate=False)
    monkeypatch.setenv("LOST", "")
    on_main(shapes, gate=False)
    project.tests(CASES + "# Unrelated.")
    assert on_main(shapes).says("left the suite: test_k.py::test_k[2]").code == 1


@pytest.mark.parametrize("lost", ["triton", "some-kernels"])
def test_nor_is_an_edit_that_comes_as_the_runner_loses_a_distribution(on_main, monkeypatch, lost):
    def has(installed):
        triton = (lost, "3") if installed and lost == "triton" else None
        monkeypatch.setattr(Distributions, "of_module", lambda self, name: triton)
        monkeypatch.setattr(Distributions, "loaded", lambda *_: {lost: "3"} if installed and not triton else {})

    has(True)
    on_main("ALL = [1, 2]", gate=False)
    has(False)
    assert on_main("ALL = [1]").says(f"no longer installed: {lost}").code == 1


@pytest.mark.parametrize(("edited", "code"), [("other.py", 0), ("shapes.py", 1), ("conftest.py", 1)])
def test_a_branch_that_leaves_a_test_alone_inherits_a_removal_that_is_not_recorded_yet(on_main, project, edited, code):
    on_main("ALL = [1, 2]", gate=False)
    project.write("shapes.py", "ALL = [1]")
    project.commit()
    project.git("checkout", "-qb", "branch")
    project.write(edited, "ALL = [1]  # Edited.")
    assert project.run("--gpuperf-fail-on=gone", "-ogpuperf_confirm=off").code == code
