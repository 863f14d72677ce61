"""Writing files so that a crash, a full disk or a second writer loses nothing."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..errors import GpuperfError
from ..work import FOLDER
from . import limits

_SCRATCH = ".*.json.????????.tmp"


def check_writable(path: Path, source: str) -> None:
    """Find out now, changing nothing, whether ``path`` can be written at the end of the run."""
    try:
        target = path.resolve()
        if path.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(0, "it is read-only")
        if not is_stream(path):
            folder = next(parent for parent in target.parents if parent.exists())
            if not folder.is_dir():
                raise NotADirectoryError(0, f"{folder} is not a folder")
            tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise GpuperfError(f"cannot write {path} ({source}): {cause}. Choose a path that you can write to") from None


def is_stream(path: Path) -> bool:
    """It is written to, and never replaced."""
    return bool(_own_output(path)) or (path.exists() and not path.is_file() and not path.is_dir())


def _own_output(path: Path) -> int | None:
    """This process's descriptor for it. /dev/stdout may lead to a log, which has other writers."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def append_text(path: Path, text: str) -> None:
    try:
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise GpuperfError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace ``path`` in one step, keeping its permissions and any link that leads to it."""
    if data.startswith(b"{"):  # No JSON is written that is too large for every reader.
        limits.RUN.check(data, f"{path} was not written, since it")
    target = path.resolve()
    scratch = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        if is_stream(path):
            sys.stdout.flush()
            with open(os.dup(own) if (own := _own_output(path)) else path, "wb") as stream:
                stream.write(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise GpuperfError(f"cannot write {path}: {error.strerror}. The file is as it was") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of ``folder``, without leaving a lock file in the user's tree."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GpuperfError(f"cannot create {folder}: {error.strerror}") from None
    with contextlib.ExitStack() as stack:
        if not _lock_folder(folder, stack):
            import filelock

            name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
            stack.enter_context(filelock.FileLock(Path(tempfile.gettempdir()) / f"pytest-gpuperf-{name}.lock"))
        _clear_scratch(folder)
        yield


def _clear_scratch(folder: Path) -> None:
    """A writer that was killed leaves its scratch file. One that is an hour old has no writer any more."""
    for path in (*folder.glob(_SCRATCH), *(folder / FOLDER).glob(_SCRATCH)):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > 3600:
                path.unlink()


def _lock_folder(folder: Path, stack: contextlib.ExitStack) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:  # NFS locks only what is open for writing, which a folder never is.
        return False
    return True
