"""Rewrite the tables and workflows in the docs that are generated from the code."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_gpuperf.notes import NOT_JUDGED, NOTES, UNRELIABLE
from pytest_gpuperf.render import scaffold
from pytest_gpuperf.settings import TABLE
from pytest_gpuperf.store import limits
from pytest_gpuperf.work import COUNTED

DOCS = Path(__file__).resolve().parent.parent / "docs"


def settings(*, whole_run: bool) -> list[str]:
    rows = [f"| `{s.name}` | {s.shown} | {s.help} |" for s in TABLE.values() if s.whole_run == whole_run]
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows]


def reasons() -> list[str]:
    return ["| Reason | Meaning |", "|---|---|", *(f"| `{code}` | {meaning} |" for code, meaning in NOT_JUDGED.items())]


def notes() -> list[str]:
    rows = [f"| `{code}` | {meaning} | {'yes' if code in UNRELIABLE else 'no'} |" for code, meaning in NOTES.items()]
    return ["| Note | Meaning | Unreliable |", "|---|---|---|", *rows]


def counts() -> list[str]:
    return ["| Count | Of |", "|---|---|", *(f"| `{name}` | {meaning} |" for name, meaning in COUNTED.items())]


def sizes() -> list[str]:
    def row(limit: limits.Limit) -> str:
        counted = ", ".join(f"{most:,} {name}" for name, most in limit.counts.items())
        return f"| {limit.kind} | {limit.shown_size} | {counted} |"

    return ["| For | Size | And at most |", "|---|---|---|", *map(row, limits.TABLE)]


def refreshed(text: str) -> str:
    tables = {
        "settings": settings(whole_run=False),
        "run settings": settings(whole_run=True),
        "reasons": reasons(),
        "notes": notes(),
        "counts": counts(),
        "limits": sizes(),
    }
    pattern = r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: found[1] + "\n".join([*tables[found[2]], found[3]]), text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
    for name in scaffold.WORKFLOWS:
        (DOCS / f"workflows/{name}.yml").write_text(scaffold.workflow(name, scaffold.Facts()), encoding="utf-8")
