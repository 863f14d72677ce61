"""Hearing of a module's calls in a training job. A copy or a pickle of the module is not listened to.

Compiled calls are left alone: a graph break would slow training, or under ``fullgraph`` stop it. So are the calls that
activation checkpointing repeats in the backward pass.
"""

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import torch

from . import lookups

Heard = Callable[[tuple[Any, ...], dict[str, Any]], None]


def ignore(*arguments: object) -> None:
    """Pickled models name this function, also as ``reporter._ignore``, so it keeps both names."""


def is_in_forward(module: torch.nn.Module) -> bool:
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()) if frame.f_code is code)
    return any(value is module for frame in frames for value in frame.f_locals.values())


class Hook:
    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __call__(self, module: torch.nn.Module, *arguments: Any) -> None:
        if not torch.compiler.is_compiling() and torch._C._current_graph_task_id() < 0:
            self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (ignore,)


class Listener:
    """Can be taken off a module, which then costs nothing, and put back."""

    def __init__(self, module: torch.nn.Module, heard: Heard) -> None:
        self._module, self._hook = module, Hook(heard)
        self._undo: Callable[[], None] | None = None

    def attach(self) -> None:
        if self._undo is None and lookups.is_bag(self._module):
            self._undo = self._module.register_forward_pre_hook(self._hook, with_kwargs=True).remove
        elif self._undo is None:
            self._undo = _Forward(self._module, self._hook).remove

    def detach(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo()


class _Forward:
    """Stands in for a ``forward`` that may be called directly, past any hook, as TorchRec calls its quantised TBEs.

    Hooks are used wherever they will do, since a shallow copy such as ``DataParallel`` makes would call the original.
    """

    def __init__(self, module: torch.nn.Module, hook: Callable[..., None]) -> None:
        self._module, self._hook, self._own = module, hook, vars(module).get("forward")
        self.__wrapped__ = module.forward
        vars(module)["forward"] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(value, torch.fx.Proxy) for value in (*args, *kwargs.values())):
            self._hook(self._module, args, kwargs)
        return self.__wrapped__(*args, **kwargs)

    def remove(self) -> None:
        self._hook = ignore  # Something else may have wrapped it since.
        if vars(self._module).get("forward") is self:
            del vars(self._module)["forward"]
            vars(self._module).update({"forward": self._own} if self._own else {})

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self._own,) if self._own else (type(self._module).forward, self._module)
