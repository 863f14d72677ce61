"""The part of `torch.cuda` that the plugin uses, with torch's signatures and its errors."""

import contextlib
import struct
import types
import warnings

import torch

from .model import GRID, TOP_HZ, DeviceError, Kernel, Queue


class Cuda:
    def __init__(self, sim):
        self._sim = sim

    def names(self):
        functions = {name: getattr(self, name) for name in vars(Cuda) if name[0] != "_" and name != "names"}
        classes = {
            kind.__name__: type(kind.__name__, (kind,), {"_sim": self._sim, "__slots__": ()}) for kind in CLASSES
        }
        self._stream_class = classes["Stream"]
        return {**functions, **classes, "_sleep": self._sleep}

    def _card(self, device):
        return _card(self._sim, device)

    def _counted(self, device):
        if self._sim.pluggable_allocator:
            raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")
        return self._card(device)

    def is_available(self):
        return True

    def is_initialized(self):
        return True

    def is_current_stream_capturing(self):
        return self._sim.card.current.capture is not None

    def device_count(self):
        return len(self._sim.cards)

    def current_device(self):
        return self._sim.card.index

    def set_device(self, device):
        self._sim.card = self._card(device)
        self._sim.card.has_context = True

    @contextlib.contextmanager
    def device(self, device):
        before, self._sim.card = self._sim.card, self._card(device)
        try:
            yield
        finally:
            self._sim.card = before

    def get_device_properties(self, device=None):
        card = self._card(device)
        return types.SimpleNamespace(
            name=card.name,
            major=9,
            minor=0,
            multi_processor_count=card.multiprocessors,
            total_memory=card.memory_bytes,
            L2_cache_size=card.l2_bytes,
            uuid=card.uuid,
            clock_rate=int(TOP_HZ / 1000),
            memory_clock_rate=3_201_000,
            memory_bus_width=6016,
        )

    def synchronize(self, device=None):
        card = self._card(device)
        card.has_context, began = True, self._sim.now
        self._sim.wait(card.queues)
        if self._sim.trace is not None:
            self._sim.trace.launched("cudaDeviceSynchronize", began, self._sim.now, [])

    def current_stream(self, device=None):
        return self._stream_class(_queue=self._card(device).current)

    @contextlib.contextmanager
    def stream(self, stream):
        card = stream._queue.card
        before, card.current = card.current, stream._queue
        try:
            with self.device(card.index):
                yield
        finally:
            card.current = before

    def _sleep(self, cycles):
        self._sim.launch(Kernel("spin_kernel", cycles, 0, ()))

    def get_sync_debug_mode(self):
        return self._sim.sync_debug

    def set_sync_debug_mode(self, debug_mode):
        warnings.warn("Synchronization debug mode is a prototype feature", stacklevel=2)
        self._sim.sync_debug = {"default": 0, "warn": 1, "error": 2}.get(debug_mode, debug_mode)

    def empty_cache(self):
        self._sim.wait(self._sim.card.queues)
        for card in self._sim.cards:
            card.reserved = card.allocated

    def graph_pool_handle(self):
        return (0, self._sim.random.getrandbits(32))

    def memory_stats(self, device=None):
        card = self._counted(device)
        levels = {"current": card.allocated, "peak": card.peak}
        return {f"{kind}_bytes.all.{level}": n for kind in ("requested", "allocated") for level, n in levels.items()}

    def memory_reserved(self, device=None):
        return self._counted(device).reserved

    def reset_peak_memory_stats(self, device=None):
        self._counted(device).peak = self._card(device).allocated

    def mem_get_info(self, device=None):
        card = self._card(device)
        return card.memory_bytes - card.reserved, card.memory_bytes


def _card(sim, device):
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index is not None and not 0 <= index < len(sim.cards):
        raise DeviceError("CUDA error: invalid device ordinal")
    return sim.card if index is None else sim.cards[index]


class Stream:
    __slots__ = ("_queue",)

    def __init__(self, device=None, priority=0, _queue=None):
        self._queue = _queue or Queue(_card(self._sim, device))

    def __eq__(self, other):
        return self._queue is other._queue

    def synchronize(self):
        self._sim.wait([self._queue])

    def wait_stream(self, stream):
        if stream._queue.capture is not None:
            self._queue.capture = stream._queue.capture  # A forked stream joins the capture.
        else:
            self._queue.free_at = max(self._queue.free_at, self._sim.stamp(stream._queue))


class Event:
    __slots__ = ("_at", "_on", "_timing")

    def __init__(self, enable_timing=False, blocking=False, interprocess=False, external=False):
        self._timing, self._at, self._on = enable_timing, None, None

    def record(self, stream=None):
        queue = stream._queue if stream else self._sim.card.current
        if self._on is None:
            self._sim.pause(30e-6)  # The driver creates the event now.
        elif self._on is not queue.card:
            raise RuntimeError("Event device does not match recording stream's device")
        self._on, self._at = queue.card, self._sim.stamp(queue)

    def query(self):
        self._sim.forbid_in_capture()
        self._sim.pause(1e-6)
        self._sim.check()
        return self._at is None or self._at <= self._sim.now

    def synchronize(self):
        if self._at is not None:
            self._sim.wait_until(self._at)

    def elapsed_time(self, end_event):
        if not (self._timing and end_event._timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._at is None or end_event._at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        milliseconds = (end_event._at // GRID - self._at // GRID) * GRID / 1e6
        return struct.unpack("f", struct.pack("f", milliseconds))[0]


class CUDAGraph:
    __slots__ = ("_ready", "invalid", "kernels")

    def __init__(self, keep_graph=False):
        self.kernels, self.invalid, self._ready = [], False, False

    def capture_begin(self, pool=None, capture_error_mode="global"):
        sim = self._sim
        if capture_error_mode not in ("global", "thread_local", "relaxed"):
            raise RuntimeError("Unknown capture error mode")
        if sim.card.current is sim.card.default:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        sim.capture = sim.card.current.capture = self

    def capture_end(self):
        sim = self._sim
        if sim.card.current.capture is not self:
            raise RuntimeError("Capture must end on the same stream it began on.")
        sim.capture = None
        for queue in sim.card.queues:
            queue.capture = None
        if self.invalid:
            raise DeviceError("CUDA error: operation failed due to a previous error during capture")
        self._ready = True
        if not self.kernels:
            warnings.warn("The CUDA Graph is empty.", stacklevel=2)

    def replay(self):
        if not self._ready:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._sim.check()
        self._sim.submit(self._sim.card.current, self.kernels, 8000, "cudaGraphLaunch")

    def reset(self):
        self.kernels, self._ready = [], False


CLASSES = (Stream, Event, CUDAGraph)


def nvtx(sim):
    def range_start(msg):
        sim.ranges.append(msg)
        return len(sim.ranges) - 1

    return {
        "range_push": range_start,
        "range_pop": lambda: sim.ranges.pop(),
        "range_start": range_start,
        "range_end": lambda range_id: sim.ranges.pop(range_id),
    }
