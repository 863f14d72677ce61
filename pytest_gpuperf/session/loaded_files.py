"""Working out which project files each benchmark had loaded."""

import pytest

from ..provenance import loaded, sources
from ..provenance.git import Repo
from ..records import Sources


class LoadedFiles:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._project = loaded.ProjectFiles(repo.root)
        self._test_files: frozenset[str] = frozenset()
        self._snapshots: dict[tuple[str, frozenset[str]], Sources] = {}

    def collected(self, test_files: set[str]) -> None:
        self._test_files = self._project.relative(test_files)

    def sources(self, item: pytest.Item) -> Sources:
        current = self._project.current()
        if (key := (str(item.path), current)) not in self._snapshots:
            module = getattr(item, "module", None)
            referred = loaded.referred_files(vars(module).values() if module else ())
            own = self._project.relative([str(item.path), *referred])
            # Other test modules were loaded by collection, not by this test, unless it imports from them.
            self._snapshots[key] = sources.snapshot(self._repo, (current - self._test_files) | own)
        return self._snapshots[key]
