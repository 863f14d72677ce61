"""Having helpers run a test as far as its measurement, under the conditions of the test run, and leave it again."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from ..errors import NoRace, NoRoom, OtherWorkload
from ..gate import differences
from ..provenance.sources import Read
from ..records import Workload
from . import reproducing
from .helper import Helper
from .protocol import Close, Closed, Conditions, Left, Open, Ready, Reply, Request

R = TypeVar("R", bound=Reply)


class Entrant(NamedTuple):
    """The benchmark, as the test run has it."""

    request: Open
    workload: Workload
    conditions: Conditions
    call_s: float
    timeout_s: float
    read: Read | None = None
    is_large: bool = False
    """Its fixtures hold so much that they are loaded only once for each side."""

    def untimed(self) -> "Entrant":
        return self._replace(request=self.request._replace(timed=False))

    def uncalled(self) -> "Entrant":
        return self._replace(request=self.request._replace(timed=False, called=False))


@contextlib.contextmanager
def opened(entrant: Entrant, helpers: Sequence[Helper]) -> Iterator[dict[Helper, Ready]]:
    """Each opening allocates the test's own inputs anew. A helper that is left in an unknown state is stopped."""
    try:
        _cover_alike(helpers, is_covered=any(helper.is_covered for helper in helpers))
        for ahead, behind in itertools.permutations(helpers, 2):
            _catch_up(behind, ahead, entrant.timeout_s)
        yield _reproduced(entrant, helpers)
    except NoRace:
        with contextlib.suppress(NoRace):
            _close(entrant, helpers)
        raise
    except BaseException:
        for helper in helpers:
            helper.stop()
        raise
    _close(entrant, helpers)


def _catch_up(behind: Helper, ahead: Helper, timeout_s: float) -> None:
    """A test may change its wider fixtures, so both sides of a race must have run the same ones on theirs."""
    had = Counter(each.ids[0] for each in behind.opened)
    for request in ahead.opened:
        had[request.ids[0]] -= 1
        if had[request.ids[0]] < 0:
            try:
                behind.ask(request._replace(timed=False), Ready, timeout_s)
                behind.ask(Close(), Closed, timeout_s)
            except NoRace as error:  # The old commit need not be able to run every test.
                if isinstance(error, NoRoom) or not behind.alive:
                    raise


def _reproduced(entrant: Entrant, helpers: Sequence[Helper]) -> dict[Helper, Ready]:
    ready = _open_either_way(entrant, helpers)
    # In a bisection neither side runs the code of the test run.
    for current in (helper for helper in helpers if helper.is_live):
        left = reproducing.left_by_others(entrant.conditions, ready[current].conditions)
        if left != Left():
            _close(entrant, helpers)
            ready = _open(entrant, helpers, left)
        reproducing.check(entrant.conditions, ready[current].conditions, left)
        if changes := differences.workload(entrant.workload, ready[current].workload):
            raise NoRace(f"the test has another workload when it is run alone: {changes}; {reproducing.OWN_INPUTS}")
    for helper, reply in ready.items():
        if changes := differences.workload(reply.workload, entrant.workload):
            raise OtherWorkload(f"{helper.label} runs another workload: {changes}; {helper.advice}")
        refuse_unreliable(helper, reply.unreliable)
    return ready


def refuse_unreliable(helper: Helper, why: str) -> None:
    if why:
        advice = "it must be possible to time the test when it is run alone" if helper.is_live else helper.advice
        raise NoRace(f"{helper.label} cannot be timed: {why}; {advice}")


def _open_either_way(entrant: Entrant, helpers: Sequence[Helper]) -> dict[Helper, Ready]:
    """One test needs a cover in order to write, and another cannot reach its socket through one."""
    try:
        return _open(entrant, helpers, Left())
    except NoRace:
        if not any(helper.wants_other_cover for helper in helpers):
            raise
    _close(entrant, helpers)
    _cover_alike(helpers, is_covered=not helpers[0].is_covered)
    return _open(entrant, helpers, Left())


def _cover_alike(helpers: Sequence[Helper], *, is_covered: bool) -> None:
    """Files are slower to open under a cover, so both sides of a race have one or neither has."""
    for helper in helpers:
        helper.set_cover(is_covered)


def _open(entrant: Entrant, helpers: Sequence[Helper], left: Left) -> dict[Helper, Ready]:
    request = entrant.request._replace(left=left)
    if entrant.workload.threads == 1 and not entrant.is_large:
        return _ask_all(helpers, request, Ready, entrant.timeout_s)
    # One after the other: an autotuner that shares the card picks the wrong kernel, threads that share the cores wait
    # for each other many times over, and two may not fit.
    return {helper: helper.ask(request, Ready, entrant.timeout_s) for helper in helpers}


def _close(entrant: Entrant, helpers: Sequence[Helper]) -> None:
    _ask_all([helper for helper in helpers if helper.alive], Close(), Closed, entrant.timeout_s)


def _ask_all(helpers: Sequence[Helper], request: Request, kind: type[R], timeout_s: float) -> dict[Helper, R]:
    """Every answer is taken before an error is raised, so that none is left for a later question."""
    for helper in helpers:
        helper.send(request)
    replies = {}
    errors = []
    for helper in helpers:
        try:
            replies[helper] = helper.receive(kind, timeout_s)
        except NoRace as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return replies
