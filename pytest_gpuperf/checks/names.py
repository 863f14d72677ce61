"""What a function works on, by the names that the test has for it."""

import contextlib
import dis
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import torch

from ..timing import containers, inputs
from ..timing.subject import Subject
from . import leaves, state

Named = dict[str, Any]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):  # A built-in one.
        called = function.forward if isinstance(function, torch.nn.Module) else function
        return list(inspect.signature(called).parameters.values())
    return []


def of_arguments(subject: Subject, *others: Callable[..., Any]) -> list[str]:
    """One for each positional argument, from the first function that has a name for it."""
    found: list[str] = []
    for function in (subject.function, *others):
        named = [each.name for each in _parameters(function) if each.kind <= each.POSITIONAL_OR_KEYWORD]
        found += [each for each in named[len(found) :] if each not in found]
    return [*found, *(f"args[{at}]" for at in range(len(found), len(subject.args)))][: len(subject.args)]


def arguments(subject: Subject, names: Sequence[str]) -> Named:
    return dict(zip(names, subject.args, strict=False)) | subject.kwargs


def used(subject: Subject) -> list[Any]:
    """The arguments, but for those that its code never names. It may have a packed copy of its own."""
    function = subject.function
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return [subject.args, subject.kwargs]
    code = function.__code__
    operands = [each.argval for each in dis.get_instructions(code) if each.opcode in (*dis.haslocal, *dis.hasfree)]
    named = {name for each in operands for name in (each if isinstance(each, tuple) else (each,))}
    unused = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - named
    names = [*code.co_varnames[: code.co_argcount], *map(str, range(len(subject.args)))]
    return [value for name, value in arguments(subject, names).items() if name not in unused]


def referred(subject: Subject, test_file: str) -> Named:
    """What it reaches apart from the test's arguments: itself, what its lambda names, and what a partial binds."""
    given, others = inputs.reachable(subject, test_file)
    function = others[0]
    labels = {id(each): "self" for each in others[:2]}
    if inspect.isfunction(function):
        code = function.__code__
        labels |= {id(function.__globals__.get(name)): name for name in code.co_names}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                labels[id(cell.cell_contents)] = name
    found = (each for each in (*given[:-2], *others) if state.holds_state(each))
    return {labels.get(id(each), f"bound[{at}]"): each for at, each in enumerate(found)}


def common(roots: Mapping[str, Any], ids: Collection[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The outermost things in ``roots`` that have one of these ids."""
    for name, value in roots.items():
        if id(value) in ids and state.holds_state(value):
            yield name, value
        elif depth < state.MAX_DEPTH and not state.is_wide(value):
            yield from common({name + step: each for step, each in containers.parts(value).items()}, ids, depth + 1)


def everything_in(roots: Mapping[str, Any], known: Collection[int] = ()) -> Named:
    return {name: each for root, value in roots.items() for name, each in leaves.of_state(root, value, known)}


def state_in(roots: Mapping[str, Any], known: Collection[int] = ()) -> Named:
    """Tensors, and an object's counters. Whatever else a function refers to may be the test's own notes."""
    return {
        name: each
        for root, value in roots.items()
        for name, each in leaves.of_state(root, value, known)
        if state.is_array(each) or (type(each) is int and is_object(value))
    }


def is_object(value: Any) -> bool:
    return issubclass(type(value), torch.nn.Module) or containers.is_record(value)
