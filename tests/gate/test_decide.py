"""Every reason code, with the evidence that the gate asks for on the way to it."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpuperf.gate.decide import REASONS
from pytest_gpuperf.gate.evidence import MissingTest, NoRace, OtherWorkload, RaceBroke
from pytest_gpuperf.notes import note
from tests.gate.cases import STEADY, WALL, case, entry, play, reading, rounds
from tests.unit.test_properties import seeded

steady, threaded = entry(STEADY), replace(WALL, threads=2)
clocked = entry(STEADY, probes={"clock": 1})
against = {"entry": None, "against": "c0ffee1234"}

# The reason, what is asked for (see `play`), the case, the first pass, and the answers.
TABLE = [
    ("spoiled", "", case(budget=1e-9), reading(1), {"notes": (note("throttled", "hot"),)}),
    ("no-baseline", "", case(entry=None), reading(1), {}),
    ("workload-changed", "", case(workload=threaded), reading(1), {}),
    ("workload-changed", "", case(devices=("a100", "h100")), reading(1), {}),
    ("workload-changed", "x", case(**against), reading(1), {"race": OtherWorkload("inputs")}),
    ("within-budget", "", case(entry=None, budget=0.002), reading(1), {}),
    ("within-budget", "p", case(entry=None, budget=0.002), reading(3), {"later": reading(1)}),
    ("over-budget", "pp", case(budget=0.0005), reading(1), {}),
    ("over-budget", "", case(budget=0.0005, confirm="off"), reading(1), {}),
    ("speedup-met", "v", case(min_speedup=1.5), reading(1), {"versus": rounds(0.5)}),
    ("speedup-missed", "v", case(min_speedup=1.5), reading(1), {"versus": rounds(0.8)}),
    ("speedup-undecided", "v", case(min_speedup=1.5), reading(1), {"versus": rounds(0.6, 0.7)}),
    ("more-memory", "", case(entry=entry(STEADY, peak_bytes=0)), reading(1, STEADY), {"peak_bytes": 2048}),
    ("more-memory", "h", case(**against), reading(1), {"peak_bytes": 2048, "race": [rounds(1)]}),
    ("steady", "", case(entry=steady), reading(1.04, STEADY), {}),
    ("within-tolerance", "", case(confirm="off"), reading(1.04), {}),
    ("within-tolerance", "pp", case(confirm="rerun"), reading(1.04), {}),
    ("within-tolerance", "", case(confirm="rerun", exact_calls=True), reading(1.04), {}),
    ("within-tolerance", "xpp", case(), reading(1), {"race": NoRace("no git")}),
    ("within-noise", "xpp", case(), reading(1.2), {"race": NoRace("no git")}),
    ("slower-beyond-noise", "xppPP", case(), reading(1.6), {"race": NoRace("no git")}),
    ("slower-beyond-noise", "xpp", case(), reading(3), {"race": NoRace("no git")}),
    ("slower-beyond-noise", "hhhhhhhhppPP", case(), reading(2), {"race": [rounds(1, 1.1)]}),
    ("slower-beyond-noise", "hpp", case(entry=steady), reading(1.2, STEADY), {"race": [rounds(1)]}),
    ("faster-beyond-noise", "pp", case(confirm="rerun"), reading(0.5), {}),
    ("clocks", "", case(entry=clocked, confirm="off"), reading(1.2, STEADY, clock=1.2), {}),
    ("machine-faster", "", case(confirm="off"), reading(1, python=0.5), {}),
    ("no-race", "xpp", case(), reading(1), {"race": RaceBroke("crashed")}),
    ("no-race", "x", case(**against), reading(1), {"race": RaceBroke("crashed")}),
    ("no-race", "", case(**against, confirm="rerun"), reading(1), {}),
    ("not-in-ref", "x", case(**against), reading(1), {"race": MissingTest("none")}),
    ("race-level", "h", case(), reading(1.2), {"race": [rounds(1.01)]}),
    ("race-level", "hh", case(), reading(1), {"race": [rounds(1.04)]}),
    ("race-level", "h", case(entry=steady, confirm="race"), reading(1, STEADY), {"race": [rounds(1)]}),
    ("race-level", "hpp", case(), reading(2), {"race": [rounds(1)], "later": reading(1)}),
    ("race-won", "hh", case(), reading(1), {"race": [rounds(0.8)]}),
    ("race-lost", "hhc", case(), reading(1), {"race": [rounds(1.15)]}),  # A lucky baseline hides nothing.
    ("race-lost", "hhc", case(**against), reading(1), {"race": [rounds(1.15)]}),
    (
        "race-lost",
        "hhhhhhhc",
        case(entry=entry(workload=threaded), workload=threaded),
        reading(1),
        {"race": [rounds(2)]},
    ),
    ("races-disagree", "hhhhhhhh", case(), reading(1), {"race": [rounds(1.2), rounds(1)]}),
    ("race-undecided", "hhhhhhhh", case(), reading(1), {"race": [rounds(1, 1.1)]}),
    ("outside-git", "hppPP", case(), reading(2), {"race": [rounds(1, old_ms=2)]}),
    ("only-here", "hppPP", case(), reading(2), {"race": [rounds(1)]}),
]


@pytest.mark.parametrize(("reason", "asked", "question", "first", "answers"), TABLE, ids=[row[0] for row in TABLE])
def test_the_table(reason, asked, question, first, answers):
    judgement, letters = play(question, first, **answers)
    assert (judgement.reason.code, letters) == (reason, asked)
    assert judgement.cause == "the cause" * ("c" in asked)


def test_the_table_has_every_reason():
    assert {row[0] for row in TABLE} == set(REASONS)


def test_a_slowdown_of_both_sides_that_noise_could_explain_is_said():
    judgement, _ = play(case(), reading(1.25), race=[rounds(1, old_ms=1.25)])
    assert (judgement.verdict, "now +25.0% on its baseline" in judgement.detail) == ("unchanged", True)


def test_memory_and_versions_are_added_to_a_verdict_on_time():
    question = case(entry=entry(peak_bytes=0, versions={"torch": "1"}), versions={"torch": "2"}, confirm="off")
    judgement, _ = play(question, reading(3), peak_bytes=2048)
    assert (judgement.reason.code, judgement.detail) == (
        "slower-beyond-noise",
        "peak memory 0 B -> 2.00 KiB, limit 10%",
    )
    assert [each.text for each in judgement.notes] == ["compared across versions: torch 1 -> 2"]


def near(centre):
    return st.lists(st.floats(centre - 0.02, centre + 0.02), min_size=12, max_size=12)


@seeded
@given(st.floats(1.1, 3).flatmap(near), st.floats(0.5, 1.02).flatmap(near), st.booleans())
def test_one_pair_never_convicts_and_two_do(slow, level, swapped):
    pairs = [rounds(*slow), rounds(*level)]
    alone, _ = play(case(), reading(1), race=pairs[::-1] if swapped else pairs)
    assert alone.verdict != "slower"
    both, asked = play(case(), reading(1), race=[rounds(*slow)])
    assert (both.verdict, asked, both.interval[0] > 1.05) == ("slower", "hhc", True)


@seeded
@given(st.lists(st.lists(st.floats(0.8, 1.3), min_size=12, max_size=20), min_size=2, max_size=2))
def test_a_race_ends(ratios):
    assert play(case(), reading(1), race=[rounds(*each) for each in ratios])[1].count("h") <= 8
