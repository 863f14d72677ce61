"""Seeing the lookups inside a benchmarked function, without the reporting entering a timed sample.

An untimed call copies a lookup's inputs as it happens. A timed call only keeps references, which are copied once the
clock has stopped. That is allowed only after an untimed call has shown that the function leaves its inputs alone.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ..errors import GpuperfError, first_line
from ..timing.subject import Subject
from . import lookups
from .batch import Batch, combined
from .writer import ConfigWriter

MAX_PENDING_BYTES = 256 * 2**20
"""Fitting and writing wait for the end of the measurement, unless this much has been copied."""


class _Seen(NamedTuple):
    op_id: str
    iteration: int
    read: Callable[[], Batch]
    versions: list[tuple[torch.Tensor, int]]
    copy: Batch | None


class Tap:
    def __init__(
        self,
        subject: Subject,
        ops: Mapping[torch.nn.Module, str],
        standing: Mapping[str, Callable[[], Batch]],
        writer: ConfigWriter,
        due: Callable[[int], bool],
        combined_id: str,
    ) -> None:
        """``standing`` are lookups whose inputs are known beforehand, and are read just before each call."""
        self._combined_id, self._bags = combined_id, {op_id for module, op_id in ops.items() if lookups.is_bag(module)}
        self._subject, self._writer, self._due = subject, writer, due
        self._ops = dict(ops)
        self._direct = {**standing, **self._take_direct()}
        self._seen: list[_Seen] = []
        self._first, self._copying = 0, False
        self.leaves_inputs: bool | None = None if self._ops else True
        self.lost: set[int] = set()
        self.fault: str | None = None

    def _take_direct(self) -> dict[str, Callable[[], Batch]]:
        """A lookup that is itself the benchmarked function needs no tap: its arguments are known."""
        function: Any = self._subject.function
        subject, bound = self._subject, functools.partial(function)  # A partial of a partial is flattened.
        function = bound.func
        if getattr(function, "__name__", "") in ("forward", "_wrapped_call_impl"):
            function = getattr(function, "__self__", function)
        module: Any = getattr(function, "_orig_mod", function)
        if not lookups.is_lookup(module) or module not in self._ops:
            return {}
        read = functools.partial(lookups.read, module, *bound.args, **bound.keywords)
        return {self._ops.pop(module): lambda: read(*subject.args, **subject.kwargs)}

    @contextlib.contextmanager
    def watching(self, *, timed: bool) -> Iterator[None]:
        self._first, self._copying = self._subject.calls, not timed
        # Not hooks, which cost microseconds and miss a call of forward() itself, as FBGEMM's benchmarks make.
        tapped = self._ops if not timed or self._due(self._first) else {}
        own = {module: vars(module).get("forward") for module in tapped}
        for module, op_id in tapped.items():
            vars(module)["forward"] = self._wrapped(module, op_id)
        self._subject.after_setup = self._read_direct
        try:
            yield
        finally:
            self._subject.after_setup = None
            for module, forward in own.items():
                vars(module).pop("forward")
                vars(module).update({"forward": forward} if forward else {})
        self._collect()

    def _read_direct(self) -> None:
        for op_id, read in self._direct.items() if self._due(iteration := self._subject.calls) else ():
            with self.guarded():
                self._writer.add(op_id, iteration, read())

    def _wrapped(self, module: torch.nn.Module, op_id: str) -> Callable[..., Any]:
        forward = module.forward

        def tapped(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                self.see(op_id, lambda: lookups.read(module, *args, **kwargs), (*args, *kwargs.values()))
            return forward(*args, **kwargs)

        return tapped

    def see(self, op_id: str, read: Callable[[], Batch], arguments: tuple[Any, ...]) -> None:
        self._direct.pop(op_id, None)
        iteration = max(self._subject.calls - 1, self._first)  # In `setup`, the call has not been counted yet.
        if not self._due(iteration):
            return
        copy = None
        if self._copying and not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
            with self.guarded():
                copy = read().snapshot()
        versions = [(t, t._version) for t in arguments if isinstance(t, torch.Tensor) and not t.is_inference()]
        self._seen.append(_Seen(op_id, iteration, read, versions, copy))

    def _collect(self) -> None:
        seen, self._seen = self._seen, []
        uses: Counter[tuple[str, int]] = Counter()
        bags: dict[int, list[tuple[str, Batch]]] = {}
        for op_id, iteration, read, versions, copy in seen:
            uses[op_id, iteration] += 1
            with self.guarded():
                now = read()
                changed = any(tensor._version != version for tensor, version in versions)
                if changed or (copy and not now.same_as(copy)):
                    self.leaves_inputs = False
                elif copy and self.leaves_inputs is None:
                    self.leaves_inputs = True
                if copy is None and (changed or self.leaves_inputs is False):
                    self.lost.add(iteration)
                    continue
                use = uses[op_id, iteration]
                kept = self._writer.add(op_id if use == 1 else f"{op_id}.{use}", iteration, copy or now)
                if kept and op_id in self._bags:
                    bags.setdefault(iteration, []).append((op_id, kept))
        for iteration, parts in bags.items():
            if len(parts) > 1 and iteration not in self.lost:
                with self.guarded():
                    self._writer.add(self._combined_id, iteration, combined(parts))
        if self._writer.pending_bytes > MAX_PENDING_BYTES:
            with self.guarded():
                self._writer.flush()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault in reporting must not cost the measurement."""
        try:
            yield
        except Exception as error:
            self.fault = self.fault or (str(error) if isinstance(error, GpuperfError) else first_line(error))
