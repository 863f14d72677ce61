from pytest_gpuperf.timing import traces
from tests.sim.profiler import event


def test_annotations_are_not_work():
    names = {"user_annotation": "forward", "gpu_user_annotation": "forward", "cpu_op": "aten::mm", "kernel": "gemm"}
    events = [event(name, 0, 1, correlation=1, kind=kind) for kind, name in names.items()]
    assert [record[:2] for record in traces.from_events(events)] == [("operator", "aten::mm"), ("device", "gemm")]
