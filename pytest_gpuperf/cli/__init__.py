"""The ``gpuperf`` command. Exit 0 is fine, 1 a regression or a failed check, and 2 bad input."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import GpuperfError
from . import compare, doctor, tbe


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gpuperf", description="Work with pytest-gpuperf's results and baselines.")
    parser.add_argument("--version", action="version", version=f"pytest-gpuperf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (compare, doctor, tbe):
        module.declare(commands)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except GpuperfError as error:
        print(f"gpuperf: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
