"""Accepting results into a history. What is accepted applies only to commits that descend from it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..gate.entries import Change, Move, accepted
from ..provenance.commits import Finder
from ..provenance.repo import Repo
from ..records import AnyEntry, Recorded, Result, Run
from ..store.baselines import Baselines
from .layout import History
from .order import Position

_DIRTY = "-dirty"


def accept(
    history: History, run: Run, chosen: Sequence[Result], reason: str, position: Position, is_on_main: bool | None
) -> tuple[list[Change], bool]:
    """Also says whether they have to wait for their code to reach main."""
    key, entries = run.device.key, history.baselines(run.device.key)
    newest, policy = history.newest(key), functools.partial(accepted, run, reason)
    is_past = run.commit in history.recorded_commits(key) or position.precedes(newest)
    is_edited = run.dirty and position.repo is not None and not _is_committed(position.repo, run, chosen)
    if run.commit and (is_edited or not (is_past or is_on_main)):
        waiting = history.accepted(key, name := run.commit + _DIRTY * is_edited)
        waiting.update({each.id: entries[each.id] for each in chosen if each.id in entries})
        changes = waiting.take(run, chosen, policy)
        for skipped in (each.id for each in changes if each.action == "skipped"):
            waiting.pop(skipped, None)
        history.put_accepted(key, name, waiting)
        return changes, True
    is_past = is_past or position.is_late(entries)

    def placed(old: AnyEntry | None, result: Result) -> Move:
        """A run of an earlier commit that is recorded later must know that it is late."""
        move = policy(old, result)
        return move._replace(entry=move.entry and replace(move.entry, recorded=Recorded(run.commit, position.time)))

    if position.repo and not is_past:
        take_in(history, key, entries, position.repo, str(run.commit), newest)
    changes = entries.take(run, chosen, policy if is_past or not run.commit else placed)
    history.put_baselines(key, entries, None if is_past else run.commit)
    return changes, False


def _is_committed(repo: Repo, run: Run, chosen: Sequence[Result]) -> bool:
    finder = Finder(repo, repo.root.parent)
    return all(finder.holds(str(run.commit), each.sources) for each in chosen if each.sources)


def take_in(
    history: History, key: str, entries: Baselines, repo: Repo, commit: str, base: str | None, *, live: bool = False
) -> None:
    """Add to ``entries``, which stood at ``base``, what was accepted on the way to ``commit``.

    Edits that were accepted uncommitted count where those very files are: in the work tree, if ``live``.
    """
    if not (names := history.waiting(key)):
        return
    ancestors = repo.ancestors(commit)
    if base and not repo.resolve(base):  # Main has been rewritten.
        base = history.nearest(key, ancestors)
    known = set(repo.ancestors(base)) if base else set()
    finder = Finder(repo, repo.root.parent)
    holds: Callable[..., bool] = finder.hashes.is_current if live else functools.partial(finder.holds, commit)
    for each in reversed(ancestors):
        for name in (name for name in (each, each + _DIRTY) if name in names):
            if each not in known or (each == base and name != each):
                found = history.accepted(key, name)
                entries.device = entries.device or found.device
                for benchmark, entry in found.items():
                    if name == each or (entry.baseline.sources and holds(entry.baseline.sources)):
                        entries[benchmark] = replace(entry, recorded=entries.get(benchmark, entry).recorded)
