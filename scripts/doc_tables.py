"""Rewrite the tables in the docs that are generated from the code."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_gpuperf.gate.judgement import REASONS
from pytest_gpuperf.settings import TABLE

DOCS = Path(__file__).resolve().parent.parent / "docs"


def settings(*, whole_run: bool) -> list[str]:
    rows = [f"| `{s.name}` | {s.shown} | {s.help} |" for s in TABLE.values() if s.whole_run == whole_run]
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows]


def reasons() -> list[str]:
    rows = [f"| `{verdict}` | `{code}` | {text} |" for code, (verdict, text) in REASONS.items()]
    return ["| Verdict | Reason | Meaning |", "|---|---|---|", *rows]


def refreshed(text: str) -> str:
    tables = {"settings": settings(whole_run=False), "run settings": settings(whole_run=True), "reasons": reasons()}
    pattern = r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: found[1] + "\n".join([*tables[found[2]], found[3]]), text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
