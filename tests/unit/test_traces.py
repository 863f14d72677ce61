import pytest

from pytest_gpuperf.timing import traces
from tests.sim.profiler import event


@pytest.mark.parametrize("flagged", [True, False], ids=["flagged", "torch 2.4"])
def test_annotations_are_not_work(flagged):
    names = {"user_annotation": "forward", "gpu_user_annotation": "forward", "cpu_op": "aten::mm", "kernel": "gemm"}
    events = {kind: event(name, 0, 1, correlation=1, kind=kind) for kind, name in names.items()}
    for kind, each in () if flagged else events.items():
        del each.is_user_annotation
        each.scope = lambda kind=kind: 7 if kind == "user_annotation" else 0
    assert [record[:2] for record in traces.from_events([*events.values()])] == [
        ("operator", "aten::mm"),
        ("device", "gemm"),
    ]
