"""Which commits are main's, and which of them the work tree builds on."""

import contextlib
import functools
import os
import re

from .git import GitError
from .repo import Repo

_TARGETS = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "CHANGE_TARGET",
)
_USUAL = ["main", "master"]


class Mainline:
    def __init__(self, repo: Repo, branch: str | None) -> None:
        self._repo, self._given = repo, branch
        self.arrival = functools.cache(self._arrival)

    def _ask(self, *args: str) -> str:
        with contextlib.suppress(GitError):
            return self._repo.run(*args).strip()
        return ""

    @functools.cached_property
    def _told(self) -> str | None:
        return self._given or next(filter(None, map(os.environ.get, _TARGETS)), None)

    @functools.cached_property
    def _trusts_default(self) -> bool:
        """The HEAD of a remote that is somebody's work tree is only what they had checked out."""
        url = self._repo.remote.url
        return not (url and os.path.exists(self._repo.root / url.removeprefix("file://") / ".git"))

    @functools.cached_property
    def _found(self) -> tuple[str | None, dict[str, str]]:
        """Its name, and its tips here and on the project's own remotes, by ref."""
        default = self._ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
        usual = [default, *_USUAL] if default and self._trusts_default else _USUAL
        for name in [self._told] if self._told else usual:
            # Any other remote may be a contributor's fork, whose main is the very change to be judged.
            remotes = ("origin", "upstream", self._ask("config", f"branch.{name}.remote") or "origin")
            places = ("heads", "remotes", *(f"remotes/{each}" for each in remotes))
            tips = self._tips(*(f"refs/{place}/{name}" for place in places))
            if not tips and len(only := self._ask("remote").split()) == 1:
                tips = self._tips(f"refs/remotes/{only[0]}/{name}")
            if tips:
                return name, tips
        return self._told, {}

    def _tips(self, *refs: str) -> dict[str, str]:
        rows = map(str.split, self._ask("for-each-ref", "--format=%(refname) %(objectname)", *refs).splitlines())
        return {ref: commit for ref, commit in rows if ref in refs}

    @property
    def name(self) -> str | None:
        return self._found[0]

    def contains(self, commit: str) -> bool | None:
        """None if this clone does not have main."""
        tips = self._found[1]
        return any(self._repo.descends(tip, commit) for tip in tips.values()) if tips else None

    def has_published(self, commit: str) -> bool | None:
        """Whether a remote's main has it; in a fork, that of ``upstream``. None if this clone knows of none."""
        for place in ("refs/remotes/upstream/", "refs/remotes/"):
            if tips := [tip for ref, tip in self._found[1].items() if ref.startswith(place)]:
                return any(self._repo.descends(tip, commit) for tip in tips)
        return None

    @functools.cached_property
    def _trial_merge(self) -> str | None:
        """What a pull request was merged onto, if HEAD is such a merge. Its clone may have no ref of main."""
        head, _, subject = self._ask("cat-file", "commit", "HEAD").partition("\n\n")
        parents = re.findall(r"^parent (\w+)", head, re.MULTILINE)
        if len(parents) != 2:
            return None
        is_named = re.fullmatch(r"refs/pull/\d+/merge", os.environ.get("GITHUB_REF", ""))
        is_that_ref = is_named and os.environ.get("GITHUB_SHA", self._repo.head) == self._repo.head
        return str(parents[0]) if is_that_ref or subject.startswith(f"Merge {parents[1]} into {parents[0]}") else None

    @functools.cached_property
    def is_checked_out(self) -> bool | None:
        """None if that cannot be known."""
        if self._repo.head is None:
            return None
        if branch := self._ask("symbolic-ref", "--quiet", "HEAD"):
            return branch == f"refs/heads/{self.name}" if self.name else None
        is_in = self.contains(self._repo.head)
        return False if self._trial_merge and not is_in else is_in

    @functools.cached_property
    def base(self) -> str | None:
        """Main's part of a branch."""
        if self.is_checked_out is not False:
            return None
        tips = self._found[1].values()
        return self._trial_merge or (self._ask("merge-base", "HEAD", *tips) if tips else None) or None

    @functools.cached_property
    def fetched_base(self) -> str | None:
        """As ``base``, with what this clone lacks of main fetched."""
        repo = self._repo
        if self.base:
            return repo.obtain(self.base)
        if self.is_checked_out or repo.head is None:
            return None
        tips = list(self._found[1].values()) or self._fetch_tip()
        for _ in repo.deepening() if tips else ():
            if base := self._ask("merge-base", "HEAD", *tips):
                return None if base == repo.head else base
        return None

    def _fetch_tip(self) -> list[str]:
        refs = [f"refs/heads/{name}" for name in ([self._told] if self._told else _USUAL)]
        if self._trusts_default and not self._told:
            refs.insert(0, "HEAD")
        tips = self._repo.remote.tips(*refs)
        tip = next((self._repo.obtain(tips[ref]) for ref in refs if ref in tips), None)
        return [tip] if tip else []

    def _arrival(self, path: str) -> str | None:
        return self._ask("rev-list", "--first-parent", "-1", "HEAD", "--", path) or None
