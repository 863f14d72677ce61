"""What the commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TextIO, TypeAlias

from ..errors import GpuperfError
from ..records import Run
from ..render.lines import printable
from ..store.project import Project

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int]


def command(commands: Commands, name: str, run: Handler, help: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=help, description=help)
    parser.set_defaults(run=run)
    return parser


def place(text: str) -> str:
    """A folder or a URL. An empty one is most likely a variable that is not set."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return os.path.expanduser(text)


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may hold users' text, which must not be able to drive the terminal."""
    for line in lines:
        print(printable(line), file=file)


def reason(arguments: argparse.Namespace) -> str:
    text = str(arguments.reason).strip()
    if text in ("", "..."):
        raise GpuperfError("--reason must say why the change is intended")
    return text


def run_file(arguments: argparse.Namespace, project: Project) -> Path:
    path = Path(arguments.file or project.last_run)
    if not (arguments.file or path.exists()):
        raise GpuperfError(f"there is no last run at {path}; run pytest --gpuperf first, or name a run file")
    if arguments.from_run and not path.exists():
        raise GpuperfError(f"{path} is not here; if the hint is from CI, download it from the job's artifacts")
    return path


def check_run_id(run: Run, path: Path, arguments: argparse.Namespace) -> None:
    if not run.run_id.endswith(arguments.from_run or ""):
        raise GpuperfError(f"{path} holds another run than {arguments.from_run}; rerun the tests, and use their hint")
