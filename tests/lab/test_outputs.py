"""A race compares what the two versions do, and a gain with another result is no gain."""

import pytest

from tests.lab.conftest import judged

OLD = """
import numpy, os, torch
from tests.scripted import work
MS, seen = 1, {}
def double(x): return x * 2
def fill(x, out): out.copy_(x * 2)
def scale(x): x.mul_(2)
def halves(x): return x @ x.T
def stale(x): return x + 1
def gradient(x): return x.square()
def drawn(x): return x * (torch.rand(x.shape) > 0.5)
def unseeded(x): return x * 3
def clock(x): return torch.tensor(numpy.random.default_rng().normal(size=999))
def ticking(x): return f"{os.urandom(8)}"
def silent(x): x * 2
def scratch(x, space): return space.copy_(x) * 2
class Norm(torch.nn.BatchNorm1d):
    def __init__(self): super().__init__(9, momentum=0.1)
class Folded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(9))
    def forward(self, x): return x * self.w * 2
"""
NEW = {
    "MS, seen = 1,": "MS, seen = 0.5,",
    "double(x): return x * 2": "double(x): return torch.cat([x[:-1] * 2, x[-1:] * 0])",
    "fill(x, out): out.copy_(x * 2)": "fill(values, into): pass",
    "x.mul_(2)": "x.mul_(3)",
    "return x @ x.T": "return (x.bfloat16() @ x.bfloat16().T).float()",
    "return x + 1": "return seen.setdefault(id(x), x + 1)",
    "return x.square()": "return x * x.detach()",
    "(torch.rand(x.shape) > 0.5)": "(torch.rand(x.shape) < 0.5)",
    "space.copy_(x) * 2": "space.copy_(x * 2) + 0",
    "momentum=0.1": "momentum=0.0",
    "Parameter(torch.randn(9))": "Parameter(torch.randn(9) * 2)",
    "self.w * 2": "self.w",
}
TESTS = """
import numpy, pytest, torch, kernel
from tests.scripted import work
def timed(function): return lambda *given: work(kernel.MS) and function(*given)
@pytest.fixture
def x(): return torch.randn(40, 9)
def test_double(gpuperf, x): gpuperf(timed(kernel.double), x)
def test_fill(gpuperf, x): gpuperf(timed(kernel.fill), x, torch.empty_like(x))
def test_scale(benchmark, x): benchmark.pedantic(timed(kernel.scale), setup=lambda: ((x.clone(),), {}), rounds=9)
def test_stale(gpuperf, x): gpuperf(timed(kernel.stale), x)
def test_state(gpuperf, x): gpuperf(timed(lambda norm, x: norm(x)), kernel.Norm(), x + 3)
def test_gradient(gpuperf, x): gpuperf.measure(timed(kernel.gradient), x.requires_grad_(), backward=True)
def test_halves(gpuperf, x): gpuperf(timed(kernel.halves), x)
def test_unseeded(gpuperf): gpuperf(timed(kernel.unseeded), torch.tensor(numpy.random.default_rng().random(9)))
def test_folded(gpuperf, x): gpuperf(timed(lambda module, x: module(x)), kernel.Folded(), x)
def test_scratch(gpuperf, x): gpuperf.measure(timed(kernel.scratch), x, space := x * 0, ignore=space)
def test_drawn(gpuperf, x): gpuperf(timed(kernel.drawn), x)
def test_partly(gpuperf, x): gpuperf(timed(lambda x: (kernel.ticking(x), len(x))), x)
def test_path(gpuperf, x, tmp_path): gpuperf(timed(lambda x: (x + 1, tmp_path, kernel.__file__)), x)
def test_clock(gpuperf, x): gpuperf(timed(kernel.clock), x)
def test_silent(gpuperf, x): gpuperf(timed(kernel.silent), x)
"""
WRONG = {
    "test_double": "all are in the last row; they are zero",
    "test_fill": "they were not written",
    "test_scale": "they are 1.5 times what they should be",
    "test_stale": "on fresh values",
    "test_state": "args[0].running_mean",
    "test_gradient::backward": "the gradient of args[0]",
}
SAME = ["test_gradient", "test_halves", "test_unseeded", "test_folded", "test_scratch", "test_path"]
UNCHECKED = {
    "test_partly": "result[0] differs from call to call",
    "test_drawn": "other random numbers",
    "test_clock": "or noise",
    "test_silent": "writes nothing",
}


def edit(repo):
    source = OLD
    for old, new in NEW.items():
        assert old in source
        source = source.replace(old, new)
    repo.write("kernel.py", source)


@pytest.fixture
def old(repo):
    repo.write("kernel.py", OLD)
    repo.write("test_k.py", TESTS)
    repo.commit()
    return repo


def said(row):
    return [(each["code"], each["text"]) for each in row["notes"] if each["code"] in ("wrong-result", "not-checked")]


def test_an_edit_is_held_to_the_old_code(old):
    edit(old)
    outcome = old.run("--gpuperf-against=HEAD").counts(passed=15)
    rows = outcome.results
    for code, expected in (("wrong-result", WRONG), ("not-checked", UNCHECKED)):
        for name, words in expected.items():
            assert [(found, words in text) for found, text in said(rows[name])] == [(code, True)], outcome.text
    for name in SAME:
        assert not said(rows[name]) and "same result" in rows[name]["detail"], outcome.text
    assert {judged(rows[name]) for name in WRONG} == {("inconclusive", "wrong-result")}
    assert {rows[name]["verdict"] for name in (*SAME, *UNCHECKED)} == {"faster"}


def test_the_gate_looks_at_the_result_of_a_gain(old, cli):
    some = ("-k", "double or halves")
    old.record(*some)
    old.commit()
    edit(old)
    outcome = old.run(*some, "--gpuperf-fail-on=slower,wrong-result").counts(passed=1, failed=1)
    assert outcome.verdicts == {"test_double": "inconclusive", "test_halves": "faster"}
    assert "quicker, with another result" in cli("record", old.run_file, "--baselines=baselines")


def test_counts_against_a_commit_come_with_its_result(old):
    edit(old)
    rows = old.count("-k", "fill or halves", "--gpuperf-against=HEAD").results
    assert judged(rows["test_fill"]) == ("inconclusive", "wrong-result")
    assert "same result" in rows["test_halves"]["detail"]


def test_less_work_than_was_recorded_is_no_gain_with_another_result(old):
    old.count("-k", "fill", "--gpuperf-update")
    old.commit()
    edit(old)
    assert judged(old.count("-k", "fill").only) == ("inconclusive", "wrong-result")


def test_a_small_change_has_its_interval_and_its_work(repo):
    source = "import torch\nfrom tests.scripted import work\ndef run(): work({}, jitter=0.01); return torch.ones(9)"
    repo.write("kernel.py", source.format(1))
    repo.commit()
    repo.write("kernel.py", source.format(0.97))
    outcome = repo.run("--gpuperf-against=HEAD").says("same result; same work")
    low, high = outcome.only["interval"]
    assert outcome.only["verdict"] == "unchanged" and 0.95 < low <= 0.97 <= high < 1
    outcome.says(f"({(low - 1) * 100:.1f} to {(high - 1) * 100:.1f})")
