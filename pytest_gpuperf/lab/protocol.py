"""What a parent and its helper say to each other. Both run this copy of the plugin, so messages are pickled."""

import contextlib
import copyreg
import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ..records import Launch, Reading, Workload
from ..settings import Timing
from ..work import Work

Seeds = Mapping[str, Mapping[str, bytes]]
"""By step of the test run, the state of each generator that everything shares."""
THIS_TEST = ""


class Invocation(NamedTuple):
    """How to run pytest as the parent was run."""

    entry: str
    """The module whose ``serve`` does it."""
    args: Sequence[str]
    ini: str | None
    files: Sequence[str]
    options: Mapping[str, bytes]
    """Those that the parent was given. Each is pickled apart, since its class may not exist in an old commit."""
    seeds: Seeds


class Start(NamedTuple):
    """The first message. It has no answer."""

    invocation: Invocation
    live: Path
    root: Path
    """The tree that it runs: ``live``, or an export."""
    rootdir: Path
    path: Sequence[str]
    folder: Path
    lent: Sequence[str] | None = None
    """Given in another environment, whose own import path then goes between ``path`` and this."""


class Restart(NamedTuple):
    """In place of a forked helper's first answer, if it has to import torch for itself."""


class Conditions(NamedTuple):
    """What a time may depend on, besides the code and the workload."""

    flags: Mapping[str, str]
    variables: Mapping[str, str]
    indices: Mapping[str, str]
    """A digest of each input that holds some."""
    compiled: Sequence[tuple[str, str]]
    """For each version that ``torch.compile`` has made, the function and the test."""


class Left(NamedTuple):
    """What other tests had left for this one in the test run."""

    flags: Mapping[str, str] = {}
    variables: Mapping[str, str | None] = {}
    tests: Sequence[str] | None = None
    """Unless None, all that was compiled is forgotten, and these are run first."""


class Open(NamedTuple):
    """Run a test as far as its measurement. Answered by ``Ready``."""

    ids: Sequence[str]
    timing: Timing
    seeds: Seeds
    timed: bool = True
    left: Left = Left()


class Ready(NamedTuple):
    workload: Workload
    unreliable: str
    peak_bytes: int | None
    conditions: Conditions
    versions: Mapping[str, str] | None
    graph_breaks: tuple[str, ...]


class Pass(NamedTuple):
    """Sample as the parent did. Answered by ``Passed``."""


class Passed(NamedTuple):
    reading: Reading
    unreliable: str


class Turn(NamedTuple):
    core: int | None
    burst_call_s: float | None = None
    """Asks for the launch time, of a call that takes about this long."""


class Timed(NamedTuple):
    samples_s: Sequence[float]
    core: int | None


class Trace(NamedTuple):
    pass


class Traced(NamedTuple):
    launches: tuple[Launch, ...]
    failure: str = ""
    functions: tuple[Launch, ...] = ()


class Count(NamedTuple):
    """Answered by ``Counted``."""


class Counted(NamedTuple):
    work: Work | None
    failure: str = ""


class Close(NamedTuple):
    """Leave the test. Answered by ``Closed``."""


class Closed(NamedTuple):
    files: Sequence[str]
    """Those that it has read since it last said."""


class Failed(NamedTuple):
    """In place of any answer."""

    why: str
    missing: bool = False
    advice: str = ""


Request = Start | Open | Pass | Turn | Trace | Count | Close
Reply = Restart | Ready | Passed | Timed | Traced | Counted | Closed | Failed


def dumps(value: object) -> bytes:
    """The other end may be another Python, in which the class of a path lives elsewhere."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=5)
    pickler.dispatch_table = {**copyreg.dispatch_table, type(Path()): lambda path: (_path, (str(path),))}
    pickler.dump(value)
    return buffer.getvalue()


def _path(text: str) -> Path:
    return Path(text)


def send(pipe: IO[bytes], message: object) -> None:
    with contextlib.suppress(OSError, ValueError):  # The other end has died, as the next read will show.
        pipe.write(dumps(message))
        pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[object]:
    with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
