"""Hearing of a module's calls. A copy or a pickle of the module is not listened to.

Compiled calls are left alone: a graph break would slow training, or under ``fullgraph`` stop it. So are the calls that
activation checkpointing repeats in the backward pass.
"""

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import torch


def ignore(*arguments: object) -> None:
    """Pickled models name this function, also as ``reporter._ignore``, so it keeps both names."""


def is_in_forward(module: torch.nn.Module) -> bool:
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()) if frame.f_code is code)
    return any(value is module for frame in frames for value in frame.f_locals.values())


def is_a_real_lookup() -> bool:
    """Neither a compiler's trace, nor a checkpoint's repeat in a backward pass."""
    return not torch.compiler.is_compiling() and torch._C._current_graph_task_id() < 0


class Hook:
    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __call__(self, module: torch.nn.Module, *arguments: Any) -> None:
        if is_a_real_lookup():
            self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (ignore,)


def replace_forward(module: torch.nn.Module, forward: Callable[..., Any]) -> Callable[[], None]:
    """Returns what undoes it, unless something else has wrapped it by then."""
    attributes = vars(module)
    own = attributes.get("forward")
    attributes["forward"] = forward

    def undo() -> None:
        if attributes.get("forward") is forward:
            del attributes["forward"]
            if own:
                attributes["forward"] = own

    return undo


class Forward:
    """Stands in for a ``forward`` that may be called directly, past any hook, as TorchRec calls its quantised TBEs.

    Hooks are used wherever they will do, since a shallow copy such as ``DataParallel`` makes would call the original.
    """

    def __init__(self, module: torch.nn.Module, heard: Callable[..., None]) -> None:
        """``heard`` is given each call's args and kwargs."""
        self._module = module
        self._hook: Callable[..., None] = Hook(heard)
        self._own = vars(module).get("forward")
        self.__wrapped__ = module.forward
        self._undo = replace_forward(module, self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(value, torch.fx.Proxy) for value in (*args, *kwargs.values())):
            self._hook(self._module, args, kwargs)
        return self.__wrapped__(*args, **kwargs)

    def remove(self) -> None:
        self._hook = ignore  # Something else may have wrapped it since.
        self._undo()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self._own,) if self._own else (type(self._module).forward, self._module)
