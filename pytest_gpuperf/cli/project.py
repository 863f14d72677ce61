"""Finding the project's rootdir and configuration as pytest does, so that commands work from any folder in it."""

from __future__ import annotations

import configparser
import functools
import os
import sys
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from ..settings import TABLE
from ..store import runs
from ..store.git import Repo

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_ALWAYS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_IF_IT_HAS_A_SECTION = ("pyproject.toml", "tox.ini", "setup.cfg")


class Project:
    def __init__(self) -> None:
        folders = [Path.cwd(), *Path.cwd().parents]
        files = (folder / name for folder in folders for name in (*_ALWAYS, *_IF_IT_HAS_A_SECTION))
        found = next(
            ((path.parent, keys) for path in files if path.is_file() and (keys := _keys(path)) is not None), None
        )
        marks = ("pyproject.toml", "setup.py", ".pytest_cache", ".git")
        nearest = next((folder for folder in folders if any((folder / mark).exists() for mark in marks)), folders[0])
        root, self._keys = found or (nearest, {})
        self.root = Path(os.path.relpath(root))

    def setting(self, name: str) -> str | None:
        setting = TABLE[name]
        given = os.environ.get(setting.variable, "").strip() or self._keys.get(setting.key)
        return str(setting.read(given, f"{setting.variable} or {setting.key}")) if given else None

    @functools.cached_property
    def repo(self) -> Repo | None:
        return Repo.around(Path.cwd())

    @property
    def last_run(self) -> Path:
        cache = Path(os.path.expandvars(self._keys.get("cache_dir", ".pytest_cache"))).expanduser()
        if not (path := self.root / cache / "d/gpuperf" / runs.CACHE_NAME).exists():
            raise GpuperfError(f"there is no last run at {path}; run pytest --gpuperf first, or name a run file")
        return path


def _keys(path: Path) -> dict[str, Any] | None:
    keys: Any
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".toml":
            data = tomllib.loads(text)
            keys = data.get("tool", {}).get("pytest") if path.name == "pyproject.toml" else data.get("pytest")
            keys = keys and keys.get("ini_options", keys)
        else:
            (parser := configparser.RawConfigParser(strict=False)).read_string(text)
            section = "tool:pytest" if path.suffix == ".cfg" else "pytest"
            keys = dict(parser[section]) if section in parser else None
    except (OSError, ValueError, configparser.Error) as error:
        raise GpuperfError(f"cannot read {path}: {error}") from None
    return keys or {} if path.name in _ALWAYS else keys
