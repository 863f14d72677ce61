"""Running git."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ..errors import GpuperfError

# A hook or `git bisect run` exports these, and they would aim every command at that one repository and index.
_LOCAL_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
DEEPEN = "fetch it all (fetch-depth: 0, or 2147483647 for this branch alone)"


class GitError(GpuperfError):
    pass


def run(cwd: Path, *args: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(raw(cwd, *args, stdin=os.fsencode(stdin), env=env))


def raw(
    cwd: Path, *args: str, stdin: bytes, env: Mapping[str, str] | None, timeout: float = 300, detached: bool = False
) -> bytes:
    """``detached`` keeps it from the terminal, where ssh would ask for a password."""
    variables = {name: value for name, value in os.environ.items() if name not in _LOCAL_VARIABLES}
    variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    variables |= env or {}
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        process = subprocess.Popen(["git", *args], cwd=cwd, env=variables, start_new_session=detached, **pipes)
    except OSError as error:
        raise GitError(f"git could not be run: {error.strerror}") from None
    with process:
        try:
            out, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise GitError(f"git did not finish in {timeout:.0f} s") from None
        finally:
            if process.returncode is None and detached and sys.platform != "win32":
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
    if process.returncode:
        raise GitError(_cause((errors or out).decode(errors="replace")) or f"git {args[0]} failed")
    return cast("bytes", out)


def _cause(said: str) -> str:
    """Git's words on one line. It may repeat itself for every file, and the fix tends to come last."""
    worded = (line for line in said.splitlines() if line.strip() and not line.startswith(("hint:", "To ")))
    lines = [line.strip().rstrip(".") for line in worded]
    return "; ".join(lines if len(lines) <= 5 else [*lines[:3], "...", lines[-1]])
