"""What the commands share."""

import argparse
import os
from collections.abc import Callable
from typing import TextIO, TypeAlias

from ..render.lines import printable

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
