"""A run as Markdown, for a job summary or a pull request comment."""

import re
import statistics
from collections.abc import Iterator

from .. import units
from ..gate import proposal
from ..provenance.sources import ALLOWANCES
from ..records import JUDGED, Run
from ..store import allowances
from . import lines, summary, sweeps
from .hints import Hints, is_acceptable

MAX_CHARACTERS = 60_000
"""GitHub refuses a comment of over 65,536."""
MAX_CELL = 400
MAX_PROPOSAL = 4000
_QUIET = ("unchanged", "kept")
_FIRST = ("slower", "gone", "not measured")
_HEAD = "| Verdict | Benchmark | Time | Details |\n|---|---|--:|---|"


def escaped(text: str) -> str:
    """Text that stays text: no markup, links or mentions."""
    text = lines.printable(text)
    text = re.sub(r"[\\`*_\[\]|~#$!]", r"\\\g<0>", text if len(text) <= MAX_CELL else text[:MAX_CELL] + "...")
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@|\\#|:/(?=/)|www(?=\.)", r"\g<0>&#8203;", text)


def render(whole: summary.Summary) -> str:
    run, baselines, changes, problems, hints, warnings, remarks = whole
    parts = [f"### gpuperf: {escaped(summary.outcome(run, changes))}"]
    for kind, texts in (("Error", problems), ("Warning", warnings)):
        parts += [f"**{kind}:** {escaped(text)}" for text in texts[:10]]
        if len(texts) > 10:
            parts.append(f"And {len(texts) - 10} more; the log has them all.")
    footer = [_mean(run) if changes is None else "", *map(escaped, [summary.heading(run, baselines), *remarks])]
    advice = list(_advice(run, hints)) if hints and changes is None else []
    head = _HEAD if any(each.median_s for each in run.results) else _HEAD.replace(" Time ", " ")
    tables: dict[bool, list[str]] = {False: [], True: []}
    rows = summary.rows(run, changes, summary.names_of(run))
    room, left_out = MAX_CHARACTERS - sum(map(len, parts + footer + advice)) - 1000, ""
    for shown, row in enumerate(sorted(rows, key=_attention)):
        texts = (row.rest, *row.cause, *(f"note: {each}" for each in row.warnings))
        details = "<br>".join(escaped(text) for text in texts if text)
        label = f"**{row.label}**" if row.label == "slower" else row.label
        line = f"| {label} | {escaped(row.name)} | {row.times.replace('->', '→')} | {details} |"
        if (room := room - len(line) - 1) < 0:
            left_out = f"{len(rows) - shown} more are left out for length; the run file has them all."
            break
        tables[_is_quiet(row)].append(line)
    parts += ["\n".join([head, *tables[False]]) if tables[False] else "", *advice, *footer]
    for sweep in summary.contests(run):
        top, *body = (f"| {' | '.join(map(escaped, row))} |" for row in sweeps.table(sweep))
        text = "\n".join([escaped(sweeps.caption(sweep)), "", top, "|--:" * len(sweeps.table(sweep)[0]) + "|", *body])
        room -= len(text) + 2
        if room >= 0:
            parts.append(text)
    if tables[True]:
        parts.append(f"<details><summary>{len(tables[True])} within tolerance</summary>")
        parts += ["\n".join([head, *tables[True]]), "</details>"]
    return "\n\n".join(filter(None, [*parts, left_out])) + "\n"


def _is_quiet(row: summary.Row) -> bool:
    return row.label in _QUIET and not row.warnings


def _attention(row: summary.Row) -> tuple[bool, bool, int]:
    return _is_quiet(row), row.label in _QUIET, _FIRST.index(row.label) if row.label in _FIRST else len(_FIRST)


def _mean(run: Run) -> str:
    compared = (each for each in run.results if each.verdict in (*JUDGED, "inconclusive") and each.min_speedup is None)
    if not (ratios := [each.ratio for each in compared if each.ratio]):
        return ""
    mean = units.change(statistics.geometric_mean(ratios))
    return f"Geometric mean of {units.plural(len(ratios), 'change')}: **{mean}**"


def _advice(run: Run, hints: Hints) -> Iterator[str]:
    if not hints.in_review:
        if any(summary.label(each) == "slower" and is_acceptable(each) for each in run.results):
            words = " --history=URL --push" if hints.location.history else hints.location.accept_words(hints.start)
            words = " --baselines=DIR" if "`" in words else words
            yield f'Intended? Download the run file, then `gpuperf accept RUN -k NAME --reason "..."{words}`.'
    elif wanted := proposal.propose(run):
        yield 'Intended? Download the run file, then `gpuperf allow RUN --reason "..."` and commit its file.'
        if len(text := allowances.dumps("...", wanted)) <= MAX_PROPOSAL:
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            yield f"Or commit this, with your reason, as `{ALLOWANCES}/{run.run_id[-8:]}.toml` in pytest's rootdir:"
            yield f"{fence}toml\n{text}{fence}"
