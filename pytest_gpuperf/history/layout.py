"""Where a history keeps what. A record adds files and reads a fixed few, so its cost does not grow with the history."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import PurePath, PurePosixPath

from ..errors import GpuperfError
from ..records import Run
from ..reports.sink import slug
from ..store import formats, limits, reading
from ..store.baselines import Baselines
from ..store.codec import to_json
from .files import Files
from .summaries import RunSummary


class History:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.shown = files.shown
        self.stale: str | None = None
        """Why this is a cached copy, if it is one."""
        self.absent = False
        """The remote has no such branch yet."""
        self.damaged: list[str] = []

    def _baselines(self, name: str) -> Baselines:
        return Baselines.of(self._files.read(name, limits.BASELINES), f"{self.shown}/{name}")

    def devices(self) -> list[str]:
        return [PurePosixPath(name).stem for name in self._files.names("baselines") if name.endswith(".json")]

    def baselines(self, key: str) -> Baselines:
        return self._baselines(f"baselines/{key}.json")

    def snapshot(self, key: str, commit: str) -> Baselines:
        return self._baselines(_snapshot_name(key, commit))

    def newest(self, key: str) -> str | None:
        commit = (self._files.read(f"snapshots/{key}/newest", limits.NEWEST) or b"").decode(errors="replace").strip()
        return commit if commit.isalnum() else None

    def waiting(self, key: str) -> set[str]:
        """The commits at which entries were accepted before they were on main."""
        return {PurePath(name).name.partition(".")[0] for name in self._files.names(f"accepted/{key}")}

    def accepted(self, key: str, commit: str) -> Baselines:
        return self._baselines(f"accepted/{key}/{commit}.json")

    def put_accepted(self, key: str, commit: str, entries: Baselines) -> None:
        self._put(f"accepted/{key}/{commit}.json", entries.dumps().encode())

    def put_baselines(self, key: str, baselines: Baselines, commit: str | None = None) -> None:
        """Store the current baselines, also as those of ``commit``, or else of the newest commit recorded."""
        if commit := commit or self.newest(key):
            self.put_snapshot(key, commit, baselines)
            self._put(f"snapshots/{key}/newest", f"{commit}\n".encode())
        self._put(f"baselines/{key}.json", baselines.dumps().encode())

    def put_snapshot(self, key: str, commit: str, baselines: Baselines) -> None:
        self._files.written[_snapshot_name(key, commit)] = gzip.compress(baselines.dumps().encode(), mtime=0)

    def _put(self, name: str, data: bytes) -> None:
        if self._files.read(name, limits.BASELINES) != data:
            self._files.written[name] = data

    def recorded_commits(self, key: str) -> set[str]:
        names = self._files.names(f"snapshots/{key}")
        return {PurePath(name).name.removesuffix(".json.gz") for name in names if name.endswith(".json.gz")}

    def nearest(self, key: str, ancestors: Iterable[str]) -> str | None:
        recorded = self.recorded_commits(key)
        return next((commit for commit in ancestors if commit in recorded), None)

    def has_run(self, run: Run) -> bool:
        return self._files.exists(_run_name(run))

    def put_run(self, run: Run, summary: RunSummary) -> None:
        head = {"format": formats.NUMBERS["history"], **to_json(summary)}
        del head["points"]
        points = to_json(summary.points, sparse=True)
        rows = ",\n".join(f"{json.dumps(key)}: {json.dumps(point)}" for key, point in points.items())
        raw = f'{json.dumps(head)[:-1]},\n"points": {{\n{rows}\n}}}}\n'.encode()
        limits.SUMMARY.check(raw, f"nothing was recorded, since run {run.run_id}")
        self._files.written[_run_name(run)] = raw

    def runs(self) -> Iterator[RunSummary]:
        """Every run summary that can be read. The others are named in ``damaged``."""
        names = [name for name in self._files.names("runs") if name.endswith(".json")]
        self._files.expect(names)
        for name in names:
            try:
                where = f"{self.shown}/{name}"
                text = reading.text_of(self._files.read(name, limits.SUMMARY) or b"", where, limits.SUMMARY)
                summary = formats.read(RunSummary, reading.parse(text, where), "history", where)
            except GpuperfError as error:
                self.damaged.append(str(error))
            else:
                yield summary


def _snapshot_name(key: str, commit: str) -> str:
    return f"snapshots/{key}/{commit[:2]}/{commit}.json.gz"


def _run_name(run: Run) -> str:
    """The digest of its results is in the name, because shards may share a run id."""
    commit = run.commit or "none"
    return f"runs/{run.device.key}/{commit[:2]}/{commit[:12]}-{slug(run.run_id)}-{run.digest}.json"
