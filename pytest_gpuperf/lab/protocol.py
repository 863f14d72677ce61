"""What a parent and its helper say to each other. Both run this copy of the plugin, so messages are pickled."""

import contextlib
import copyreg
import io
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ..checks.rules import Question
from ..records import Launch, Reading, Workload
from ..settings import Timing
from ..work import Work
from .sandbox import Cover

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
    values: Mapping[str, bytes]
    """Of pytest's and pytest-benchmark's options. Each is pickled apart, since an old commit may lack a timer."""
    options: Sequence[Sequence[str]]
    """The words of each of the project's own options that the parent was given."""
    seeds: Seeds


class Start(NamedTuple):
    """The first message. It has no answer."""

    invocation: Invocation
    live: Path
    root: Path
    """The tree that it runs: ``live``, its mirror, or an export."""
    rootdir: Path
    path: Sequence[str]
    folder: Path
    writable: Sequence[str]
    cover: Cover | None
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
    called: bool = True
    """The function has its first call before the answer."""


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


class Observed(NamedTuple):
    """The answer to a ``Question``."""

    file: str | None
    failure: str = ""


class Close(NamedTuple):
    """Leave the test, and keep the fixtures that are wider than it. Answered by ``Closed``."""


class Leave(NamedTuple):
    """Tear those down too. Answered by ``Closed``."""


class Closed(NamedTuple):
    files: Sequence[str]
    """Those that it has read since it last said."""


class Failed(NamedTuple):
    """In place of any answer."""

    why: str
    missing: bool = False
    advice: str = ""
    log: str = ""
    out_of_memory: bool = False
    in_setup: bool = False


Request = Start | Open | Pass | Turn | Trace | Count | Question | Close | Leave
Reply = Restart | Ready | Passed | Timed | Traced | Counted | Observed | Closed | Failed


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
