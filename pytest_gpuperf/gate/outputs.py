"""A time or a count is comparable only if the code still does what it did."""

from dataclasses import replace

from ..notes import note
from ..records import Finding, Note
from .case import Outputs

_TO_FAIL = "--gpuperf-fail-on=slower,wrong-result makes that fail"


def held(finding: Finding, outputs: Outputs | None) -> tuple[Finding, tuple[Note, ...]]:
    """A result may change on purpose, so by default nothing fails."""
    if outputs is None:
        return finding, ()
    if outputs.unchecked:
        return finding, (note("not-checked", f"its result was not compared with the old code's: {outputs.unchecked}"),)
    if not outputs.wrong:
        return finding.adding("same result"), ()
    if finding.verdict != "slower":
        finding = replace(finding, verdict="inconclusive", reason="wrong-result")
    return finding.adding("ITS RESULT DIFFERS"), (note("wrong-result", f"{outputs.wrong}; {_TO_FAIL}"),)
