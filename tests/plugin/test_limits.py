import pytest

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.mark.parametrize(
    ("limits", "calls"),
    [
        ("warmup_iters=7", 7),
        ("warmup_iters=1", 1),
        ("warmup_iters=3000", 3000),  # Far beyond the cap on automatic warmup.
        ("warmup_ms=9.5", 11),
        ("warmup_ms=0.1", 2),
        ("warmup_ms=9.5, warmup_iters=4", 4),
        ("warmup_ms=9.5, warmup_iters=400", 11),
        ("warmup_ms=9.5, warmup_iters=0", 11),
        ("warmup_ms=0, warmup_iters=7", 7),
        ("warmup_ms=0, warmup_iters=0", 0),
        ("warmup_ms=0", 0),
        ("warmup_iters=0", 0),
    ],
)
def test_warmup_limits(project, scripted, limits, calls):
    row = project.one(f"gpuperf.measure(work, max_iters=5, {limits})").run().only
    assert row["calls"] == {"warmup": calls, "timed": 5, "other": 2}
    assert scripted.calls == calls + 5 + 2


def test_a_slow_first_call_does_not_use_up_the_duration(project):
    row = project.one("gpuperf.measure(lambda: work(1 if time.calls else 5000), warmup_ms=9.5)").run().only
    assert row["calls"]["warmup"] == 11
    assert max(row["samples_s"]) == pytest.approx(0.001)


def test_automatic_warmup_waits_until_timings_are_steady(project):
    outcome = project.one("gpuperf(lambda: work(max(1, 5 - time.calls / 20)))").run()
    assert outcome.only["calls"]["warmup"] >= 80
    assert (max(outcome.only["samples_s"]), outcome.notes) == (pytest.approx(0.001), set())


def test_automatic_warmup_says_when_its_cap_cut_it_short(project):
    project.one("gpuperf(lambda: work(100 * 0.97**time.calls))").run().says("warmup ended at its 1 s cap")


def test_sampling_stops_once_precise_and_otherwise_at_the_cap(project):
    project.tests("""
        def test_steady(gpuperf): gpuperf.measure(work, max_ms=500)
        def test_noisy(gpuperf): gpuperf.measure(lambda: work(jitter=0.3), max_ms=500)
        def test_slow(gpuperf): gpuperf.measure(work, 300, warmup_iters=1)
        def test_one(gpuperf): gpuperf.measure(work, 300, warmup_iters=1, max_ms=1)
    """)
    spent = {name: sum(row["samples_s"]) for name, row in project.run().results.items()}
    assert spent == pytest.approx({"test_steady": 0.05, "test_noisy": 0.5, "test_slow": 1.5, "test_one": 0.3}, rel=0.03)


@pytest.mark.parametrize("cap", [None, 1, 7, 1000])
def test_short_calls_are_batched_and_every_call_is_counted(project, scripted, cap):
    row = project.one(f"gpuperf.measure(work, 0.0002, warmup_iters=3, max_iters={cap})").run().only
    assert row["median_s"] == pytest.approx(2e-7)
    assert sum(row["calls"].values()) == scripted.calls
    assert row["calls"]["timed"] == cap if cap else row["calls"]["timed"] > 50 * len(row["samples_s"])


def test_the_warmup_pair_comes_from_one_source(project, monkeypatch):
    monkeypatch.setenv("GPUPERF_WARMUP_ITERS", "2")
    assert project.one("gpuperf(work)").run("--gpuperf-warmup-ms=9.5").only["calls"]["warmup"] == 11
    assert project.one("gpuperf(work)", "warmup_iters=40").run("--gpuperf-warmup-ms=9.5").only["calls"]["warmup"] == 40


def test_tunableop_variables_are_the_last_fallback(project, monkeypatch):
    project.one("gpuperf(work)")
    automatic = project.run().only["calls"]["warmup"]
    monkeypatch.setenv("PYTORCH_TUNABLEOP_MAX_WARMUP_DURATION_MS", "0")
    assert project.run().only["calls"]["warmup"] == automatic > 6
    monkeypatch.setenv("PYTORCH_TUNABLEOP_MAX_WARMUP_ITERATIONS", "6")
    assert project.run().says("taken from PYTORCH_TUNABLEOP_MAX_WARMUP_ITERATIONS").only["calls"]["warmup"] == 6
    overridden = project.run("-o", "gpuperf_warmup_ms=9.5")
    assert overridden.only["calls"]["warmup"] == 11
    assert "TUNABLEOP" not in overridden.text
