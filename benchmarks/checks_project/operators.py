"""Twenty operators, after tasks of KernelBench (MIT) and kernels of Liger-Kernel (BSD-2-Clause), written anew.

Each has a reference, a right version that is arranged as a kernel would be, and two faults of its own.
No size is a multiple of a block, so that tails and masks matter.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import rand, randint, randn

BLOCK = 128


class Operator(NamedTuple):
    inputs: Callable
    reference: Callable
    reordered: Callable
    faults: dict[str, Callable]
    has_gradient: bool = True


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def padded(x, value=0.0):
    """As a load without its mask."""
    return F.pad(x, (0, -x.shape[-1] % BLOCK), value=value)


def whole_blocks(x):
    return x[..., : x.shape[-1] // BLOCK * BLOCK]


def total(x):
    """Along the last dimension, block by block."""
    return sum(each.sum(-1, keepdim=True) for each in reversed(wide(x).split(BLOCK, -1)))


def split_k(a, b, depth=None):
    parts = zip(a[..., :depth].split(BLOCK, -1), b[..., :depth, :].split(BLOCK, -2), strict=True)
    return sum(wide(left) @ wide(right) for left, right in parts).to(a.dtype)


def softmax(x, seen=lambda x: x):
    top = wide(x).amax(-1, True).detach()
    return ((x - top).exp() / total((seen(x) - top).exp())).to(x.dtype)


def rms_norm(x, w, count=None, seen=lambda x: x):
    return (x * (total(wide(seen(x)) ** 2) / (count or x.shape[-1]) + 1e-6).rsqrt()).to(x.dtype) * w


def layer_norm(x, w, b, seen=lambda x: x):
    mean = total(x) / x.shape[-1]
    return ((x - mean) * (total((seen(x) - mean) ** 2) / x.shape[-1] + 1e-5).rsqrt() * w + b).to(x.dtype)


def cross_entropy(x, target, seen=lambda x: x, counted=lambda target: target >= 0):
    losses = wide(seen(x)).logsumexp(-1) - x.gather(1, target.clamp(min=0)[:, None])[:, 0]
    return ((losses * counted(target)).sum() / counted(target).sum()).to(x.dtype)


def attention(q, k, v, ahead=0, keys=None):
    scores = wide(q) @ wide(k[..., :keys, :]).mT / math.sqrt(q.shape[-1])
    scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1 + ahead), -math.inf)
    weights = (scores - scores.amax(-1, True).detach()).exp()
    return (wide(weights.to(q.dtype)) @ wide(v[..., :keys, :]) / weights.sum(-1, True)).to(q.dtype)


def add_norm(x, residual, w, rows=None):
    summed = residual + x
    residual[:rows] = summed[:rows]
    return rms_norm(summed, w)


def conv(x, w, mode="constant", channels=None):
    columns = F.unfold(F.pad(x[:, :channels], (1, 1, 1, 1), mode=mode), 3)
    return split_k(w[:, :channels].flatten(1), columns).unflatten(-1, x.shape[-2:])


def batch_norm(x, mean, variance, w, momentum=0.1, rows=None):
    now, spread = wide(x[:rows]).mean((0, 2)), wide(x[:rows]).var((0, 2), correction=0)
    count = x.numel() // len(w)
    mean.copy_(mean + momentum * (now - mean))
    variance.copy_(variance + momentum * (spread * count / (count - 1) - variance))
    return ((x - now[:, None]) * (spread[:, None] + 1e-5).rsqrt() * w[:, None]).to(x.dtype)


def cumsum(x, carried=slice(None)):
    blocks = padded(wide(x)).unflatten(-1, (-1, BLOCK)).cumsum(-1)
    carries = torch.zeros_like(blocks[..., -1])
    carries[:, carried] = (blocks[..., -1].cumsum(-1) - blocks[..., -1])[:, carried]
    return (blocks + carries[..., None]).flatten(-2)[:, : x.shape[-1]].to(x.dtype)


def angles():
    table = torch.arange(70)[:, None] * 10_000 ** -(torch.arange(32) / 32)
    return table.cos().repeat(1, 2), table.sin().repeat(1, 2)


def rope(x, cos, sin, sign=1, shift=0):
    """It reads half of each table, as Liger's does."""
    (a, b), c, s = wide(x).chunk(2, -1), cos[:, :32].roll(shift, 0), sin[:, :32].roll(shift, 0)
    return torch.cat([a * c - b * s, b * c + sign * a * s], -1).to(x.dtype)


def gelu_tanh(x):
    x = wide(x)
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


def group_norm(x, w, groups=4, seen=lambda x: x):
    rows = wide(x).view(len(x), groups, -1)
    mean = total(seen(rows)) / rows.shape[-1]
    scaled = (rows - mean) * (total((seen(rows) - mean) ** 2) / rows.shape[-1] + 1e-5).rsqrt()
    return (scaled.view(x.shape) * w[:, None]).to(x.dtype)


def kl_div(log_p, q, seen=lambda x: x):
    return (total(seen(wide(q) * (wide(q).log() - log_p))).sum() / len(q)).to(q.dtype)


def bags(table, ids, dropped=0):
    return sum(wide(table)[column] for column in ids.T[dropped:].flip(0)).to(table.dtype)


def max_pool(x, filler=-math.inf, width=3):
    return F.pad(x, (1, 1), value=filler).unfold(-1, 3, 2)[..., :width].max(-1).values


def adam(p, g, m, v, kept=2):
    new = 0.9 * wide(m) + 0.1 * wide(g), 0.99 * wide(v) + 0.01 * wide(g) ** 2
    p.copy_(p - 0.01 * new[0] / (new[1].sqrt() + 1e-3))
    for state, value in list(zip((m, v), new, strict=True))[:kept]:
        state.copy_(value)


def adam_eagerly(p, g, m, v):
    m.lerp_(g, 0.1)
    v.mul_(0.99).addcmul_(g, g, value=0.01)
    p.addcdiv_(m, v.sqrt() + 1e-3, value=-0.01)


def append(cache, k, places, rows=None, shift=0):
    cache[(places[:rows] + shift) % len(cache)] = (k * 0.125)[:rows]
    return cache.sum(0)


def targets():
    return randint(1000, (37,)).masked_fill(torch.arange(37) % 5 == 0, -100)


TUNED_ON = {
    "matmul": Operator(
        lambda: (rand(70, 1100), rand(1100, 90)),
        torch.matmul,
        split_k,
        {"dropped tail": lambda a, b: split_k(a, b, 1024), "lost update": lambda a, b: split_k(a[:, 128:], b[128:])},
    ),
    "softmax": Operator(
        lambda: (rand(4, 100_000),),
        lambda x: x.softmax(-1),
        softmax,
        {"dropped tail": lambda x: softmax(x, lambda x: x[:, :90_112]), "wrong axis": lambda x: x.softmax(0)},
    ),
    "rms_norm": Operator(
        lambda: (randn(37, 1100), randn(1100)),
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        rms_norm,
        {
            "dropped tail": lambda x, w: rms_norm(x, w, seen=whole_blocks),
            "missing mask": lambda x, w: rms_norm(x, w, count=1152),
        },
    ),
    "layer_norm": Operator(
        lambda: (randn(37, 900) + 1, randn(900), randn(900)),
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        layer_norm,
        {
            "missing mask": lambda x, w, b: layer_norm(x, w, b, padded),
            "dropped tail": lambda x, w, b: layer_norm(x, w, b, whole_blocks),
        },
    ),
    "cross_entropy": Operator(
        lambda: (randn(37, 1000), targets()),
        F.cross_entropy,
        cross_entropy,
        {
            "dropped tail": lambda x, target: cross_entropy(x, target, whole_blocks),
            "missing mask": lambda x, target: cross_entropy(x, target, counted=torch.ones_like),
        },
    ),
    "attention": Operator(
        lambda: tuple(randn(3, 2, 4, 150, 64)),
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        attention,
        {
            "missing mask": lambda q, k, v: attention(q, k, v, ahead=1),
            "dropped tail": lambda q, k, v: attention(q, k, v, keys=128),
        },
    ),
    "add_rms_norm": Operator(
        lambda: (randn(37, 1100), randn(37, 1100), randn(1100)),
        lambda x, residual, w: F.rms_norm(residual.add_(x), w.shape, w, 1e-6),
        add_norm,
        {
            "lost update": lambda x, residual, w: add_norm(x, residual, w, 0),
            "dropped tail": lambda x, residual, w: add_norm(x, residual, w, 32),
        },
        has_gradient=False,
    ),
    "conv2d": Operator(
        lambda: (randn(2, 19, 21, 21), randn(24, 19, 3, 3) / 13),
        lambda x, w: F.conv2d(x, w, padding=1),
        conv,
        {"missing mask": lambda x, w: conv(x, w, "circular"), "dropped tail": lambda x, w: conv(x, w, channels=16)},
    ),
    "batch_norm": Operator(
        lambda: (randn(9, 20, 70) * 2 + 1, randn(20), rand(20) + 1, randn(20)),
        lambda x, mean, variance, w: F.batch_norm(x, mean, variance, w, training=True),
        batch_norm,
        {
            "lost update": lambda *given: batch_norm(*given, 0),
            "dropped tail": lambda *given: batch_norm(*given, rows=8),
        },
        has_gradient=False,
    ),
    "cumsum": Operator(
        lambda: (randn(9, 4000),),
        lambda x: x.cumsum(-1),
        cumsum,
        {"lost update": lambda x: cumsum(x, slice(-1)), "off by one": lambda x: cumsum(x) - x},
    ),
    "rope": Operator(
        lambda: (randn(4, 70, 64), *angles()),
        lambda x, cos, sin: x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin,
        rope,
        {"wrong sign": lambda *given: rope(*given, sign=-1), "off by one": lambda *given: rope(*given, shift=1)},
    ),
    "swiglu": Operator(
        lambda: (randn(37, 1100), randn(37, 1100)),
        lambda a, b: F.silu(a) * b,
        lambda a, b: (wide(a) * b / (1 + (-wide(a)).exp())).to(a.dtype),
        {"wrong function": lambda a, b: F.gelu(a) * b, "swapped": lambda a, b: F.silu(b) * a},
    ),
}
HELD_OUT = {
    "bmm": Operator(
        lambda: (randn(3, 50, 300), randn(3, 300, 70)),
        torch.bmm,
        split_k,
        {"dropped tail": lambda a, b: split_k(a, b, 296), "stale batch": lambda a, b: split_k(a, b[[0, 1, 1]])},
    ),
    "geglu": Operator(
        lambda: (randn(37, 1100), randn(37, 1100)),
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        lambda a, b: (gelu_tanh(a) * b).to(a.dtype),
        {"wrong function": lambda a, b: F.silu(a) * b, "missing mask": lambda a, b: F.gelu(a.abs()) * b},
    ),
    "group_norm": Operator(
        lambda: (rand(5, 12, 100), randn(12)),
        lambda x, w: F.group_norm(x, 4, w),
        group_norm,
        {
            "dropped tail": lambda x, w: group_norm(x, w, seen=whole_blocks),
            "wrong groups": lambda x, w: group_norm(x, w, groups=2),
        },
    ),
    "kl_div": Operator(
        lambda: (randn(37, 1000).log_softmax(-1), randn(37, 1000).softmax(-1)),
        lambda log_p, q: F.kl_div(log_p, q, reduction="batchmean"),
        kl_div,
        {
            "dropped tail": lambda log_p, q: kl_div(log_p, q, whole_blocks),
            "lost update": lambda log_p, q: kl_div(log_p, q, lambda x: x[1:]),
        },
    ),
    "embedding_bag": Operator(
        lambda: (randn(500, 70), randint(500, (37, 21))),
        lambda table, ids: F.embedding_bag(ids, table, mode="sum"),
        bags,
        {"lost update": lambda table, ids: bags(table, ids, 1), "wrong row": lambda table, ids: bags(table, ids % 496)},
    ),
    "max_pool": Operator(
        lambda: (randn(5, 12, 301),),
        lambda x: F.max_pool1d(x, 3, 2, 1),
        max_pool,
        {"missing mask": lambda x: max_pool(x, 0.0), "dropped tail": lambda x: max_pool(x, width=2)},
    ),
    "adam": Operator(
        lambda: (randn(70, 300) / 20, randn(70, 300), randn(70, 300) / 3, rand(70, 300) + 0.1),
        adam_eagerly,
        adam,
        {"lost update": lambda *given: adam(*given, 1), "lost updates": lambda *given: adam(*given, 0)},
        has_gradient=False,
    ),
    "kv_append": Operator(
        lambda: (randn(200, 64), randn(37, 64), torch.randperm(200)[:37]),
        lambda cache, k, places: cache.index_copy_(0, places, k / 8).sum(0),
        append,
        {"dropped tail": lambda *given: append(*given, rows=36), "off by one": lambda *given: append(*given, shift=1)},
        has_gradient=False,
    ),
}
OPERATORS = TUNED_ON | HELD_OUT
