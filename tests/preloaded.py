"""Imported by each process that runs pytest many times, or that others are forked from. It does once what each run would."""

import gc
from importlib import import_module, metadata

from pytest_gpuperf.provenance import loaded
from pytest_gpuperf.provenance.distributions import Distributions

for name in ("torch", "torch._dynamo", "pytest", "pytest_benchmark.plugin", "tests.scripted", "tests.sim"):
    import_module(name)
for name in (
    "runner",
    "output.controller",
    "ranks",
    "helper.server",
    "helper.jobs",
    "head_start",
    "checking",
    "fixture",
):
    import_module(f"pytest_gpuperf.session.{name}")

# Each `-p` has pytest read the entry points of every distribution.
_read, _known = metadata.Distribution.entry_points.fget, {}
metadata.PathDistribution.entry_points = property(
    lambda each: _known[each._path] if each._path in _known else _known.setdefault(each._path, _read(each))
)
for each in metadata.distributions():
    _known[each._path] = _read(each)

Distributions().loaded()
for file in loaded.module_files():
    loaded.real(file)
gc.freeze()  # Each run collects garbage, and would walk all of torch's objects.
