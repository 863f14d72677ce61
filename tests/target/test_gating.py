"""One project, recorded on a target and then edited in every way at once."""

import json
import re

import pytest

KERNELS = """
import triton, triton.language as tl

@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) * 2, at < n)

@triton.jit
def shift(x, out):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at) + 1)  # EDIT tl.store(out + at, tl.exp(tl.load(x + at)) + 1)

@triton.jit
def norm(x, out, BLOCK: tl.constexpr):
    row = tl.load(x + tl.arange(0, BLOCK))
    tl.store(out + tl.arange(0, BLOCK), row / tl.sum(row))

@triton.autotune([
    triton.Config({"BLOCK": 128}),
    triton.Config({"BLOCK": 256}),  # EDIT triton.Config({"BLOCK": 512}),
], key=[])
@triton.jit
def tuned(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)
"""
TESTS = """
import kernels, torch._dynamo
def new(*shape): return torch.ones(shape or (1024, 1024), device="cuda")
@pytest.fixture
def x(): return new()
@pytest.fixture(autouse=True)
def flags():
    yield
    torch.set_float32_matmul_precision("highest")

def test_untouched(gpuperf, x): gpuperf(lambda: (kernels.scale[(4,)](x, x, 1024, 256), x @ x, F.dropout(x)))
def test_code(gpuperf, x): gpuperf(lambda: kernels.shift[(1,)](x, x))
def test_tuned(gpuperf, x): gpuperf(lambda: kernels.tuned[(1,)](x))
def test_grid(gpuperf, x):
    gpuperf(lambda: kernels.scale[(4,)](x, x, 1024, 256))  # EDIT gpuperf(lambda: kernels.scale[(8,)](x, x, 1024, 256))
def test_argument(gpuperf, x):
    gpuperf(lambda: kernels.scale[(4,)](x, x, 1024, 256))  # EDIT gpuperf(lambda: kernels.scale[(4,)](x, x, 512, 256))
def test_spills(gpuperf, x):
    def call():
        kernels.norm[(1,)](x, x, 8192, num_warps=8)  # EDIT kernels.norm[(1,)](x, x, 8192, num_warps=1)
    gpuperf(call)
def test_rewritten(gpuperf):
    x = new(256)
    def call():
        kernels.shift[(1,)](x, x)
        pass  # EDIT x.zero_()
    gpuperf(call)
def test_copy(gpuperf, x):
    def call():
        y = x  # EDIT y = x.mT.contiguous()
        return y.sin()
    gpuperf(call)
def test_gain(gpuperf, x):
    gpuperf(lambda: x.sin().cos())  # EDIT gpuperf(lambda: x.sin())
def test_transposed(gpuperf, x):
    gpuperf(lambda: x @ x.view(1024, 1024))  # EDIT gpuperf(lambda: x @ x.mT)
def test_tf32(gpuperf, x):
    torch.set_float32_matmul_precision("high")  # EDIT pass
    gpuperf(torch.mm, x, x)
def test_wait(gpuperf):
    x = new(4096, 4096)
    def call():
        y = x @ x
        pass  # EDIT if y[0, 0] > 0: pass
    gpuperf(call)
def test_graph(gpuperf, x):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(10): x.add_(1)  # EDIT for _ in range(20): x.add_(1)
    gpuperf(graph.replay)

def test_read_at_the_end(gpuperf, x): gpuperf(lambda: (x @ x).sum().item())
def test_copied_at_the_end(gpuperf, x): gpuperf(lambda: (x @ x).cpu())
def checked(x):
    if not x.isfinite().all(): raise ValueError("not finite")
    return x @ x
def test_checked(gpuperf, x): gpuperf(checked, x)
def test_branch_not_taken(gpuperf, x):
    def call():
        if x.sum() > 0:
            return x + 1  # EDIT return x @ x @ x
    gpuperf(call)
def test_branch_taken(gpuperf, x):
    def call():
        if x.sum() > 0: return x + 1
        return x + 1  # EDIT return x @ x @ x
    gpuperf(call)
def test_both_branches(gpuperf, x):
    def call():
        y = x + 1  # EDIT y = x @ x @ x
        return y + 1 if x.sum() > 0 else y
    gpuperf(call)
def test_threshold(gpuperf, x): gpuperf(lambda: x @ x if x.sum().item() > 7 else None)
def test_mask(gpuperf, x): gpuperf(lambda: x[x > 0])
def test_sized_before(gpuperf, x):
    rows = int(x.sum().item()) + 1
    part = x[:rows]
    gpuperf(torch.sin, part)
@pytest.fixture
def picked(x): return x[x > 0]
def test_sized_by_a_fixture(gpuperf, picked): gpuperf(lambda: torch.cat([picked, new(4)]))
def test_kept(gpuperf, x):
    kept = []
    def call():
        if not kept: kept.append(int(x.sum().item()))
        return new(kept[0] + 1)
    gpuperf(call)
class Caching(nn.Module):
    rows = None
    def forward(self, x):
        self.rows = self.rows or int(x.sum().item()) + 1
        return x[: self.rows].sin()
def test_warmed_by_the_test(gpuperf, x):
    model = Caching()
    model(x)
    gpuperf(model, x)
def test_chosen_by_the_test(gpuperf, x):
    function = torch.sin
    if x.sum() > 0:
        function = torch.matrix_exp
    gpuperf(function, x)
class TestSetUp:
    def setup_method(self): self.rows = int(new().sum().item()) + 1
    def test_sized_in_setup(self, gpuperf): gpuperf(torch.sin, new(self.rows))
def test_loop_on_a_flag(gpuperf, x):
    def call():
        while not x.sin().all(): pass
    gpuperf(call)
def test_checked_before(gpuperf, x):
    model = nn.Tanh()
    error = (model(x) - x.tanh()).abs().max().item()
    assert error > 0 and model(x).sum().item() > 0
    gpuperf(model, x)
def test_read_between_graphs(gpuperf, x):
    torch._dynamo.utils.counters.clear()
    gpuperf(torch.compile(lambda x: (x + 1).sum().item() * x, backend="eager"), x)
    assert "answers.py" not in str(torch._dynamo.utils.counters) and "_getframe" not in str(torch._dynamo.utils.counters)
def test_handled(gpuperf, x):
    def call():
        try: checked(x)
        except ValueError: x @ x @ x
    gpuperf(call)
def test_checked_after_a_try(gpuperf, x):
    def call():
        try: y = x @ x
        except ValueError: y = x
        checked(y)
    gpuperf(call)
def test_new_streams(gpuperf, x):
    def call():
        with torch.cuda.stream(torch.cuda.Stream()): x @ x
    gpuperf(call)
def test_window(gpuperf, x):
    gpuperf(lambda: F.avg_pool2d(x[None], 3, 1, 1))  # EDIT gpuperf(lambda: F.avg_pool2d(x[None], 31, 1, 15))
def test_pageable(gpuperf):
    host = torch.ones(2**20).pin_memory()  # EDIT host = torch.ones(2**20)
    gpuperf(lambda: host.to("cuda", non_blocking=True))
@pytest.mark.gpuperf(budget="1ms")
def test_budget(gpuperf, x): gpuperf(torch.sin, x)
"""
# fmt: off
VERDICTS = {
    "untouched": "unchanged work", "read_at_the_end": "unchanged work", "copied_at_the_end": "unchanged work",
    "checked": "unchanged work", "budget": "unchanged work", "gain": "faster work",
    **dict.fromkeys(("code", "tuned", "grid", "argument", "rewritten", "transposed"), "inconclusive needs-card"),
    **dict.fromkeys(("branch_not_taken", "branch_taken", "threshold", "mask", "sized_before", "sized_by_a_fixture", "kept"), "inconclusive values"),
    **dict.fromkeys(("copy", "tf32", "graph", "both_branches"), "slower work"),
    **dict.fromkeys(("warmed_by_the_test", "chosen_by_the_test", "sized_in_setup", "loop_on_a_flag", "read_between_graphs", "handled"), "inconclusive values"),
    **dict.fromkeys(("window", "pageable"), "inconclusive needs-card"),
    **dict.fromkeys(("checked_before", "checked_after_a_try", "new_streams"), "unchanged work"),
    "spills": "slower spills", "wait": "slower waits",
}
# fmt: on


def edited(text):
    return "# A comment, which moves every line.\n" + re.sub(r"(?m)^( *).*  # EDIT ", r"\1", text)


def cubins(suite):
    return set(suite.path.parent.glob("triton/**/*.cubin"))


@pytest.fixture(scope="module")
def runs(suite):
    cache = {"TRITON_CACHE_DIR": str(suite.path.parent / "triton")}
    suite.write("kernels.py", KERNELS).write("test_k.py", TESTS)
    recorded = suite.run("--gpuperf-update", **cache).counts(passed=len(VERDICTS))
    before = cubins(suite)
    suite.write("kernels.py", edited(KERNELS)).write("test_k.py", edited(TESTS))
    # Another order, so that nothing can depend on what ran before.
    suite.write("conftest.py", "def pytest_collection_modifyitems(items): items.reverse()")
    again = suite.run(**cache)
    (suite.path / "target.json").write_text(json.dumps(again.run))
    return recorded, again, sorted(each.stem for each in cubins(suite) - before)


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(runs, name):
    ((key, result),) = (each for each in runs[1].results.items() if each[0].endswith(f"test_{name}"))
    assert f"{result['verdict']} {result['reason']}" == VERDICTS[name], result["detail"]
    assert runs[1].tests[key] == ("FAILED" if result["verdict"] == "slower" else "PASSED")


@pytest.mark.parametrize(
    ("name", "code"), [("spills", "num_warps=1"), ("copy", "contiguous"), ("wait", "if y[0, 0]"), ("graph", "replay")]
)
def test_a_failure_names_its_line(runs, name, code):
    assert code in runs[1].results[f"test_{name}"]["lines"][0]["code"]


def test_it_says_what_needs_a_card(runs):
    runs[1].says("shift has other code", "scale has grid 4 -> 8", "1024 0 0 -> * * 512", "other candidates to autotune")
    runs[1].says("a value read back at test_k.py:")


def test_only_what_was_edited_is_compiled_again(runs):
    assert runs[2] == ["norm", "shift", "tuned"]


def test_launches_are_recorded_and_no_time_is(runs, suite):
    assert [each.name for each in (suite.path / "baselines").rglob("*.json")] == ["h200.json"]
    entries = json.loads((suite.path / "baselines/counts/h200.json").read_text())["entries"]
    work = entries["test_k.py::test_untouched"]["baseline"]["work"]
    launches = {each["name"].partition("<")[0]: each for each in work["launches"]}
    assert launches["cublasSgemm_v2"]["arguments"] == "NN m=1024 n=1024 k=1024 batch=1 float32"
    assert (launches["scale"]["grid"], launches["scale"]["block"]) == ("4", "128")
    assert 8 <= launches["scale"]["registers"] <= 32
    assert work["counts"]["peak_bytes"] == 2 * 4 * 2**20 + 2**20  # Two results, and dropout's mask.
    assert {each["median_s"] for run in runs[:2] for each in run.results.values()} == {None}
    assert runs[1].text.count("nothing was timed or computed") == 1


def test_the_cards_stage_takes_only_what_is_unsettled(runs, suite):
    kept = suite.run("--gpuperf-unsettled=target.json", "--gpuperf", "--collect-only", "-q", target=None).text
    settled = {name for name in VERDICTS if f"::test_{name}\n" not in kept}
    assert settled == {
        "untouched",
        "read_at_the_end",
        "copied_at_the_end",
        "checked",
        "checked_before",
        "checked_after_a_try",
        "new_streams",
        "gain",
    }
