"""Tensors on the simulated device. They are meta tensors: real shapes and no data. Each operator launches a kernel."""

import weakref

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from .model import TOP_HZ, US, Kernel

FLOPS = 600e12
aten = torch.ops.aten


class Placement(TorchFunctionMode):
    """Sends `device="cuda"` to the meta device, and notes which card was meant."""

    def __init__(self, sim):
        super().__init__()
        self.sim = sim
        sim.placing = None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.to and len(args) > 1 and isinstance(args[1], (str, torch.device)):
            args, kwargs = args[:1], {**dict(zip(("device", "dtype"), args[1:], strict=False)), **kwargs}
        if func is torch.device or kwargs.get("device") is None or torch.device(kwargs["device"]).type != "cuda":
            return func(*args, **kwargs)
        index = torch.device(kwargs["device"]).index
        self.sim.placing = self.sim.card if index is None else self.sim.cards[index]
        try:
            return func(*args, **{**kwargs, "device": "meta"})
        finally:
            self.sim.placing = None


class Kernels(TorchDispatchMode):
    def __init__(self, sim):
        super().__init__()
        self.sim = sim
        self.homes = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, sim = kwargs or {}, self.sim
        inputs = _on_device((args, kwargs))
        if inputs and func is aten._local_scalar_dense.default:
            sim.item()
            return True if inputs[0].dtype == torch.bool else 0
        out = func(*args, **kwargs)
        outputs = _on_device(out)
        if not inputs and not outputs:
            return out
        card = sim.placing or next((self.homes[_key(t)] for t in inputs if _key(t) in self.homes), sim.card)
        for tensor in outputs:
            self._own(tensor, card)
        if not func.is_view and "empty" not in func.__name__ and func is not aten._unsafe_view.default:
            counter = flop_registry.get(func.overloadpacket)
            flops = counter(*args, **kwargs, out_val=out) if counter else 0
            buffers = {_key(tensor): tensor.numel() * tensor.element_size() for tensor in (*inputs, *outputs)}
            kernel = Kernel(func.__name__, flops / FLOPS * TOP_HZ, 0, tuple(buffers.items()), set(map(_key, outputs)))
            sim.launch(kernel, 8 * US, card)
        return out

    def _own(self, tensor, card):
        key, size = _key(tensor), tensor.untyped_storage().nbytes()
        if key not in self.homes:
            self.sim.allocate(card, size)
            self.homes[key] = card
            weakref.finalize(tensor.untyped_storage(), self._free, key, size)

    def _free(self, key, size):
        card = self.homes.pop(key)
        card.allocated -= size
        card.cache.pop(key, None)


def _key(tensor):
    return tensor.untyped_storage()._cdata


def _on_device(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor) and leaf.is_meta]
