"""Watching which files this process opens, runs and lists, and noticing when that cannot be seen."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any, NamedTuple

from . import loaded

_RUNNER = re.compile(
    r"(_pytest|pluggy|xdist|execnet|coverage|pytest_benchmark|pytest_gpuperf)\b(?!\.(timing\.subject|session\.benchmark_fixture))"
)
"""What these read is no test's, unless they are calling its function."""
_TOOLCHAIN = re.compile(r"(pytest_\w+|cpuinfo|triton|numpy|torch(?!\.(utils\.(data|cpp_extension)|multiprocessing)))\b")
"""These start compilers on code that they generate, and ask about the machine."""
_ASKING_THE_MACHINE = {"platform", "ctypes.util", "uuid"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_PYTHON = re.compile(r"\b(python[\d.]*|pypy3?|uv|torchrun)(\.exe)?(?![\w./-])")
_SPAWNED, _STARTED, _RAN_PYTHON = b"+", b"-", b"*"
_watching: list["Reads"] = []
_hooked = False


class Children(NamedTuple):
    files: set[str]
    """Their code, and in a helper their data too."""
    all_watched: bool
    ran_python: bool
    """One was a fresh interpreter."""


class Reads:
    """Everything since it was made, since one test can use what another has read and cached.

    With ``log``, child processes that run Python report there. ``is_child`` says that this process is one.
    Without, forks report the code that they load, to a log that is made for the first of them.
    """

    def __init__(
        self, log: str | None = None, protect: Callable[[str, bool], None] | None = None, *, is_child: bool = False
    ) -> None:
        global _hooked
        self.protect = protect
        """Is told each path that is about to be changed, and whether a link there would be followed. It may refuse."""
        self.opened: set[str] = set()
        """Read as they were found, whatever became of them."""
        self.listed: set[str] = set()
        self.rewritten: set[str] = set()
        """Those of ``opened`` that were written afterwards."""
        self.made: dict[str, bool] = {}
        """Created or emptied before any read, and whether each has been read since."""
        self.unseen = False
        """Native code or a child process may have read anything."""
        self.libraries = 0
        """How many were loaded other than by an import."""
        self.before = {path for path in loaded.module_files() if not loaded.is_installed(path)}
        self._log, self._pid = log, None if is_child else os.getpid()
        self._reports_data, self._ran_python = log is not None, False
        if is_child:
            self._report(_STARTED)
        if not _hooked:  # An audit hook can never be removed.
            _hooked = True
            sys.addaudithook(_audit)
        _watching.append(self)

    def close(self) -> None:
        _watching.remove(self)
        if self._log and not self._reports_data:
            with contextlib.suppress(OSError):
                os.unlink(self._log)

    def of_children(self) -> Children:
        found = logged(self._log or "")
        return found._replace(ran_python=found.ran_python or self._ran_python)

    def _report(self, row: bytes) -> None:
        if self._log:
            with open(self._log, "ab") as file:
                file.write(row + b"\0")

    def _report_code(self, file: str) -> None:
        if os.getpid() != self._pid and not loaded.is_standard(file):
            self._report(os.fsencode(file))

    def _add(self, path: str) -> None:
        if path in self.made:
            self.made[path] = True
        elif path not in self.opened:
            self.opened.add(path)
            if self._reports_data and os.getpid() != self._pid:
                self._report(os.fsencode(path))

    def _open(self, target: object, mode: object = None, flags: int = 0) -> None:
        if (path := _outside_environment(target)) and path != self._log and not _RUNNER.match(_caller()[0]):
            if flags & _WRITING:
                if not (is_found := os.path.exists(path)):  # Looking for a file is not reading it.
                    self.opened.discard(path)
                if path not in self.opened and (flags & os.O_TRUNC or not is_found):
                    self.made.setdefault(path, False)
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._add(path)
            if flags & _WRITING and path in self.opened:
                self.rewritten.add(path)

    def _rename(self, source: object, target: object, *_: object) -> None:
        if (path := _outside_environment(target)) and path in self.opened:
            self.rewritten.add(path)

    def _run(self, code: object) -> None:
        """Code counts whoever runs it: pytest runs conftest files, and keeps only the last in ``sys.modules``."""
        if os.path.isabs(name := getattr(code, "co_filename", "")):
            if path := _outside_environment(name):
                self._add(path)
            if name not in self.made:
                self._report_code(name)

    def _list(self, target: object) -> None:
        if path := _outside_environment(target):
            name, file, through = _caller()
            if not (_RUNNER.match(name) or loaded.is_installed(file) or any("importlib" in each for each in through)):
                self.listed.add(path)

    def _import(self, name: str, file: str | None, *_: object) -> None:
        if file and file.endswith(tuple(EXTENSION_SUFFIXES)):
            self._load(file)
            self._report_code(file)
        elif re.search(r"\.popen_(?!fork$)", name) and _is_the_tests():  # multiprocessing starts them with no event.
            self.unseen = True
            self._start_python()

    def _load(self, target: object) -> None:
        self.libraries += 1
        if (path := _outside_environment(target)) and os.path.isfile(path) and not loaded.is_system(path):
            self._add(path)
            self.unseen |= _is_the_tests()

    def _look_up(self, *_: object) -> None:
        name, file, _through = _caller()
        self.unseen |= not (loaded.is_installed(file) or _RUNNER.match(name))

    def _fork(self) -> None:
        if _is_the_tests():
            self.unseen = True
            if not self._log:
                with tempfile.NamedTemporaryFile(prefix="gpuperf-forks-", delete=False) as file:
                    self._log = file.name

    def _start_python(self) -> None:
        self._ran_python = True
        self._report(_RAN_PYTHON)

    def _spawn(self, *args: object) -> None:
        if _is_the_tests():
            self.unseen = True
            self._report(_SPAWNED)
            given = [word for each in args[:2] for word in (each if isinstance(each, (list, tuple)) else [each])]
            words = [os.fsdecode(word) for word in given if isinstance(word, (str, bytes, os.PathLike))]
            if not self._ran_python and _is_python(" ".join(words)):
                self._start_python()
            for word in words:
                for path in filter(os.path.isfile, [word, *re.findall(r"/[^\s'\";:|&<>()]+", word)]):
                    self._open(path)


_EVENTS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("open", "sqlite3.connect"), Reads._open),
    **dict.fromkeys(("os.listdir", "os.scandir"), Reads._list),
    **dict.fromkeys(("os.fork", "os.forkpty"), Reads._fork),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec"), Reads._spawn),
    **dict.fromkeys(("os.truncate", "os.remove", "shutil.rmtree"), lambda *_: None),
    "os.rename": Reads._rename,
    "exec": Reads._run,
    "import": Reads._import,
    "ctypes.dlopen": Reads._load,
    "ctypes.dlsym": Reads._look_up,
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _EVENTS and _watching:  # Timed code raises other events, such as for id(), so this test comes first.
        if protect := _watching[-1].protect:  # Not a hook of its own, which would slow one side of a race.
            targets, follows_links = _changed(event, args)
            for path in filter(None, map(_outside_environment, targets)):
                protect(path, follows_links)
        with contextlib.suppress(OSError, ValueError):  # The operation itself reports a bad path.
            _EVENTS[event](_watching[-1], *args)


def _changed(event: str, args: tuple[Any, ...]) -> tuple[tuple[object, ...], bool]:
    if event == "os.truncate" or (event == "open" and args[2] & _WRITING):
        return args[:1], True
    if event == "sqlite3.connect":  # It may only read, so a database that is named outright is left to it.
        return args[: isinstance(args[0], (str, bytes, os.PathLike)) and os.path.islink(args[0])], True
    return args[: {"os.rename": 2, "os.remove": 1, "shutil.rmtree": 1}.get(event, 0)], False


def logged(log: str) -> Children:
    rows = []
    with contextlib.suppress(FileNotFoundError), open(log, "rb") as file:
        rows = file.read().split(b"\0")
    files = {os.fsdecode(row) for row in rows if len(row) > 1}
    return Children(files, rows.count(_STARTED) >= rows.count(_SPAWNED), _RAN_PYTHON in rows)


def _is_python(command: str) -> bool:
    """Whether it names an interpreter, or begins with a script that does. A shell and its flag may come first."""
    for program in filter(None, map(shutil.which, command.split()[:4])):
        with contextlib.suppress(OSError), open(program, "rb") as file:
            if (line := file.readline(200)).startswith(b"#!") and _PYTHON.search(os.fsdecode(line)):
                return True
    return bool(_PYTHON.search(command))


def _outside_environment(target: object) -> str | None:
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    path = os.path.abspath(os.fsdecode(target))
    return None if loaded.is_installed(path) or path.endswith(".pyc") else path


def _caller() -> tuple[str, str, set[str]]:
    """The name and file of the nearest module outside the standard library, and those of it that lie between."""
    frame: Any = sys._getframe()
    through: set[str] = set()
    while frame:
        name, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if name != __name__ and not (file.startswith("<frozen") or loaded.is_standard(file)):
            return name, file, through
        through.add(name)
        frame = frame.f_back
    return "", "", through


def _is_the_tests() -> bool:
    name, file, through = _caller()
    is_tool = _RUNNER.match(name) or (_TOOLCHAIN.match(name) and loaded.is_installed(file) and "gpuperf" not in name)
    return not (is_tool or through & _ASKING_THE_MACHINE)
