"""A printed hint does what it says when it is pasted, or refuses."""

import io
import json
import re
import shlex
import sys

import pytest

from pytest_gpuperf.cli import main
from tests.lab.conftest import CONFTEST

pytestmark = pytest.mark.usefixtures("scripted")


def slowed(project, *args, names=("k",), folder=""):
    source = "def test_k(gpuperf):\n    for name in {!r}: gpuperf.measure(work, {}, name=name)"
    project.tests(source.format(names, 1), f"{folder}test_k.py").record(*args)
    return project.tests(source.format(names, 2), f"{folder}test_k.py")


def hints(outcome):
    """That of each failure, then the summary's. In CI, pytest repeats each failure in full after that."""
    text = outcome.text.partition("short test summary info")[0]
    found = re.findall(r"^ *(?:intended\?|.*record \w+ with) gpuperf (accept .*)", text, re.MULTILINE)
    assert found, outcome.text
    return [shlex.split(hint.replace('"..."', "why")) for hint in found]


@pytest.mark.parametrize("which", [0, -1], ids=["failure", "summary"])
@pytest.mark.parametrize("source", ["flag", "variable", "override", "ini", "addopts", "other ini"])
def test_another_baselines_folder(project, cli, monkeypatch, source, which):
    args = {
        "flag": ["--gpuperf-baselines=my perf"],
        "override": ["-ogpuperf_baselines=my perf"],
        "other ini": ["-c", "ci.ini"],
    }.get(source, [])
    line = "addopts = '--gpuperf-baselines=my perf'" if source == "addopts" else "gpuperf_baselines = my perf"
    project.write("pytest.ini" if source in ("ini", "addopts") else "ci.ini", f"[pytest]\n{line}")
    with monkeypatch.context() as shell:
        shell.setenv("GPUPERF_BASELINES", "my perf" * (source == "variable"))
        hint = hints(slowed(project, *args).pytest("--gpuperf", *args))[which]
    assert ("--baselines=my perf" in hint) == (source != "ini")
    cli(*hint)
    assert project.run("--gpuperf-baselines=my perf").only["verdict"] == "unchanged"
    assert not (project.path / "baselines").exists()


def test_from_the_top_of_a_monorepo(project, cli):
    project.write("lib/ops/pytest.ini", "[pytest]\ncache_dir = .cache")
    cli(*hints(slowed(project, "lib/ops", folder="lib/ops/").pytest("--gpuperf", "lib/ops"))[-1])
    assert project.run("lib/ops").only["verdict"] == "unchanged"


@pytest.mark.long
def test_a_history_under_xdist_and_in_the_subfolder_that_pytest_ran_in(project, cli, tmp_path, monkeypatch):
    project.write("conftest.py", CONFTEST)
    project.write("pytest.ini", "[pytest]\ngpuperf_baselines = history\ngpuperf_confirm = off")
    project.one("gpuperf(work, 1)").commit()
    project.run()
    cli("record", project.run_file, "--history=history")
    (project.path / "sub").mkdir()
    monkeypatch.chdir("sub")
    cli(*hints(project.one("gpuperf(work, 2)").pytest("--gpuperf", "-p", "xdist", "-n1", ".."))[0])
    assert project.run("..").only["verdict"] == "unchanged"


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("name", ["\u00b5s\u00a0fwd", "it's a $(b) or `c`", "a\tb\\n", "\u884c\u5217 and k"])
def test_odd_names(project, cli, name, encoding):
    slowed(project, names=(name, name + "2"))
    hint = hints(project.run())[0]
    if encoding == "ascii" and not "".join(hint).isascii():  # As pytest's terminal writer does.
        hint = [word.encode("unicode_escape").decode() for word in hint]
    cli(*hint)
    assert list(project.run().verdicts.values()) == ["unchanged", "slower"]


def test_commands_print_in_any_encoding(project, monkeypatch):
    slowed(project, names=("\u00b5s",)).run()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), "ascii", write_through=True))
    assert main(["compare", str(project.baseline), str(project.run_file)]) == 1
    assert b"test_k::\\xb5s" in out.getvalue()


@pytest.mark.parametrize("ci", ["", "true"])
def test_several_slower_ones_and_nothing_else(project, cli, monkeypatch, ci):
    monkeypatch.setenv("CI", ci)
    slowed(project, names=("a", "b")).tests("def test_name(gpuperf): gpuperf(work)", "test_new.py")
    cli(*hints(project.run())[-1])
    assert sorted(project.run().verdicts.values()) == ["new", "unchanged", "unchanged"]


def test_never_from_another_run(project, cli):
    hint = hints(slowed(project).pytest("--gpuperf"))[-1]
    project.one("gpuperf.measure(work, 9, name='k')").pytest("--gpuperf")
    before = project.baseline.read_text()
    assert "holds another run" in cli(*hint, code=2)
    assert project.baseline.read_text() == before
    outcome = project.pytest("--gpuperf", "-p", "no:cacheprovider").says("run again with --gpuperf-json")
    assert "gpuperf accept" not in outcome.text
    cli(*hints(project.one("gpuperf.measure(work, 3, name='k')").run("-p", "no:cacheprovider"))[-1])
    assert json.loads(project.baseline.read_text())["entries"]["test_k.py::test_k::k"]["anchor"]["median_s"] == 0.003
