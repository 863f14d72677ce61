"""What a machine with no CUDA build says of a target, and handing over from one stage to the next."""

import pytest

TESTS = """
def test_same(gpuperf): gpuperf(torch.sin, torch.ones(8))
def test_two(gpuperf):
    gpuperf(torch.sin, torch.ones(8))
    gpuperf.measure(lambda: [torch.ones(8) for _ in range(int(os.environ.get("TIMES", 1)))], name="a::b")
def test_other(): pass
"""


@pytest.mark.parametrize(
    ("name", "said"),
    [("H200", "needs a CUDA build of torch"), ("h20", "did you mean 'h200'"), ("", "choose from a100")],
)
def test_a_target_that_cannot_be_had(project, name, said):
    project.one("gpuperf(work)").pytest(f"--gpuperf-target={name}", fresh=True).refused(said)


def test_another_system(project, monkeypatch):
    from pytest_gpuperf.devices.targets import build
    from pytest_gpuperf.errors import GpuperfError

    monkeypatch.setattr(build, "sys", type("sys", (), {"platform": "darwin"}))
    with pytest.raises(GpuperfError, match="needs Linux"):
        build.folder_for("h200")


def test_the_next_stage_runs_what_is_unsettled(project, monkeypatch):
    project.tests(TESTS).commit()
    project.count("--gpuperf-update")
    project.pytest("--gpuperf-count", "--gpuperf-json=clear.json")
    nothing = project.count("--gpuperf-unsettled=clear.json", "--gpuperf-strict").says("has settled 2 of 2")
    assert (nothing.code, nothing.results) == (0, {})
    monkeypatch.setenv("TIMES", "2")
    project.pytest("--gpuperf-count", "--gpuperf-json=counts.json")
    assert set(project.count("--gpuperf-unsettled=counts.json").results) == {"test_two", "test_two::a::b"}
    project.commit()
    project.run("--gpuperf-unsettled=counts.json").refused("counts.json is of commit")
    project.run("--gpuperf-unsettled=missing.json").refused("missing.json")
