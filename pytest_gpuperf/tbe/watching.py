"""Watching one model in a training job. A step is a call of the model, and one that is not selected costs one hook."""

import functools
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from . import lookups, survey
from .capture import Capture
from .listeners import Hook, Listener, is_in_forward
from .steps import Steps


class Watch:
    def __init__(self, capture: Capture, model: torch.nn.Module, op_id: str | None, found: survey.Survey) -> None:
        self._capture, self._model, self._op_id = capture, model, op_id
        self.steps = Steps(capture, self._prefixed("combined"))
        self._listeners: dict[torch.nn.Module, Listener] = {}
        self.unheard: dict[torch.nn.Module, str] = {}
        self._listen(found)
        self._at_begin: RemovableHandle | None = None
        self._at_end: RemovableHandle | None = None
        self._at_forward = Listener(model, self.begin)
        self._has_ended = self._needs_every_end = False
        if model not in found.lookups:  # A lookup by itself counts its own calls.
            self._at_begin = model.register_forward_pre_hook(Hook(self.begin), prepend=True)
            self._hear_the_end()

    def _prefixed(self, path: str) -> str:
        return ".".join(filter(None, (self._op_id, path)))

    def begin(self, *_: object) -> None:
        if self.steps.begin():
            with self._capture.lock, self._capture.guarded("a step"):
                self._hear_the_end()
                self._listen(survey.of(self._model))  # It may have been sharded or quantised since.
        elif self._at_end and self._has_ended and not self._needs_every_end:
            with self._capture.lock:
                if self._at_end and self.steps.is_idle:
                    self._at_end.remove()
                    self._at_end = None

    def _hear_the_end(self) -> None:
        if self._at_begin and not self._at_end:
            self._at_end = self._model.register_forward_hook(Hook(self._end), always_call=True)

    def _end(self, *_: object) -> None:
        self.steps.end()
        self._has_ended = True

    def is_in_step(self) -> bool:
        """Once this has been asked, the end of a step that is not selected matters too."""
        with self._capture.lock:
            self._needs_every_end = True
            self._hear_the_end()
        return self.steps.is_in_step

    def _listen(self, found: survey.Survey) -> None:
        capture = self._capture
        for module in self._listeners.keys() - found.lookups.keys():
            self._forget(module)
        for module, path in found.lookups.items():
            if module not in capture.watched:
                self.unheard[module] = name = capture.name(self._prefixed(path) or type(module).__name__)
                self._listeners[module] = Listener(module, functools.partial(self._hear, module, name))
                capture.watched.add(module)
        for listener in self._listeners.values():
            listener.attach()
        self.steps.bags = sum(map(lookups.is_bag, self._listeners))
        if found.strangers:
            capture.log_once(text := survey.not_understood(found.strangers), text)

    def _hear(self, module: torch.nn.Module, op_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A listener is taken off only here. So a compiled lookup, which is never heard, is never recompiled."""
        with self._capture.lock:
            self.unheard.pop(module, None)
            if self._at_begin and not self.steps.is_in_step and is_in_forward(self._model):
                self.ignore_calls()  # The loop calls forward() itself, which runs no hook.
                self._at_forward.attach()
                self.begin()
            if self.steps.is_idle and module in self._listeners:
                self._listeners[module].detach()
            else:
                bag = module if lookups.is_bag(module) else None
                self.steps.see(op_id, lambda: lookups.read(module, *args, **kwargs), bag)

    def _forget(self, module: torch.nn.Module) -> None:
        self._listeners.pop(module).detach()
        self.unheard.pop(module, None)
        self._capture.watched.discard(module)

    def ignore_calls(self) -> None:
        """Calls of the model no longer begin and end steps."""
        for handle in filter(None, (self._at_begin, self._at_end)):
            handle.remove()
        self._at_begin = self._at_end = None
        self._at_forward.detach()

    def close(self) -> None:
        self.ignore_calls()
        self.steps.end()
        if self.steps.is_uneven:
            problem = f"{type(self._model).__name__} was never called, and its lookups' own counts of calls differ"
            self._capture.log_once("uneven", f"{problem}; call reporter.step() at the top of the loop")
        with self._capture.lock:
            for module in list(self._listeners):
                self._forget(module)
