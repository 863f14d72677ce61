"""Reporting from a training job. Whatever goes wrong once it is running is logged, and training goes on."""

from __future__ import annotations

import functools
import logging
import operator
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from .. import clock, settings, values
from ..errors import GpuperfError, first_line
from ..records import new_run_id
from ..reports import sink
from ..reports.schedule import Schedule
from . import lookups
from .batch import Batch, count
from .writer import ConfigWriter

Module = TypeVar("Module", bound=torch.nn.Module)
LOG = logging.getLogger("pytest_gpuperf.tbe")
SLOW_FAULT_S, REST = 1.0, 20
"""A store that is down may cost a long timeout each time, so reports then rest for this many times as long."""
_SOURCE = "TBEReporter()"


class TBEReporter:
    """Writes a config for each watched lookup at selected iterations, which count each op's calls from 0.

    A setting that is left out comes from ``GPUPERF_REPORT_*``, then from FBGEMM's variables. Without a ``report_dir``
    nothing is reported. Give every rank the same ``run_id`` to have their files in one folder.
    """

    def __init__(
        self,
        report_dir: str | os.PathLike[str] | None = None,
        *,
        report_interval: int | None = None,
        report_start: int | None = None,
        report_end: int | None = None,
        report_probability: float | str | None = None,
        report_seed: int | None = None,
        report_limit: int | None = None,
        run_prefix: str | None = None,
        run_id: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in settings.TABLE}
        settings.refuse_misspelt((), "", given)
        keywords = {name: settings.Given(value, _SOURCE) for name, value in given.items() if value is not None}
        resolved = settings.resolve({}, keywords, given)
        fresh = new_run_id(resolved.run_prefix)
        self.run_id: str = fresh if run_id is None else settings.checked(values.file_name, "run_id", run_id, _SOURCE)
        self._schedule, self._writer = Schedule(resolved), None
        if resolved.report_dir:
            self._writer = ConfigWriter(sink.Sink(resolved.report_dir, self.run_id, Path.cwd()), resolved.report_limit)
        self._calls: Counter[str] = Counter()
        self._hooks: dict[torch.nn.Module, torch.utils.hooks.RemovableHandle] = {}
        self._logged: set[str] = set()
        self._resting_until = 0.0
        self._lock = threading.Lock()

    def watch(self, model: Module, op_id: str | None = None) -> Module:
        """Report the calls of an FBGEMM TBE or ``nn.EmbeddingBag``, or of each one in a model. Returns ``model``."""
        for path, module in lookups.require(model):
            if self._writer and module not in self._hooks:
                name = sink.slug(".".join(filter(None, (op_id, path))) or type(module).__name__)
                name += f".{len(self._hooks)}" if name in self._calls else ""
                self._calls[name] = 0
                self._hooks[module] = module.register_forward_pre_hook(_Hook(self, name), with_kwargs=True)
        return model

    def report(
        self,
        indices: Any,
        offsets: Any,
        rows: Sequence[int] | Any,
        dims: Sequence[int] | Any,
        per_sample_weights: Any = None,
        batch_size_per_feature_per_rank: Sequence[Sequence[int]] | None = None,
        *,
        embedding_specs: Sequence[Sequence[Any]] | None = None,
        feature_table_map: Sequence[int] | None = None,
        op_id: str = "custom",
        iteration: int | None = None,
    ) -> None:
        """Count one call of a custom kernel, and report it if it is selected. Takes ``from_batch``'s arguments."""
        if torch.compiler.is_compiling():
            return
        name, layout = sink.slug(str(op_id)), (batch_size_per_feature_per_rank, embedding_specs, feature_table_map)
        self._count(name, lambda: Batch(indices, offsets, rows, dims, count(per_sample_weights), *layout), iteration)

    def _count(self, op_id: str, batch: Callable[[], Batch], iteration: int | None = None) -> None:
        with self._lock:
            began = clock.real_now()
            try:
                iteration = self._calls[op_id] if iteration is None else operator.index(iteration)
                self._calls[op_id] = iteration + 1
                if self._writer is None or began < self._resting_until or not self._schedule.selects(iteration):
                    return
                if not self._writer.has_room():
                    self._log_once("limit", self._writer.limit_text)
                elif torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                    text = f"{op_id} is being captured in a CUDA graph, whose replays cannot be reported"
                    self._log_once("graph", text)
                else:
                    self._writer.add(op_id, iteration, batch())
                    self._writer.flush()
            except Exception as error:
                if (took := clock.real_now() - began) > SLOW_FAULT_S:
                    self._resting_until = began + REST * took
                cause = first_line(error) if isinstance(error, GpuperfError) else repr(error)
                text = f"iteration {iteration} of {op_id} was not reported: {cause}. Later faults are not logged"
                self._log_once("fault", text)

    def _log_once(self, kind: str, text: str) -> None:
        if kind not in self._logged:
            self._logged.add(kind)
            LOG.warning("gpuperf: %s", text)

    def close(self) -> None:
        """Stop watching."""
        if unseen := [op_id for op_id, calls in self._calls.items() if not calls]:
            text = f"no call of {unseen[0]} was seen; one through torch.compile or forward() cannot be"
            self._log_once("unseen", text)
        while self._hooks:
            self._hooks.popitem()[1].remove()

    def __enter__(self) -> TBEReporter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Hook:
    def __init__(self, reporter: TBEReporter, op_id: str) -> None:
        self._reporter, self._op_id = reporter, op_id

    def __call__(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not torch.compiler.is_compiling():  # A graph break would slow training, or under fullgraph stop it.
            self._reporter._count(self._op_id, lambda: lookups.read(module, *args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model gets a hook that does nothing."""
        return functools.partial, (_ignore,)


def _ignore(*arguments: object) -> None:
    """Pickled models name this function, so it keeps its name and place."""
