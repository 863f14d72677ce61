"""Faults that only the simulated device can be made to have."""

import json
import math
import shutil
from unittest.mock import create_autospec

import pytest
import torch

from pytest_gpuperf.cli import main
from pytest_gpuperf.devices import blocker, choice
from tests import sim
from tests.sim.model import KERNEL_START, L2_RATE, MEMORY_RATE, TOP_HZ, WRITE_BACK_RATE, Card

KERNEL = "gpuperf(sim.machine().kernel, 100)"


def nothing_recorded(project):
    return not list(project.path.glob("baselines/**/*.json"))


@pytest.mark.parametrize("method", ["graph", "profiler"])
@pytest.mark.parametrize("us", [2, 100, 10_000])
def test_graph_and_profiler_have_little_offset_and_count_their_calls(project, gpu, scripted_calls, method, us):
    row = project.one(f"gpuperf(lambda: (work(0), sim.machine().kernel({us})))", f"method={method!r}").run().only
    assert row["median_s"] * 1e6 == pytest.approx(us, abs=1.5, rel=0.002)
    assert (row["l2"], sum(row["calls"].values())) == ("warm" if method == "graph" else "cold", scripted_calls())


@pytest.fixture
def scripted_calls():
    from tests.scripted import time

    before = time.calls
    return lambda: time.calls - before


@pytest.mark.parametrize("method", ["graph", "profiler"])
def test_the_flush_cools_the_cache_and_is_not_counted(project, gpu, method):
    project.one("gpuperf(sim.machine().kernel, reads=[('x', 45e6)])", f"method={method!r}")
    cold, warm = (project.run(f"--gpuperf-l2={mode}").only["median_s"] * 1e6 for mode in ("cold", "warm"))
    assert 0 < cold - (45e6 / MEMORY_RATE + 45e6 / WRITE_BACK_RATE) * 1e6 < 3
    assert 0 < warm - 45e6 / L2_RATE * 1e6 < 1.5


@pytest.mark.parametrize(("bits", "verdict", "note"), [(0x40, "inconclusive", "throttled"), (0x4, "new", "power-cap")])
def test_throttling(project, gpu, bits, verdict, note):
    gpu.card.throttle_reasons = bits
    outcome = project.one(KERNEL).record()
    assert (outcome.only["verdict"], outcome.notes, nothing_recorded(project)) == (verdict, {note}, note == "throttled")


def test_a_spoiled_update_keeps_the_old_entry(project, gpu):
    project.one(KERNEL).record()
    before, gpu.card.shared_until = project.baseline.read_bytes(), math.inf
    project.record().says("SKIPPED", "another process was keeping the GPU busy", "0 of 1 recorded")
    assert project.baseline.read_bytes() == before
    assert project.run("--gpuperf-update", "--gpuperf-strict").code == 1


def test_a_lower_clock_makes_a_slowdown_inconclusive_unless_it_is_larger(project, gpu):
    project.one(KERNEL).record()
    gpu.card.hz /= 1.2
    assert project.run().only["reason"] == "noisy"
    assert project.one("gpuperf(sim.machine().kernel, 130)").run().only["verdict"] == "slower"


def test_a_clock_that_falls_while_sampling_is_noted(project, gpu):
    project.one(
        "gpuperf.measure(lambda: sim.machine().kernel(100 if work(0) < first + 20 else 117), warmup_iters=2, max_iters=40)"
    )
    project.write("test_k.py", (project.path / "test_k.py").read_text() + "first = time.calls\n")
    project.run().says("late samples differ from early ones by +16")


def test_the_card_is_found_by_uuid_and_others_are_left_alone(project):
    with sim.installed(cards=2) as machine:
        machine.cards[0].shared_until = math.inf
        assert project.one(KERNEL).run("--gpuperf-device=cuda:1").notes == set()
        assert not machine.cards[0].has_context
        assert project.run("--gpuperf-device=cuda:0").notes >= {"other-process"}


@pytest.mark.parametrize("listed", [0, 1], ids=["hidden", "listed"])
@pytest.mark.parametrize("sign", ["spin", "utilisation"])
def test_a_busy_neighbour_is_found_by_either_sign(project, gpu, monkeypatch, listed, sign):
    gpu.card.strangers, gpu.card.shared_until = listed, math.inf
    if sign == "spin":
        gpu.nvml_unsupported.add("nvmlDeviceGetUtilizationRates")
    else:  # As under MPS, which shares a card without slicing its time.
        monkeypatch.setattr(blocker.Blocker, "runs_long", lambda self: False)
    assert "other-process" in project.one(KERNEL).run().notes


@pytest.mark.parametrize("until", ["shared_until", "hot_until"])
def test_a_busy_or_hot_card_is_waited_for_but_not_for_ever_nor_twice(project, gpu, until):
    project.tests(f"@pytest.mark.parametrize('n', range(4))\ndef test_k(gpuperf, n): {KERNEL}")
    setattr(gpu.card, until, 10e9)
    assert set(project.run().says("waiting for cuda:0").verdicts.values()) == {"new"}
    setattr(gpu.card, until, math.inf)
    began = gpu.now
    assert set(project.run().verdicts.values()) == {"inconclusive"}
    assert 30e9 < gpu.now - began < 40e9


def test_a_step_down_in_the_clock_is_no_neighbour(gpu, monkeypatch):
    (spinner := blocker.Blocker()).wake()
    spin_time = spinner.spin_time
    monkeypatch.setattr(spinner, "spin_time", lambda: (spin_time(), setattr(gpu.card, "hz", TOP_HZ / 1.12))[0])
    assert not spinner.runs_long()


def test_a_pluggable_allocator_leaves_time_gated(project, gpu):
    project.tests("""
        @pytest.mark.parametrize("method", ["events", "graph", "wall"])
        def test_k(gpuperf, method): gpuperf.measure(torch.ones(2**24, device="cuda").neg, method=method)
    """).record()
    gpu.cards.append(Card(1, "Simulated GPU"))
    gpu.pluggable_allocator = True
    rows = project.run("--gpuperf-report-dir=out").says("memory is not gated").results.values()
    assert [(row["verdict"], row["peak_bytes"]) for row in rows] == [("unchanged", None)] * 3


def test_a_graph_is_refused_when_the_function_does_less_under_capture(project, gpu):
    project.one("gpuperf(lambda m=sim.machine(): (m.kernel(200), m.capture or m.kernel(100)))", "method='graph'")
    project.run().counts(failed=1).says("a graph would hold 20", "of the call's 30")
    project.one("gpuperf(lambda m=sim.machine(): [m.kernel(0.5) for _ in range(50)])", "method='graph'")
    project.run().counts(passed=1)


@pytest.mark.parametrize("fact", ["multiprocessors", "memory_bytes"])
def test_cards_that_share_a_name_are_never_compared(project, gpu, cli, tmp_path, fact):
    project.one(KERNEL).record()
    first, whole, usual = (
        shutil.copy(project.run_file, tmp_path / "first.json"),
        getattr(gpu.card, fact),
        project.baseline,
    )
    setattr(gpu.card, fact, whole // 2)
    project.run("--gpuperf-baselines=elsewhere")
    assert "1 incomparable" in cli("compare", first, project.run_file)
    assert "different cards" in cli("merge", first, project.run_file, "-o", "all.json", code=2)
    cli("record", first, project.run_file, "--history=h")
    assert project.one("gpuperf(sim.machine().kernel, 200)").record().only["verdict"] == "new"
    names = ["cuda-simulated-gpu-sm90-" + ("66sm-140gib" if fact == "multiprocessors" else "132sm-70gib"), usual.stem]
    assert [sorted(path.stem for path in project.path.glob(f"{at}/cuda*")) for at in ("baselines", "h/baselines")] == [
        sorted(names)
    ] * 2
    assert project.run().only["verdict"] == "unchanged"
    setattr(gpu.card, fact, whole - 2**30 * (fact == "memory_bytes"))
    assert project.run().only["verdict"] == "slower"


def test_a_baseline_file_that_does_not_describe_its_card_is_found_and_then_does(project, gpu):
    project.one(KERNEL).record()
    described = json.loads(project.baseline.read_text())
    project.baseline.write_text(
        json.dumps({**described, "device": {"key": "cuda-simulated-gpu", "name": "Simulated GPU"}})
    )
    assert project.record().only["verdict"] == "unchanged"
    assert json.loads(project.baseline.read_text())["device"] == described["device"]


def test_missing_nvml_is_said_and_spoils_nothing(project):
    with sim.installed(has_nvml=False):
        assert project.one(KERNEL).run().says("pytest-gpuperf[nvml]").only["verdict"] == "new"
    with sim.installed() as machine:
        machine.nvml_unsupported.add("nvmlDeviceGetUtilizationRates")
        project.run().says("not checked for utilisation; NVML does not show that here")


def test_work_on_another_card(project):
    project.tests("""
        def test_k(gpuperf):
            x = torch.ones(2**28, device="cuda:1")
            gpuperf(lambda: (sim.machine().kernel(10), x.mul_(2)))
    """)
    with sim.installed(cards=2):
        assert project.run().notes == {"stray-work"}
        assert project.run("--gpuperf-method=wall").only["median_s"] > 2**30 / MEMORY_RATE


def test_stray_work_is_found_without_warmup(project, gpu):
    project.tests("""
        def test_k(gpuperf):
            def call(side=torch.cuda.Stream()):
                with torch.cuda.stream(side): sim.machine().kernel(1000)
            gpuperf.measure(call, warmup_iters=0)
    """)
    assert project.run().notes == {"stray-work"}


def test_launch_blocking(project, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    with sim.installed():
        assert project.one(KERNEL).record().says("CUDA_LAUNCH_BLOCKING makes every launch wait").notes == {
            "launch-blocking"
        }
        assert nothing_recorded(project)
        project.run("--gpuperf-method=graph").counts(failed=1).says("CUDA_LAUNCH_BLOCKING")


def test_a_shallow_queue_is_reported_like_a_sync(project):
    with sim.installed(queue_depth=32):
        assert (
            "synchronises" in project.one("gpuperf(lambda: [sim.machine().kernel(5) for _ in range(40)])").run().notes
        )


def test_the_profiler_counts_launches_that_leave_no_host_record(project, gpu):
    project.tests("""
        def through_the_driver(m):
            m.launch_api = None
            m.kernel(40)
            m.launch_api = "cudaLaunchKernel"
        def test_k(gpuperf): gpuperf.measure(through_the_driver, sim.machine(), method="profiler")
    """)
    assert project.run().only["median_s"] == pytest.approx(40e-6 + KERNEL_START / 1e9, rel=0.01)


def test_a_graph_that_comes_out_empty_is_an_error(project, gpu):
    project.one("gpuperf(lambda m=sim.machine(): m.capture or m.kernel(9))", "method='graph'").run().counts(
        failed=1
    ).says("graph is empty")


@pytest.mark.parametrize(
    "culprit",
    [
        "def test_culprit(): sim.machine().illegal_access()",
        "def test_culprit(gpuperf): gpuperf(sim.machine().illegal_access)",
        "@pytest.mark.xfail\ndef test_culprit(): sim.machine().illegal_access()",
        "def test_culprit(gpuperf, request): request.addfinalizer(sim.machine().illegal_access); " + KERNEL,
    ],
    ids=["plain test", "while measuring", "xfail", "teardown"],
)
def test_a_sticky_error_stops_and_fails_the_run(project, gpu, culprit):
    outcome = project.tests(f"{culprit}\ndef test_after(gpuperf): {KERNEL}").run("--gpuperf-update")
    assert outcome.says("test_k.py::test_culprit left the device unusable").code == 1
    assert nothing_recorded(project)


def test_no_room_for_the_flush_is_an_error_not_a_warm_cache(project, gpu):
    gpu.card.memory_bytes = 2**20
    project.one(KERNEL).run().counts(failed=1).says("no room on the device for the 120 MiB that flushes L2")
    project.run("--gpuperf-l2=warm").counts(passed=1)


def test_lost_profiler_records(project, gpu):
    project.one("gpuperf(lambda: [sim.machine().kernel(50) for _ in range(2)])", "method='profiler'")
    gpu.lose_records = lambda number: number % 20 == 0
    row = project.run().only
    assert (min(row["samples_s"]), row["notes"]) == (pytest.approx(100e-6 + 2 * KERNEL_START / 1e9, rel=0.01), [])
    assert row["calls"]["timed"] == len(row["samples_s"]) and row["calls"]["other"] > 0
    gpu.lose_records = lambda number: number > 60
    assert project.run().notes == {"records-lost"}
    gpu.lose_records = lambda number: True
    project.run().counts(failed=1).says("the profiler recorded nothing from the device")


def test_the_profiler_does_not_nest_and_is_closed_after_a_failure(project, gpu):
    project.one(f"with torch.autograd.profiler.profile(use_device='cuda', use_kineto=True): {KERNEL}")
    project.run("--gpuperf-method=profiler").counts(failed=1).says("another torch profiler is running")
    project.one("gpuperf(lambda: sim.machine().trace and 1 / 0)").run("--gpuperf-method=profiler").counts(failed=1)
    assert gpu.trace is None


def test_memory_is_gated_and_updated(project, gpu):
    def peak(mib):
        return project.one(f"gpuperf(lambda: (sim.machine().kernel(100), torch.empty({mib} << 18, device='cuda')))")

    peak(100).record()
    peak(109).run().counts(passed=1)
    assert peak(112).run().counts(failed=1).says("peak memory 100 MiB -> 112 MiB, limit 10%").only["reason"] == "memory"
    project.run("--gpuperf-memory-tolerance=15%").counts(passed=1)
    project.record()
    project.run().counts(passed=1)


def test_trace_makes_one_warmed_call_in_a_range_and_times_nothing(project, gpu):
    outcome = project.one(KERNEL, "warmup_iters=3").run("--gpuperf-trace").counts(passed=1).says("traced, not timed")
    assert [entry for entry in gpu.log if entry[1]] == [("kernel", ("gpuperf", "test_k.py::test_k"))]
    assert ([name for name, _ in gpu.log].count("kernel"), outcome.results) == (4, {})
    project.run("--gpuperf-trace", "--gpuperf-update").refused("times nothing")


def test_rocm_uses_the_same_timers_under_its_own_key(project):
    with sim.installed(rocm=True):
        outcome = project.one(KERNEL).run()
    assert (outcome.run["device"]["key"], outcome.only["method"], outcome.run["versions"]["rocm"]) == (
        "rocm-simulated-gpu",
        "events",
        "6.4",
    )


@pytest.mark.parametrize("kind", ["xpu", "mps"])
def test_other_accelerators_use_the_synchronised_wall_timer(project, scripted, monkeypatch, kind):
    queued = []
    monkeypatch.setattr(choice, "_accelerator", lambda: kind)
    wait = create_autospec(
        getattr(torch, kind).synchronize, side_effect=lambda *_: queued and scripted.sleep(queued.pop())
    )
    dice = {name: create_autospec(getattr(getattr(torch, kind), name)) for name in ("get_rng_state", "set_rng_state")}
    backend = type("Backend", (), {"device_count": lambda: 1, "synchronize": wait, **dice})
    monkeypatch.setattr(torch, "get_device_module", lambda name: backend)
    monkeypatch.setattr(scripted, "queued", queued, raising=False)
    outcome = project.one("gpuperf(time.queued.append, 0.002)").run()
    assert (outcome.only["method"], outcome.only["median_s"]) == ("wall", pytest.approx(0.002))
    assert outcome.run["device"]["key"].startswith(kind)


@pytest.mark.parametrize("cuda", ["11.8", "12.1"])
def test_the_profiler_is_ready_for_graphs_before_collection_and_stays_so(project, gpu, monkeypatch, cuda):
    monkeypatch.setattr("torch.version.cuda", cuda)
    monkeypatch.setenv("TEARDOWN_CUPTI", "1")
    project.tests(f"""
        assert sim.machine().has_kineto == {cuda == "11.8"}
        def test_k(gpuperf):
            gpuperf.measure(sim.machine().kernel, 50, method="profiler", max_iters=3, confirm="off")
            assert os.environ["TEARDOWN_CUPTI"] == "1"
    """).run().counts(passed=1)
    assert gpu.was_traced and not gpu.teardowns


def test_doctor_passes_a_healthy_card_and_fails_a_lying_timer(project, gpu, capsys, monkeypatch):
    assert main(["doctor", "--json"]) == 0
    findings = json.loads(capsys.readouterr().out)
    assert [check["method"] for check in findings["methods"]] == ["events", "graph", "wall", "profiler"]
    assert 0 < findings["sensitivity"]["by_race"] < findings["sensitivity"]["by_stored"]
    seconds = blocker.Stopwatch.seconds
    monkeypatch.setattr(blocker.Stopwatch, "seconds", lambda self: seconds(self) * 1.03)
    assert main(["doctor"]) == 1
    assert "events: FAILED, the slope is off" in capsys.readouterr().out


@pytest.mark.parametrize("has_mps", [False, True])
def test_doctor_says_that_a_card_takes_one_process(project, gpu, capsys, monkeypatch, has_mps):
    monkeypatch.setattr("pytest_gpuperf.timing.checkup.DURATIONS_S", (1e-4, 1e-2))
    monkeypatch.setattr("pytest_gpuperf.timing.checkup._sensitivity", lambda device: None)
    gpu.card.compute_mode, gpu.card.has_mps = 3, has_mps
    assert main(["doctor"]) == 0
    assert ("note: the card is in EXCLUSIVE_PROCESS mode" in capsys.readouterr().out) != has_mps


def test_doctor_refuses_an_absent_device(capsys):
    assert main(["doctor", "--device=cuda:99"]) == 2
    assert "not available" in capsys.readouterr().err
