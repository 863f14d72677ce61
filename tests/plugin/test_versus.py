import pytest

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.mark.parametrize(("ms", "reason", "code"), [(0.5, "speedup", 0), (0.8, "speedup", 1), (1 / 1.5, "noisy", 0)])
def test_versus_gates_on_the_ratio_without_a_baseline(project, ms, reason, code):
    wobble = "(1.1 if time.now * 7 % 1 < 0.5 else 0.9)"
    project.one(
        f"gpuperf.measure(lambda: work({ms} * {wobble if reason == 'noisy' else 1}), versus=work, min_speedup=1.5)"
    )
    outcome = project.run("--gpuperf-fail-on=slower").says("as fast as versus", "needs 1.5x")
    assert (outcome.only["reason"], outcome.code) == (reason, code)


def test_both_get_the_arguments_and_nothing_is_recorded(project):
    project.one("gpuperf.measure(work, 1, versus=lambda ms: work(3 * ms), min_speedup=2)")
    assert project.record().only["ratio"] == pytest.approx(1 / 3, rel=1e-3)
    assert not list(project.path.glob("baselines/*"))


def test_on_the_simulated_gpu(project, gpu):
    project.one(
        "m = sim.machine(); gpuperf.measure(lambda: m.kernel(200), versus=lambda: m.kernel(250), min_speedup=1.5)"
    )
    assert project.run().counts(failed=1).says("1.2").only["method"] == "events"


def test_min_speedup_alone_is_refused(project):
    project.one("gpuperf.measure(work, min_speedup=2)").run().counts(failed=1).says("min_speedup needs versus=")
