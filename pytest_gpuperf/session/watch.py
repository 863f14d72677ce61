"""What has to be watched from before the first conftest file is loaded."""

from typing import NamedTuple

import pytest

from ..provenance.reads import Reads
from .project_options import ProjectOptions


class Watch(NamedTuple):
    reads: Reads
    options: ProjectOptions


_WATCH = pytest.StashKey[Watch]()


def begun(config: pytest.Config) -> Watch:
    if _WATCH not in config.stash:
        config.stash[_WATCH] = watch = Watch(Reads(), ProjectOptions())
        config.add_cleanup(watch.reads.close)
        config.pluginmanager.register(watch.options, "gpuperf-project-options")
    return config.stash[_WATCH]
