import shutil

import pytest

from tests.project import CHECKOUT


@pytest.mark.long
def test_the_example_suite_runs_on_the_simulated_device(project):
    shutil.copytree(CHECKOUT / "tests/kernels", project.path / "kernels")
    args = ("-p", "tests.sim.plugin", "--gpuperf-max-iters=10", "--gpuperf-warmup-iters=2", "-k", "not triton")
    project.record(*args, fresh=True).counts(passed=17)
    outcome = project.run(*args, "--gpuperf-strict", fresh=True)
    assert list(outcome.verdicts.values()) == ["unchanged"] * 33, outcome.text
