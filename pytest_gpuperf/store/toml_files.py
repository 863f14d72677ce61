"""Reading a TOML file. Callers name the file, and word its ``OSError`` or ``ValueError``."""

import re
import sys
from pathlib import Path
from typing import Any

from . import limits, reading

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PART = r"""[\w-]+|'[^'\n]*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
_REFUSED = {
    # The parser's time and memory grow with the square of the number of parts.
    rf"(?:\.[ \t]*(?:{_PART})[ \t]*){{{limits.MAX_DEPTH}}}": f"a key over the limit of {limits.MAX_DEPTH} parts",
    # Python refuses long decimal numbers itself, and could not print these.
    r"0[xob][0-9a-fA-F_]{1000}": "a number of 1,000 digits or more",
}


def load(path: Path, limit: limits.Limit) -> dict[str, Any]:
    return parse(reading.head(path, limit.size + 1), limit)


@reading.uncollected()
def parse(raw: bytes, limit: limits.Limit) -> dict[str, Any]:
    text = reading.plain_text(raw, limit)
    for pattern, what in _REFUSED.items():
        if found := re.search(pattern, text):
            line = text.count("\n", 0, found.start()) + 1
            raise limits.Oversize(f"line {line} has {what}")
    try:
        return dict(tomllib.loads(text))
    except RecursionError:
        raise limits.Oversize("it is nested too deeply") from None
