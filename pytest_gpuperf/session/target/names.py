"""Which variables a statement reads and sets. An attribute that is set counts as a variable, such as ``self.out``."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_OF_FORM = {"shape", "dtype", "device", "ndim", "size", "dim", "stride", "numel", "is_cuda", "is_contiguous"}
_OF_FORM |= {"requires_grad", "layout", "measured", "peak_bytes", "len", "isinstance", "type"}
_ADDING = ("append", "extend", "add", "update", "copy_")


class Names(NamedTuple):
    mentioned: tuple[str, ...]
    valued: tuple[str, ...]
    """It looks at more than their shapes and types."""
    bound: tuple[str, ...]
    kind: str
    """``check``, ``return`` or nothing."""


def of(statement: ast.stmt, conditions: tuple[str, ...]) -> Names:
    mentioned = {name for node in ast.walk(statement) if (name := _name(node, ast.Load))}
    is_check = isinstance(statement, ast.Assert)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        is_check = "assert" in ast.unparse(statement.value.func)
    kind = "check" if is_check else "return" if isinstance(statement, ast.Return) else ""
    return Names((*sorted(mentioned), *conditions), (*_valued(statement), *conditions), bound(statement), kind)


def bound(statement: ast.AST) -> tuple[str, ...]:
    found = [getattr(statement, "name", None)]
    for node in ast.walk(statement):
        found.append(_name(node, ast.Store))
        is_filled = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if is_filled or (isinstance(node, ast.Attribute) and node.attr in _ADDING):
            found.append(_name(node.value, ast.Load))  # type: ignore[attr-defined]
    return tuple(name for name in found if name and name != "torch")


def _name(node: ast.AST, use: type) -> str | None:
    root = node.value if isinstance(node, ast.Attribute) else node
    return ast.unparse(node) if isinstance(root, ast.Name) and isinstance(node.ctx, use) else None  # type: ignore[attr-defined]


def _valued(node: ast.AST) -> Iterator[str]:
    is_of_form = isinstance(node, ast.Attribute) and node.attr in _OF_FORM
    is_of_form |= isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _OF_FORM
    if is_of_form:
        return
    if name := _name(node, ast.Load):
        yield name
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.Assert) and child is node.msg):
            yield from _valued(child)
