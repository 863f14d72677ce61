"""``-k`` expressions over benchmark ids."""

import ast
import itertools
import re
from collections.abc import Sequence

from ..errors import GpuperfError

_OPERATORS = ("and", "or", "not", "(", ")")


def select(ids: Sequence[str], expression: str) -> set[str]:
    """A whole id or name chooses that one alone. Otherwise words match any part of an id, as in pytest."""
    for spelled in (str, _escaped):
        if exact := {key for key in ids if spelled(expression) in map(spelled, (key, key.partition("::")[2]))}:
            return exact
    words = re.findall(r"[()]|[^\s()]+", expression)
    try:
        source = " ".join(word if word in _OPERATORS else repr(word.lower()) for word in words)
        adjacent = any(a not in _OPERATORS and b not in _OPERATORS for a, b in itertools.pairwise(words))
        tree = ast.parse("?" if adjacent else source, mode="eval").body
        return {key for key in ids if _holds(tree, key.lower())}
    except (SyntaxError, ValueError, RecursionError):
        raise GpuperfError(f"-k {expression!r} is neither a benchmark's name nor words joined by and/or/not") from None


def _escaped(name: str) -> str:
    """The same for a name, and for what a terminal that cannot show it was sent in its place."""
    return re.sub(r"\\+", r"\\", name.encode("unicode_escape").decode())


def _holds(node: ast.expr, text: str) -> bool:
    if isinstance(node, ast.BoolOp):
        return (all if isinstance(node.op, ast.And) else any)([_holds(value, text) for value in node.values])
    if isinstance(node, ast.UnaryOp):
        return not _holds(node.operand, text)
    if isinstance(node, ast.Constant):
        return str(node.value) in text
    raise ValueError
