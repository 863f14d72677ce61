"""Measuring and checking take little memory beside the test's own."""

import pytest
import torch

from pytest_gpuperf.checks import weights
from pytest_gpuperf.timing import tensors

pytestmark = pytest.mark.usefixtures("scripted")
WATCH = """
import weakref
held, most, cloned = weakref.WeakSet(), [0], []
def seen(tensor):
    held.add(storage := tensor.untyped_storage())
    most.append(len(held))
    return tensor
@pytest.fixture(autouse=True)
def watch(monkeypatch):
    clone = torch.Tensor.clone
    def watched(self):
        cloned.append(self.numel())
        return seen(clone(self)) if self.numel() == 10_000 else clone(self)
    monkeypatch.setattr(torch.Tensor, "clone", watched)
"""


@pytest.mark.parametrize("returned", ["seen(x + 1)", "(seen(x + 1).view(100, 100), 1)", "seen(w.exp())"])
def test_one_output_more_than_a_plain_run(project, returned):
    inputs = "x, w = torch.ones(10_000), torch.ones(10_000, requires_grad=True)"
    test = f"def test_k(gpuperf):\n    {inputs}\n    gpuperf(lambda: (work(), {returned})[1]); assert max(most) == 2"
    project.tests(WATCH + test).run().counts(passed=1)


def test_an_output_that_something_else_holds_is_not_taken_for_fresh():
    buffer, kept = torch.ones(8), {"a": torch.ones(8)}
    array = torch.ones(8).numpy()
    makers = {
        "fresh": lambda: buffer + 1,
        "a view of a fresh one": lambda: (buffer + 1).view(2, 4),
        "in chunks": lambda: (buffer + 1).chunk(2),
        "a chunk of the buffer": lambda: buffer.chunk(2),
        "NumPy's": lambda: torch.from_numpy(array),
        "in a dict": lambda: {"a": buffer + 1},
        "in a dict that is kept": lambda: kept,
        "the buffer": lambda: buffer,
        "a view of it": lambda: buffer[:4],
        "an alias": buffer.detach,
        "in a tuple": lambda: (buffer,),
    }
    found = {name for name, make in makers.items() if tensors.unshared([make()])}
    assert found == {"fresh", "a view of a fresh one", "in a dict", "in chunks"}


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(weights, "COPIED_ANYWAY_BYTES", 0)
    return WATCH + "model, x = torch.nn.Linear(200, 200, bias=False).requires_grad_(False), torch.ones(200)\n"


def test_weights_that_are_only_read_are_not_copied(project, large):
    test = """
def test_k(gpuperf):
    gpuperf.compare({"a": lambda: (work(), model(x))[1], "b": lambda: (work(), model(x))[1]}, reference="a")
    gpuperf.measure(lambda model, x: work() and model(x), model, x, reference=lambda model, x: model(x), name="given")
    assert 200 in cloned and 200 * 200 not in cloned
"""
    project.tests(large + test).run().counts(passed=1)


@pytest.mark.parametrize(
    ("ours", "passes"), [("model.weight.data.add_(1)", 1), ("model.weight.data.add_(2)", 0), ("0", 0)]
)
def test_weights_that_are_written_are_still_checked(project, large, ours, passes):
    test = f"""
def ours(): work(); {ours}
def theirs(): model.weight.data.add_(1)
def test_k(gpuperf): gpuperf.measure(lambda: ours() or model and None, reference=theirs)
"""
    project.tests(large + test).run().counts(passed=passes, failed=1 - passes)


def test_a_function_that_alone_writes_weights_fails(project, large):
    test = """
def ours(x): work(); model.weight.data.add_(1)
def test_k(gpuperf): gpuperf.measure(ours, x, reference=lambda x: model and None)
"""
    project.tests(large + test).run().counts(failed=1).says("writes to weights that the reference leaves alone")


def test_a_change_of_every_sign_is_seen():
    weight = torch.rand(64, 64)
    before = tensors.checksum(weight)
    weight.data.neg_()
    assert tensors.checksum(weight) != before
