"""Later tests draw what they would in a run without the plugin."""

import re

import pytest

SUITE = """
import random, numpy
torch.manual_seed(0); random.seed(0); numpy.random.seed(0)
own = numpy.random.default_rng(0)
def draw():
    work()
    return torch.rand(1) + random.random() + numpy.random.rand() + own.random()
def other(): return draw()
def test_plain(gpuperf): gpuperf(draw)
def test_setup(gpuperf): gpuperf.measure(work, setup=draw, warmup_iters=0)
def test_versus(gpuperf): gpuperf.measure(draw, versus=other, min_speedup=0.1)
def test_compare(gpuperf): gpuperf.compare({"a": draw, "b": lambda: draw()})
def test_pedantic(benchmark): benchmark.pedantic(draw, rounds=3, warmup_rounds=2)
@pytest.fixture(autouse=True)
def after():
    yield
    print("drew", float(draw()))
"""


@pytest.mark.parametrize("flag", ["--gpuperf", "--gpuperf-count"])
def test_measuring_uses_up_none(project, scripted, flag):
    project.tests(SUITE)
    chosen = ("-s", "-k", "not pedantic") if flag == "--gpuperf-count" else ("-s",)
    plain, measured = (re.findall(r"drew .*", project.pytest(*chosen, *more).text) for more in ((), (flag,)))
    assert measured == plain
    assert len(set(plain)) >= 4
