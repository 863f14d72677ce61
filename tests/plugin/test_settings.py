import pytest

pytestmark = pytest.mark.usefixtures("scripted")


def test_precedence(project, monkeypatch):
    def tolerance(*args):
        return project.run(*args).only["tolerance"]

    project.one("gpuperf(work)")
    assert tolerance() == 0.05
    project.write("pytest.ini", "[pytest]\ngpuperf_tolerance = 6%")
    assert tolerance() == 0.06
    monkeypatch.setenv("GPUPERF_TOLERANCE", "0.07")
    assert tolerance() == 0.07
    assert tolerance("--gpuperf-tolerance=8%") == 0.08
    project.one("gpuperf(work)", "tolerance='9%'")
    assert tolerance("--gpuperf-tolerance=8%") == 0.09
    project.one("gpuperf.measure(work, tolerance=0.025)", "tolerance='9%'")
    assert tolerance("--gpuperf-tolerance=8%") == 0.025


def test_markers_of_module_class_and_test_combine(project):
    project.tests("""
        pytestmark = pytest.mark.gpuperf(kernel="outer", tolerance="1%", max_iters=3)
        @pytest.mark.gpuperf(tolerance="2%")
        class TestK:
            @pytest.mark.gpuperf(kernel="inner")
            def test_k(self, gpuperf): gpuperf(work)
    """)
    row = project.run().only
    assert (row["kernel"], row["tolerance"], row["calls"]["timed"]) == ("inner", 0.02, 3)


@pytest.mark.skipif(pytest.version_tuple[:2] < (9, 2), reason="older pytest takes only strings")
@pytest.mark.parametrize("value", ["0.025", '"2.5%"'])
def test_native_toml_takes_numbers_and_text(project, value):
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", f"[tool.pytest]\ngpuperf_tolerance = {value}\ngpuperf_max_iters = 4")
    row = project.one("gpuperf(work)").run().only
    assert (row["tolerance"], row["calls"]["timed"]) == (0.025, 4)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--gpuperf-tolerance=5", "bad tolerance '5' from --gpuperf-tolerance: that is ambiguous; write 5% or 0.05"),
        ("--gpuperf-tolerance=nan", "such as 2.5%"),
        ("--gpuperf-tolerance=-1%", "cannot be negative"),
        ("--gpuperf-budget=500", "with its unit"),
        ("--gpuperf-warmup-ms=-1", "bad warmup_ms"),
        ("--gpuperf-warmup-iters=1.5", "a whole number"),
        ("--gpuperf-max-iters=0", "1 or more"),
        ("--gpuperf-fail-on=slowr", "did you mean 'slower'?"),
        ("--gpuperf-fail-on=none,slower", "none alone"),
        (
            "--gpuperf-method=evnts",
            "bad method 'evnts' from --gpuperf-method: no timer is called that; did you mean 'events'?",
        ),
        ("--gpuperf-l2=hot", "choose from cold, clean, warm"),
        ("--gpuperf-device=cuda:99", "device 'cuda:99' is not available"),
        ("--gpuperf-device=gpu", "not a torch device"),
        ("--gpuperf-device-key=../x", "such as 'x'"),
        ("--gpuperf-run-prefix=a/b", "such as 'a-b'"),
        ("--gpuperf-json=pytest.ini/run.json", "pytest.ini is not a folder"),
        ("--gpuperf-json=.", "it is a folder"),
        ("--gpuperf-baselines=pytest.ini", "Check the baselines setting"),
        ("--gpuperf-kernel=k,sofmax", "--gpuperf-kernel='sofmax' matches no kernel"),
        ("-ogpuperf_tolerance=x", "from gpuperf_tolerance in pytest.ini"),
        ("-ogpuperf_tolerence=1%", "did you mean 'gpuperf_tolerance'?"),
        ("-oGPUPERF_BUDGET=1ms", "did you mean 'gpuperf_budget'?"),
        ("-ogpuperf-budget=1ms", "did you mean 'gpuperf_budget'?"),
        ("--benchmark-disable", "add --benchmark-enable"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(project, scripted, argument, message):
    project.one("gpuperf(work)").run(argument).refused(message)
    assert scripted.calls == 0


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (
            "tolerence='1%'",
            "unknown keyword 'tolerence' in the gpuperf marker of test_k.py::test_k: did you mean 'tolerance'?",
        ),
        ("'attention'", "write kernel='attention'"),
        ("requires='cdua'", "did you mean 'cuda'?"),
        ("budget=5", "bad budget 5 from the gpuperf marker"),
        ("method='events'", "mark the test with requires='cuda'"),
    ],
)
def test_bad_markers_are_refused_before_anything_runs(project, marker, message):
    project.one("gpuperf(work)", marker).run("--gpuperf-device=cpu").refused(message)


def test_environment_typos_are_refused_but_other_variables_are_not(project, monkeypatch):
    monkeypatch.setenv("GPUPERF_MY_OWN_SWITCH", "1")
    monkeypatch.setenv("GPUPERF_BUDGET", "")
    project.one("gpuperf(work)").run().counts(passed=1)
    monkeypatch.setenv("GPUPERF_TOLERENCE", "1%")
    project.run().refused("did you mean GPUPERF_TOLERANCE?")
    project.pytest().counts(passed=1)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pytest.ini", "[pytest]\ngpuperf_baselines: perf"),
        ("pytest.ini", "[DEFAULT]\ngpuperf_baselines = wrong\n[pytest]\naddopts = -q -o gpuperf_baselines=perf"),
        ("tox.ini", "[pytest]\ngpuperf_baselines = wrong\naddopts = --gpuperf-baselines perf"),
        ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = ['--gpuperf-baselines=perf']"),
    ],
)
def test_the_plugin_and_the_commands_read_settings_alike(project, cli, file, text):
    (project.path / "pytest.ini").unlink()
    project.write(file, text)
    project.one("gpuperf(work)").run()
    assert "into perf" in cli("accept", "--reason=new")
    assert project.run().only["verdict"] == "unchanged"


@pytest.mark.parametrize("key", ["GPUPERF_BASELINES", "gpuperf_baseline"])
def test_and_both_refuse_a_key_that_is_nearly_right(project, cli, key):
    project.one("gpuperf(work)").run()
    project.write("pytest.ini", f"[pytest]\n{key} = perf")
    assert "did you mean 'gpuperf_baselines'?" in cli("accept", "--reason=new", code=2)
    project.run().refused("did you mean 'gpuperf_baselines'?")


def test_a_config_value_of_the_wrong_type_is_named(project):
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", "[tool.pytest.ini_options]\ngpuperf_tolerance = ['5%', '6%']")
    project.one("gpuperf(work)").run().refused("gpuperf_tolerance", "pyproject.toml")


def test_the_run_file_cannot_replace_the_baselines(project):
    project.one("gpuperf(work)").record()
    before = project.baseline.read_bytes()
    project.run(f"--gpuperf-json={project.baseline}").refused("would overwrite the baselines")
    assert project.baseline.read_bytes() == before


SUITE = """
    def test_matmul(gpuperf): gpuperf(work)
    @pytest.mark.gpuperf(kernel="attention")
    def test_sdpa(gpuperf): gpuperf(work)
    @pytest.mark.gpuperf(tolerance="1%")
    def test_attention_backward(gpuperf): gpuperf(work)
    def test_plain(): pass
"""


@pytest.mark.parametrize("flag", [(), ("--gpuperf",)], ids=["off", "on"])
@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ((), "matmul sdpa attention_backward plain"),
        (("-m", "gpuperf"), "matmul sdpa attention_backward"),
        (("-m", "not gpuperf"), "plain"),
        (("-m", "gpuperf(kernel='attention')"), "sdpa"),
        (("-m", "gpuperf(kernel='attention_backward')"), "attention_backward"),
        (("--gpuperf-kernel=att*",), "sdpa attention_backward"),
        (("--gpuperf-kernel=matmul, attention",), "matmul sdpa"),
        (("--gpuperf-kernel=matmul", "--gpuperf-kernel=*backward"), "matmul attention_backward"),
    ],
)
def test_selection(project, flag, args, expected):
    if "(kernel=" in "".join(args) and pytest.version_tuple[:2] < (8, 3):
        pytest.skip("older pytest takes no arguments in -m")
    text = project.tests(SUITE).pytest("--strict-markers", "-rp", *flag, *args).text
    assert [line.partition("::test_")[2] for line in text.splitlines() if line.startswith("PASSED")] == expected.split()
