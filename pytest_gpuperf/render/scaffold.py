"""The workflows and the first benchmark, filled in for a project. ``docs/workflows`` holds them with the defaults."""

import json
import re
from importlib import resources
from typing import NamedTuple

WORKFLOWS = ("smoke", "gate", "record", "comment")


class Facts(NamedTuple):
    project: str = "yours"
    branch: str = "main"
    folder: str = "."
    """pytest's rootdir, from the top of the repository."""
    python: str = "3.12"
    install: str = "pip install -e '.[perf]'"


def workflow(name: str, facts: Facts) -> str:
    prefix = "" if facts.folder == "." else re.sub(r"[^\w./ -]", "?", facts.folder) + "/"  # It is part of a glob.
    plain = {key: _scalar(getattr(facts, key)) for key in ("branch", "folder", "install")}
    return _filled(f"{name}.yml", {**plain, "prefix": prefix, "python": facts.python})


def benchmark(facts: Facts) -> str:
    return _filled("benchmark.py.txt", {"project": " ".join(facts.project.split())})


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"\.|main|master|pip [\w .'\[\]&/-]+", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _filled(name: str, values: dict[str, str]) -> str:
    text = resources.files("pytest_gpuperf").joinpath(f"templates/{name}").read_text(encoding="utf-8")
    return re.sub(r"%\{(\w+)\}", lambda found: values[found[1]], text)
