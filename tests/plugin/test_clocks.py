"""Tests that stop the clock, on real time."""

import pytest

FREEZE = """
    import sys, time
    def freeze(monkeypatch):
        real = [time.perf_counter, time.monotonic, time.process_time, time.thread_time]
        for module in [each for name, each in sys.modules.items() if not name.startswith("_pytest")]:
            for name, value in list(getattr(module, "__dict__", {}).items()):
                if any(value is clock for clock in real):
                    monkeypatch.setattr(module, name, lambda: 1000.0)
    def nap(calls=[]):
        calls.append(1)
        assert len(calls) < 2000, "endless"
        time.sleep(0.002)
"""


@pytest.mark.parametrize("fixture", ["gpuperf", "benchmark"])
def test_a_frozen_clock_is_not_ours(project, fixture):
    project.tests(FREEZE + f"    def test_k({fixture}, monkeypatch): freeze(monkeypatch); {fixture}(nap)")
    row = project.run(fresh=True).counts(passed=1).only
    assert (row["method"], row["median_s"] >= 0.002) == ("wall", True)


def test_a_clock_that_was_frozen_before_we_came_is_refused(project, monkeypatch):
    monkeypatch.setattr("pytest_gpuperf.clock.now", lambda: 1000.0)
    project.one("gpuperf(work)").run().refused("the clock was frozen")
