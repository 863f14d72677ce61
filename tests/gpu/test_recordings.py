"""Recordings from an H200, through the code that reads a real card."""

import json
import types

import pytest
from torch.autograd import DeviceType

from benchmarks import gpu_replay
from pytest_gpuperf import kernel_names
from pytest_gpuperf.gate.launches import explain
from pytest_gpuperf.records import Launch
from pytest_gpuperf.timing import launches, traces
from tests import h200

MATMUL = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_TNT"
KERNELS = {
    "linear": [MATMUL],
    "clone_then_linear": [MATMUL, "Memcpy DtoD"],
    "backward": [
        "nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NTN",
        "vectorized_elementwise_kernel<threshold_kernel_impl>",
    ],
    "item": ["reduce_kernel<sum_functor>", "Memcpy DtoH", "Memset"],
    "triton_warps8": ["row_norm"],
    "triton_warps1": ["row_norm"],
}


@pytest.fixture(autouse=True)
def label(monkeypatch):
    monkeypatch.setattr(traces, "LABEL", "call")


def launched(name):
    (call,) = traces.calls(list(traces.from_export(h200.load(f"traces/chrome-{name}"))))
    assert call.complete
    return launches.summarise([call.work])


@pytest.mark.parametrize("name", KERNELS)
def test_both_forms_of_a_trace_give_the_same_kernels(name):
    rows = [
        {**row, "device_type": getattr(DeviceType, row["device_type"])} for row in h200.load(f"traces/kineto-{name}")
    ]
    events = [types.SimpleNamespace(**{key: lambda value=value: value for key, value in row.items()}) for row in rows]
    (call,) = traces.calls(list(traces.from_events(events)))
    assert [each.name for each in launched(name)] == KERNELS[name]
    assert sum(each.time_s for each in launched(name)) == pytest.approx(traces.busy_seconds(call.work), rel=1e-3)


def test_what_changed_is_said():
    assert launched("linear") == (Launch(MATMUL, 1, 90.11e-6, "2x64", "384", 168, 213188),)
    warps = (
        "row_norm 30.7 us -> 39.0 us; block 256 -> 32, registers 47 -> 255, shared memory 32 B -> 0 B, occupancy 13%"
    )
    assert explain(launched("triton_warps8"), launched("triton_warps1"), 8e-6) == warps
    assert (
        explain(launched("linear"), launched("clone_then_linear"), 30e-6)
        == "launches 1 -> 2; new: Memcpy DtoD, 31.5 us"
    )
    assert explain(launched("backward")[:1], launched("linear"), 3e-6).startswith(
        "the library now picks another kernel: nvjet"
    )
    assert "none of them grew" in explain(launched("linear"), launched("linear"), 9e-6)


def test_many_kernels_stay_compact_and_none_is_called_new_for_changing_places():
    old, new = (
        launches.compact([Launch(f"k{n}", 2, 1e-6 * (n + 1) + (n == 17) * swap) for n in range(30)])
        for swap in (0, 1.1e-6)
    )
    assert (len(old), sum(each.count for each in old)) == (13, 60)
    assert "new" not in explain(old, new, 50e-6)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul> >(int)",
            "vectorized_elementwise_kernel<CUDAFunctor_add>",
        ),
        (
            "void at::native::vectorized_elementwise_kernel<8, at::native::sin_kernel_cuda(at::TensorIteratorBase&)::{lambda()#2}>(int)",
            "vectorized_elementwise_kernel<sin_kernel_cuda>",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_tn>(cutlass_80::Params)",
            "Kernel2<cutlass_80_tensorop_s1688gemm_64x64_tn>",
        ),
        ("at::cuda::(anonymous namespace)::spin_kernel(long)", "spin_kernel"),
        ("_swiglu_forward_kernel", "_swiglu_forward_kernel"),
    ],
)
def test_names_are_shortened(name, short):
    assert kernel_names.short(name) == short


def test_long_names_stay_apart():
    one, other = (kernel_names.short("sm90_xmma" * 20 + end) for end in "ab")
    assert one != other and len(one) == 64


@pytest.mark.parametrize("run", ["unchanged", "slower"])
def test_compare_on_the_liger_runs(cli, run):
    files = (h200.FOLDER / f"liger/{name}.json.gz" for name in ("record", run))
    results = json.loads(cli("compare", "--json", *files, code=run == "slower"))["results"]
    made_slower = {
        row["id"] for row in h200.load(f"liger/{run}")["results"] if run == "slower" and row["verdict"] == "slower"
    }
    found = {row["id"] for row in results if row["verdict"] == "slower"}
    assert found <= made_slower and len(made_slower - found) <= 2
    grew = [row["id"] for row in results if any(note["code"] == "launch-grew" for note in row["notes"])]
    assert grew == [f"test_suite.py::test_liger[layer_norm-{rows}]" for rows in (64, 2048, 16384) if run == "slower"]


def test_the_replay_of_the_hardest_kernels():
    hardest = ("chain_of_50_small_ops", "embedding_bag_512", "transpose_16384", "add_16")
    recorded = {name: both for name, both in gpu_replay.cards().items() if name in hardest}
    assert gpu_replay.shares(list(gpu_replay.outcomes(recorded, 1)))["fail"] == 0
    assert gpu_replay.shares(list(gpu_replay.outcomes(recorded, 1.3)))["fail without a race"] > 0.95
