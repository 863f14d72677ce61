import pytest

pytestmark = pytest.mark.usefixtures("scripted")
SWEEP = """
@pytest.mark.parametrize("rows", [1024, 2, 128])
def test_k(gpuperf, rows):
    found = gpuperf.compare({"ours": lambda: work(OURS * rows / 1000), "gone": None, "eager": lambda: work(rows / 500)}, reference=None)
    assert not found["gone"].measured
"""


def test_a_sweep_gives_a_table_and_an_ordinary_baseline_for_each(project):
    project.tests("OURS = 1" + SWEEP).record().says("speedups against ours")
    assert sorted(project.entries) == [f"test_k[{n}]::{name}" for n in (1024, 128, 2) for name in ("eager", "ours")]
    outcome = project.tests("OURS = 4" + SWEEP).run("--gpuperf-confirm=off").counts(failed=3)
    assert {name for name, verdict in outcome.verdicts.items() if verdict == "slower"} == {
        f"test_k[{n}]::ours" for n in (2, 128, 1024)
    }
    lines = outcome.text.partition("speedups against ours\n")[2].splitlines()[:5]
    assert [line.split() for line in lines] == [
        ["rows", "ours", "gone", "eager"],
        ["2", "8.00", "us", "absent", "4.00", "us", "2.00x"],
        ["128", "512", "us", "absent", "256", "us", "2.00x"],
        ["1024", "4.10", "ms", "absent", "2.05", "ms", "2.00x"],
        ["geometric", "mean", "2.00x"],
    ]
    rows = [line.split()[1] for line in outcome.text.splitlines() if line.startswith("SLOWER")]
    assert rows == [f"test_k[{n}]::ours" for n in (2, 128, 1024)]


def test_turns_keep_a_speedup_fair_on_a_machine_that_slows_down(project):
    project.tests("""
        def test_k(gpuperf):
            def costing(ms):
                return lambda: work(ms * (1 + 5 * time.now)) and torch.ones(2)
            found = gpuperf.compare({"a": costing(0.1), "b": costing(0.2), "c": costing(0.2)}, reference="c", warmup_iters=1)
            assert [found[name].speedup for name in "abc"] == pytest.approx([2, 1, 1], rel=0.04)
    """).run().counts(passed=1)


@pytest.mark.parametrize("flags", [(), ("--gpuperf", "--gpuperf-max-iters=20")], ids=["off", "on"])
def test_one_that_changes_its_inputs_affects_no_other(project, flags):
    project.tests("""
        import numpy
        @pytest.mark.parametrize("how", ["tensor", "unseen", "array", "closure"])
        def test_k(gpuperf, how):
            x = numpy.ones(4, "float32") if how == "array" else torch.ones(4)
            def pure(y=None):
                assert work() and (x == 1).all()
                return x * 2
            def in_place(y=None):
                view = x.numpy() if how == "unseen" else x  # As a Triton kernel, which autograd does not see.
                view *= 2
                return work() and x
            found = gpuperf.compare({"in_place": in_place, "pure": pure}, *[x] * (how != "closure"), reference="pure")
            assert (x == 1).all() and all((each.result == 2).all() for each in found.values())
    """).pytest(*flags).counts(passed=4)


def test_off_means_one_call_each_and_no_speedup(project):
    project.one(
        "found = gpuperf.compare({'a': work, 'b': work}); assert time.calls == 2 and found['b'].speedup is None"
    )
    project.pytest().counts(passed=1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("compare([work])", "takes a dict"),
        ("compare({'a': None})", "no implementation to run"),
        ("compare({'a': 3})", "the implementation 'a' must be a function"),
        ("compare({'eager': work}, reference='eagre')", "did you mean 'eager'"),
        ("compare({'a': work, 'b': None}, reference='b')", "it is None"),
        ("compare({'a': work}, rtoll=1)", "unknown keyword 'rtoll'"),
        ("measure(work, rtol=0.1)", "rtol and atol need reference="),
        ("measure(work, check=torch.equal)", "check needs reference="),
        ("measure(work, reference=work, ignore='scratch')", "ignore= takes the very tensors"),
        ("measure(work, reference=work, atol=-1)", "bad atol"),
        ("measure(torch.neg, torch.ones(2), backward=True)", "give an input requires_grad=True"),
        ("measure(work, metrics={'error': 'small'})", "the metric 'error' is a str"),
        ("measure(work, flops='atuo')", "bad flops"),
    ],
)
def test_bad_input_is_named(project, call, words):
    project.one(f"gpuperf.{call}").run().counts(failed=1).says(words)


def test_versus_has_its_speedup_and_is_not_skipped_by_an_update(project):
    project.one("assert gpuperf.measure(work, versus=lambda: work(3)).speedup == pytest.approx(3, rel=1e-3)")
    assert "SKIPPED" not in project.record().says("as fast as versus", "1 held to versus").text


def test_arrays_are_part_of_the_workload(project):
    source = """
        import numpy
        Fake = type("Array", (), {"__module__": "jaxlib._jax", "shape": (SIZE, 2), "dtype": "bfloat16"})
        def test_k(gpuperf):
            gpuperf(lambda *_: work(), numpy.ones(4, "int8"), Fake())
    """
    assert project.tests(source.replace("SIZE", "3")).record().only["inputs"] == ["numpy:int8[4]", "jax:bfloat16[3,2]"]
    assert project.tests(source.replace("SIZE", "5")).run().only["verdict"] == "incomparable"
