"""Keeping the Python processes that the old side or its build starts in the old commit, and seeing what they read."""

import functools
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import MutableMapping
from pathlib import Path

from ..provenance.reads import Reads
from . import data
from .process import LOAD_PLUGIN
from .redirect import Redirect


def watch(live: Path, export: Path, folder: Path, log: str, env: MutableMapping[str, str]) -> None:
    """Applies to those that start with ``env``."""
    (site := folder / "site").mkdir()
    call = f"import {__name__} as m; m.begin(*{(str(live), str(export), str(site), log)!a})"
    (site / "sitecustomize.py").write_text(LOAD_PLUGIN + call, encoding="utf-8")
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(site), env.get("PYTHONPATH"))))


def begin(live: str, export: str, site: str, log: str) -> None:
    """Runs as a child starts, in place of any ``sitecustomize`` that it would have had."""
    sys.path[:] = [entry for entry in sys.path if entry != site]
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    Redirect(Path(live), Path(export)).install()
    Reads(log, functools.partial(data.protect, Path(live), Path(export)), is_child=True)
