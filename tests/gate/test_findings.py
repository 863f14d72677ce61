"""Findings stand apart, and allowances and a slow main are applied to each."""

import pytest

from pytest_gpuperf.gate.case import Main
from pytest_gpuperf.gate.judgement import fails
from pytest_gpuperf.notes import note
from pytest_gpuperf.records import Allowance, Unapproved
from tests.gate.cases import UNTOUCHED, UPGRADED, case, entry, gpu_case, judge, on_gpu, reading, rounds

MB = 2**20


def verdicts(result):
    return {each.kind: each.waiver or each.verdict for each in result.findings}


def allowing(**terms):
    return {"allowances": (Allowance(file="a.toml", reason="fp32", **terms),)}


def is_red(result, strict=False):
    return fails(result, {"slower"}, strict=strict)


def test_more_memory_does_not_hide_a_gain_in_time():
    result = judge(gpu_case(100, recorded={"peak_bytes": MB}, peak_bytes=2 * MB), on_gpu(50))
    assert verdicts(result) == {"time": "faster", "memory": "slower"}
    assert (result.verdict, result.reason, result.ratio) == ("slower", "memory", 0.5)


def test_an_allowance_for_memory_does_not_settle_the_time():
    question = gpu_case(4, recorded={"peak_bytes": MB}, peak_bytes=2 * MB, **allowing(memory=1.5))
    result = judge(question, on_gpu(4.4), race=[1.1])
    assert verdicts(result) == {"time": "inconclusive", "memory": "allowed"}
    assert result.verdict == "inconclusive"


def test_an_allowance_for_time_covers_neither_memory_nor_a_budget():
    question = gpu_case(100, recorded={"peak_bytes": MB}, peak_bytes=2 * MB, budget=110e-6, **allowing(up_to=0.5))
    result = judge(question, on_gpu(130))
    assert verdicts(result) == {"time": "allowed", "budget": "slower", "memory": "slower"}
    assert is_red(result)


def test_a_budget_needs_no_baseline_and_excuses_no_regression():
    assert verdicts(judge(case(entry=None, budget=2e-3), reading(1))) == {"budget": "unchanged"}
    assert verdicts(judge(case(budget=2e-3), reading(1.5), race=[1.5])) == {"time": "slower", "budget": "unchanged"}
    assert judge(case(entry=None, budget=2e-3), reading(3), later=reading(1)).verdict == "unchanged"


def test_an_eager_fallback_fails_a_recorded_benchmark():
    eager = [note("not-compiled", "f ran eagerly")]
    assert is_red(judge(case(), reading(1), notes=eager))
    assert judge(case(entry=None), reading(1), notes=eager).reason == "unreliable"


@pytest.mark.parametrize(
    ("ratios", "verdict"), [((0.4,), "unchanged"), ((0.6,), "slower"), ((0.4, 0.6), "inconclusive")]
)
def test_a_speedup(ratios, verdict):
    assert judge(case(entry=None, min_speedup=2), reading(1), versus=rounds(*ratios)).verdict == verdict


@pytest.mark.parametrize(("launch", "verdict"), [([1.1], "unchanged"), ([2.0], "slower"), ([], "inconclusive")])
def test_launch_time_is_raced(launch, verdict):
    result = judge(gpu_case(100, launch_tolerance=0.5), on_gpu(100), launch=launch)
    assert verdicts(result) == {"time": "unchanged", "launch": verdict}


@pytest.mark.parametrize(("host_s", "codes"), [(30e-6, []), (40e-6, ["launch-grew"])])
def test_stored_launch_times_only_raise_a_note(host_s, codes):
    result = judge(gpu_case(100, recorded={"host_s": 10e-6}, host_s=host_s), on_gpu(100))
    assert (result.verdict, [each.code for each in result.notes]) == ("unchanged", codes)


MOVED = Main("ba5e", moved=True, since="abc1234")
SAME = MOVED._replace(same_files=True, same_tree=True)
SLOW_MAIN = {"entry": entry(unapproved=Unapproved(since="abc1234", ratio=1.3))}

# fmt: off
BRANCHES = {
    "within an allowance": (case(**allowing(up_to=0.4)), 1.3, {}, "allowed"),
    "beyond an allowance": (case(**allowing(up_to=0.2)), 1.3, {}, "race"),
    "a used allowance": (case(entry=entry(used=("a.toml",)), **allowing(up_to=0.4)), 1.3, {}, "race"),
    "main did it": (case(), 1.3, {"base": SAME}, "inherited"),
    "main did it, and the branch edits the same file": (case(), 1.3, {"base": MOVED, "own": [1.0]}, "inherited"),
    "main has moved, and the branch did it": (case(), 1.3, {"base": MOVED, "own": [1.3]}, "race"),
    "the branch did it in a file that is not seen to be read": (case(), 1.3, {"base": MOVED._replace(same_files=True), "own": [1.3]}, "race"),
    "both did": (case(), 1.69, {"base": MOVED, "own": [1.3]}, "race"),
    "both did, and the branch is allowed its part": (case(**allowing(up_to=0.4)), 1.69, {"base": MOVED, "own": [1.3]}, "allowed"),
    "main's allowance is not the branch's": (case(**allowing(up_to=1.0, of_main=True)), 1.76, {"base": MOVED, "own": [1.6]}, "race"),
    "small steps add up": (case(), 1.08, {"base": MOVED, "own": [1.04]}, "race"),
    "main is recorded as slow, and cannot be raced": (case(**SLOW_MAIN), 1.32, {"base": Main("ba5e")}, "inherited"),
    "on top of that": (case(**SLOW_MAIN), 1.6, {"base": Main("ba5e")}, "race"),
    "the branch's upgrade is not main's": (case(**UPGRADED), 1.3, {"base": SAME}, "remeasure"),
    "main's upgrade is": (case(**UPGRADED, **SLOW_MAIN), 1.3, {"base": SAME}, "inherited"),
}
# fmt: on


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_answers_for_its_own_change(name):
    question, ratio, script, reason = BRANCHES[name]
    result = judge(question, reading(ratio), race=[ratio], **script)
    assert (result.verdict, result.reason) == ("slower", reason), result.detail
    assert is_red(result) == (reason not in ("allowed", "inherited"))


@pytest.mark.parametrize(("raced", "reason"), [(1.0, "remeasure"), (2.0, "inherited")])
def test_main_is_not_blamed_for_what_no_race_sees(raced, reason):
    assert judge(gpu_case(100), on_gpu(200), race=[raced], own=[1.0], base=MOVED).reason == reason


def test_an_allowance_for_an_edit_does_not_cover_an_upgrade_beside_it():
    question = case(environment=UPGRADED["environment"], **allowing(up_to=0.3))
    assert is_red(judge(question, reading(1.8), race=[1.2]))


def test_strict_fails_what_was_not_compared_and_passes_noise():
    assert is_red(judge(case(entry=None), reading(1)), strict=True)
    assert is_red(judge(case(), reading(1), notes=[note("throttled", "hot")]), strict=True)
    assert is_red(judge(case(), reading(1.1), fresh=[]), strict=True)
    assert not is_red(judge(case(**UNTOUCHED), reading(1.2)), strict=True)
    assert not is_red(judge(case(entry=None, **allowing(admit="new")), reading(1)), strict=True)
