"""Finding a project's rootdir and settings as pytest does, for the commands, which load no conftest."""

import argparse
import os
import shlex
from pathlib import Path
from typing import Any

import iniconfig

from .. import settings
from ..errors import GpuperfError
from ..settings import TABLE, Given, Settings
from . import limits, reading, runs, toml_files

_ALWAYS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_IF_IT_HAS_A_SECTION = ("pyproject.toml", "tox.ini", "setup.cfg")
_MARKS_OF_A_ROOT = ("pyproject.toml", "setup.py", ".pytest_cache", ".git")


class Project:
    def __init__(self, start: Path) -> None:
        self._file, keys = _configuration(start)
        self.root = self._file.parent
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-o", "--override-ini", action="append", default=[])
        for setting in TABLE.values():
            parser.add_argument(setting.flag, dest=setting.name)
        try:
            words = [*_words(keys, "addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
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
        return _words(self._keys, key)

    @property
    def last_run(self) -> Path:
        cache = Path(os.path.expandvars(str(self._keys.get("cache_dir", ".pytest_cache")))).expanduser()
        return self.root / cache / runs.IN_CACHE


def _configuration(start: Path) -> tuple[Path, dict[str, Any]]:
    """pytest's file and its keys. Without one, the file that would be made at the likeliest root."""
    folders = [start, *start.parents]
    for path in (folder / name for folder in folders for name in (*_ALWAYS, *_IF_IT_HAS_A_SECTION)):
        keys = _keys(path) if path.is_file() else None
        if keys is not None:
            return path, keys
    root = next((folder for folder in folders if any((folder / mark).exists() for mark in _MARKS_OF_A_ROOT)), start)
    return root / "pytest.ini", {}


def addopts(path: Path) -> list[str]:
    return _words(_keys(path) or {}, "addopts")


def _words(keys: dict[str, Any], key: str) -> list[str]:
    given = keys.get(key, "")
    limits.OPTIONS.check(str(given), key)
    try:
        words = list(map(str, given)) if isinstance(given, list) else shlex.split(str(given))
    except ValueError as error:
        raise GpuperfError(f"cannot read pytest's setting {key}: {error}") from None
    limits.OPTIONS.check_count("words", len(words), key)
    return words


def read_toml(path: Path) -> dict[str, Any]:
    return toml_files.load(path, limits.PROJECT)


def _keys(path: Path) -> dict[str, Any] | None:
    keys: Any
    try:
        if path.suffix == ".toml":
            data = read_toml(path)
            keys = data.get("tool", {}).get("pytest") if path.name == "pyproject.toml" else data.get("pytest")
            keys = keys and keys.get("ini_options", keys)
        else:
            raw = reading.head(path, limits.PROJECT.size + 1)
            ini = iniconfig.IniConfig(path, reading.plain_text(raw, limits.PROJECT))
            keys = ini.sections.get("tool:pytest" if path.suffix == ".cfg" else "pytest")
        return dict(keys or {}) if keys is not None or path.name in _ALWAYS else None
    except (AttributeError, TypeError):
        raise GpuperfError(f"cannot read {path}: pytest's settings are not in a table") from None
    except (OSError, ValueError, iniconfig.ParseError) as error:
        raise GpuperfError(f"cannot read {path}: {error}") from None
