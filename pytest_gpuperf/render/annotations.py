"""Commands for GitHub Actions, which shows them on the lines that have added work."""

import posixpath
from collections.abc import Iterator

from ..records import Run
from . import lines, summary


def of(run: Run, rootdir: str) -> Iterator[str]:
    """``rootdir`` is pytest's, from the top of the repository. A line that many benchmarks share is marked once."""
    names = summary.names_of(run)
    marked = set()
    for result in (each for each in run.results if summary.label(each) == "slower"):
        for culprit in result.lines:
            file = posixpath.normpath(posixpath.join(rootdir, culprit.file))
            if (file, culprit.line) not in marked:
                marked.add((file, culprit.line))
                title = _property(f"gpuperf: {names[result.id]} is slower")
                text = _text(f"{culprit.added} ({lines.findings(result)})")
                yield f"::error file={_property(file)},line={culprit.line or 1},title={title}::{text}"


def _text(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _text(text).replace(":", "%3A").replace(",", "%2C")
