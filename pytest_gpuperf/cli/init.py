"""``gpuperf init``."""

import argparse
import contextlib
import fnmatch
import glob
import json
import os
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import secrets
from ..devices.targets import cards
from ..errors import GpuperfError
from ..provenance import git
from ..provenance.folder import Folder
from ..provenance.mainline import Mainline
from ..provenance.repo import Repo
from ..render import scaffold
from ..store import limits, location, reading, writing
from ..store.project import Project, read_toml
from . import common

_BENCHMARK = re.compile(rb"def (test|bench)\w*\([^)]*\b(gpuperf|benchmark)\b|def \w+\([^)]*\bgpuperf\b")
_US = re.compile(r"pytest[-_.]gpuperf", re.IGNORECASE)
_FILE = "test_gpuperf_first.py"
_FUNCTION = "test_layer_norm"
_BESIDE = ".gitlab/gpuperf.yml"
_TO_INCLUDE = (
    f"add `include: [{{local: {_BESIDE}}}]` to .gitlab-ci.yml, and keep `test` among its stages",
    "have your own jobs run for merge requests too, or a request's pipeline will hold these jobs alone",
)
_NEXT = {
    "github": (
        "to time them too, set the repository's variable GPUPERF_RUNNER to the label of your GPU runners",
        "warning: a pull request from a fork runs its code on a self-hosted runner; see the top of gpuperf-gate.yml",
    ),
    "gitlab": (
        "for the night's run, add a pipeline schedule, and let the job token push (Settings, CI/CD)",
        "to time them too, set the project's variable GPUPERF_RUNNER to the tag of your GPU runners",
    ),
}


def declare(commands: common.Commands) -> None:
    text = "Write CI pipelines and a first benchmark for this project. Nothing is overwritten."
    parser = common.command(commands, "init", run, text)
    parser.add_argument("--ci", choices=list(_NEXT), default="github", help="the service; by default github")
    parser.add_argument("--target", metavar="NAME", help="for CUDA tests: count as on this card, such as h200")
    parser.add_argument("--comment", action="store_true", help="on GitHub, also comment on each pull request")


def run(arguments: argparse.Namespace) -> int:
    if arguments.comment and arguments.ci != "github":
        raise GpuperfError("--comment is for GitHub; on GitLab the merge request shows the report by itself")
    project = Project(Path.cwd())
    repo = Repo.around(Path.cwd())
    root = project.root.resolve()
    top = repo.root if repo else root
    if not root.is_relative_to(top):
        root = top
    declared = _declared(root)
    install, advice = _install(root, declared)
    facts = scaffold.Facts(
        project=str(declared.get("name", root.name)),
        branch=(repo and _main_branch(repo, project)) or "main",
        folder=root.relative_to(top).as_posix(),
        python="{}.{}".format(*sys.version_info),
        install=install,
        target=arguments.target and cards.key_of(arguments.target),
        host=_github_host(repo),
    )
    files = _for_github(top, facts, arguments.comment) if arguments.ci == "github" else _for_gitlab(top, facts)
    first, function, misfits = _first_benchmark(project, root)
    if not _has_benchmarks(repo or Folder(root), root):
        files[first] = scaffold.benchmark(facts).replace(_FUNCTION, function)
    _write_missing(files)
    common.say(
        f"next: try `pytest -m gpuperf {f'--gpuperf-target={facts.target}' if facts.target else '--gpuperf-count'}`",
        "to add them by a pull request, admit its benchmarks after that run: gpuperf allow --reason 'First benchmarks'",
        *(_TO_INCLUDE if top / _BESIDE in files else ()),
        *_NEXT[arguments.ci],
        *advice,
        *(f"a plain pytest will not collect {first.name} until `{key}` takes it in" for key in misfits),
    )
    return 0


def _github_host(repo: Repo | None) -> str:
    """The job's token is sent there, so another is taken only from an origin that is plainly GitHub Enterprise."""
    found = re.match(r"(?:\w+://)?(?:[^/]*@)?(github\.[\w.-]+|[\w-]+\.ghe\.com)[:/]", (repo and repo.remote.url) or "")
    return found[1] if found and not found[1].startswith("github.com") else "github.com"


def _for_github(top: Path, facts: scaffold.Facts, has_comment: bool) -> dict[Path, str]:
    names = [name for name in scaffold.GITHUB if name != "comment" or has_comment]
    return {top / f".github/workflows/gpuperf-{name}.yml": scaffold.workflow(name, facts) for name in names}


def _for_gitlab(top: Path, facts: scaffold.Facts) -> dict[Path, str]:
    """Beside the project's own pipeline, if it has one."""
    usual = top / ".gitlab-ci.yml"
    is_taken = usual.is_file() and b"\n.gpuperf:" not in reading.read_bytes(usual, limits.REQUIREMENTS)
    return {top / _BESIDE if is_taken else usual: scaffold.workflow("gitlab", facts)}


def _main_branch(repo: Repo, project: Project) -> str:
    main = Mainline(repo, project.settings("main_branch").main_branch)
    return main.name or git.run(repo.root, "branch", "--show-current").strip()


def _write_missing(files: dict[Path, str]) -> None:
    missing = [path for path in files if not os.path.lexists(path)]
    for path in missing:
        writing.check_writable(path, "init")
    for path, text in files.items():
        if path in missing:
            writing.write_text(path, text)
        shown = location.shown(path, Path.cwd().resolve())
        common.say(f"wrote {shown}" if path in missing else f"kept {shown}, which is there already")


def _first_benchmark(project: Project, root: Path) -> tuple[Path, str, list[str]]:
    """A file and a function that pytest collects, and the keys of its settings that none would fit."""
    given = [root / path for each in project.words("testpaths") for path in sorted(glob.glob(each, root_dir=root))]
    usual = [root / each for each in ("benchmarks", "tests", "test")]
    folder = next((each for each in (*given, *usual) if each.is_dir()), usual[0])
    file = _fitting(_FILE, "gpuperf_first", project.words("python_files"), r"[\w-]+\.py")
    globs = [each if "*" in each else f"{each.removesuffix('_')}_*" for each in project.words("python_functions")]
    function = _fitting(_FUNCTION, "layer_norm", globs, r"[^\W\d]\w*")
    fits = {"testpaths": folder in given or not given, "python_files": file, "python_functions": function}
    return folder / (file or _FILE), function or _FUNCTION, [key for key, fit in fits.items() if not fit]


def _has_benchmarks(project: Folder, root: Path) -> bool:
    files = (project.root / name for name in project.files if name.endswith(".py"))
    own = (each for each in files if each.is_relative_to(root) and each.is_file() and os.access(each, os.R_OK))
    return any(_BENCHMARK.search(each.read_bytes()) for each in own)


def _fitting(usual: str, stem: str, patterns: list[str], valid: str) -> str | None:
    if not patterns or any(fnmatch.fnmatch(usual, each) for each in patterns):
        return usual
    names = (each.replace("*", stem, 1).replace("*", "") for each in patterns if "*" in each)
    return next((name for name in names if re.fullmatch(valid, name)), None)


def _declared(root: Path) -> dict[str, Any]:
    """Its ``[project]`` table, however that is spelt. Empty if it is not a package that pip can install."""
    path = root / "pyproject.toml"
    try:
        data = read_toml(path) if path.is_file() else {}
        poetry = data.get("tool", {}).get("poetry", {})
        needs = poetry.get("dependencies", {}).items()
        table = {
            "name": poetry.get("name", root.name),
            "dependencies": [name for name, how in needs if not (isinstance(how, dict) and how.get("optional"))],
            "optional-dependencies": poetry.get("extras", {}),
            **data.get("project", {}),
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise GpuperfError(f"cannot read {path}: {error}") from None
    is_package = data.keys() & {"project", "build-system"} or (root / "setup.py").is_file()
    return table if is_package and poetry.get("package-mode", True) else {}


def _asks_for_us(requirements: Path) -> bool:
    raw = reading.read_bytes(requirements, limits.REQUIREMENTS)
    limits.REQUIREMENTS.check(raw, requirements)
    return bool(_US.search(raw.decode(errors="replace")))


def _install(root: Path, declared: dict[str, Any]) -> tuple[str, list[str]]:
    """The project is installed as editable, so that what it compiles can be raced too."""
    extras = [
        name for name, needs in reading.table(declared, "optional-dependencies").items() if _US.search(str(needs))
    ]
    lists = [path for path in sorted(root.glob("requirements*.txt")) if _asks_for_us(path)]
    package = f".[{extras[0]}]" if extras else "."
    words = ["-e", package] if declared else []
    for path in dict.fromkeys([*root.glob("requirements.txt"), *lists]):
        words += ["-r", path.name]
    if extras or lists or _US.search(str(declared.get("dependencies"))):
        return shlex.join(["pip", "install", *words]), ["the trend page needs the `report` extra of pytest-gpuperf"]
    bare = [] if words else ["each job's `pip install` installs none of this project's dependencies; add them"]
    with contextlib.suppress(metadata.PackageNotFoundError, KeyError):
        origin = json.loads(metadata.distribution("pytest-gpuperf").read_text("direct_url.json") or "{}")
        source = f"{origin['vcs_info']['vcs']}+{secrets.plain_url(origin['url'])}@{origin['vcs_info']['commit_id']}"
        return shlex.join(["pip", "install", *words, f"pytest-gpuperf[all] @ {source}"]), bare
    advice = "no requirement or extra names pytest-gpuperf, so say in each job's `pip install` where to get it"
    return shlex.join(["pip", "install", *words, "pytest-gpuperf[all]"]), [*bare, advice]
