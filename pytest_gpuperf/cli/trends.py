"""``gpuperf report``: the trend page."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..history import access
from ..store import writing
from . import common


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "report", run, "Draw the history's trends, in one HTML file that works offline.")
    history = "a history folder or git repository"
    parser.add_argument("--history", type=common.place, required=True, metavar="PATH_OR_URL", help=history)
    parser.add_argument("--html", type=Path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    try:
        from ..history.trends import Trends
        from ..render import trend_page
    except ModuleNotFoundError as error:
        raise GpuperfError(f"report needs {error.name}: pip install 'pytest-gpuperf[report]'") from None
    writing.check_writable(arguments.html, "--html")
    with access.reading(arguments.history) as history:
        trends = Trends(history)
    problems = [*filter(None, [history.stale]), *history.damaged]
    for problem in problems:
        common.say(f"gpuperf: {problem}", file=sys.stderr)
    counts = Counter(trend.status for trend in trends.by_attention())
    if not counts:
        raise GpuperfError(f"{history.shown} holds no result that can be read; add one with `gpuperf record`")
    writing.write_text(arguments.html, trend_page.page(trends, history.shown, problems))
    tally = ", ".join(f"{n} {status}" for status, n in counts.items())
    common.say(f"{arguments.html}: {units.plural(len(trends.runs), 'run')}; {tally}")
    return 0
