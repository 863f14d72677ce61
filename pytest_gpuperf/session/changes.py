"""What each benchmark has read and loaded, and how that differs from what it is held against."""

import contextlib
import functools
from collections.abc import Mapping
from typing import NamedTuple

import pytest

from ..gate.evidence import Main, NoRace
from ..lab.guards import Guards
from ..notes import note
from ..provenance import checkouts, environment, loaded
from ..provenance.commits import Finder
from ..provenance.distributions import Distributions
from ..provenance.git import GitError
from ..provenance.sources import Read
from ..records import Baseline, Entry, Note, Sources
from . import options, project_options, watch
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
        self._context, self._watch, repo = context, watch.begun(context.config), context.repo
        self._distributions = Distributions(repo.root if repo else None)
        self.finder = Finder(repo, context.baseline_file) if repo else None
        self.guards = Guards(repo, options.pristine(context.config)[1]) if repo else None
        self.files = FilesRead(repo, self._watch.reads, context.config.inipath) if repo else None
        self._modules, self._is_installed = loaded.Modules(), False
        self._snapshot, self._elsewhere = functools.cache(self._hashed), functools.cache(self._other_checkout)

    def of(self, item: pytest.Item, baseline: Baseline | None) -> Found:
        context, distributions = self._context, self._distributions.loaded(self._watch.reads)
        before = self._distributions.installed(baseline.distributions if baseline else ())
        versions = {**before, **distributions, **context.versions}
        found = Found(distributions, versions, environment.flags() | environment.variables())
        error = context.git_error
        try:
            if self.files:
                sources = self._snapshot(read := self.files.of(item.path))
                notes = self._elsewhere(frozenset(self.files.outside))
                same = self._same(baseline, sources)
                same_tree = same and self._same_tree(baseline)
                return found._replace(notes=notes, read=read, sources=sources, same_files=same, same_tree=same_tree)
        except GitError as failure:
            error = f"git failed: {failure}"
        return found._replace(notes=(note("git-failed", error),) if error else ())

    def main(self, entry: Entry | None, now: Sources | None) -> Main:
        commit, repo, then = self._context.branch.base(entry), self._context.repo, entry and entry.baseline.sources
        assert commit and self.finder and repo
        with contextlib.suppress(GitError):
            start = self._last_timed(entry) if entry else self._last_recorded
            if now and (then if entry else start) and repo.resolve(commit):
                edits = [each[:7] for each in self.finder.changes(start, commit, now)]
                left_baseline = not (then and self.finder.hashes.matches(commit, then))
                moved = bool(edits) and (left_baseline or bool(entry and entry.unapproved))
                since = "".join(edits) if len(edits) < 2 else f"one of {edits[0]} to {edits[-1]}"
                return Main(
                    commit, self._is_real(self.finder.reads_as_commit(commit, now)), moved, since, left_baseline
                )
        return Main(commit, False, False)

    def _last_timed(self, entry: Entry) -> str | None:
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
        return newest and self._context.repo.resolve(newest)

    def _hashed(self, read: Read) -> Sources:
        assert self.finder and self._context.repo
        given = project_options.digest(self._context.config, self._watch.options.names, self._context.repo.root)
        return self.finder.hashes.snapshot(read, given)

    def _other_checkout(self, modules: frozenset[str]) -> tuple[Note, ...]:
        assert self._context.repo
        if not (found := checkouts.twin(self._context.repo, modules)):
            return ()
        text = f"{found.name} is loaded from the checkout at {found.root}, so this one was not measured"
        return (note("other-checkout", f"{text}; run `pip install -e` here, or set PYTHONPATH"),)

    def _same(self, baseline: Baseline | None, now: Sources) -> bool:
        assert self.finder
        if self._context.update:
            return False
        if against := self._context.against:
            same = self.finder.reads_as_commit(against, now)
        else:
            same = baseline is not None and self.finder.reads_as(baseline, now)
        return self._is_real(same)

    def _same_tree(self, baseline: Baseline | None) -> bool:
        assert self.finder
        commit = self._context.against or (baseline and self.finder.commit(baseline))
        return bool(commit and self.finder.is_tree_of(commit))

    def _is_real(self, same: bool) -> bool:
        assert self.guards
        try:
            self.guards.check_installed(self._modules.new_files() if same else ())
        except NoRace:  # An installed copy of the project can have changed without a trace in what was read.
            self._is_installed = True
        return same and not self._is_installed
