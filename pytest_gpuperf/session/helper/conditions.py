"""Reading the conditions of a measurement, in the same way in the test run and in helpers."""

import os
import sys
import weakref
from collections.abc import Mapping
from types import CodeType
from typing import NamedTuple

import pytest
import torch

from ...lab.protocol import THIS_TEST, Conditions
from ...provenance import environment
from ...timing import inputs
from .. import selection
from ..request import Request

SAMPLED = 64
_STEERING = (torch.int32, torch.int64, torch.bool)
"""Indices, lengths and masks steer a kernel. Other tensors are often left uninitialised, so cannot be compared."""


class _Compiled(NamedTuple):
    version: "weakref.ref[CodeType]"
    function: str | None
    test: str


class Compiles:
    """A plugin that notes for which test ``torch.compile`` made each version of a function."""

    def __init__(self) -> None:
        self._test = THIS_TEST  # Helpers too compile whatever is compiled during collection.
        self._noted: list[_Compiled] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._note()
        self._test = selection.plain_id(item.config, item.nodeid)

    def _note(self) -> None:
        dynamo = sys.modules.get("torch._dynamo.convert_frame")
        if dynamo is None:
            return
        versions = dynamo.output_codes.seen
        if self._noted and not (versions and versions[0] is self._noted[0].version):
            self._noted.clear()  # By torch.compiler.reset().
        for version in versions[len(self._noted) :]:
            code = dynamo.orig_code_map.get(version())
            function = code and f"{code.co_name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"
            self._noted.append(_Compiled(version, function, self._test))

    def so_far(self) -> list[tuple[str, str]]:
        self._note()
        return [
            (each.function, THIS_TEST if each.test == self._test else each.test)
            for each in self._noted
            if each.function
        ]


def read(request: Request, compiles: Compiles, unless_changed_from: Mapping[str, str] | None = None) -> Conditions:
    """A tensor that the function writes depends on the number of calls, so a helper leaves it out."""
    found = indices(request)
    if unless_changed_from is not None:
        found = dict(found.items() & unless_changed_from.items())
    return Conditions(environment.flags(), environment.variables(), found, compiles.so_far())


def indices(request: Request) -> dict[str, str]:
    """A digest of each input that holds some."""
    passed, referred = inputs.tensors(request.subject, str(request.item.path))
    return {
        f"{inputs.label(tensor)}, tensor {number}": _digest(tensor)
        for number, tensor in enumerate([*passed, *referred][: inputs.MAX_LISTED], 1)
        if tensor.dtype in _STEERING and _is_plain(tensor)
    }


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return type(tensor) is torch.Tensor and is_dense and not tensor.is_meta and tensor.numel() > 0


def _digest(tensor: torch.Tensor) -> str:
    """The sum shows any value that differs, and the sample another order. Neither copies the tensor."""
    places = torch.arange(0, tensor.numel(), max(1, tensor.numel() // SAMPLED), device=tensor.device)
    return inputs.digest((tensor.sum(dtype=tensor.dtype).item(), tensor.take(places).tolist()))
