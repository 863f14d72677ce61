"""The command-line options that decide what the tests are. None of their actions or types is ever run here."""

import argparse
import contextlib
import hashlib
import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from _pytest.fixtures import getfixturemarker

from ..provenance import loaded


class ProjectOptions:
    """A plugin, to be registered just before the conftest files are loaded. It notes the options that they add."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self.names: set[str] = set()

    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        config = manager.get_plugin("pytestconfig")
        assert config is not None
        # Not config.option, in which pytest 8 leaves out an option with no default until the last parse.
        groups = (*config._parser._groups, config._parser._anonymous)
        added = {option.dest for group in groups for option in group.options} - self._known
        self._known |= added
        file = loaded.module_file(plugin)
        if file and not loaded.is_installed(file) and not file.startswith(str(loaded.OWN_FOLDER) + os.sep):
            self.names |= added


def of_plugins(config: pytest.Config, root: Path) -> set[str]:
    """The options of the project's own plugins, and of those that make tests or give each one a fixture.

    The rest choose, run and report tests, which a helper does in its own way.
    """
    manager = config.pluginmanager
    distributed = [plugin for plugin, _ in manager.list_plugin_distinfo()]
    names: set[str] = set()
    parser = pytest.Parser(processopt=lambda option: names.add(option.dest), _ispytest=True)
    for hook in config.hook.pytest_addoption.get_hookimpls():
        file = loaded.module_file(hook.plugin)
        if not file or hook.function.__module__.partition(".")[0] in ("_pytest", "pytest_gpuperf"):
            continue
        is_own = loaded.in_project(file, root) if hook.plugin in distributed else not loaded.is_installed(file)
        if Path(file).name != "conftest.py" and (is_own or _shapes_tests(config, hook.plugin)):
            # pytest does not keep who declared an option, so the plugin declares them again, to spares.
            spares = {"parser": parser, "pluginmanager": pytest.PytestPluginManager()}
            with contextlib.suppress(Exception):
                hook.function(*(spares[name] for name in hook.argnames))
    return names


def _shapes_tests(config: pytest.Config, plugin: object) -> bool:
    making = (
        *config.hook.pytest_generate_tests.get_hookimpls(),
        *config.hook.pytest_pycollect_makeitem.get_hookimpls(),
    )
    fixtures = filter(None, map(getfixturemarker, list(vars(plugin).values())))
    return any(each.plugin is plugin for each in making) or any(each.autouse for each in fixtures)


class Option(NamedTuple):
    name: str
    words: list[str]


class _Noting(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        """A single value stays with its flag, so that pytest never takes it for a path to collect."""
        words = [f"{flag}={values}"] if isinstance(values, str) else [str(flag), *(values or ())]
        namespace.found.append(Option(self.dest, words))


def picked(config: pytest.Config, names: Collection[str], words: Sequence[object]) -> list[Option]:
    """The words that belong to those options."""
    if not names:
        return []
    theirs: Any = config._parser
    declared = (theirs._getparser() if hasattr(theirs, "_getparser") else theirs.optparser)._actions
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars="@")
    for each in (each for each in declared if each.dest in names):
        parser.add_argument(*each.option_strings, dest=each.dest, nargs=each.nargs, action=_Noting)
    return list(parser.parse_known_args(list(map(str, words)), argparse.Namespace(found=[]))[0].found)


def given(config: pytest.Config, names: Collection[str]) -> list[Option]:
    """Those that this run was given in the shell. Defaults and ``addopts`` belong to a commit."""
    return picked(config, names, [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *config.invocation_params.args])


def digest(config: pytest.Config, names: Collection[str], root: object) -> str | None:
    """Only a hash is kept, since a value may be a token."""
    values = {name: getattr(config.option, name) for name in sorted({each.name for each in given(config, names)})}
    return hashlib.sha256(ascii(values).replace(str(root), "").encode()).hexdigest()[:8] if values else None
