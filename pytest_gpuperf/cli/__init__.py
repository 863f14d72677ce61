"""The ``gpuperf`` command. Exit 0 is fine, 1 a regression or a failed check, and 2 bad input."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import GpuperfError
from . import (
    accept,
    allow,
    bisect,
    common,
    compare,
    doctor,
    init,
    merge,
    mv,
    prune,
    record,
    show,
    tbe,
    trends,
    validate,
)

_ABOUT = "Work with results and baselines. Benchmarks are run by `pytest --gpuperf` or `pytest --gpuperf-count`."


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gpuperf", description=_ABOUT)
    parser.add_argument("--version", action="version", version=f"pytest-gpuperf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (init, allow, accept, show, bisect, doctor, record, trends, compare, merge, mv, prune, validate, tbe):
        module.declare(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except GpuperfError as error:
        common.say(f"gpuperf: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        return 141
    except KeyboardInterrupt:
        return 130
