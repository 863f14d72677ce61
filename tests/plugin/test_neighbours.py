"""Other plugins and settings that real suites run with."""

import pytest

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.fixture
def slowed(project):
    source = "def test_a(gpuperf): gpuperf(work, 1)\n{}\ndef test_b(gpuperf): gpuperf(work, {})\n"
    project.tests(source.format("", 1)).record()
    return lambda marker="": project.tests(source.format(marker, 2))


@pytest.mark.parametrize(
    "args",
    [
        "-W error --strict-markers --strict-config",
        "-p no:cacheprovider",
        "-p random_order --random-order",
        "-p rerunfailures --reruns=2",
        "-p no:terminal",
    ],
)
def test_the_verdicts_stay_the_same(slowed, args, monkeypatch):
    if pytest.version_tuple[0] < 9:  # An inner run warns that the outer one imported the plugin without rewriting it.
        monkeypatch.setattr("pytest_gpuperf.plugin.__doc__", "PYTEST_DONT_REWRITE")
    outcome = slowed().run(*args.split())
    assert (outcome.code, outcome.verdicts) == (1, {"test_a": "unchanged", "test_b": "slower"})
    assert outcome.results["test_b"]["attempt"] == (3 if "reruns" in args else 1)


def test_without_pytest_benchmark(slowed):
    slowed().pytester.runpytest_inprocess(
        "-p", "pytest_gpuperf.plugin", "-p", "no:benchmark", "--gpuperf"
    ).assert_outcomes(passed=1, failed=1)


def test_xfail(slowed):
    assert slowed("@pytest.mark.xfail(strict=True)").run().counts(passed=1, xfailed=1).verdicts["test_b"] == "slower"


def test_from_a_subfolder(slowed, monkeypatch, cli):
    project = slowed()
    (project.path / "sub").mkdir()
    monkeypatch.chdir(project.path / "sub")
    project.run("..").counts(passed=1, failed=1)
    cli("accept", "--reason=intended")
    project.run("..").counts(passed=2)
    assert not (project.path / "sub/baselines").exists()


def test_coverage_is_said_to_distort(project):
    project.one("gpuperf.measure(sum, [1], max_iters=2, warmup_iters=1)")
    project.run("-p", "pytest_cov", "--cov=.", "-W", "error", fresh=True).counts(passed=1).says("distorts host timings")
