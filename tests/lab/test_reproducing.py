"""A helper runs a test alone. It must time what the test run timed after other tests, or say why it cannot."""

import os
import random

import pytest
import torch

from tests.lab.conftest import kernel

HIGH = "torch.get_float32_matmul_precision() == 'high'"
SET_HIGH = "torch.set_float32_matmul_precision('high')"


@pytest.fixture
def race(repo):
    """Races two versions of `kernel.py`, and undoes what these tests leak on purpose."""

    def run(old, new, *args):
        repo.write("kernel.py", old)
        repo.commit()
        repo.write("kernel.py", new)
        return repo.run("--gpuperf-against=HEAD", "--gpuperf-tolerance=30%", *args)

    variables = dict(os.environ)
    yield run
    os.environ.clear()
    os.environ.update(variables)
    torch.set_float32_matmul_precision("highest")
    torch.compiler.reset()


def ratios(outcome):
    return [row["ratio"] and round(row["ratio"], 1) for row in outcome.results.values()]


@pytest.mark.parametrize(
    ("leak", "is_leaked"), [(SET_HIGH, HIGH), ("os.environ['TORCH_FAST'] = '1'", "os.getenv('TORCH_FAST')")]
)
def test_both_sides_get_what_another_test_leaked(repo, race, leak, is_leaked):
    repo.tests(f"def test_accuracy(): {leak}", "test_a.py")
    old, new = (kernel(f"{ms} if {is_leaked} else 3", "import torch") for ms in (1, 0.8))
    assert ratios(race(old, new)) == [0.8]


def test_a_leaked_flag_is_taken_back_for_the_next_benchmark(repo, race):
    repo.tests(f"def test_on(): {SET_HIGH}", "test_a.py")
    repo.tests("def test_off(): torch.set_float32_matmul_precision('highest')", "test_l.py")
    repo.tests("import kernel\ndef test_later(gpuperf): gpuperf(kernel.run)", "test_m.py")
    old, new = (kernel(f"{high} if {HIGH} else {highest}", "import torch") for high, highest in ((1, 2), (0.8, 1.8)))
    assert ratios(race(old, new)) == [0.8, 0.9]


@pytest.mark.parametrize("where", ["import", "call"])
def test_the_old_side_does_not_get_a_flag_that_the_change_sets(repo, race, where):
    repo.tests("import kernel\ndef test_accuracy(): kernel.run()", "test_a.py")
    old = kernel(f"0.8 if {HIGH} else 1", "import torch")
    new = old + (SET_HIGH if where == "import" else f"plain = run\ndef run(): {SET_HIGH}; plain()")
    assert ratios(race(old, new)) == [0.8]


def test_a_flag_that_cannot_be_reproduced_is_named(repo, race):
    new = kernel(before=f"import torch\nif os.getpid() == {os.getpid()}: {SET_HIGH}")
    repo.tests(
        f"import kernel\ndef test_k(gpuperf):\n if os.getpid() != {os.getpid()}: torch.set_float32_matmul_precision('highest')\n gpuperf(kernel.run)"
    )
    outcome = race(kernel(), new).says("float32_matmul_precision is high in the test run", "set it in the test itself")
    assert outcome.only["verdict"] == "inconclusive"


RAGGED = """
    import kernel, numpy, random
    def draw(): return torch.randint(9999, (random.randrange(1, 999) + numpy.random.randint(999),))
    AT_IMPORT = draw()
    @pytest.fixture(scope="module")
    def wide(): return draw()
    @pytest.fixture
    def own(): return draw()
    def test_first(wide): draw()
    def test_k(gpuperf, wide, own):
        gpuperf.measure(lambda: (draw(), kernel.run()), name="draws")
        gpuperf(lambda *inputs: kernel.run(), AT_IMPORT, wide, own, draw())
"""


def test_helpers_draw_the_inputs_that_the_test_drew(repo, race):
    repo.tests(RAGGED)
    assert ratios(race(kernel(), kernel("0.8"))) == [0.8, 0.8]


def test_a_race_leaves_the_users_random_numbers_alone(repo, race, tmp_path):
    draws = "(random.random(), torch.rand(1).item())"
    repo.tests(f"""
        import kernel, random
        def test_k(gpuperf): random.seed(1); torch.manual_seed(1); gpuperf(kernel.run)
        def test_next(): open({str(tmp_path / "drawn")!r}, "w").write(str({draws}))
    """)
    assert ratios(race(kernel(), kernel("0.8"))) == [0.8]
    expected = (random.Random(1).random(), torch.rand(1, generator=torch.Generator().manual_seed(1)).item())
    assert (tmp_path / "drawn").read_text() == str(expected)


@pytest.mark.parametrize(
    ("inputs", "phrase"),
    [
        ("torch.randperm(500, generator=own)", "int64[500], tensor 1) has other values"),
        ("torch.ones(len(seen))", "[1] -> float32[0]"),
    ],
)
def test_inputs_that_an_earlier_test_decides_are_named(repo, race, inputs, phrase):
    repo.tests(f"""
        import kernel
        own, seen = torch.Generator(), []
        def test_first(): seen.append(torch.rand(1, generator=own))
        def test_k(gpuperf): gpuperf(lambda x: kernel.run(), {inputs})
    """)
    assert race(kernel(), kernel("0.8")).says(phrase, "in the test itself").only["verdict"] == "inconclusive"


def test_a_tensor_that_the_function_writes_is_not_held_against_it(repo, race):
    repo.tests("import kernel\ndef test_k(gpuperf): gpuperf(lambda n: (n.add_(1), kernel.run()), torch.tensor([0]), )")
    assert ratios(race(kernel(), kernel("0.8"))) == [0.8]


def compiled(dynamic_ms):
    return f"""
        import torch
        from tests.scripted import work
        def backend(graph, inputs):
            ms = {dynamic_ms} if any(isinstance(each, torch.SymInt) for each in inputs) else 3
            return lambda *args: (work(ms, jitter=0.01), graph(*args))[1]
        @torch.compile(backend=backend)
        def run(x): return x + 1
    """


@pytest.mark.parametrize("earlier_file", ["test_k.py", "test_a.py"])
def test_a_kernel_that_an_earlier_shape_made_dynamic(repo, race, earlier_file):
    earlier = "import kernel\ndef test_small(): kernel.run(torch.zeros(4))\n"
    repo.tests(earlier, earlier_file)
    own = earlier if earlier_file == "test_k.py" else "import kernel\n"
    repo.tests(own + "def test_k(gpuperf): gpuperf(kernel.run, torch.zeros(8))")
    outcome = race(compiled(1), compiled(0.8))
    if earlier_file == "test_k.py":
        assert ratios(outcome) == [0.8]
    else:  # Helpers load only the files that hold benchmarks.
        assert outcome.says("depend on test_a.py::test_small", "compiler.reset()").only["verdict"] == "inconclusive"


@pytest.mark.long
def test_a_variable_that_the_old_conftest_sets_is_there_when_torch_is_imported(repo):
    conftest = (repo.path / "conftest.py").read_text()
    repo.write("conftest.py", "import os\nos.environ['PYTORCH_JIT'] = '0'\n" + conftest)
    repo.write("kernel.py", kernel("1 if torch.jit._state._enabled else 1.25", "import torch"))
    repo.commit()
    repo.write("conftest.py", conftest)
    assert ratios(repo.run("--gpuperf-against=HEAD", "--gpuperf-tolerance=30%", fresh=True)) == [0.8]
