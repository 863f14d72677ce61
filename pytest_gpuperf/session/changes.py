"""What each benchmark has read and loaded, and how that differs from what it is held against."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pytest

from ..errors import NoRace
from ..gate.case import Main
from ..lab.guards import Guards
from ..notes import note
from ..provenance import checkouts, environment, loaded
from ..provenance.commits import Finder
from ..provenance.distributions import Distributions
from ..provenance.git import GitError
from ..provenance.sources import VERSION_FILES, Hashes, Read
from ..records import AnyEntry, Baseline, Note, Sources
from . import options, project_options, real_files, watch
from .context import Context
from .files_read import FilesRead


class Found(NamedTuple):
    distributions: Mapping[str, str]
    versions: Mapping[str, str]
    """Those of the run, of what is loaded, and of what the baseline had loaded."""
    environment: Mapping[str, str]
    """torch's flags, and the variables. A variable that is not there is unset."""
    notes: tuple[Note, ...] = ()
    read: Read | None = None
    sources: Sources | None = None
    same_files: bool = False
    """No project file that it read, then or now, differs. Ignored files and options are for ``Sources`` to compare."""
    same_tree: bool = False
    """No file of the project differs at all, but for baselines, allowances and prose."""


class Changes:
    def __init__(self, context: Context) -> None:
        config, repo = context.config, context.repo
        project = context.project
        self._context = context
        self._root = project.root
        self._watch = watch.begun(config)
        self._distributions = Distributions(project.root, context.copies.original)
        self._files = FilesRead(project, self._watch, config.inipath)
        self.guards = Guards(project, options.pristine(config)[1], context.copies)
        self.finder = Finder(repo, context.baseline_file, context.written) if repo else None
        self._hashes = self.finder.hashes if self.finder else Hashes(project, context.baseline_file, context.written)
        self._modules = loaded.Modules()
        self._outside: set[str] = set()
        self._notes = (note("git-failed", context.git_error),) if context.git_error else ()
        self._is_installed = False
        self._snapshot = functools.cache(self._hash)
        self._same_as_baseline = functools.cache(self._compare_with_baseline)
        self._same_as_commit = functools.cache(self._compare_with_commit)

    @real_files.in_reach()
    def of(self, item: pytest.Item, baseline: Baseline | None, against: str | None) -> Found:
        distributions = self._distributions.loaded(self._watch.reads.libraries)
        before = self._distributions.installed(baseline.distributions if baseline else ())
        versions = {**before, **distributions, **self._context.versions}
        found = Found(distributions, versions, environment.flags() | environment.stored(environment.variables()))
        try:
            # Without git, only the baseline can say which files git would ignore.
            then = baseline.sources if baseline and not self.finder else None
            ignored = frozenset(each.name for each in then.ignored_files) if then else frozenset()
            read = self._files.of(item, self._new_modules(), ignored)
            sources = self._snapshot(read)
            same_files, same_tree = self._same(baseline, against, sources)
        except GitError as error:
            return found._replace(notes=(note("git-failed", f"git failed: {error}"),))
        return found._replace(notes=self._notes, read=read, sources=sources, same_files=same_files, same_tree=same_tree)

    def _new_modules(self) -> list[str]:
        """Those that are not installed. Also notices when the code that runs is not the project's own."""
        modules = list(map(self._context.copies.original, self._modules.new_files()))
        try:
            self.guards.check_installed(modules)
        except NoRace:  # An installed copy of the project can have changed without a trace in what was read.
            self._is_installed = True
        modules = [path for path in modules if not loaded.is_installed(path)]
        outside = {path for path in modules if not loaded.in_project(path, self._root)}
        self._outside |= outside
        if outside and self._context.repo and (twin := checkouts.twin(self._context.repo, self._outside)):
            text = f"{twin.name} is loaded from the checkout at {twin.root}, so this one was not measured"
            self._notes = (note("other-checkout", f"{text}; run `pip install -e` here, or set PYTHONPATH"),)
        return modules

    def _hash(self, read: Read) -> Sources:
        return self._hashes.snapshot(read, self._options)

    @functools.cached_property
    def _options(self) -> str | None:
        return project_options.digest(self._context.config, self._watch.options.names, self._root)

    def _same(self, baseline: Baseline | None, against: str | None, now: Sources) -> tuple[bool, bool]:
        """Whether what it reads is the same, and whether the whole tree is."""
        if self._context.update or self._is_installed:
            return False, False
        if against:
            return self._same_as_commit(against, now)
        if baseline is None or baseline.sources is None:
            return False, False
        return self._same_as_baseline(baseline.commit, baseline.sources, now)

    def _compare_with_baseline(self, recorded: str | None, then: Sources, now: Sources) -> tuple[bool, bool]:
        hashes = self._hashes
        if not then.watched or not hashes.is_current(then):
            return False, False
        if now.tree and now.tree == then.tree:
            return True, True
        # Other tests have run before it this time, or it has found a new file.
        more = {name for name in hashes.paths(now) - hashes.paths(then) if Path(name).name not in VERSION_FILES}
        if not more:
            return True, False
        commit = self.finder and self.finder.find(recorded, then, False)
        return bool(self.finder and commit and self.finder.holds(commit, now)), False

    def _compare_with_commit(self, commit: str, now: Sources) -> tuple[bool, bool]:
        """What that commit's test would read is not known, and could be any file that has gone since."""
        repo = self._context.repo
        assert self.finder and repo
        gone = repo.tree(commit).keys() - repo.blobs(repo.tracked).keys()
        if self._is_installed or not self.finder.holds(commit, now) or any(map(self._hashes.is_in_tree, gone)):
            return False, False
        return True, self.finder.whole(commit) == now.tree

    def main(self, entry: AnyEntry | None, now: Sources | None) -> Main:
        """Only for a branch."""
        commit = self._context.branch.base(entry)
        assert commit and self.finder
        then = entry.baseline.sources if entry else None
        with contextlib.suppress(GitError):
            start = self._last_timed(entry) if entry else self._last_recorded
            can_compare = then if entry else start
            if now and can_compare:
                edits = [each[:7] for each in self.finder.changes(start, commit, now)]
                is_as_recorded = entry and then and not entry.unapproved and self.finder.holds(commit, then)
                since = "".join(edits) if len(edits) < 2 else f"one of {edits[0]} to {edits[-1]}"
                same_files, same_tree = self._compare_with_commit(commit, now)
                return Main(commit, same_files, same_tree, bool(edits) and not is_as_recorded, since)
        return Main(commit)

    def _last_timed(self, entry: AnyEntry) -> str | None:
        assert self.finder
        if entry.unapproved:
            return entry.unapproved.commit
        if entry.recorded and not entry.recorded.undecided:
            return entry.recorded.commit
        return self.finder.commit(entry.baseline) or entry.baseline.commit

    @functools.cached_property
    def _last_recorded(self) -> str | None:
        assert self._context.repo
        places = [entry.recorded for entry in self._context.baselines.values() if entry.recorded]
        newest = max(places, key=lambda each: each.time).commit if places else None
        return newest and self._context.repo.obtain(newest)
