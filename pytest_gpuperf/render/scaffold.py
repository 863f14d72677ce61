"""The workflows and the first benchmark, filled in for a project. ``docs/workflows`` holds them with the defaults."""

import json
import re
import shlex
from importlib import resources
from typing import NamedTuple

GITHUB = ("gate", "record", "comment")
WORKFLOWS = (*GITHUB, "gitlab")

_FILES = ("run.json", "summary.md", "junit.xml", "trends.html")


class Facts(NamedTuple):
    project: str = "yours"
    branch: str = "main"
    folder: str = "."
    """pytest's rootdir, from the top of the repository."""
    python: str = "3.12"
    install: str = "pip install -e '.[perf]'"
    target: str | None = None
    host: str = "github.com"


def workflow(name: str, facts: Facts) -> str:
    prefix = "" if facts.folder == "." else re.sub(r"[^\w./ -]", "?", facts.folder) + "/"  # It is part of a glob.
    plain = {key: _scalar(getattr(facts, key)) for key in ("branch", "folder", "install")}
    files = {f"{each.partition('.')[0]}_file": _scalar(prefix + each) for each in _FILES}
    enter = _scalar(f"cd ./{shlex.quote(facts.folder)}".removesuffix("/."))
    others = {"prefix": prefix, "python": facts.python, "host": facts.host, "enter": enter}
    return _filled(f"{name}.yml", plain | files | others | _stages(facts, prefix))


def _stages(facts: Facts, prefix: str) -> dict[str, str]:
    """Only a target can spare the card a benchmark. Equal counts on a CPU say nothing of a kernel."""
    if facts.target is None:
        return {"count": "--gpuperf-count", "time": "--gpuperf", "download": "", "keep": ""}
    return {
        "count": f"--gpuperf-target={facts.target}",
        "time": "--gpuperf --gpuperf-unsettled=counted/run.json",
        "download": _filled("download.yml", {"prefix": prefix}),
        "keep": "    - mkdir -p counted && mv run.json counted/\n",
    }


def benchmark(facts: Facts) -> str:
    return _filled("benchmark.py.txt", {"project": " ".join(facts.project.split())})


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"\.|main|master|cd \.|[a-z]+\.[a-z]+|pip [\w .'\[\]&/-]+", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _filled(name: str, values: dict[str, str]) -> str:
    text = resources.files("pytest_gpuperf").joinpath(f"templates/{name}").read_text(encoding="utf-8")
    return re.sub(r"%\{(\w+)\}", lambda found: values[found[1]], text)
