"""A run as Markdown, for a job summary or a pull request comment."""

import re

from . import lines, summary
from .hints import is_acceptable

MAX_CHARACTERS = 60_000
"""GitHub refuses a comment of over 65,536."""
MAX_CELL = 400
_QUIET = ("unchanged", "kept")
_HEAD = "| Verdict | Benchmark | Time | Details |\n|---|---|--:|---|"


def escaped(text: str) -> str:
    """Text that stays text: no markup, links or mentions."""
    text = lines.printable(text)
    text = re.sub(r"[\\`*_\[\]|~#$!]", r"\\\g<0>", text if len(text) <= MAX_CELL else text[:MAX_CELL] + "...")
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@|\\#|:/(?=/)|www(?=\.)", r"\g<0>&#8203;", text)


def render(whole: summary.Summary) -> str:
    run, baselines, changes, problems, hints = whole
    names = summary.names_of(run)
    parts = [f"### gpuperf: {escaped(summary.outcome(run, changes))}", escaped(summary.heading(run, baselines))]
    parts += [f"**Error:** {escaped(problem)}" for problem in problems[:10]]
    tables: dict[bool, list[str]] = {False: [], True: []}
    rows, room = summary.rows(run, changes, names), MAX_CHARACTERS - 15_000
    for shown, row in enumerate(sorted(rows, key=lambda row: row.label in _QUIET)):
        details = "<br>".join(map(escaped, filter(None, (row.rest, row.cause))))
        label = f"**{row.label}**" if row.label == "slower" else row.label
        line = f"| {label} | {escaped(row.name)} | {row.times.replace('->', '→')} | {details} |"
        if (room := room - len(line) - 1) < 0:
            parts.append(f"{len(rows) - shown} more are left out for length; the run file has them all.")
            break
        tables[row.label in _QUIET].append(line)
    if tables[False]:
        parts.append("\n".join([_HEAD, *tables[False]]))
    if tables[True]:
        parts.append(f"<details><summary>{len(tables[True])} within tolerance</summary>")
        parts += ["\n".join([_HEAD, *tables[True]]), "</details>"]
    parts += ["\n".join(f"- {escaped(note)}" for note in list(summary.notes(run, names))[:10])]
    if hints and changes is None and any(each.verdict == "slower" and is_acceptable(each) for each in run.results):
        when, words = "Download the", hints.location.accept_words(hints.start)
        if hints.location.history:
            when, words = "After the merge, take main's", " --history=URL --push"
        elif "`" in words:
            words = " --baselines=DIR"
        parts.append(f'Intended? {when} run file, then `gpuperf accept RUN -k NAME --reason "..."{words}`.')
    return "\n\n".join(filter(None, parts)) + "\n"
