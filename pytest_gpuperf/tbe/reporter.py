"""Reporting from a training job. Whatever goes wrong once it is running is logged, and training goes on."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from .. import settings, units, values
from ..records import new_run_id
from ..reports import sink
from ..reports.schedule import Schedule
from . import listeners, survey
from .batch import Batch, count
from .capture import Capture
from .steps import Steps
from .watching import Watch
from .writer import ConfigWriter

Module = TypeVar("Module", bound=torch.nn.Module)
_SOURCE = "TBEReporter()"
_ignore = listeners.ignore  # Users' pickled models name it.


class TBEReporter:
    """Writes a config for each watched lookup at selected iterations, which count a model's steps from 0.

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
        self._is_on = bool(resolved.report_dir)
        target = sink.Sink(resolved.report_dir or "", self.run_id, Path.cwd())
        self._capture = Capture(ConfigWriter(target, resolved.report_limit), Schedule(resolved))
        self._watches: dict[torch.nn.Module, Watch] = {}
        self._unwatched = Steps(self._capture, "combined")
        """For the calls of ``report`` outside any model."""

    def watch(self, model: Module, op_id: str | None = None) -> Module:
        """Report each FBGEMM TBE and ``nn.EmbeddingBag`` in ``model``, which may be one itself. Returns ``model``."""
        found = survey.required(model)
        if self._is_on and model not in self._watches:
            self._watches[model] = Watch(self._capture, model, op_id, found)
        return model

    def step(self) -> None:
        """Begin a step, where a step is not one call of the watched model. Call it at the top of the loop."""
        if self._is_on and not torch.compiler.is_compiling():
            self._unwatched.begin()
            for watch in self._watches.values():
                watch.ignore_calls()
                watch.begin()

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
        """Count one call of a custom kernel, and report it if it is selected. Takes ``from_batch``'s arguments.

        Inside a step it belongs to that step. Otherwise each ``op_id`` counts its own calls.
        """
        if torch.compiler.is_compiling() or not self._is_on:
            return
        name = sink.slug(str(op_id))
        layout = batch_size_per_feature_per_rank, embedding_specs, feature_table_map
        steps = next((each.steps for each in self._watches.values() if each.is_in_step()), self._unwatched)
        with self._capture.guarded(f"a call of {name}"):
            at = None if iteration is None else operator.index(iteration)
            steps.see(name, lambda: Batch(indices, offsets, rows, dims, count(per_sample_weights), *layout), None, at)

    def close(self) -> None:
        """Stop watching."""
        if unheard := [op_id for watch in self._watches.values() for op_id in watch.unheard.values()]:
            text = f"no call of {units.some(unheard)} was seen; one through torch.compile or forward() cannot be"
            self._capture.log_once("unheard", text)
        while self._watches:
            self._watches.popitem()[1].close()
        self._capture.close()

    def __enter__(self) -> TBEReporter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
