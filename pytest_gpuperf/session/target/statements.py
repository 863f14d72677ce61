"""Compiling a test again with each of its statements inside a ``with``, so that one can be passed over."""

import ast
import functools
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

from ...provenance import loaded
from . import names

FIXTURES = frozenset(("gpuperf", "benchmark"))
_HOOK = "@gpuperf"
_LEFT_ALONE = (ast.Global, ast.Nonlocal, ast.Pass, ast.Break, ast.Continue, ast.Import, ast.ImportFrom)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def watch(function: Callable[..., Any], around: Callable[..., object], config: pytest.Config) -> None:
    """From now on each of its statements runs ``with around(*names)``, and so do those of helpers that measure."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(function, FunctionType) or _HOOK in function.__code__.co_names:
        return
    code = function.__code__
    if loaded.is_installed(code.co_filename) or Path(code.co_filename).is_relative_to(loaded.OWN_FOLDER):
        return
    explains = config if "@pytest_ar" in function.__globals__ else None
    again = _compiled(code.co_filename, explains).get((code.co_name, code.co_firstlineno))
    if again and again.co_freevars == code.co_freevars:
        function.__globals__[_HOOK] = around
        function.__code__ = again
        for helper in _helpers(function):
            watch(helper, around, config)


def _helpers(function: FunctionType) -> Iterator[FunctionType]:
    """Those that it names and that take a fixture of ours."""
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    for each in named:
        if isinstance(each, FunctionType) and not FIXTURES.isdisjoint(each.__code__.co_varnames):
            yield each


@functools.cache
def _compiled(path: str, explains: pytest.Config | None) -> dict[tuple[str, int], CodeType]:
    """Functions inside others stay as they are, since they may be counted or compiled."""
    linecache.checkcache(path)
    source = "".join(linecache.getlines(path))
    tree = ast.parse(source, path)
    found = set()
    for function in _outermost(tree):
        function.body = _watched(function.body, ())
        found.add((function.name, min(each.lineno for each in (function, *function.decorator_list))))
    ast.fix_missing_locations(tree)
    if explains:
        rewrite_asserts(tree, source.encode(), path, explains)
    codes = _codes(compile(tree, path, "exec", dont_inherit=True))
    return {key: code for code in codes if (key := (code.co_name, code.co_firstlineno)) in found}


def _outermost(node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, _FUNCTIONS) else _outermost(child)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _codes(each) if isinstance(each, CodeType) else ()


def _watched(body: list[ast.stmt], conditions: tuple[str, ...]) -> list[ast.stmt]:
    """``conditions`` are the variables that hold those of each ``if`` around it."""
    return [new for statement in body for new in _in_place_of(statement, conditions)]


def _in_place_of(statement: ast.stmt, conditions: tuple[str, ...]) -> list[ast.stmt]:
    yields = any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in ast.walk(statement))
    blocks = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    is_compound = any(hasattr(each, "body") for each in blocks) and not isinstance(
        statement, (*_FUNCTIONS, ast.ClassDef)
    )
    if isinstance(statement, _LEFT_ALONE) or (yields and not is_compound and not isinstance(statement, _FUNCTIONS)):
        return [statement]
    if not is_compound or (_handles_errors(statement) and not yields):
        return [_inside_with(statement, names.of(statement, conditions))]
    header = _header(statement, conditions) if isinstance(statement, (ast.If, ast.For)) else []
    inner = (*conditions, _holder(statement)) if isinstance(statement, ast.If) else conditions
    for block in blocks:
        for part in ("body", "orelse", "finalbody"):
            if getattr(block, part, None):
                setattr(block, part, _watched(getattr(block, part), inner))
    return [*header, statement]


def _handles_errors(statement: ast.stmt) -> bool:
    """It is watched as a whole, so that it gets to see them."""
    managers = " ".join(ast.unparse(each) for each in getattr(statement, "items", ()))
    return bool(getattr(statement, "handlers", None) or re.search(r"(?i)raises|suppress", managers))


def _holder(statement: ast.stmt) -> str:
    return f"@gpuperf{statement.lineno}"


def _header(statement: ast.If | ast.For, conditions: tuple[str, ...]) -> list[ast.stmt]:
    """Moves its condition, or what it loops over, into a variable. That is empty if it is passed over."""
    holder = _holder(statement)
    held = ast.copy_location(ast.Name(holder, ast.Load()), statement)
    if isinstance(statement, ast.If):
        decided = names.bound(statement)
        value: ast.expr = ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), statement.test))
        statement.test = held
    else:
        decided = names.bound(statement.target)
        value, statement.iter = statement.iter, held
    empty, filled = (
        ast.copy_location(ast.Assign([ast.Name(holder, ast.Store())], each), statement)
        for each in (ast.Tuple([], ast.Load()), value)
    )
    return [empty, _inside_with(filled, names.of(filled, conditions)._replace(bound=(holder, *decided)))]


def _inside_with(statement: ast.stmt, its_names: names.Names) -> ast.stmt:
    arguments: list[ast.expr] = [ast.Constant(each) for each in its_names]  # type: ignore[arg-type]
    call = ast.Call(ast.Name(_HOOK, ast.Load()), arguments, [])
    return ast.copy_location(ast.With([ast.withitem(call)], [statement]), statement)
