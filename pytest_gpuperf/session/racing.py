"""The parent's pytest side of racing: how workers are to be started, what they are asked, and progress."""

from __future__ import annotations

import base64
import contextlib
import pickle
import sys
import time
from collections.abc import Mapping
from typing import Any

import pytest

from ..confirm.pool import Launch
from ..confirm.race import Entrant
from ..records import Result
from ..render.lines import printable
from ..settings import Settings
from . import options
from .context import Context
from .fixture import Request

QUIET_S = 8.0
_TIMING_SETTINGS = ("warmup_ms", "warmup_iters", "max_iters")


def launch(context: Context, test_files: set[str]) -> Launch:
    config = context.config

    def spec() -> Mapping[str, Any]:
        # Only what decides which tests exist is passed on. Any other option might name a file for a worker to clobber.
        args = [word for name in config.getoption("plugins") for word in ("-p", name)]
        args += [word for override in config.getoption("override_ini") or () for word in ("-o", override)]
        args += [f"--import-mode={config.getoption('importmode')}", f"--gpuperf-device={context.device.torch}"]
        args += [flag for flag in ("--noconftest", "--disable-plugin-autoload") if config.getoption(flag, False)]
        former = {
            str(config.rootpath / key.partition("::")[0]) for entry in context.baselines.values() for key in entry.was
        }
        return {
            "entry": "pytest_gpuperf.session.worker",
            "args": args,
            "ini": str(config.inipath) if config.inipath else None,
            "files": sorted(test_files | former),
            "options": _pickled(vars(config.option)),
        }

    env, path = options.pristine(config)
    return Launch(config.invocation_params.dir, config.rootpath, path, env, context.settings.build_command, spec)


def _pickled(values: Mapping[str, object]) -> dict[str, str]:
    found = {}
    for name, value in values.items():
        with contextlib.suppress(Exception):  # A value that cannot travel keeps its default in the worker.
            found[name] = base64.b64encode(pickle.dumps(value)).decode()
    return found


def entrant(context: Context, request: Request, result: Result, settings: Settings) -> Entrant:
    # Both sides are timed the parent's way, whatever the old commit's markers say.
    timing = {"method": result.method, "l2": result.l2, **{name: getattr(settings, name) for name in _TIMING_SETTINGS}}
    entry = context.baselines.get(request.id)
    return Entrant(
        request={"ids": [request.id, *(entry.was if entry else ())], "settings": timing},
        workload=result.workload,
        median_s=result.median_s,
        tolerance=settings.tolerance,
        timeout_s=settings.race_timeout,
        on_cpu=not context.device.asynchronous,
    )


class Progress:
    """Says what is going on, once a confirmation has lasted long enough to look like a hang."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._name, self._began, self._due = "", 0.0, 0.0

    def begin(self, name: str) -> None:
        self._name, self._began = name, time.monotonic()
        self._due = self._began + QUIET_S

    def __call__(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + max(QUIET_S, (now - self._began) / 4)
        announce(self._config, f"racing {printable(self._name)}, {now - self._began:.0f} s so far")


def announce(config: pytest.Config, text: str) -> None:
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        print(f"\ngpuperf: {text}", file=sys.stderr, flush=True)
