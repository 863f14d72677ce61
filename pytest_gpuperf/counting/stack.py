"""Following the Python of a call, as a profiler: which line of the project is at work, and what Python itself does."""

import contextlib
import enum
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from ..work import GRAPH
from . import kernels, sources
from .sources import Function, Kind
from .tally import Site, Tally

_READS_BACK = ("tolist", "numpy", "cpu")
_WAITS_ONLY_ON_A_CPU = ("one_hot",)


class Heard(enum.IntEnum):
    """How much of what a frame does is the call's work."""

    NOTHING = 0
    OPERATORS = 1
    ALL = 2


class Compiled(enum.Enum):
    OUTSIDE = enum.auto()
    BETWEEN_GRAPHS = enum.auto()
    EAGERLY = enum.auto()
    IN_GRAPH = enum.auto()


class Scope(NamedTuple):
    frame: int
    """Its id, since a frame that held its own scope would keep its tensors alive."""
    own: FrameType
    """The innermost frame of the project's."""
    callers: tuple[Site, ...] = ()
    heard: Heard = Heard.ALL
    compiled: Compiled = Compiled.OUTSIDE
    fallback: CodeType | None = None
    """The outermost function of the project's that runs eagerly inside a compiled one."""
    is_own_backward: bool = False
    """``own`` was called by a backward pass."""


_ORDINARY = (Kind.OTHER, Kind.QUIET, Kind.UNSEEN, Kind.COMPILER)
_HEARD = {
    Kind.QUIET: Heard.OPERATORS,
    Kind.UNSEEN: Heard.OPERATORS,
    Kind.PRINT: Heard.NOTHING,
    Kind.LAUNCH: Heard.NOTHING,
    Kind.IGNORED: Heard.NOTHING,
}
_COMPILED = {
    Kind.COMPILE_WRAPPER: Compiled.BETWEEN_GRAPHS,
    Kind.REWRITTEN: Compiled.BETWEEN_GRAPHS,
    Kind.GRAPH: Compiled.IN_GRAPH,
    Kind.GENERATED: Compiled.IN_GRAPH,
}


class Stack:
    def __init__(self, tally: Tally, project: sources.Sources, test: FrameType, undo: contextlib.ExitStack) -> None:
        """What no line of the project's starts is put down to the line that ``test`` is on."""
        self._tally = tally
        self._project = project
        self._undo = undo
        self.scope = Scope(0, test)
        self._outer: list[Scope] = []
        self._watched: set[int] = set()
        self._built_in = ""
        self._unheard: Callable[[], None] | None = None

    def here(self) -> Site:
        scope = self.scope
        site = self._tally.site(scope.own.f_code, scope.own.f_lineno or scope.own.f_code.co_firstlineno)
        site.callers[scope.callers] = None
        return site

    def would_wait(self) -> bool:
        return self._tally.device != "cpu" or self._built_in not in _WAITS_ONLY_ON_A_CPU

    def unheard(self, job: Callable[[], None]) -> None:
        """Have ``hear`` do it, since nothing that a profiler does is profiled. That halves the cost of counting."""
        self._unheard = job
        sys.getprofile()

    def hear(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "c_call":
            if self._unheard:
                job, self._unheard = self._unheard, None
                job()
            elif self.scope.heard is Heard.ALL:
                self._call_built_in(value)
        elif event == "call":
            inner = self._entered(frame)
            self._outer.append(self.scope)
            self.scope = inner
        elif event == "return":
            if id(frame) == self.scope.frame:
                self.scope = self._outer.pop()
        elif self.scope.heard is Heard.ALL:
            self._built_in = ""

    def _call_built_in(self, function: Any) -> None:
        name = self._built_in = getattr(function, "__name__", "")
        owner = getattr(function, "__self__", None)
        if name in _READS_BACK and issubclass(type(owner), torch.Tensor):
            self._tally.read_back(self.here(), owner, is_copy=name == "cpu")  # type: ignore[arg-type]
        elif name.endswith(("synchronize", "synchronizeDevice")):
            self.here().counts["waits"] += 1
        elif self.scope.compiled is not Compiled.IN_GRAPH and (package := sources.extension(function)):
            self._tally.unseen[package] += 1

    def _entered(self, frame: FrameType) -> Scope:
        outer = self.scope
        function = self._project.function(frame)
        is_passed_over = outer.heard is Heard.OPERATORS and function.kind in _ORDINARY and not function.is_own
        if is_passed_over or outer.heard is Heard.NOTHING:
            return Scope(id(frame), *outer[1:])
        heard = _HEARD.get(function.kind, Heard.ALL if function.is_own else outer.heard)
        if function.kind is Kind.QUIET:
            return Scope(id(frame), outer.own, outer.callers, heard, *outer[4:])
        compiled = _compiled(outer.compiled, function.kind)
        site = self.here()
        self._count(function, frame, site, compiled)
        if not function.is_own:
            inherited = outer.fallback, outer.is_own_backward
            return Scope(id(frame), outer.own, outer.callers, heard, compiled, *inherited)
        callers = outer.callers if site in outer.callers else (*outer.callers, site)
        fallback = (outer.fallback or function.code) if compiled is Compiled.EAGERLY else None
        is_backward = torch._C._current_autograd_node() is not None
        return Scope(id(frame), frame, callers, heard, compiled, fallback, is_backward)

    def _count(self, function: Function, frame: FrameType, site: Site, compiled: Compiled) -> None:
        tally = self._tally
        if function.is_own:
            site.counts["own_calls"] += 1
        # The Python around a graph depends on whether it came from a cache.
        if function.is_own or (compiled is Compiled.OUTSIDE and function.kind is not Kind.COMPILER):
            site.counts["python_calls"] += 1
        for name in function.unseen:
            tally.unseen[name] += 1
        if GRAPH in function.unseen:
            site.operators[GRAPH] += 1
        if function.runs_graph or function.resumes:
            self._count_compiled(function, site)
        if function.kind is Kind.PRINT:
            tally.wait(site, frame.f_locals["self"])
        elif function.kind is Kind.LAUNCH:
            kernels.launched(tally, site, frame)
        elif function.kind is Kind.GENERATED and id(frame.f_globals) not in self._watched:
            self._watched.add(id(frame.f_globals))
            self._undo.enter_context(kernels.watching(frame.f_globals, tally, self.here))

    def _count_compiled(self, function: Function, caller: Site) -> None:
        """A function that resumes begins on the line of its graph break."""
        code = function.code
        site = self._tally.site(code, code.co_firstlineno) if function.is_own else caller
        site.callers[self.scope.callers] = None
        if function.resumes:
            site.counts["breaks"] = 1
        if function.runs_graph:
            site.counts["graph_calls"] += 1
            self._tally.graphs[id(code)] = site


def _compiled(outer: Compiled, kind: Kind) -> Compiled:
    if kind in _COMPILED:
        return _COMPILED[kind]
    if outer is Compiled.BETWEEN_GRAPHS and kind is Kind.OTHER:
        return Compiled.EAGERLY
    return outer
