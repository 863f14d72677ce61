"""The checks around one call of the ``gpuperf`` fixture: before anything is timed, and after."""

from collections.abc import Callable, Mapping
from typing import Any

from ..checks.reference import Reference, Tolerances
from ..checks.shared import Shared
from ..checks.values import Values
from ..records import Note
from ..timing.subject import Subject

__all__ = ["Checks", "Tolerances", "first_calls"]
__tracebackhide__ = True


class Checks:
    def __init__(self, subject: Subject, test_file: str, tolerances: Tolerances, *, is_timed: bool) -> None:
        self._subject, self._tolerances = subject, tolerances
        self.reference: Reference | None = None
        self.shared: Shared | None = None
        self._values = subject.onlooker = Values(subject, test_file) if is_timed else None

    def after_timing(self, *, is_capped: bool) -> list[Note]:
        subject, values = self._subject, self._values
        if values is None:
            return []
        kept, subject.kept, values.is_capped = subject.kept, None, is_capped
        last = kept[0] if kept else None
        if subject.lockstep.any(not kept and values.has_outputs and subject.calls > 1 and not self.reference):
            subject.prepare()
            last = subject.returned()
        notes, last = values.notes(last), None
        if self.reference and self.shared:
            self.shared.hand_to(None)
            self.reference.check(subject, " after the timed calls, though not before")
        return notes

    def against(self, versus: Subject) -> list[Note]:
        if not (self._values and self._subject.lockstep.any(self._values.has_outputs)):
            return []
        versus.prepare()
        versus.call()
        return self._values.against(versus, self._tolerances)

    def first_result(self) -> Any:
        return self._values.first_result() if self._values else self._subject.result


def first_calls(
    entrants: Mapping[str, tuple[Subject, Checks]],
    reference: Callable[..., Any] | None,
    tolerances: Tolerances,
    test_file: str,
) -> Shared:
    """Call each once on the inputs as they were given, and hold it to the reference. Every wrong one is named."""
    shared, wrong = Shared([subject for subject, _ in entrants.values()], test_file), []
    for name, (subject, checks) in entrants.items():
        checks.shared = shared
        if reference is not None and subject.function is not reference:
            checks.reference = Reference(reference, tolerances, test_file, name)
            try:
                checks.reference.check(subject)
            except AssertionError as error:
                if not str(error).startswith("gpuperf: "):
                    raise
                wrong.append(str(error))
        else:
            subject.prepare()
            subject.call()
        shared.called(subject, is_last=len(entrants) == 1)
        subject.settle()
    if wrong:
        raise AssertionError("\n\n".join(wrong))
    return shared
