"""A measurement that cannot be trusted is not judged."""

from ..evidence import Case, Evidence
from ..judgement import Judgement, reason

SPOILED = reason("spoiled", "inconclusive", "The measurement cannot be trusted; its notes say why")


def decide(case: Case, evidence: Evidence) -> Judgement | None:
    spoilers = tuple(dict.fromkeys(note for note in evidence.notes if note.spoils))
    return Judgement(SPOILED, "; ".join(note.text for note in spoilers), notes=spoilers) if spoilers else None
