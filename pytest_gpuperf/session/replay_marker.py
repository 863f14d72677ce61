"""The ``gpuperf_replay`` marker: one test case for each captured config in a folder."""

from pathlib import Path
from typing import NamedTuple

import pytest

MARKER, FIXTURE = "gpuperf_replay", "gpuperf_tbe_config"


class ConfigFile(NamedTuple):
    """A test parameter. With the digest in it, an edited config is another workload and not a regression."""

    path: str
    digest: str


def parametrise(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker(MARKER)
    if marker is None:
        return
    where = f"gpuperf: the {MARKER} marker of {metafunc.definition.nodeid}"
    if len(marker.args) != 1 or marker.kwargs or not isinstance(marker.args[0], (str, Path)):
        pytest.fail(f"{where} takes one argument, a folder or file beside the test", pytrace=False)
    if FIXTURE not in metafunc.fixturenames:
        pytest.fail(f"{where} needs the test to take the {FIXTURE} fixture", pytrace=False)
    place = metafunc.definition.path.parent / marker.args[0]
    files = [place] if place.is_file() else sorted(path for path in place.rglob("*.json") if path.is_file())
    if not files:
        pytest.fail(f"{where} found no .json file in {place}", pytrace=False)
    import hashlib

    digests = {path: hashlib.sha256(b"".join(path.read_bytes().split())).hexdigest()[:8] for path in files}
    cases = [ConfigFile(str(path), digest) for path, digest in digests.items()]
    ids = [path.stem if path == place else path.relative_to(place).with_suffix("").as_posix() for path in files]
    metafunc.parametrize(FIXTURE, cases, ids=ids, indirect=True)
