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


def test_coverage_sees_the_first_call_and_what_follows_and_no_sample(project):
    project.write("kern.py", "import sys\ntraced = []\ndef run():\n    traced.append(sys.gettrace() is not None)\n")
    project.tests(
        """
        import kern
        def test_k(gpuperf):
            calls = gpuperf.measure(kern.run, max_iters=3, warmup_iters=2).calls
            assert kern.traced[:5] == [True, False, False, False, False] and calls.timed == 3
        """
    )
    outcome = project.run("-p", "pytest_cov", "--cov=.", "--cov-fail-under=100", "-W", "error", fresh=True)
    assert (outcome.code, outcome.notes & {"tracer"}) == (0, set()), outcome.text


def test_a_profiler_that_stays_on_records_nothing(project):
    project.one("import cProfile; cProfile.Profile().runcall(gpuperf, work)")
    assert "tracer" in project.run("--gpuperf-update").notes
    assert not list(project.path.glob("baselines/*.json"))


def test_a_test_whose_reports_come_from_a_child(project, slowed):
    """As under pytest-forked, which does not run on this pytest."""
    project.write(
        "conftest.py",
        """
        import os, pickle
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item):
            if not (pid := os.fork()):
                with open("reports", "wb") as file: pickle.dump(runtestprotocol(item, log=False), file)
                os._exit(0)
            os.waitpid(pid, 0)
            with open("reports", "rb") as file: [item.ihook.pytest_runtest_logreport(report=each) for each in pickle.load(file)]
            return True
        """,
    )
    outcome = slowed().run()
    assert (outcome.code, outcome.verdicts) == (1, {"test_a": "unchanged", "test_b": "slower"})


def test_a_forked_test_can_use_threads_after_another_was_measured(project):
    project.tests(
        """
        import signal
        def test_first(gpuperf): torch.set_num_threads(2); torch.ones(10**6).sum(); gpuperf(work)
        def test_forked():
            if not (pid := os.fork()):
                signal.alarm(60)
                os._exit(int(torch.ones(10**6).sum() != 10**6))
            assert os.waitpid(pid, 0)[1] == 0
        """
    )
    project.run(fresh=True).counts(passed=2)


def test_copies_of_the_benchmark_fixture_keep_their_names(project):
    project.tests(
        """
        import copy
        def test_pair(benchmark):
            for label in ("small", "large"):
                twin = copy.copy(benchmark)
                twin.name, twin.fullname = f"{twin.name}::{label}", f"{twin.fullname}::{label}"
                twin(work)
        def test_named(benchmark):
            for label in ("small", "large"):
                twin = copy.copy(benchmark)
                twin.name = label
                twin(work)
        """
    )
    names = ["test_pair::small", "test_pair::large", "test_named::small", "test_named::large"]
    assert list(project.run().results) == names
