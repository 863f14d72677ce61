"""The object behind the ``gpuperf_tbe`` fixture. With the plugin off it imports nothing heavy, and does nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from . import options

if TYPE_CHECKING:
    import torch

    from ..tbe.batch import Batch
    from ..tbe.observer import Watchlist

Module = TypeVar("Module", bound="torch.nn.Module")
WATCHLIST = pytest.StashKey["Watchlist"]()


def fixture(request: pytest.FixtureRequest) -> TBEFixture:
    if not options.is_on(request.config):
        return TBEFixture(None)
    from ..tbe.observer import Watchlist

    request.node.stash[WATCHLIST] = watchlist = Watchlist()
    request.addfinalizer(lambda: request.node.stash.__delitem__(WATCHLIST))  # It holds the test's tables.
    return TBEFixture(watchlist)


class TBEFixture:
    """Says which lookups to report. Use the ``gpuperf_tbe`` fixture to get one."""

    def __init__(self, watchlist: Watchlist | None) -> None:
        self._watchlist = watchlist

    def watch(self, model: Module, op_id: str | None = None) -> Module:
        """Report an FBGEMM TBE or ``nn.EmbeddingBag``, or each one in a model, during this test's measurements."""
        if self._watchlist:
            from ..tbe import survey

            with options.as_failure():
                found = survey.required(model)
            for module, path in found.lookups.items():
                self._watchlist.modules[module] = survey.prefixed(op_id, path)
            self._watchlist.strangers += found.strangers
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
    ) -> None:
        """Give a custom kernel's inputs as to ``from_batch``, from the benchmarked function or its ``setup``.

        Called from the test itself, it gives the inputs of every iteration of the measurements that follow.
        """

        def read() -> Batch:
            from ..tbe.batch import Batch, count

            layout = batch_size_per_feature_per_rank, embedding_specs, feature_table_map
            return Batch(indices, offsets, rows, dims, count(per_sample_weights), *layout)

        if self._watchlist and self._watchlist.listener:
            self._watchlist.listener(op_id, read, (indices, offsets))
        elif self._watchlist:
            self._watchlist.standing[op_id] = read
