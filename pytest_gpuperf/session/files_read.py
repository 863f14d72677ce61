"""Working out which project files each benchmark has read."""

import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..provenance import loaded, sources
from ..provenance.git import Repo
from ..provenance.reads import Reads
from ..provenance.sources import Read

_MENTION = re.compile(rb"def +\w+|(\w+)")
"""Any word but the name of a function, since tests are often named as test modules are."""


class FilesRead:
    def __init__(self, repo: Repo, reads: Reads, ini: Path | None) -> None:
        self._repo, self._reads, self._modules = repo, reads, loaded.Modules()
        self._paths = {str(ini)} if ini else set()
        self._names: set[str] = set()
        self._test_files: set[str] = set()
        self._state: object = None
        self._by_test_file: dict[Path, Read] = {}
        self._relative, self._mentions = functools.cache(self._in_project), functools.cache(self._words)
        self._began_late = bool(self._all_relative(reads.before))
        self.outside: set[str] = set()
        """Modules that are neither the project's nor installed."""

    def collected(self, test_files: Iterable[str], plugins: Iterable[object]) -> None:
        """Plugins and packages act on a test without being named, even if they hold tests themselves."""
        self._paths.update(filter(None, map(loaded.module_file, plugins)))
        modules = (path for path in test_files if os.path.basename(path) != "__init__.py")
        self._test_files = self._all_relative(modules) - self._all_relative(self._paths)

    def of(self, test_file: Path) -> Read:
        reads, modules = self._reads, [path for path in self._modules.new_files() if not loaded.is_installed(path)]
        self._paths.update(modules)
        self.outside.update(path for path in modules if not self._relative(path))
        seen = (self._paths, reads.opened, reads.listed, reads.rewritten, reads.made)
        if (state := (*map(len, seen), sum(reads.made.copy().values()), reads.unseen)) != self._state:
            self._state, self._by_test_file = state, {}
            self._names = self._all_relative(self._paths | reads.opened)
            self._repo.rewritten(self._all_relative(reads.rewritten.copy()))
        if test_file not in self._by_test_file:
            self._by_test_file[test_file] = self._sorted(self._used_by(test_file))
        return self._by_test_file[test_file]

    def _used_by(self, test_file: Path) -> set[str]:
        """Other test modules were loaded by collection, not by this test, unless code that it ran names them."""
        names = fresh = (self._names - self._test_files) | self._all_relative([str(test_file)])
        while fresh and (others := (self._names & self._test_files) - names):
            words = set().union(*(self._mentions(name) for name in fresh if name.endswith(".py")))
            fresh = {name for name in others if os.fsencode(Path(name).stem) in words}
            names = names | fresh
        return names

    def _sorted(self, names: set[str]) -> Read:
        repo, owners = self._repo, {sources.owner(self._repo, name) for name in names}
        ignored, made = self._ignored(names), self._reads.made.copy()
        read_back = self._ignored(self._all_relative(path for path in made if made[path]))
        listed = self._all_relative(self._reads.listed.copy())
        folders = listed & {name.rpartition("/")[0] for name in repo.files} if listed else ()
        files = {*filter(None, owners), *(f"{folder}/*" for folder in folders)}
        is_built = any(name.endswith(sources.CODE_SUFFIXES) for name in ignored)  # From sources that nothing names.
        unseen = self._reads.unseen or self._began_late or is_built
        return Read(frozenset(files), ignored, unseen, read_back, self._ignored(self._all_relative(made)))

    def _ignored(self, names: Iterable[str]) -> frozenset[str]:
        repo, wanted = self._repo, (name for name in names if Path(name).name not in sources.VERSION_FILES)
        return frozenset(name for name in wanted if not sources.owner(repo, name) and (repo.root / name).is_file())

    def _all_relative(self, paths: Iterable[str]) -> set[str]:
        return {name for path in paths for name in self._relative(path)}

    def _in_project(self, path: str) -> tuple[str, ...]:
        """The file, and the link that led to it."""
        root = self._repo.root
        name = loaded.in_project(path, root)
        spelt = Path(path).relative_to(root).as_posix() if path.startswith(f"{root}{os.sep}") else None
        link = sources.owner(self._repo, spelt) if spelt and spelt != name and os.path.realpath(path) != path else None
        return tuple(each for each in (name, link) if each and not each.startswith(".git/"))

    def _words(self, name: str) -> set[bytes]:
        try:
            return set(_MENTION.findall((self._repo.root / name).read_bytes()))
        except OSError:
            return set()
