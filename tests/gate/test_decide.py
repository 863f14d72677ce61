"""Every reason code, with the evidence that the gate asks for on the way to it."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpuperf.gate import noise
from pytest_gpuperf.gate.decide import REASONS
from pytest_gpuperf.gate.evidence import Heat, Look, Main, MissingTest, NoRace, OtherWorkload, RaceBroke
from pytest_gpuperf.notes import note
from pytest_gpuperf.records import Allowance, Unapproved
from tests.gate.cases import EVENTS, JITTERY, STEADY, WALL, case, entry, gpu_case, on_gpu, play, reading, rounds, traced
from tests.unit.test_properties import seeded

steady, threaded = entry(STEADY), replace(WALL, threads=2)
clocked = entry(STEADY, probes={"clock": 1})
against = {"entry": None, "against": "c0ffee1234"}
upgraded = {"entry": entry(distributions={"dep": "1"}), "versions": {"dep": "2"}}
MOST = "h" * 18
SAME, EDITED, MOVED = Main("ba5e", True, False), Main("ba5e", False, False), Main("ba5e", False, True, "", True)
UNRECORDED = MOVED._replace(same_files=True)
TIMED = UNRECORDED._replace(moved=False)  # Main has edited it, and has been recorded since as no slower.


def grant(file="a.toml", **terms):
    return Allowance(file=file, reason="why", **terms)


def branch(level=None, **given):
    unapproved = level and Unapproved(since="5107", ratio=level)
    return case(**{"entry": entry(unapproved=unapproved), "on_branch": True, **given})


def larger(**given):
    return branch(entry=entry(STEADY, peak_bytes=9000, distributions={"dep": "1"}), **given), reading(1, STEADY)


def bumped(*grants, level=None):
    """Slower beyond noise on the baseline's own files, and a dependency differs."""
    recorded = entry(STEADY, distributions={"dep": "1"}, unapproved=level and Unapproved(ratio=level))
    return branch(entry=recorded, versions={"dep": "2"}, same_files=True, grants=grants)


def launches(total, base, own=1):
    answers = {"launch_race": rounds(total), "base": base, "own": rounds(own)}
    return gpu_case(100, launch_tolerance=0.2, on_branch=True), on_gpu(100), answers


def slow(total, base=None, own=None):
    return {"race": [rounds(total)], "base": base, "own": rounds(own) if isinstance(own, (int, float)) else own}


def shared(by, *grants, level=None, jitter=JITTERY, dep="2", now=None, machine=1, **answers):
    """It loses a race by 20%, and both sides are slower than the baseline `by` that ratio."""
    recorded = entry(jitter, distributions={"dep": "1"}, unapproved=level and Unapproved(ratio=level))
    question = case(entry=recorded, versions={"dep": dep}, grants=grants, on_branch="base" in answers)
    return question, reading(now or 1.2 * by, jitter, python=machine), {"race": [rounds(1.2, old_ms=by)], **answers}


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
    ("slower-beyond-noise", MOST + "ppPP", case(), reading(2), {"race": [rounds(1, 1.1)]}),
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
    ("race-won", "hhhh", case(), reading(1), {"race": [rounds(0.8)]}),
    ("race-lost", "hhhhc", case(), reading(1), {"race": [rounds(1.15)]}),  # A lucky baseline hides nothing.
    ("race-lost", "hhhhc", case(**against), reading(1), {"race": [rounds(1.15)]}),
    (
        "race-lost",
        "hhhhhhc",
        case(entry=entry(workload=threaded), workload=threaded),
        reading(1),
        {"race": [rounds(2)]},
    ),
    ("races-disagree", MOST, case(), reading(1), {"race": [rounds(1.2), rounds(1)]}),
    ("race-undecided", "hhhh", case(), reading(1), {"race": [rounds(0.9, 1, 1.1)]}),
    ("race-undecided", MOST, case(), reading(1), {"race": [rounds(1, 1.1)]}),
    ("outside-git", "hppPP", case(), reading(2), {"race": [rounds(1, old_ms=2)]}),
    ("only-here", "hppPP", case(), reading(2), {"race": [rounds(1)]}),
    # Nothing that it read has changed.
    ("same-inputs", "", case(same_files=True), reading(1.3), {}),
    ("same-inputs", "", case(same_files=True, **against), reading(1), {}),
    ("same-inputs", "pp", case(same_files=True), reading(3), {"later": reading(1)}),
    ("race-level", "h", case(same_files=True, confirm="race"), reading(1), {"race": [rounds(1)]}),
    ("outside-git", "ppl", case(same_files=True), reading(3), {"look": Look(reading(3))}),
    ("only-here", "ppl", case(same_files=True), reading(3), {"look": Look(reading(1))}),
    ("slower-twice", "l", gpu_case(100, same_files=True), on_gpu(110), {"look": Look(on_gpu(110))}),
    # A dependency has.
    ("race-blind", "hpp", case(**upgraded), reading(1.3), {"race": [rounds(1, old_ms=1.3)]}),
    ("race-blind", "pp", case(**upgraded, same_files=True), reading(1.3), {}),
    ("race-level", "hpp", case(**upgraded), reading(1.02), {"race": [rounds(1)]}),
    ("race-lost", "hhhhc", case(**upgraded), reading(1.15), {"race": [rounds(1.15)]}),
    ("out-of-time", "", case(), reading(1), {"out_of_time": True}),
    ("steady", "", case(entry=steady), reading(1, STEADY), {"out_of_time": True}),
    # Allowances.
    ("allowed", "hhhhc", case(grants=(grant(up_to=0.3),)), reading(1), slow(1.3)),
    ("race-lost", "hhhhc", case(grants=(grant(up_to=0.3),)), reading(1), slow(1.32)),
    ("race-lost", "hhhhc", case(grants=(grant(admit="changed"),)), reading(1), slow(1.2)),
    ("race-lost", "hhhhc", case(entry=entry(used=("a.toml",)), grants=(grant(up_to=0.3),)), reading(1), slow(1.2)),
    ("race-lost", "hhhhc", case(grants=(grant(up_to=0.3), grant("b", up_to=0.3))), reading(1), slow(1.5)),
    ("allowed", "hhhhc", case(grants=(grant(up_to=0.3), grant("b", up_to=0.3, arrived="b"))), reading(1), slow(1.5)),
    ("allowed", "", case(entry=None, grants=(grant(admit="new"),)), reading(1), {}),
    ("no-baseline", "", case(entry=None, grants=(grant(admit="new", spent=True),)), reading(1), {}),
    ("no-baseline", "", case(entry=None, grants=(grant(was="typo", up_to=0.1),)), reading(1), {}),
    ("allowed", "", case(workload=threaded, grants=(grant(admit="changed"),)), reading(1), {}),
    ("workload-changed", "", case(workload=threaded, grants=(grant(up_to=0.3, admit="new"),)), reading(1), {}),
    ("over-budget", "pp", case(budget=0.0005, grants=(grant(up_to=9),)), reading(1), {}),
    (
        "allowed",
        "",
        case(entry=entry(STEADY, peak_bytes=9000), grants=(grant(memory=0.5),)),
        reading(1, STEADY),
        {"peak_bytes": 13000},
    ),
    (
        "more-memory",
        "hhhhc",
        case(entry=entry(peak_bytes=9000), grants=(grant(up_to=0.5),)),
        reading(1),
        {**slow(1.2), "peak_bytes": 13000},
    ),
    # A branch, and a main that may be slow.
    ("race-lost", "hhhhcm", branch(), reading(1), slow(1.2, EDITED)),
    ("inherited", "hhhhcm", branch(2), reading(1), slow(2.2, SAME)),
    ("inherited", "hhhhcmM", branch(2), reading(1), slow(2, EDITED, 1)),
    ("inherited", "hhhhcmM", branch(), reading(1), slow(2, MOVED, 1)),  # It has not been recorded yet.
    ("race-lost", "hhhhcmMMMM", branch(2), reading(1), slow(2.4, EDITED, 1.2)),
    ("race-lost", "hhhhcmMMMM", branch(2), reading(1), slow(1.5, MOVED, 1.5)),  # Main has been mended.
    ("race-lost", "hhhhcmMM", branch(), reading(1), slow(1.08, MOVED, 1.04)),  # Small slowdowns add up.
    ("race-lost", "hhhhcmMM", branch(2), reading(1), slow(2.16, MOVED, 1.04)),  # On top of a large one, too.
    ("allowed", "hhhhcmMMMM", branch(2, grants=(grant(up_to=0.25),)), reading(1), slow(2.4, EDITED, 1.2)),
    ("race-lost", "hhhhcmMMMM", branch(grants=(grant(up_to=9, of_main=True),)), reading(1), slow(2, MOVED, 1.5)),
    ("inherited", "hhhhcmX", branch(2), reading(1), slow(2, EDITED, NoRace("no git"))),
    ("race-lost", "hhhhcmX", branch(2), reading(1), slow(2.4, EDITED, NoRace("no git"))),
    ("slower-beyond-noise", "ppm", branch(2, confirm="rerun"), reading(4), slow(1, SAME)),
    ("inherited", "hhhhcm", branch(), reading(1), slow(1.06, TIMED)),  # Main has crept up to the limit.
    ("slower-beyond-noise", "ppm", branch(confirm="rerun"), reading(4), slow(1, TIMED)),
    ("inherited", "ppm", branch(confirm="rerun"), reading(4), slow(1, UNRECORDED)),
    ("allowed", "hhhhcmMM", branch(2, grants=(grant(up_to=0.13),)), reading(1), slow(2.16, MOVED, 1.04)),
    ("allowed", "hhhhc", branch(2, grants=(grant(up_to=1.05, with_main=True),)), reading(1), slow(2, EDITED, 1)),
    (
        "race-lost",
        "hhhhcmMMMM",
        branch(2, grants=(grant(up_to=1.05, with_main=True),)),
        reading(1),
        slow(3, EDITED, 1.5),
    ),
    ("inherited", "m", *larger(), {"peak_bytes": 13000, "base": UNRECORDED}),
    ("more-memory", "m", *larger(), {"peak_bytes": 13000, "base": TIMED}),
    ("more-memory", "m", *larger(versions={"dep": "2"}), {"peak_bytes": 13000, "base": UNRECORDED}),
    ("launch-slower", "LLLLm", *launches(2, SAME)),
    ("inherited", "LLLLm", *launches(2, TIMED)),
    ("inherited", "LLLLmN", *launches(2, MOVED)),
    ("launch-slower", "LLLLmNNNN", *launches(3, MOVED, 1.5)),
    ("launch-slower", "LLLLmN", *launches(1.25, MOVED, 1.08)),  # Small slowdowns add up.
    # An excuse for what a race shows is none for what both of its sides share.
    ("outside-git", "hhhhcpp", *shared(3, grant(up_to=0.3))),
    ("outside-git", "hhhhcpp", *shared(3, grant(up_to=0.3), dep="1")),
    ("outside-git", "hhhhcpp", *shared(1.15, grant(up_to=0.3), jitter=STEADY)),
    ("allowed", "hhhhcpp", *shared(1.15, grant(up_to=0.4), jitter=STEADY)),
    ("allowed", "hhhhcpp", *shared(3, grant(up_to=2.7))),
    ("outside-git", "hhhhcppm", *shared(3, level=1.2, base=SAME)),
    ("outside-git", "hhhhcppm", *shared(3, grant(up_to=0.3, of_main=True), base=UNRECORDED)),
    ("inherited", "hhhhcppm", *shared(3, level=3.6, base=SAME)),
    ("allowed", "hhhhcppm", *shared(3, grant(up_to=2.1), level=1.2, base=SAME)),
    ("race-blind", "hhhhcpp", *shared(1.3, grant(up_to=0.3))),
    ("race-blind", "hhhhcmpp", *shared(1.3, level=1.2, base=SAME)),
    ("race-lost", "hhhhc", *shared(1.3)),
    ("allowed", "hhhhcpp", *shared(1.3, grant(up_to=0.6))),
    ("allowed", "hhhhcpp", *shared(1.02, grant(up_to=0.3))),
    ("inherited", "hhhhcmpp", *shared(1.02, level=1.2, base=SAME)),
    # But noise fails neither: a slow minute, a slow machine, a disturbed pass, an unlucky process.
    ("allowed", "hhhhc", *shared(1.4, grant(up_to=0.3), dep="1")),
    ("allowed", "hhhhc", *shared(2, grant(up_to=0.3), dep="1", machine=2)),
    ("allowed", "hhhhcpp", *shared(2, grant(up_to=0.3), dep="1", later=reading(1.2))),
    ("allowed", "hhhhc", *shared(1, grant(up_to=0.3), dep="1", now=3)),
    ("inherited", "hhhhcm", *shared(1.4, level=1.2, dep="1", base=SAME)),
    # Main's record job is still in the queue.
    ("inherited", "ppm", bumped(grant(up_to=0.45, of_main=True)), reading(1.4, STEADY), {"base": SAME}),
    ("slower-beyond-noise", "ppm", bumped(grant(up_to=0.45, of_main=True)), reading(1.6, STEADY), {"base": SAME}),
    (
        "slower-beyond-noise",
        "ppm",
        bumped(grant(up_to=1.05, of_main=True, with_main=True), level=2),
        reading(3, STEADY),
        {"base": SAME},
    ),
    ("inherited", "m", *larger(grants=(grant(memory=0.5, of_main=True),)), {"peak_bytes": 13000, "base": EDITED}),
    ("more-memory", "m", *larger(grants=(grant(memory=0.5, of_main=True),)), {"peak_bytes": 19000, "base": EDITED}),
    ("inherited", "m", branch(entry=None), reading(1), {"base": UNRECORDED}),
    ("no-baseline", "m", branch(entry=None), reading(1), {"base": MOVED}),
    ("no-baseline", "m", branch(entry=None), reading(1), {"base": TIMED}),
    # Device time.
    ("steady", "", gpu_case(100), on_gpu(103, jitter=0.3), {}),
    ("steady", "", gpu_case(110, 50), on_gpu(118, gap_us=1.16), {}),  # The probe accounts for it.
    ("steady", "", gpu_case(4), on_gpu(3.7), {}),
    ("second-look-level", "l", gpu_case(100), on_gpu(106), {"look": Look(on_gpu(100))}),
    ("second-look-level", "l", gpu_case(100), on_gpu(104), {"look": Look(on_gpu(104), traced(98))}),
    ("second-look-level", "l", gpu_case(16, 2), on_gpu(17.2), {"look": Look(on_gpu(17.2), traced(12.7, 2))}),
    ("second-look-level", "l", gpu_case(100), on_gpu(94), {"look": Look(on_gpu(95))}),
    ("slower-twice", "l", gpu_case(100), on_gpu(110), {"look": Look(on_gpu(109), traced(107))}),
    ("slower-twice", "l", gpu_case(100), on_gpu(110), {"look": Look(on_gpu(109), failure="no CUPTI")}),
    ("slower-twice", "l", gpu_case(100), on_gpu(130), {"look": Look(on_gpu(130), traced(97.7))}),  # Lost overlap.
    ("slower-twice", "l", gpu_case(110, 50), on_gpu(118.5), {"look": Look(on_gpu(119), traced(68, 50))}),
    ("slower-twice", "l", gpu_case(100), on_gpu(110, gap_us=50), {"look": Look(on_gpu(110, gap_us=50))}),
    ("faster-beyond-noise", "l", gpu_case(100), on_gpu(80), {"look": Look(on_gpu(81))}),
    ("too-small", "l", gpu_case(4), on_gpu(4.4), {"look": Look(on_gpu(4.4), traced(2.1))}),
    ("too-small", "hhc", gpu_case(5.28, confirm="race"), on_gpu(5.3), {"race": [rounds(1.082, old_ms=0.00528)]}),
    ("too-small", "hhc", case(**against, workload=EVENTS), on_gpu(5.3), {"race": [rounds(1.082, old_ms=0.00528)]}),
    ("race-level", "hh", gpu_case(5.28, confirm="race"), on_gpu(5.3), {"race": [rounds(0.93, old_ms=0.00528)]}),
    ("race-lost", "lhh", gpu_case(100), on_gpu(106), {"look": Look(on_gpu(106), traced(104)), "race": [rounds(1.06)]}),
    ("race-lost", "lhhc", gpu_case(100), on_gpu(120), {"race": [rounds(1.2)]}),
    (
        "race-level",
        "lh",
        gpu_case(100),
        on_gpu(120, clock=1.2),
        {"look": Look(on_gpu(120, clock=1.2)), "race": [rounds(1)]},
    ),
    (
        "race-lost",
        "lhhc",
        gpu_case(100),
        on_gpu(100, clock=0.8),
        {"look": Look(on_gpu(100, clock=0.8)), "race": [rounds(1.2)]},
    ),
    ("slower-beyond-noise", "lxpp", gpu_case(100), on_gpu(120), {"race": NoRace("no git")}),
    ("slower-beyond-noise", "", gpu_case(100, confirm="off", runs=8), on_gpu(107), {}),
    ("within-noise", "", gpu_case(100, confirm="off"), on_gpu(107), {}),
    (
        "too-small",
        "l",
        gpu_case(110, launches=(), host_us=400),
        on_gpu(119),
        {"look": Look(on_gpu(119), failure="no CUPTI")},
    ),
    ("steady", "L", gpu_case(100, launch_tolerance=0.2), on_gpu(100), {"launch_race": rounds(1.05)}),
    ("launch-slower", "LLLL", gpu_case(100, launch_tolerance=0.2), on_gpu(100), {"launch_race": rounds(9)}),
    ("no-race", "x", gpu_case(100, launch_tolerance=0.2), on_gpu(100), {"race": NoRace("no git")}),
]


@pytest.mark.parametrize(("reason", "asked", "question", "first", "answers"), TABLE, ids=[row[0] for row in TABLE])
def test_the_table(reason, asked, question, first, answers):
    judgement, letters = play(question, first, **answers)
    assert (judgement.reason.code, letters) == (reason, asked)
    assert "c" not in asked or judgement.cause.startswith("k 1.00 us -> ")


def test_the_table_has_every_reason():
    assert {row[0] for row in TABLE} == set(REASONS)


def test_a_slowdown_of_both_sides_that_noise_could_explain_is_said():
    judgement, _ = play(case(), reading(1.25), race=[rounds(1, old_ms=1.25)])
    assert (judgement.verdict, "now +25.0% on its baseline" in judgement.detail) == ("unchanged", True)


@pytest.mark.parametrize(("by", "reason", "ratio"), [(3, "outside-git", 3.6), (1.2, "race-lost", 1.2)])
def test_a_lost_race_still_fails_when_no_time_is_left_to_look_at_both_sides(by, reason, ratio):
    question, first, _ = shared(by)
    heats = tuple(Heat(pair, rounds(1.2, old_ms=by), "c0ffee") for pair in range(4))
    judgement, _ = play(question, first, heats=heats, out_of_time=True)
    assert (judgement.reason.code, judgement.ratio) == (reason, pytest.approx(ratio))


def test_memory_and_versions_are_added_to_a_verdict_on_time():
    question = case(entry=entry(peak_bytes=0, versions={"torch": "1"}), versions={"torch": "2"}, confirm="off")
    judgement, _ = play(question, reading(3), peak_bytes=2048)
    assert (judgement.reason.code, judgement.detail) == (
        "slower-beyond-noise",
        "torch 1 -> 2; peak memory 0 B -> 2.00 KiB, limit 10%",
    )
    assert [each.text for each in judgement.notes] == ["compared across versions: torch 1 -> 2"]


def test_a_race_against_the_old_environment_does_not_blame_main_for_a_branchs_upgrade():
    heats = tuple(Heat(pair, rounds(1.3), "c0ffee", old_versions={"dep": "1"}) for pair in range(4))
    judgement, _ = play(branch(**upgraded, race_python="old"), reading(1.3), heats=heats, base=UNRECORDED)
    assert judgement.reason.code == "race-lost"


@pytest.mark.parametrize(("host_us", "notes"), [(78, []), (330, ["launch-grew"])])
def test_stored_launch_times_only_raise_a_note_and_only_beyond_their_noise(host_us, notes):
    judgement, _ = play(gpu_case(5, host_us=30), on_gpu(5), host_s=host_us / 1e6)
    assert (judgement.verdict, [each.code for each in judgement.notes]) == ("unchanged", notes)


@pytest.mark.parametrize(("us", "detail"), [(4, "sees changes from 11%, method='profiler' sees more"), (40, "")])
def test_a_row_says_when_the_bias_hides_the_tolerance(us, detail):
    assert play(gpu_case(us), on_gpu(us))[0].detail == detail


@seeded
@given(st.floats(3, 9), st.floats(0, 0.42), st.floats(0, 0.1), st.sampled_from(["auto", "race", "rerun", "off"]))
def test_nothing_convicts_a_change_within_a_processes_bias(us, more_us, tolerance, confirm):
    now, race = on_gpu(us + more_us, jitter=0), [rounds(1 + more_us / us, old_ms=us / 1000)]
    answers = {"look": Look(now, traced(us + more_us - 2.3)), "race": race}
    assert play(gpu_case(us, tolerance=tolerance, confirm=confirm), now, **answers)[0].verdict != "slower"


def near(centre):
    return st.lists(st.floats(centre - 0.02, centre + 0.02), min_size=12, max_size=12)


@seeded
@given(st.floats(1.1, 3).flatmap(near), st.floats(0.5, 1.02).flatmap(near), st.booleans())
def test_one_pair_never_convicts_and_four_do(slow, level, swapped):
    pairs = [rounds(*slow), rounds(*level)]
    alone, _ = play(case(), reading(1), race=pairs[::-1] if swapped else pairs)
    assert alone.verdict != "slower"
    both, asked = play(case(), reading(1), race=[rounds(*slow)])
    assert (both.verdict, asked, both.interval[0] > 1.05) == ("slower", "hhhhc", True)


@seeded
@given(st.lists(st.lists(st.floats(0.8, 1.3), min_size=12, max_size=20), min_size=2, max_size=2))
def test_a_race_ends(ratios):
    assert play(case(), reading(1), race=[rounds(*each) for each in ratios])[1].count("h") <= len(MOST)


def test_a_race_convicts_only_beyond_the_spread_between_processes():
    """Ratios of identical code that copies into fresh buffers, each from a pair of processes."""
    race = [rounds(ratio) for ratio in (1.46, 1.31, 1.08, 1.19, 0.84, 1.12)]
    assert play(case(), reading(1), race=race)[0].reason.code == "races-disagree"


def test_calls_that_flip_between_two_speeds_do_not_fail():
    question = case(entry=entry(0.6), same_files=True)
    assert play(question, reading(1.78, 0.01), look=Look(reading(1.78, 0.01)))[0].verdict == "unchanged"


@pytest.mark.parametrize(
    ("jitter", "ms", "python", "verdict"),
    [(0.005, 1.35, 1, "unchanged"), (0.008, 2.4, 2.2, "unchanged"), (0.008, 3.6, 2.2, "slower")],
    ids=["a calm kernel is no timed spin", "only the interpreter is slow", "slower than any probe"],
)
def test_a_kernel_follows_the_part_of_the_machine_that_has_slowed_most(jitter, ms, python, verdict):
    question = case(entry=entry(jitter, probes={"matmul": 1, "copy": 1, "python": 1}), same_files=True)
    now = reading(ms, jitter, matmul=1, copy=1, python=python)
    assert play(question, now, look=Look(now))[0].verdict == verdict


@pytest.mark.parametrize("low_s", [0.9995e-3, 0.998e-3])
@pytest.mark.parametrize("jitter", [0.0005, 0.003, 0.03])
def test_a_timed_spin_is_caught_on_a_machine_in_use(jitter, low_s):
    """Its quickest calls still agree, however many of the others were disturbed."""
    now = replace(reading(1.2, jitter, python=1.5), low_s=1.199e-3)
    question = case(entry=entry(jitter, low_s=low_s), same_files=True)
    assert play(question, now, look=Look(now))[0].reason.code == "outside-git"


def test_probes_that_explain_a_far_quicker_time_do_not_clear_an_upgrade():
    question = case(entry=entry(distributions={"dep": "1"}), versions={"dep": "2"}, same_files=True)
    assert play(question, reading(0.59, python=0.6))[0].reason.code == "race-blind"


def test_one_disturbed_pass_does_not_excuse_a_timed_spin():
    question, calm = case(entry=entry(STEADY), same_files=True), reading(1.2, STEADY)
    assert play(question, reading(1.21, 0.02), later=calm, look=Look(reading(1.2, 0.02)))[0].verdict == "slower"


@seeded
@given(st.floats(0, 0.5), st.floats(0, 1), st.integers(1, 8))
def test_a_little_more_jitter_costs_a_little_more_allowance(jitter, share, runs):
    def allowance(more):
        now = replace(reading(1, jitter + more), cpu_share=min(1, share + 10 * more))
        recorded = replace(entry(jitter + more, cpu_share=now.cpu_share), runs_s=(0.001,) * runs)
        return noise.estimate(recorded, [now]).allowance

    assert abs(allowance(0.0002) - allowance(0)) < 0.02


@pytest.mark.parametrize("later", [1.925, 1.2])
def test_a_row_does_not_blame_noise_for_more_than_it_allows(later):
    judgement, _ = play(case(confirm="rerun"), reading(1.925, python=1.6), later=reading(later, python=1.6))
    assert judgement.reason.code == "within-noise"
    assert ("the machine is now 60%" if later > 1.5 else "it takes +") in judgement.detail
