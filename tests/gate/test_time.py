"""The verdict on time, for each thing that the witnesses can say."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpuperf.gate.case import Lab
from pytest_gpuperf.gate.rounds import Round
from pytest_gpuperf.notes import NOT_JUDGED
from tests.gate.cases import (
    STEADY,
    UNTOUCHED,
    UPGRADED,
    WALL,
    Script,
    case,
    entry,
    gpu_case,
    judge,
    on_gpu,
    reading,
    rounds,
)

STEADY_ENTRY = {"entry": entry(STEADY)}
OF_RANKS = replace(entry(cpu_share=0.0), workload=replace(WALL, world_size=2))
OTHER_FILE = {"same_files": True}
EVERY_THIRD = [Round([1e-3] * 3, [1e-3, 1e-3, 1e-2])] * 12

# fmt: off
TABLE = {
    "steady, and within the tolerance": (case(**STEADY_ENTRY), reading(1.02, STEADY), {}, "unchanged stored"),
    "nothing changed": (case(**UNTOUCHED), reading(1.04), {}, "unchanged stored"),
    "nothing changed, and one pass was disturbed": (case(**UNTOUCHED), reading(1.8), {"later": reading(1)}, "unchanged stored"),
    "nothing changed, and it reads slow": (case(**UNTOUCHED), reading(1.2), {}, "inconclusive noisy"),
    "nothing changed, and it reads quick": (case(**UNTOUCHED), reading(0.8), {}, "inconclusive noisy"),
    "nothing changed, and it is far slower": (case(**UNTOUCHED), reading(2), {}, "slower remeasure"),
    "nothing changed, on a machine half as quick": (case(**UNTOUCHED), reading(2, python=2), {}, "inconclusive noisy"),
    "nothing changed, and a steady kernel has a neighbour": (case(**STEADY_ENTRY, **UNTOUCHED), reading(1.5, STEADY, python=1.5), {}, "inconclusive noisy"),
    "nothing changed, and a steady function is as slow whatever the probes read": (case(**STEADY_ENTRY, **UNTOUCHED), reading(1.2, STEADY), {"fresh": [reading(1.2, STEADY, python=1.3)]}, "slower remeasure"),
    "nothing changed, and one fresh process is quick": (case(**UNTOUCHED), reading(1.8), {"fresh": [reading(1.8), reading(1)]}, "inconclusive environment"),
    "nothing changed, and ranks wait longer": (case(entry=OF_RANKS, workload=OF_RANKS.workload, **UNTOUCHED), replace(reading(1.8), cpu_share=0.0), {"fresh": []}, "inconclusive noisy"),
    "nothing changed, and it is slow only here": (case(**UNTOUCHED), reading(3), {"fresh": [reading(1)]}, "inconclusive environment"),
    "a file that it was not seen to read": (case(**OTHER_FILE), reading(1.35), {"race": [1.35]}, "slower race"),
    "a level race": (case(), reading(1.1), {"race": [1.0]}, "unchanged race"),
    "a level race on a slow machine": (case(), reading(1.7, python=1.7), {"race": [1.0]}, "unchanged race"),
    "a lost race, against a baseline from a slow minute": (case(), reading(0.7), {"race": [1.1]}, "slower race"),
    "a won race": (case(), reading(0.8), {"race": [0.8]}, "faster race"),
    "a gain of very different sizes": (case(), reading(0.85), {"race": [0.85, 0.85, 0.3]}, "faster race"),
    "a gain, and one disturbed pair": (case(), reading(0.9), {"race": [0.9, 1.3, 0.91, 0.89, 0.9, 0.92]}, "faster race"),
    "a gain that the first pair hides": (case(entry=None, against="c", is_named=True), reading(1), {"race": [1.0, 0.9, 0.91, 0.89, 0.9, 0.9]}, "faster race"),
    "a named commit, and pairs that leave much open": (case(entry=None, against="c", is_named=True), reading(1), {"race": [0.85, 1.15, 1.0, 0.88, 1.12, 1.0]}, "inconclusive noisy"),
    "pairs that disagree": (case(), reading(1), {"race": [1.3, 0.9]}, "inconclusive noisy"),
    "every third call, in a race": (case(), reading(1), {"race": [EVERY_THIRD]}, "slower race"),
    "every third call, with no race": (case(), reading(1, mean_ms=4), {}, "slower remeasure"),
    "every third call of a steady function": (case(**STEADY_ENTRY), reading(1, STEADY, mean_ms=4), {}, "slower remeasure"),
    "a quicker median and a slower mean": (case(), reading(0.7, mean_ms=1.14), {}, "slower remeasure"),
    "one lucky pair": (case(), reading(1.45), {"race": [1.0, 1.45, 1.45, 1.45, 1.45, 1.45]}, "slower remeasure"),
    "a level race that leaves 35% unexplained": (case(), reading(1.35), {"race": [1.0]}, "inconclusive environment"),
    "a level race in which both sides are far slower": (case(), reading(2), {"race": [1.0]}, "slower remeasure"),
    "an edit that slows only the test run": (case(), reading(3), {"race": [1.0], "fresh": [reading(1)]}, "slower remeasure"),
    "no race, and every process reads over": (case(), reading(1.1), {}, "slower remeasure"),
    "no race, and one process reads level": (case(), reading(1.2), {"fresh": [reading(1.2), reading(1)]}, "unchanged remeasure"),
    "no race, and the probes are as slow": (case(), reading(1.4, python=1.4), {}, "slower remeasure"),
    "no race, on a quicker machine": (case(), reading(1, python=0.7), {}, "inconclusive environment"),
    "no other process, and every pass is well over": (case(), reading(1.3), {"fresh": []}, "slower remeasure"),
    "no other process, and every pass is just over": (case(), reading(1.1), {"fresh": []}, "inconclusive not-confirmed"),
    "a harmless upgrade": (case(**UPGRADED), reading(1.02), {}, "unchanged stored"),
    "a slower upgrade": (case(**UPGRADED), reading(1.3), {}, "slower remeasure"),
    "an upgrade that slows the probes too": (case(**UPGRADED), reading(2.2, python=2.2), {}, "slower remeasure"),
    "a slower upgrade beside an edit": (case(environment=UPGRADED["environment"]), reading(1.1), {"race": [1.0]}, "slower remeasure"),
    "an upgrade beside a slower edit": (case(environment=UPGRADED["environment"]), reading(1), {"race": [1.1]}, "slower race"),
    "a GPU, within the tolerance": (gpu_case(100), on_gpu(103), {}, "unchanged stored"),
    "a GPU, slower twice": (gpu_case(100), on_gpu(115), {}, "slower remeasure"),
    "a GPU, close to the limit": (gpu_case(100), on_gpu(106), {"race": [1.06]}, "slower race"),
    "a GPU, faster": (gpu_case(100), on_gpu(80), {}, "faster remeasure"),
    "a GPU with a lower clock": (gpu_case(100), on_gpu(120, clock=1.2), {"race": [1.0]}, "unchanged race"),
    "a GPU with a higher clock": (gpu_case(100), on_gpu(100, clock=0.8), {"race": [1.25]}, "slower race"),
    "a GPU, within a process's bias": (gpu_case(4), on_gpu(4.4), {"race": [1.1]}, "inconclusive below-resolution"),
    "against a commit": (case(entry=None, against="c0ffee1234"), reading(1), {"race": [1.2]}, "slower race"),
    "against the same tree": (case(entry=None, against="c0ffee1234", **UNTOUCHED), reading(1), {}, "unchanged stored"),
    "against a commit that differs in another file": (case(entry=None, against="c0ffee1234", **OTHER_FILE), reading(1), {"race": [5]}, "slower race"),
    "against a commit that cannot be raced": (case(entry=None, against="c0ffee1234", is_named=True), reading(1), {}, "inconclusive not-confirmed"),
    "a merge base that cannot be raced": (case(entry=None, against="c0ffee1234"), reading(1), {}, "new no-baseline"),
}
# fmt: on


@pytest.mark.parametrize("name", TABLE)
def test_the_verdict(name):
    question, first, script, expected = TABLE[name]
    result = judge(question, first, **script)
    assert f"{result.verdict} {result.reason}" == expected, result.detail


@pytest.mark.parametrize(
    ("question", "first"),
    [(case(**UNTOUCHED), reading(1.3)), (case(**OTHER_FILE), reading(1)), (gpu_case(100), on_gpu(102))],
)
def test_no_process_is_started_that_could_change_nothing(question, first):
    lab = Script(first, race=[1.0])
    judge(question, lab)
    assert lab.processes == 0


def test_a_failure_with_no_race_says_what_would_allow_one():
    assert [note.text for note in judge(case(), reading(1.4)).notes] == ["no race: there is no git"]
    assert "numpy 1 -> 2; in 4 processes; race_python would" in judge(case(**UPGRADED), reading(1.3)).detail


@pytest.mark.parametrize(("ms", "ratio"), [(1.8, 1.8), (1.35, 1.35), (1.22, 1.2)])
def test_what_slows_both_sides_is_added_to_a_lost_race(ms, ratio):
    result = judge(case(environment=UPGRADED["environment"]), reading(ms), race=[1.2])
    assert result.ratio == pytest.approx(ratio)
    assert ("shows +20.0% of that" in result.detail) == (ratio > 1.2)


@pytest.mark.parametrize(("old_side", "verdict"), [("False", "faster"), ("True", "slower")])
def test_a_race_clears_a_flag_only_if_its_old_side_had_the_baselines(old_side, verdict):
    lab = Script(reading(1.1), race=[0.8])
    lab.old_environment = {"tf32": old_side}
    question = case(entry=entry(environment={"tf32": "False"}), environment={"tf32": "tf32 False -> True"})
    assert judge(question, lab).verdict == verdict


@pytest.mark.parametrize(("ms", "verdict"), [(1.02, "unchanged"), (1.3, "inconclusive"), (2, "slower")])
def test_one_pass_of_a_run_that_is_over_fails_only_beyond_noise(ms, verdict):
    assert judge(case(confirm="off"), Lab(reading(ms))).verdict == verdict


def test_five_recorded_runs_that_agree_spare_a_race():
    recorded = entry(runs_s=(1e-3, 1.002e-3, 0.999e-3, 1e-3, 1.001e-3))
    assert judge(case(entry=recorded), reading(1.01), race=[1.0]).reason == "stored"


def test_a_row_says_when_the_bias_hides_the_tolerance():
    assert judge(gpu_case(4), on_gpu(4)).detail == "sees changes from 12%, method='profiler' sees more"
    assert judge(gpu_case(100), on_gpu(100)).detail == ""


def test_one_biased_pair_does_not_convict():
    assert judge(case(), reading(1), race=[1.6, 1.0, 1.01, 0.99, 1.0, 1.0]).verdict == "unchanged"


def test_calls_that_flip_between_two_speeds_do_not_fail():
    assert judge(case(), reading(1), race=[rounds(2, 0.5, 1)]).verdict != "slower"


RATIO = st.floats(0.3, 3)


@given(
    st.sampled_from([{}, UNTOUCHED, UPGRADED, OTHER_FILE]),
    st.tuples(RATIO, RATIO, RATIO, RATIO),
    st.lists(RATIO, max_size=6),
    st.booleans(),
)
def test_unchanged_is_only_said_of_a_figure_inside_the_tolerance(changes, times, pairs, on_device):
    first, later, fresh, probe = times
    question = gpu_case(1000, **changes) if on_device else case(**changes)
    read = (lambda ms: on_gpu(ms * 1000, probe)) if on_device else (lambda ms: reading(ms, python=probe))
    result = judge(question, read(first), later=read(later), fresh=[read(fresh)], race=pairs)
    if result.verdict == "unchanged":
        assert 0.952 <= result.ratio <= 1.0501
    assert (result.verdict == "inconclusive") == (result.reason in NOT_JUDGED)
    assert result.verdict != "slower" or result.ratio > 1.0499
    assert result.verdict != "faster" or result.ratio < 0.953
