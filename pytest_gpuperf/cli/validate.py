"""``gpuperf validate``."""

import argparse
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..history.summaries import RunSummary
from ..provenance.sources import ALLOWANCES
from ..store import allowances, folders, formats, limits, reading, runs
from ..store.baselines import Baselines
from ..tbe import config, files
from . import common


def declare(commands: common.Commands) -> None:
    text = "Check baselines, runs, histories, allowances, TBE configs and statistics."
    parser = common.command(commands, "validate", run, text)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="files, or folders to search")


def run(arguments: argparse.Namespace) -> int:
    found = [file for path in arguments.paths for file in _files(path)]
    bad = 0
    for file in found:
        try:
            _check(file)
        except GpuperfError as error:
            bad += 1
            common.say(str(error))
    common.say(f"{len(found) - bad} of {units.plural(len(found), 'file')} valid")
    return int(bad > 0)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise GpuperfError(f"{path} does not exist")
    found, others = folders.scan(path, _is_ours)
    if others:
        common.say(folders.passed_over(others, path, "not files that gpuperf reads"))
    if not found:
        raise GpuperfError(f"{path} holds no JSON file")
    return found


def _is_ours(file: Path) -> bool:
    is_allowance = file.suffix == ".toml" and ALLOWANCES in file.resolve().parts
    return is_allowance or file.suffix == ".jsonl" or files.may_be_config(file)


def _check(file: Path) -> None:
    if file.suffix == ".toml":
        allowances.load(file)
        return
    if file.suffix == ".jsonl":
        for number, record in enumerate(reading.load(file, limits.STATISTICS, "lines"), 1):
            formats.validate(record, "stats", f"{file}:{number}")
        return
    data = files.load_any(file)
    kind = formats.kind_of(data)
    if kind == "tbe-config" or files.is_yaml(file):
        config.from_data(data, file)
    elif kind == "baseline":
        Baselines.from_data(data, file)
    elif kind == "history":
        formats.read(RunSummary, data, kind, file)
    elif kind == "doctor":
        formats.validate(data, kind, file)
    else:
        runs.from_data(data, file)
