"""Finding the commit that holds the code an anchor was measured on."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from ..records import Anchor, Sources
from . import git, sources
from .git import Repo

CANDIDATES = 30
_INERT_SUFFIXES = (".py", ".md", ".rst")


class Finder:
    """Only a commit whose files match the anchor's hash is ever returned."""

    def __init__(self, repo: Repo, baseline_file: Path) -> None:
        self._repo = repo
        file = baseline_file.resolve()
        self._baseline = file.relative_to(repo.root).as_posix() if file.is_relative_to(repo.root) else None
        self._found: dict[tuple[str | None, Sources], str | None] = {}

    def commit(self, anchor: Anchor) -> str | None:
        if anchor.sources is None:
            return None
        if (key := (anchor.commit, anchor.sources)) not in self._found:
            candidates = self._candidates(anchor.commit, anchor.sources)
            self._found[key] = next((c for c in candidates if sources.matches(self._repo, c, anchor.sources)), None)
        return self._found[key]

    def is_lost(self, anchor: Anchor) -> bool:
        """Whether no commit holds its code. In a shallow clone that cannot be known."""
        try:
            return anchor.sources is None or (not self._repo.shallow_ends and self.commit(anchor) is None)
        except git.GitError:
            return False

    def _candidates(self, recorded: str | None, wanted: Sources) -> Iterator[str]:
        repo = self._repo
        if recorded and (commit := repo.resolve(recorded)):
            yield commit
        if repo.head is None:
            return
        # After a dirty recording or a squash merge, the code usually arrived with the anchor. Searching for the hash
        # finds that commit however the file has been reformatted since. Failing that, try those that changed the code.
        searches = [["--reverse", f"-S{wanted.hash}", "--", self._baseline]] if self._baseline else []
        searches.append([f"-n{CANDIDATES}", "--", *(name for name in wanted.files if name != sources.NATIVE)])
        for search in searches:
            found = git.run(repo.root, "log", "--format=%H", "--no-show-signature", "--no-follow", *search).split()
            # A shallow clone's oldest commit seems to have introduced everything, and may be far newer than the anchor.
            yield from (commit for commit in found[:CANDIDATES] if commit not in repo.shallow_ends)

    def shared(self, commit: str, wanted: Sources, started: Iterable[str]) -> str:
        """Return a commit that is being raced already and would do as well, or else ``commit``."""
        started = list(started)
        return commit if commit in started else next((c for c in started if self._alike(commit, c, wanted)), commit)

    def _alike(self, commit: str, other: str, wanted: Sources) -> bool:
        if not sources.matches(self._repo, other, wanted):
            return False
        # The hash does not cover data, such as tuning tables, that lies beside the code.
        folders = {PurePosixPath(name) if name.endswith("/") else PurePosixPath(name).parent for name in wanted.files}
        baselines = PurePosixPath(self._baseline or "").parent if self._baseline else None
        changed = {PurePosixPath(path) for path, _ in self._repo.tree(commit).items() ^ self._repo.tree(other).items()}
        data = [path for path in changed if path.suffix not in _INERT_SUFFIXES and path.parent != baselines]
        inner = folders - {PurePosixPath()}
        return not any(path.parent in folders or inner.intersection(path.parents) for path in data)
