"""Having the operating system keep a process, and all that it starts, from writing outside some folders.

Landlock does it, since containers allow that and seldom allow a user namespace. Kernels before 6.2 get the namespace:
their Landlock lets a file be truncated, and before 5.19 forbids the renames by which Triton fills its cache.
So does a process that is to have folders covered, since that takes mounts of its own.

This file is also run as a script, so it imports nothing of the package's.
"""

import contextlib
import ctypes
import functools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _MOUNT_SETATTR = 444, 445, 446, 442
"""System calls, which have these numbers on every architecture."""
_LANDLOCK_WITH_TRUNCATE = 3
_OF_FILES = 1 << 1 | 1 << 14
"""Landlock's rights to write and to truncate."""
_OF_FOLDERS = _OF_FILES | sum(1 << bit for bit in range(4, 14))
"""And to make, remove, link and rename."""
_NO_NEW_PRIVILEGES = 38
_NEW_NAMESPACES = 0x10000000 | 0x20000
"""Of users, and of mounts."""
_BIND_WITH_ALL_BELOW = 0x1000 | 0x4000
_HERE, _WITH_ALL_BELOW, _READ_ONLY = -100, 0x8000, 1
EVERYWHERE = "/"


class Cover(NamedTuple):
    """Folders that a process may seem to write to. Only it sees the changes, which go to ``store``."""

    folders: Sequence[str]
    spared: Sequence[str]
    """These stay as they are, wherever they lie."""
    store: str


def of_the_system() -> list[str]:
    """Devices, and what their drivers need. CUDA fails to start unless it can name its threads in /proc."""
    devices = (each for each in Path("/dev").glob("*") if not each.is_symlink() and not each.is_block_device())
    return [*map(str, devices), "/proc", os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps")]


def confine(writable: Sequence[str], cover: Cover | None = None) -> None:
    """For good. Threads that are already running stay free, so there must be none."""
    if EVERYWHERE in writable:
        return
    places = [os.path.realpath(each) for each in writable if os.path.exists(each)]
    if not cover and _libc().syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1) >= _LANDLOCK_WITH_TRUNCATE:
        _by_landlock(places)
    else:
        _by_mounts(places, cover)


def _by_landlock(places: Sequence[str]) -> None:
    rules = _call("syscall", _CREATE_RULESET, _words(_OF_FOLDERS), 8, 0)
    for place in places:
        opened = os.open(place, os.O_PATH)
        _call("syscall", _ADD_RULE, rules, 1, _words(_OF_FOLDERS if os.path.isdir(place) else _OF_FILES, opened), 0)
        os.close(opened)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _by_mounts(places: Sequence[str], cover: Cover | None) -> None:
    """Devices can be written on a read-only mount too."""
    user, group, cwd = os.geteuid(), os.getegid(), os.getcwd()
    _call("unshare", _NEW_NAMESPACES)
    for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        Path("/proc/self", name).write_text(text)
    opened = [os.fsencode(each) for each in places if os.access(each, os.W_OK) and not Path(each).is_char_device()]
    for place in opened:
        _call("mount", place, place, None, _BIND_WITH_ALL_BELOW, None)
    _call("syscall", _MOUNT_SETATTR, _HERE, b"/", _WITH_ALL_BELOW, _words(_READ_ONLY, 0, 0, 0), 32)
    for place in opened:
        _call("syscall", _MOUNT_SETATTR, _HERE, place, 0, _words(0, _READ_ONLY, 0, 0), 32)
    if cover:
        _lay(cover, opened)
    os.chdir(cwd)  # Into the new mount.


def _lay(cover: Cover, writable: Sequence[bytes]) -> None:
    """What is mounted back keeps its flags, so nothing real becomes writable here."""
    spared = {place: _held(place) for place in sorted({*writable, *map(os.fsencode, cover.spared)})}
    store = _held(cover.store)
    for number, folder in enumerate(sorted(cover.folders)):
        if os.access(folder, os.W_OK):
            continue
        changes, work = f"{store}/changes-{number}", f"{store}/work-{number}"
        os.mkdir(changes)
        os.mkdir(work)
        with contextlib.suppress(OSError):  # One that has a mount below it cannot be covered, and stays read-only.
            options = f"lowerdir={_held(folder)},upperdir={changes},workdir={work},userxattr"
            _call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, options.encode())
            os.chmod(f"{work}/work", 0o700)  # Or it could not be removed.
    for place, source in spared.items():
        _call("mount", source.encode(), place, None, _BIND_WITH_ALL_BELOW, None)


def _held(path: str | bytes) -> str:
    """A name for it that no later mount hides, and that needs no quoting."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _words(*values: int) -> object:
    return (ctypes.c_uint64 * len(values))(*values)


def _call(function: str, *args: object) -> int:
    result = int(getattr(_libc(), function)(*(ctypes.c_long(each) if isinstance(each, int) else each for each in args)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def command(writable: Sequence[str], shell_command: str, cover: Cover | None = None) -> list[str]:
    """Runs a shell command confined, once a line has come on its standard input."""
    return [sys.executable, "-I", "-S", __file__, json.dumps([list(writable), cover]), shell_command]


@functools.cache
def is_offered(*, with_cover: bool = False) -> bool:
    trial = command(of_the_system(), "exit 0", Cover((), (), "/") if with_cover else None)
    return sys.platform == "linux" and not subprocess.run(trial, input=b"\n", capture_output=True).returncode


if __name__ == "__main__" and sys.stdin.readline():
    allowed, covered = json.loads(sys.argv[1])
    confine(allowed, covered and Cover(*covered))
    sys.exit(subprocess.call(sys.argv[2], shell=True))
