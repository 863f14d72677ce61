"""The command-line options that the project itself has added."""

import argparse
import hashlib
import os
import shlex
from collections.abc import Collection, Sequence
from typing import Any

import pytest

from ..provenance import loaded


class ProjectOptions:
    """A plugin, to be registered before the conftest files are loaded."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self.names: set[str] = set()

    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        config = manager.get_plugin("pytestconfig")
        assert config is not None
        added = vars(config.option).keys() - self._known
        self._known |= added
        file = loaded.module_file(plugin)
        if file and not loaded.is_installed(file) and not file.startswith(str(loaded.OWN_FOLDER) + os.sep):
            self.names |= added


def given(config: pytest.Config, names: Collection[str]) -> dict[str, Any]:
    """Those that this run was given in the shell. Defaults and ``addopts`` belong to a commit."""
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *config.invocation_params.args]
    return parsed(config, names, words)


def parsed(config: pytest.Config, names: Collection[str], words: Sequence[str]) -> dict[str, Any]:
    if not names:
        return {}
    found = vars(config._parser.parse_known_args(list(map(str, words)), argparse.Namespace(**dict.fromkeys(names))))
    return {name: found[name] for name in sorted(names) if found[name] is not None}


def digest(config: pytest.Config, names: Collection[str], root: object) -> str | None:
    """Only a hash is kept, since a value may be a token."""
    values = given(config, names)
    return hashlib.sha256(ascii(values).replace(str(root), "").encode()).hexdigest()[:8] if values else None
