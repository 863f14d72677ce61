"""Running pytest many times, without importing torch for each."""

import importlib
import os
from pathlib import Path

import pytest as _pytest


def preload(*modules: str) -> None:
    for name in ("torch", *modules):
        importlib.import_module(name)


def pytest(folder: Path, *args: str) -> int:
    """In a child of this process, with its output thrown away."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = 99
    try:
        os.chdir(folder)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        importlib.import_module("torch").seed()  # As a new interpreter would be.
        code = int(_pytest.main(["-q", "--tb=no", *args]))
    finally:
        os._exit(code)
