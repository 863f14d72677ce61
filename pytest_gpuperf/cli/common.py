"""What the commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO, TypeAlias

from ..render.lines import printable

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]


def command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], help: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=help, description=help)
    parser.set_defaults(run=run)
    return parser


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may hold users' text, which must not be able to drive the terminal."""
    for line in lines:
        print(printable(line), file=file)
