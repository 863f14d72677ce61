import yaml

from pytest_gpuperf.render import scaffold
from tests.project import CHECKOUT


def test_it_fits_the_project_and_overwrites_nothing(project, scripted, cli, monkeypatch):
    declared = '[project]\nname = "ops"\noptional-dependencies.bench = ["pytest_gpuperf[all]"]\n'
    project.write("lib/my ops/pyproject.toml", declared + '[tool.pytest.ini_options]\ntestpaths = ["checks"]')
    project.write("lib/my ops/checks/README", "")
    mine = project.write(".github/workflows/gpuperf-smoke.yml", "mine")
    project.commit()
    project.git("branch", "-m", "release/1")
    monkeypatch.chdir("lib/my ops")
    assert "gpuperf-smoke.yml, which is there already" in cli("init")
    assert mine.read_text() == "mine"
    assert sorted(path.stem for path in mine.parent.iterdir()) == ["gpuperf-gate", "gpuperf-record", "gpuperf-smoke"]
    record = yaml.safe_load(mine.with_name("gpuperf-record.yml").read_text())
    assert (record[True]["push"]["branches"], record["defaults"]["run"]) == (
        ["release/1"],
        {"working-directory": "lib/my ops"},
    )
    assert {"run": "pip install -e '.[bench]'"} in record["jobs"]["record"]["steps"]
    project.pytest("-m", "gpuperf").counts(passed=2).says("checks/test_gpuperf_first.py")
    assert cli("init", "--comment").count("wrote ") == 1


def test_in_an_empty_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "wrote benchmarks/test_gpuperf_first.py" in cli("init")
    assert "-e" not in (tmp_path / ".github/workflows/gpuperf-gate.yml").read_text().split()


def test_the_docs_show_what_it_writes():
    for name in scaffold.WORKFLOWS:
        text = (CHECKOUT / f"docs/workflows/{name}.yml").read_text()
        assert text == scaffold.workflow(name, scaffold.Facts()), "run `make docs`"
        assert "fetch-depth: 0" not in text
