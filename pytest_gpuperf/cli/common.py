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
    if not (text := str(arguments.reason).strip()) or text == "...":
        raise GpuperfError("--reason must say why the change is intended")
    return text


def run_file(arguments: argparse.Namespace, project: Project) -> Path:
    if not (arguments.file or project.last_run.exists()):
        raise GpuperfError(
            f"there is no last run at {project.last_run}; run pytest --gpuperf first, or name a run file"
        )
    if arguments.file and arguments.from_run and not arguments.file.exists():
        raise GpuperfError(
            f"{arguments.file} is not here; if the hint is from CI, download it from the job's artifacts"
        )
    return Path(arguments.file or project.last_run)


def check_run_id(run: Run, path: Path, arguments: argparse.Namespace) -> None:
    if not run.run_id.endswith(arguments.from_run or ""):
        raise GpuperfError(f"{path} holds another run than {arguments.from_run}; rerun the tests, and use their hint")
