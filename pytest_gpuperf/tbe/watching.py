"""Watching one model in a training job. A step is a call of the model, and one that is not selected costs one hook."""

import functools
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from . import lookups, survey
from .capture import Capture
from .listeners import Forward, Hook, is_in_forward
from .steps import Steps


class Watch:
    def __init__(self, capture: Capture, model: torch.nn.Module, op_id: str | None, found: survey.Survey) -> None:
        self._capture = capture
        self._model = model
        self._op_id = op_id
        self.steps = Steps(capture, survey.prefixed(op_id, "combined"))
        self._names: dict[torch.nn.Module, str] = {}
        self.unheard: dict[torch.nn.Module, str] = {}
        self._listeners: dict[torch.nn.Module, RemovableHandle | Forward] = {}
        self._listen(found)
        self._at_begin: RemovableHandle | None = None
        self._at_end: RemovableHandle | None = None
        self._at_forward: Forward | None = None
        self._has_ended = self._needs_every_end = False
        if model not in found.lookups:  # A lookup by itself counts its own calls.
            self._at_begin = model.register_forward_pre_hook(Hook(self.begin), prepend=True)
            self._hear_the_end()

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
        for module in self._names.keys() - found.lookups.keys():
            self._forget(module)
        for module, path in found.lookups.items():
            if module not in self._capture.watched:
                name = self._capture.name(survey.prefixed(self._op_id, path) or type(module).__name__)
                self._names[module] = self.unheard[module] = name
                self._capture.watched.add(module)
        for module in self._names.keys() - self._listeners.keys():
            heard = functools.partial(self._hear, module, self._names[module])
            if lookups.is_bag(module):
                self._listeners[module] = module.register_forward_pre_hook(Hook(heard), with_kwargs=True)
            else:
                self._listeners[module] = Forward(module, heard)
        self.steps.bags = sum(map(lookups.is_bag, self._names))
        if found.strangers:
            text = survey.not_understood(found.strangers)
            self._capture.log_once(text, text)

    def _hear(self, module: torch.nn.Module, op_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A listener is taken off only here. So a compiled lookup, which is never heard, is never recompiled."""
        with self._capture.lock:
            self.unheard.pop(module, None)
            if self._at_begin and not self.steps.is_in_step and is_in_forward(self._model):
                self.ignore_calls()  # The loop calls forward() itself, which runs no hook.
                self._at_forward = Forward(self._model, self.begin)
                self.begin()
            if not self.steps.is_idle:
                bag = module if lookups.is_bag(module) else None
                self.steps.see(op_id, lambda: lookups.read(module, *args, **kwargs), bag)
            elif module in self._listeners:
                self._listeners.pop(module).remove()

    def _forget(self, module: torch.nn.Module) -> None:
        if module in self._listeners:
            self._listeners.pop(module).remove()
        del self._names[module]
        self.unheard.pop(module, None)
        self._capture.watched.discard(module)

    def ignore_calls(self) -> None:
        """Calls of the model no longer begin and end steps."""
        for handle in (self._at_begin, self._at_end, self._at_forward):
            if handle:
                handle.remove()
        self._at_begin = self._at_end = self._at_forward = None

    def close(self) -> None:
        self.ignore_calls()
        self.steps.end()
        if self.steps.is_uneven:
            problem = f"{type(self._model).__name__} was never called, and its lookups' own counts of calls differ"
            self._capture.log_once("uneven", f"{problem}; call reporter.step() at the top of the loop")
        with self._capture.lock:
            for module in list(self._names):
                self._forget(module)
