"""Ending the communication that a call begins and does not wait for, so that more than its launch is timed.

The dispatcher cannot tell who will wait: DDP does so in C++, and NCCL's batches get their handle outside it. So this
stands where communication is handed to Python: a process group's methods, and the result of a functional collective.
Handles stay torch's own, since a compiled function guards on their type.
"""

import concurrent.futures
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.utils import _pytree as pytree

__tracebackhide__ = True
PATIENCE_S = 2.0
"""A send or receive that takes longer in a warmup call is taken to be answered only by a later call."""
_SENDS_AND_RECEIVES = (12, 13, 14)
"""In c10d's ``OpType``."""
_STARTERS = [name for name, each in vars(dist.ProcessGroup).items() if "-> c10d::Work" in (each.__doc__ or "")]
_WAIT, _THEIR_WAIT = dist.Work.wait, vars(dist.Work)["wait"]
"""To call, and to put back."""
_TAKEN = weakref.WeakKeyDictionary[Any, concurrent.futures.Future[bool] | None]()
"""The sends and receives that have been waited for here, each with its wait if that is in a thread."""
_unwaited_functionals = torch._C._distributed_c10d._get_work_registry_size  # type: ignore[attr-defined, unused-ignore]


class _StandIn(NamedTuple):
    kind: type
    name: str
    theirs: Any
    """None if it is inherited."""
    ours: Any


class Unfinished:
    """One function's. It listens only during ``call``."""

    def __init__(self) -> None:
        self.is_left = False
        """Some call has left communication to be ended here."""
        self._is_answered_later = self._hears_functionals = False
        self._handles: dict[Any, None] = {}
        self._waited = weakref.WeakSet[Any]()
        self._tensors: dict[int, Any] = {}
        """The results of functional collectives, by their storage."""
        self._stand_ins = [_stand_in(dist.ProcessGroup, name, self._start) for name in _STARTERS]
        self._stand_ins.append(_stand_in(dist.Work, "wait", self._wait)._replace(theirs=_THEIR_WAIT))
        self._guard = _stand_in(dist.Work, "wait", _guard)

    def call(self, function: Callable[[], Any], is_warm: bool) -> Any:
        try:
            result = _heard(function, self._all_stand_ins())
            self._end(pytree.tree_leaves(result), is_warm)
            return result
        finally:
            self._handles.clear()
            self._tensors.clear()
            if _TAKEN:
                dist.Work.wait = self._guard.ours  # type: ignore[method-assign, unused-ignore]

    def _end(self, returned: list[Any], is_warm: bool) -> None:
        for each in returned:  # A method that was looked up before the call is not heard.
            is_new = isinstance(each, dist.Work) and each not in self._handles and each not in self._waited
            if is_new and not _is_delivered(each):
                self._handles[each] = None
        for handle in list(self._handles):
            self._end_handle(handle, is_warm)
        for each in returned:
            if self.is_left and isinstance(each, torch.Future):  # Its callbacks have streams of their own.
                each.wait()
        if _unwaited_functionals():
            self._end_functionals([*self._tensors.values(), *returned])

    def _end_handle(self, handle: Any, is_warm: bool) -> None:
        has_peer = _has_peer(handle)
        if has_peer and not (is_warm or self._is_answered_later or handle in _TAKEN):
            self._is_answered_later = not _ends_soon(handle)
        if has_peer and self._is_answered_later:
            return
        self.is_left = True
        _wait_once(handle)
        if has_peer:
            _TAKEN[handle] = None

    def _end_functionals(self, values: list[Any]) -> None:
        before = _unwaited_functionals()
        for each in values:
            if isinstance(each, _functional_result() or ()):
                each.trigger_wait()
            elif type(each) is torch.Tensor and each.layout == torch.strided and _unwaited_functionals():
                torch.ops._c10d_functional.wait_tensor(each)
        self.is_left |= _unwaited_functionals() < before

    def _all_stand_ins(self) -> list[_StandIn]:
        """A first call may import functional collectives."""
        if not self._hears_functionals and (kind := _functional_result()):
            self._hears_functionals = True
            self._stand_ins.append(_stand_in(kind, "__init__", self._wrap))
            self._stand_ins += (_stand_in(kind, name, self._use) for name in ("wait", "trigger_wait"))
        return self._stand_ins

    def _start(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        handle = method(*args, **kwargs)
        if handle is not None:
            self._handles[handle] = None
        return handle

    def _wait(self, _: object, handle: Any, *args: Any, **kwargs: Any) -> bool:
        self._handles.pop(handle, None)
        self._waited.add(handle)
        return _wait_once(handle, *args, **kwargs)

    def _wrap(self, _: object, tensor: Any, elem: torch.Tensor) -> None:
        if type(elem) is torch.Tensor:  # Not one that a compiler is tracing with.
            self._tensors[elem.untyped_storage()._cdata] = tensor

    def _use(self, method: Any, tensor: Any) -> Any:
        if type(tensor.elem) is torch.Tensor:
            self._tensors.pop(tensor.elem.untyped_storage()._cdata, None)
        return method(tensor)


def _has_peer(handle: Any) -> bool:
    return handle._get_op_type() in _SENDS_AND_RECEIVES


def _is_delivered(handle: Any) -> bool:
    """With gloo, that is so only once it has been waited for."""
    return _has_peer(handle) and bool(handle.is_completed())


def _ends_soon(handle: Any) -> bool:
    """Waits in a thread, since a timeout of gloo's own closes every connection."""
    aside = _TAKEN[handle] = concurrent.futures.Future()

    def wait() -> None:
        try:
            aside.set_result(_WAIT(handle))
        except Exception as error:
            aside.set_exception(error)

    threading.Thread(target=wait, name="gpuperf-wait", daemon=True).start()
    return bool(concurrent.futures.wait([aside], PATIENCE_S).done)


def _wait_once(handle: Any, *args: Any, **kwargs: Any) -> bool:
    """Asked again to wait for a send or receive, gloo would wait for another message."""
    if aside := _TAKEN.get(handle):
        aside.result()
    return (handle in _TAKEN and _is_delivered(handle)) or _WAIT(handle, *args, **kwargs)


def _guard(_: object, handle: Any, *args: Any, **kwargs: Any) -> bool:
    """Is ``Work.wait`` between calls and after them, for as long as the test holds a handle that was taken."""
    if not _TAKEN:
        dist.Work.wait = _THEIR_WAIT  # type: ignore[method-assign, unused-ignore]
    return _wait_once(handle, *args, **kwargs)


def _stand_in(kind: type, name: str, hear: Callable[..., Any]) -> _StandIn:
    method = getattr(kind, name)

    def ours(*args: Any, **kwargs: Any) -> Any:
        return hear(method, *args, **kwargs)

    untraced = torch.compiler.disable(ours) if "torch._dynamo" in sys.modules else ours
    return _StandIn(kind, name, vars(kind).get(name), untraced)


def _heard(function: Callable[[], Any], stand_ins: list[_StandIn]) -> Any:
    """This is inside samples, where ``mock.patch`` would be too slow."""
    for kind, name, _, ours in stand_ins:
        setattr(kind, name, ours)
    try:
        return function()
    finally:
        for kind, name, theirs, _ in stand_ins:
            if theirs is None:
                delattr(kind, name)
            else:
                setattr(kind, name, theirs)


def _functional_result() -> Any:
    return getattr(sys.modules.get("torch.distributed._functional_collectives"), "AsyncCollectiveTensor", None)
