"""Child processes that Ctrl-C does not reach."""

import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol

from .. import clock
from ..provenance.loaded import OWN_FOLDER

# Both sides run this very copy of the plugin, and take nothing else from the folder that it lies in.
LOAD_PLUGIN = (
    "import importlib.util as u, sys; "
    f"spec = u.spec_from_file_location('pytest_gpuperf', {str(OWN_FOLDER / '__init__.py')!r}); "
    "sys.modules.setdefault(spec.name, plugin := u.module_from_spec(spec)); spec.loader.exec_module(plugin); "
)


class Child(Protocol):
    @property
    def pid(self) -> int: ...
    @property
    def stdin(self) -> IO[bytes] | None: ...
    @property
    def stdout(self) -> IO[bytes] | None: ...
    def poll(self) -> int | None: ...
    def wait(self) -> int | None: ...


def detached(command: list[str], cwd: Path, env: Mapping[str, str], log: Path, **how: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches the parent alone, which then ends the whole group."""
    with log.open("wb") as output:
        how = {"stdout": output, "stderr": output} | how
        return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **how)


def spawn(module: str, cwd: Path, env: Mapping[str, str], log: Path, python: Path | None = None) -> Child:
    """Run ``main`` of a module of this package, in a new interpreter."""
    code = f"import sys; del sys.path[: not sys.path[0]]; {LOAD_PLUGIN}import {__package__}.{module} as m; m.main()"
    command = [str(python or sys.executable), "-c", code, str(log)]  # The log is named for those who run ps.
    return detached(command, cwd, env, log, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ends_within(child: Child, seconds: float, waiting: Callable[[], None]) -> bool:
    """Not ``Popen.wait``, whose clock a test may have frozen."""
    deadline = clock.real_now() + seconds
    while child.poll() is None and clock.real_now() < deadline:
        clock.real_sleep(0.02)
        waiting()
    return child.poll() is not None
