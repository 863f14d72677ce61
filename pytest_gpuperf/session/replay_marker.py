"""The ``gpuperf_replay`` marker: one test case for each captured config in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pytest

MARKER, FIXTURE = "gpuperf_replay", "gpuperf_tbe_config"
PASSED_OVER = pytest.StashKey[list[str]]()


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
    import hashlib

    from ..store import folders
    from ..tbe import files

    place = metafunc.definition.path.parent / marker.args[0]
    found, others = folders.scan(place, files.may_be_config)
    lines = [folders.passed_over(others, place, files.NOT_CONFIGS)] if others else []
    if not found:
        pytest.fail("; ".join([f"{where} found no .json file, nor a YAML one, in {place}", *lines]), pytrace=False)
    metafunc.config.stash.setdefault(PASSED_OVER, []).extend(lines)
    getattr(metafunc.config, "workeroutput", {})[MARKER] = metafunc.config.stash[PASSED_OVER]
    digests = {path: hashlib.sha256(b"".join(path.read_bytes().split())).hexdigest()[:8] for path in found}
    cases = [ConfigFile(str(path), digest) for path, digest in digests.items()]
    metafunc.parametrize(FIXTURE, cases, ids=files.names(found, place), indirect=True)


def take(config: pytest.Config, workeroutput: Mapping[str, list[str]]) -> None:
    """Under xdist only the workers collect."""
    config.stash.setdefault(PASSED_OVER, []).extend(workeroutput.get(MARKER, ()))


def passed_over(config: pytest.Config) -> list[str]:
    if not (lines := config.stash.get(PASSED_OVER, None)):
        return []
    from ..render.lines import printable  # Late, since it loads the gate, and every pytest run comes this way.

    return list(map(printable, dict.fromkeys(lines)))
