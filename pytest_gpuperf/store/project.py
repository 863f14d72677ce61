"""Finding a project's rootdir and settings as pytest does, for the commands, which load no conftest."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import iniconfig

from .. import settings
from ..errors import GpuperfError
from ..settings import TABLE, Given, Settings
from . import runs

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_ALWAYS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_IF_IT_HAS_A_SECTION = ("pyproject.toml", "tox.ini", "setup.cfg")


class Project:
    def __init__(self, start: Path) -> None:
        folders = [start, *start.parents]
        files = (folder / name for folder in folders for name in (*_ALWAYS, *_IF_IT_HAS_A_SECTION))
        found = ((path, keys) for path in files if path.is_file() and (keys := _keys(path)) is not None)
        marks = ("pyproject.toml", "setup.py", ".pytest_cache", ".git")
        nearest = next((folder for folder in folders if any((folder / mark).exists() for mark in marks)), start)
        self._file, keys = next(found, (nearest / "pytest.ini", {}))
        self.root = self._file.parent
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-o", "--override-ini", action="append", default=[])
        for setting in TABLE.values():
            parser.add_argument(setting.flag, dest=setting.name)
        try:
            words = [*_addopts(keys), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
            self._flags = vars(parser.parse_known_args(words)[0])
        except (ValueError, argparse.ArgumentError) as error:
            raise GpuperfError(f"cannot read addopts of {self._file} or PYTEST_ADDOPTS: {error}") from None
        self._keys = keys | dict(pair.partition("=")[::2] for pair in self._flags.pop("override_ini"))

    def settings(self, *only: str) -> Settings:
        settings.refuse_misspelt(self._keys, self._file, only)
        flags = {name: Given(value, TABLE[name].flag) for name, value in self._flags.items() if value is not None}
        return settings.resolve(settings.from_config(self._keys.get, self._file, only), flags, only)

    def words(self, key: str) -> list[str]:
        """One of pytest's own lists, such as ``testpaths``."""
        return shlex.split(given) if isinstance(given := self._keys.get(key, ""), str) else list(given)

    @property
    def last_run(self) -> Path:
        cache = Path(os.path.expandvars(self._keys.get("cache_dir", ".pytest_cache"))).expanduser()
        return self.root / cache / runs.IN_CACHE


def addopts(path: Path) -> list[str]:
    return _addopts(_keys(path) or {})


def _addopts(keys: dict[str, Any]) -> list[str]:
    return shlex.split(added) if isinstance(added := keys.get("addopts", ""), str) else list(added)


def read_toml(path: Path) -> dict[str, Any]:
    return dict(tomllib.loads(path.read_text(encoding="utf-8-sig")))


def _keys(path: Path) -> dict[str, Any] | None:
    keys: Any
    try:
        if path.suffix == ".toml":
            data = read_toml(path)
            keys = data.get("tool", {}).get("pytest") if path.name == "pyproject.toml" else data.get("pytest")
            keys = keys and keys.get("ini_options", keys)
        else:
            ini = iniconfig.IniConfig(path, encoding="utf-8-sig")
            keys = ini.sections.get("tool:pytest" if path.suffix == ".cfg" else "pytest")
    except (OSError, ValueError, iniconfig.ParseError) as error:
        raise GpuperfError(f"cannot read {path}: {error}") from None
    return dict(keys or {}) if keys is not None or path.name in _ALWAYS else None
