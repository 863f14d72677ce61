"""One result as words: its figures, and the message of the test that it fails."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from .. import units
from ..records import Result


def short_names(ids: Iterable[str]) -> dict[str, str]:
    """Drop the file from each id, unless that would make two the same."""
    names = {key: key.partition("::")[2] or key for key in ids}
    counts = Counter(names.values())
    return {key: printable(name if counts[name] == 1 else key) for key, name in names.items()}


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def times(result: Result) -> str:
    new = units.seconds(result.new_s or result.median_s)
    return f"{units.seconds(result.old_s)} -> {new}" if result.old_s else new


def change(result: Result) -> str:
    if result.ratio is None or result.min_speedup is not None:
        return ""
    text = units.change(result.ratio)
    if result.interval and result.verdict != "unchanged":
        text += " ({:.1f} to {:.1f})".format(*((bound - 1) * 100 for bound in result.interval))
    if result.tolerance is not None and result.verdict in ("slower", "inconclusive"):
        text += f", limit {units.percent(result.tolerance)}"
    return text


def findings(result: Result) -> str:
    return printable("; ".join(filter(None, (change(result), result.detail))))


def figures(result: Result) -> str:
    parts = [
        result.tflops and f"{units.three_digits(result.tflops)} TFLOP/s",
        result.gbps and f"{units.three_digits(result.gbps)} GB/s",
        result.host_s and f"launch {units.seconds(result.host_s)}",
        result.peak_bytes and f"peak {units.size(result.peak_bytes)}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def is_acceptable(result: Result) -> bool:
    """Whether a new baseline would change its verdict."""
    return result.reason != "over-budget" and result.min_speedup is None


def accept_command(name: str | None, flags: str) -> str:
    """``flags`` name the history that the baselines came from, if they did."""
    return f'intended? gpuperf accept -k {shlex.quote(printable(name)) if name else "NAME"} --reason "..."{flags}'


def recording(flags: str) -> str:
    return f'gpuperf accept --reason "..."{flags}' if flags else "--gpuperf-update"


def advice(result: Result, flags: str) -> str:
    if result.reason == "over-budget":
        return "intended? raise its budget"
    if result.min_speedup is not None:
        return "intended? lower its min_speedup"
    if result.verdict in ("slower", "faster"):
        return accept_command(result.id, flags)
    return f"record it with {recording(flags)}" if result.verdict in ("new", "incomparable") else ""


def failure(results: Sequence[Result], nodeid: str, *, advise: str | None) -> str:
    """The first line carries the numbers, because short summaries and CI annotations show only that."""
    lines = []
    for result in results:
        name = printable(result.id.removeprefix(nodeid).removeprefix("::"))
        lines.append(f"{f'{name} ' if name else ''}{result.verdict}: {times(result)}  {findings(result)}")
        lines += [f"  {printable(result.cause)}"] if result.cause else []
        lines += [f"  note: {note.text}" for note in result.notes if not note.spoils]
        lines += [f"  {text}"] if advise is not None and (text := advice(result, advise)) else []
    return "gpuperf: " + "\n".join(lines)
