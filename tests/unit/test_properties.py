import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_gpuperf import stats
from pytest_gpuperf.gate import offline, ratchet
from pytest_gpuperf.gate.entries import fresh
from pytest_gpuperf.history.files import Folder
from pytest_gpuperf.history.layout import History
from pytest_gpuperf.history.order import Position
from pytest_gpuperf.history.recording import Recording
from pytest_gpuperf.records import Finding, Note, Sources
from pytest_gpuperf.reports.schedule import Schedule
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.store import reading, runs
from pytest_gpuperf.store.baselines import Baselines
from pytest_gpuperf.tbe import TBEConfig
from pytest_gpuperf.timing import limits
from tests.unit import records

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
times = st.floats(1e-3, 1e3)
samples = st.lists(st.floats(0.5e-3, 2e-3), min_size=1, max_size=30)


@seeded
@given(st.none() | st.integers(0, 50), st.none() | st.integers(0, 50))
def test_warmup_ends_at_the_first_limit_in_force(ms, iters):
    rule, calls = limits.Warmup(ms, iters), 0
    while not rule.done:
        rule.add(0.001, calls / 1000)
        calls += 1
    if (ms, iters) == (None, None):
        assert calls > 2 * limits.WINDOW_CALLS
    else:
        assert calls == min(filter(None, (ms and ms + 1, iters)), default=0)


@seeded
@given(st.none() | st.floats(0.01, 300), st.none() | st.integers(1, 500), st.integers(1, 50))
def test_sampling_takes_a_sample_and_keeps_its_caps(max_ms, max_iters, batch):
    rule, taken, calls = limits.Sampling(max_ms, max_iters, 0.05), [], 0
    while not rule.done(taken, calls, calls / 1000):
        assert not taken or calls < (max_ms or 2000)
        calls += min(batch, rule.room(calls))
        taken.append(0.001)
    assert taken and calls <= (max_iters or calls)


@seeded
@given(st.integers(1, 9), st.integers(0, 20), st.integers(-1, 40))
def test_the_schedule_is_a_range(interval, start, span):
    end = -1 if span < 0 else start + span
    schedule = Schedule(Settings(report_interval=interval, report_start=start, report_end=end))
    assert list(filter(schedule.selects, range(99))) == list(range(start, 99 if end < 0 else end + 1, interval))


@seeded
@given(samples, samples, st.floats(0.01, 0.5), st.floats(1, 3))
def test_the_gate_is_monotonic_and_never_fails_within_the_tolerance(old, new, tolerance, slowdown):
    def result(taken, scale=1):
        scaled = tuple(each * scale for each in taken)
        return replace(records.result("k", stats.median(scaled) * 1000), samples_s=scaled, tolerance=tolerance)

    run = records.run(0, {})
    entry = fresh(result(old), run)
    first, second = (offline.judged(entry, result(new, scale), run) for scale in (1, slowdown))
    assert first.verdict != "slower" or (second.verdict == "slower" and first.ratio > 1 + tolerance)
    assert first.verdict != "unchanged" or first.ratio <= (1 + tolerance) * 1.0001
    assert offline.judged(entry, result(old), run).verdict == "unchanged"


@seeded
@given(st.lists(times, min_size=2, max_size=20))
def test_the_ratchet_never_loosens(series):
    entry, baselines = None, []
    for ms in series:
        entry = ratchet.step(entry, records.result("k", ms), records.run(0, {}), "ratchet", lost=True).entry
        baselines.append(entry.baseline.median_s)
    assert baselines == sorted(baselines, reverse=True)


@seeded
@given(
    st.dictionaries(st.text(), times, min_size=1, max_size=5),
    st.text(),
    st.dictionaries(st.text(), st.integers() | st.text() | st.none()),
)
def test_runs_baselines_and_histories_round_trip(tmp_path_factory, named, text, params):
    results = tuple(
        records.result(name, ms, detail=text, params=params, notes=(Note(text, text),), sources=Sources(text, ()))
        for name, ms in named.items()
    )
    findings = (Finding(kind="time", verdict="new", reason="no-baseline", detail=text),)
    results = tuple(replace(result, findings=findings) for result in results)
    run = records.run(1, {}, results=results, subject=text, run_id=text)
    assert runs.from_data(reading.parse(runs.dumps(run), "run"), "run") == run
    recording, entries = Recording(run, Position(run, None), "ratchet"), Baselines.of(None, "")
    recording.into_baselines(entries)
    loaded = Baselines.of(entries.dumps().encode(), "baselines")
    assert (dict(loaded), loaded.dumps()) == (dict(entries), entries.dumps())
    history = History(folder := Folder(tmp_path_factory.mktemp("history")))
    history.put_run(run, recording.summary(recording.into_history(history, entries), run, ()))
    folder.save()
    history = History(Folder(folder.root))
    assert dict(history.snapshot("h100", run.commit)) == dict(entries)
    assert [list(summary.points) for summary in history.runs()] == [[result.id for result in results]]


@seeded
@given(st.lists(st.lists(st.integers(0, 40), max_size=9), min_size=1, max_size=9), st.integers(41, 2**40))
def test_any_batch_gives_a_config_that_round_trips_and_replays(bags, rows):
    indices, offsets = [id for bag in bags for id in bag], [sum(map(len, bags[:end])) for end in range(len(bags) + 1)]
    config = TBEConfig.from_batch(indices, offsets, [rows], [4])
    assert TBEConfig.from_dict(json.loads(json.dumps(config.to_dict()))) == config
    (request,) = config.requests()
    assert TBEConfig.from_batch(request.indices, request.offsets, [rows], [4]).pooling_params.Ls == pytest.approx(
        config.pooling_params.Ls
    )


def test_a_baseline_with_no_mean_gets_one_from_the_next_unchanged_run():
    run = records.run(0, {})
    entry = fresh(records.result("k", 1), run)
    entry = replace(entry, baseline=replace(entry.baseline, mean_s=None))
    assert ratchet.step(entry, records.result("k", 1.02), run, "ratchet", lost=False).entry.baseline.mean_s == 0.001
