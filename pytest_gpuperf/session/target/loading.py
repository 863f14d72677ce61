"""Putting the stand-in in place, before any conftest can import torch."""

import os
import re
import sys

import pytest

from ...devices.targets import cards, library
from ...errors import GpuperfError
from .. import options


def load(config: pytest.Config, given: str) -> None:
    with options.as_usage_error():
        if not library.load(cards.key_of(given)):
            _start_again(config)


def _start_again(config: pytest.Config) -> None:
    """A plugin has imported torch. No test has been loaded yet, so nothing is done twice."""
    is_pytest = bool(re.search(r"py\.?test(/__main__\.py)?$", sys.argv[0]))
    is_command = is_pytest and list(config.invocation_params.args) == sys.argv[1:]
    if not is_command or library.active():
        advice = "run pytest as a command of its own"
        raise GpuperfError(f"--gpuperf-target has to be set up before torch is imported, and that was first; {advice}")
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture:
        capture.stop_global_capturing()
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
