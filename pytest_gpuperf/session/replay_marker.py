"""The ``gpuperf_replay`` marker: one test case for each captured config in a folder."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import pytest

from ..errors import GpuperfError
from ..render.lines import printable
from ..store import folders, limits, reading
from ..tbe import files
from . import options

FIXTURE = "gpuperf_tbe_config"


class ConfigFile(NamedTuple):
    """A test parameter. With the digest in it, an edited config is another workload and not a regression."""

    path: str
    digest: str


def _digest(path: Path) -> str:
    """A file that is over the limit fails its own case, when that loads it."""
    return hashlib.sha256(b"".join(reading.read_bytes(path, limits.TBE_JSON).split())).hexdigest()[:8]


def parametrise(metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
    where = f"the {marker.name} marker of {metafunc.definition.nodeid}"
    if len(marker.args) != 1 or marker.kwargs or not isinstance(marker.args[0], (str, Path)):
        raise GpuperfError(f"{where} takes one argument, a folder or file beside the test")
    if FIXTURE not in metafunc.fixturenames:
        raise GpuperfError(f"{where} needs the test to take the {FIXTURE} fixture")
    place = metafunc.definition.path.parent / marker.args[0]
    found, others = folders.scan(place, files.may_be_config)
    lines = [printable(folders.passed_over(others, place, files.NOT_CONFIGS))] if others else []
    if not found:
        raise GpuperfError("; ".join([f"{where} found no .json file, nor a YAML one, in {place}", *lines]))
    options.notices(metafunc.config).extend(lines)
    cases = [ConfigFile(str(path), _digest(path)) for path in found]
    metafunc.parametrize(FIXTURE, cases, ids=files.names(found, place), indirect=True)
