import pytest
import yaml

from pytest_gpuperf.render import scaffold
from tests.project import CHECKOUT

POETRY, BUILT = '[tool.poetry]\nname = "ops"\n', '[build-system]\nrequires = ["poetry-core"]'


def test_it_fits_the_project_and_overwrites_nothing(project, scripted, cli, monkeypatch):
    declared = '[project]\nname = "ops"\noptional-dependencies.bench = ["pytest_gpuperf[all]"]\n'
    project.write("lib/my ops/pyproject.toml", declared + '[tool.pytest.ini_options]\ntestpaths = ["checks"]')
    project.write("lib/my ops/checks/README", "")
    mine = project.write(".github/workflows/gpuperf-gate.yml", "mine")
    project.commit()
    project.git("branch", "-m", "release/1")
    monkeypatch.chdir("lib/my ops")
    assert "gpuperf-gate.yml, which is there already" in cli("init")
    assert mine.read_text() == "mine"
    assert sorted(path.stem for path in mine.parent.iterdir()) == ["gpuperf-gate", "gpuperf-record"]
    record = yaml.safe_load(mine.with_name("gpuperf-record.yml").read_text())
    assert (record["env"]["GPUPERF_MAIN_BRANCH"], record["defaults"]["run"]) == (
        "release/1",
        {"working-directory": "lib/my ops"},
    )
    assert {"run": "pip install -e '.[bench]'"} in record["jobs"]["time"]["steps"]
    project.pytest("-m", "gpuperf").counts(passed=2).says("checks/test_gpuperf_first.py")
    assert cli("init", "--comment").count("wrote ") == 1


def test_no_first_benchmark_is_written_where_there_is_one_in_any_folder(project, cli):
    project.write("test_model.py", "def test_step(gpuperf): gpuperf(int)")
    assert "gpuperf_first" not in cli("init")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tool = 1", "not in a table"),
        ("[tool]\npytest = 'x'", "not in a table"),
        ('[tool.pytest.ini_options]\ntestpaths = "bob\'s"', "testpaths: No closing quotation"),
    ],
)
def test_settings_that_pytest_could_not_read_either(cli, tmp_path, monkeypatch, text, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(text)
    assert said in cli("init", code=2)


def test_in_an_empty_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "wrote benchmarks/test_gpuperf_first.py" in cli("init")
    assert "-e" not in (tmp_path / ".github/workflows/gpuperf-gate.yml").read_text().split()


@pytest.mark.parametrize(
    ("declared", "install"),
    [
        (POETRY + BUILT, "pip install -e . 'pytest-gpuperf[all]"),
        (BUILT, "pip install -e . 'pytest-gpuperf[all]"),
        (POETRY + 'extras.perf = ["pytest-gpuperf"]\n' + BUILT, "pip install -e '.[perf]'\n"),
        (POETRY + 'dependencies.pytest-gpuperf = "*"\n' + BUILT, "pip install -e .\n"),
        (POETRY + 'package-mode = false\ndependencies.pytest-gpuperf = "*"\n' + BUILT, "pip install 'pytest-gpuperf"),
        ("[tool.ruff]", "pip install 'pytest-gpuperf"),
    ],
)
def test_it_installs_whatever_pip_can_build(cli, tmp_path, monkeypatch, declared, install):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(declared)
    assert ("installs none of this project's dependencies" in cli("init")) == ("-e" not in install)
    steps = yaml.safe_load((tmp_path / ".github/workflows/gpuperf-gate.yml").read_text())["jobs"]["count"]["steps"]
    assert any(f"{step.get('run')}\n".startswith(install) for step in steps)


@pytest.mark.parametrize(
    ("ini", "file"),
    [
        ("python_files = *_test.py", "benchmarks/gpuperf_first_test.py"),
        ("python_files = tests.py bench_*.py\npython_functions = bench", "benchmarks/bench_gpuperf_first.py"),
        ("testpaths = */checks\npython_functions = *_check", "ops/checks/test_gpuperf_first.py"),
    ],
)
def test_pytest_collects_the_first_benchmark(project, cli, ini, file):
    project.write("pytest.ini", f"[pytest]\n{ini}")
    project.write("ops/checks/README", "")
    assert "will not collect" not in cli("init")
    project.pytest("-m", "gpuperf").counts(passed=2).says(file)


@pytest.mark.parametrize("ini", ["python_files = tests.py", "testpaths = test_one.py"])
def test_it_says_when_no_name_or_place_would_do(project, cli, ini):
    project.write("pytest.ini", f"[pytest]\n{ini}")
    project.write("test_one.py", "")
    assert "will not collect" in cli("init")


def test_the_docs_show_what_it_writes():
    for name in scaffold.WORKFLOWS:
        text = (CHECKOUT / f"docs/workflows/{name}.yml").read_text()
        assert text == scaffold.workflow(name, scaffold.Facts()), "run `make docs`"
        assert "fetch-depth: 0" not in text


@pytest.mark.parametrize(
    ("origin", "host"),
    [
        ("git@github.example.com:team/ops.git", "github.example.com"),
        ("https://me@team.ghe.com/team/ops", "team.ghe.com"),
        ("git@github.com-work:team/ops.git", "github.com"),
        ("https://example.com/github.mirror/ops", "github.com"),
    ],
)
def test_the_history_is_on_the_projects_own_server(project, cli, origin, host):
    project.commit()
    project.git("remote", "add", "origin", origin)
    cli("init")
    assert f"}}}}@{host}/" in (project.path / ".github/workflows/gpuperf-gate.yml").read_text()
