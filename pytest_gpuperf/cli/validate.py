"""``gpuperf validate``."""

import argparse
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..provenance.sources import ALLOWANCES
from ..store import allowances, formats, reading, runs
from . import common

SUFFIXES = (".json", ".jsonl", ".json.gz")


def declare(commands: common.Commands) -> None:
    parser = common.command(
        commands, "validate", run, "Check baselines, runs, histories, allowances, TBE configs and statistics."
    )
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="files, or folders to search")


def run(arguments: argparse.Namespace) -> int:
    files, bad = [file for path in arguments.paths for file in _files(path)], 0
    for file in files:
        try:
            _check(file)
        except GpuperfError as error:
            bad += 1
            common.say(str(error))
    common.say(f"{len(files) - bad} of {units.plural(len(files), 'file')} valid")
    return int(bad > 0)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise GpuperfError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = [file for file in sorted(path.rglob("*")) if _is_ours(file) and ".git" not in file.parts]
    if not found:
        raise GpuperfError(f"{path} holds no JSON file")
    return found


def _is_ours(file: Path) -> bool:
    return file.name.endswith(SUFFIXES) or (file.suffix == ".toml" and ALLOWANCES in file.resolve().parts)


def _check(file: Path) -> None:
    if file.suffix == ".toml":
        allowances.load(file)
        return
    if file.suffix == ".jsonl":
        for number, record in enumerate(reading.load(file, "lines"), 1):
            formats.validate(record, "stats", f"{file}:{number}")
        return
    kind = formats.kind_of(data := reading.load(file))
    if kind == "tbe-config":
        from ..tbe import config

        config.from_data(data, file)
    elif kind in ("baseline", "history", "doctor"):
        formats.validate(data, kind, file)
    else:
        runs.from_data(data, file)
