"""Run by ``benchmarks.checks``: ten wrong and ten right variants of each operator, checked with default settings."""

import itertools
import json
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from operators import HELD_OUT, OPERATORS
from torch import bfloat16, float16, float32, float64


class Variant(NamedTuple):
    kind: str
    dtype: torch.dtype
    function: Callable
    backward: bool = False
    reference: Callable | None = None


def floats(given):
    return [each for each in given if each.is_floating_point()]


def computed_in(dtype, function, *, returned=None):
    """Its inputs are cast, and what it writes and returns is cast back."""

    def call(*given):
        cast = [each.to(dtype) if each.is_floating_point() else each for each in given]
        before = [each.detach().clone() for each in cast]
        result = function(*cast)
        for each, copy, old in zip(given, cast, before, strict=True):
            if not copy.equal(old):
                each.copy_(copy)
        return None if result is None else result.to(returned or given[0].dtype)

    return call


def spoiling(function, spoil):
    """Its result, or if it has none, the argument that it updates."""

    def call(*given):
        result = function(*given)
        result = None if result is None else result.contiguous()
        spoil((given[0] if result is None else result).view(-1))
        return result

    return call


def stale(function, key):
    seen = {}

    def call(*given):
        if key(given) not in seen:
            seen[key(given)] = function(*given)
        return seen[key(given)]

    return call


def with_gradient(function, spoil):
    def call(first, *others):
        first = first.view_as(first)
        first.register_hook(lambda gradient: spoil(gradient.clone()))
        return function(first, *others)

    return call


def without_the_last_row(gradient):
    gradient[-1] = 0
    return gradient


def wrong(operator, turn):
    dtypes = itertools.islice(itertools.cycle((float32, bfloat16, float16)), turn, None)
    right = operator.reordered
    yield Variant("zeros", next(dtypes), spoiling(right, torch.Tensor.zero_))
    yield Variant("stale result", next(dtypes), stale(right, lambda given: given[0].data_ptr()))
    yield Variant("last 3 elements unwritten", next(dtypes), spoiling(right, lambda flat: flat[-3:].zero_()))
    for (kind, fault), half in zip(operator.faults.items(), (bfloat16, float16), strict=True):
        yield from (Variant(kind, dtype, fault) for dtype in (float32, half))
    yield Variant("lower precision", float32, computed_in((float16, bfloat16)[turn % 2], right))
    if operator.has_gradient:
        yield Variant("gradient 5% short", next(dtypes), with_gradient(right, lambda each: each * 0.95), backward=True)
        yield Variant("gradient lacks a row", next(dtypes), with_gradient(right, without_the_last_row), backward=True)
    else:
        yield Variant("stale by shape", next(dtypes), stale(right, lambda given: given[0].shape))
        yield Variant("lower precision", float64, computed_in(float32, right))


def right(operator, turn):
    reference, backward = operator.reference, operator.has_gradient
    for dtype in (float32, bfloat16, float16):
        yield Variant("compiled", dtype, torch.compile(reference), backward)
    for dtype in (float64, float32, bfloat16, float16):
        yield Variant("reordered", dtype, operator.reordered, backward)
    for dtype in (bfloat16, float16):
        yield Variant("fused in fp32", dtype, computed_in(float32, reference), backward)
    yield Variant("against fp32", bfloat16, reference, backward, computed_in(float32, reference, returned=float32))


def inputs(name, variant, seed):
    torch.manual_seed(seed)
    given = [each.to(variant.dtype).clone() if each.is_floating_point() else each for each in OPERATORS[name].inputs()]
    for each in floats(given)[: 1 if name in ("rope", "kl_div") else None] if variant.backward else ():
        each.requires_grad_()
    return given


def by_assert_close(name, variant, reference, seed):
    """As a test would call it: on the results, and on the gradients if there are any."""

    def results(function):
        given = inputs(name, variant, seed)
        result = function(*given)
        leaves = [each for each in given if each.requires_grad]
        gradients = torch.autograd.grad(result, leaves, torch.randn(result.shape).to(result)) if leaves else ()
        return given if result is None else [result, *gradients]

    try:
        torch.testing.assert_close(results(variant.function), results(reference), check_dtype=False)
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize("number", range(10))
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("variants", [wrong, right])
def test_variant(gpuperf, variants, name, number, seed):
    def made():
        return list(variants(OPERATORS[name], list(OPERATORS).index(name)))[number]

    torch.compiler.reset()
    variant = made()
    reference = variant.reference or OPERATORS[name].reference
    failure = ""
    try:
        gpuperf.measure(variant.function, *inputs(name, variant, seed), reference=reference, backward=variant.backward)
    except AssertionError as error:
        failure = str(error)
    row = {"variants": variants.__name__, "held_out": name in HELD_OUT, "operator": name, "kind": variant.kind}
    row |= {"dtype": str(variant.dtype), "failure": failure}
    print("\nROW", json.dumps(row | {"assert_close": by_assert_close(name, made(), reference, seed)}))
