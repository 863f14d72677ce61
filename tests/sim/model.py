"""The machine: a host cursor, and a first-in first-out queue for each stream. Times are integer nanoseconds.

The constants are set so that it reads what an H200 did; `tests/gpu/test_likeness.py` holds it to those readings.
"""

import collections
import os
import random
import uuid

import torch

US = 1000
TOP_HZ = 1.98e9
MEMORY_RATE, L2_RATE, WRITE_BACK_RATE = 3.95e12, 7e12, 8e12
KERNEL_START, KERNEL_GAP, GRAPH_GAP, EVENT_COST = 650, 1000, 300, 1250
LATENCY, SYNC_COST, RECORD_COST, LAUNCH_COST = 3 * US, 4 * US, 2500, 5 * US
TIME_SLICE = 2100 * US
AFTER_A_TRACE = 1.33
GRID = 32
RAMP, IDLE_AFTER, RAMP_SLOWDOWN = 150_000 * US, 1_000_000 * US, 1.28

DeviceError = getattr(torch, "AcceleratorError", RuntimeError)
Kernel = collections.namedtuple("Kernel", "name cycles fixed_ns buffers written shape", defaults=((), None))


class Queue:
    def __init__(self, card):
        self.card = card
        self.free_at = 0
        self.pending = collections.deque()
        self.capture = None
        card.queues.append(self)


class Card:
    def __init__(self, index, simulated_name):
        self.index, self.name = index, simulated_name
        self.uuid = uuid.uuid5(uuid.NAMESPACE_OID, f"{os.environ.get('SIM_MACHINE', os.getpid())}-{index}")
        self.l2_bytes, self.memory_bytes = 60 * 2**20, 140 * 2**30
        self.multiprocessors = 132
        self.hz = TOP_HZ
        self.throttle_reasons = 0
        self.hot_until = 0
        self.strangers = 0
        """Other processes that NVML lists."""
        self.shared_until = 0
        """Another process is computing until then, whether or not it is listed."""
        self.compute_mode, self.has_mps = 0, False
        self.has_context = False
        self.allocated = self.peak = self.reserved = 0
        self.queues = []
        self.default = self.current = Queue(self)
        self.cache = collections.OrderedDict()
        self.busy_since = self.busy_until = -2 * IDLE_AFTER

    def clock_at(self, time):
        """Clocks fall while the card is idle, and take a while to come back."""
        if time - self.busy_until > IDLE_AFTER:
            self.busy_since = time
        return self.hz / RAMP_SLOWDOWN if time - self.busy_since < RAMP else self.hz

    def touch(self, buffers, written):
        """Return the time to move these buffers, and leave them in the cache. What was written must be written back."""
        seconds = 0.0
        for key, size in buffers:
            held, dirty = self.cache.pop(key, (0, False))
            seconds += size / (L2_RATE if held >= size else MEMORY_RATE)
            self.cache[key] = (min(size, self.l2_bytes), (dirty and held >= size) or key in written)
            while (excess := sum(held for held, _ in self.cache.values()) - self.l2_bytes) > 0:
                oldest, (held, dirty) = next(iter(self.cache.items()))
                seconds += min(held, excess) * dirty / WRITE_BACK_RATE
                self.cache[oldest] = (held - excess, dirty)
                if held <= excess:
                    del self.cache[oldest]
        return seconds


class Bias:
    """How one process differs from the next. All of it is bounded, so that a test can stay clear of it."""

    def __init__(self, seed, earlier_contexts=0):
        self.random, self._earlier = random.Random(seed), earlier_contexts
        self.gap_ns = self.random.choice((-60, 60)) + self.random.uniform(-25, 25)
        self._layouts = collections.defaultdict(lambda: 1 + self.random.triangular(-0.012, 0.012))

    def span(self, name, ns):
        """Where a kernel's tensors lie costs a share of its time, and each older context on the card a fixed time."""
        if name == "spin_kernel":
            return ns
        penalty = min(random.Random(name).expovariate(1 / 110), 430) * self._earlier
        return ns * self._layouts[name] * self.random.gauss(1, 0.004) + penalty + self.random.triangular(-250, 250)


class Machine:
    def __init__(self, seed=0, cards=1, noise=0.001, queue_depth=1024, rocm=False, has_nvml=True, bias=None):
        self.random = random.Random(seed)
        self.cards = [Card(index, "Simulated GPU") for index in range(cards)]
        self.card = self.cards[0]
        self.noise, self.queue_depth, self.rocm, self.has_nvml = noise, queue_depth, rocm, has_nvml
        self.bias = bias
        self.now = 0
        self.launch_blocking = False
        self.sync_debug = 0
        self.fault_at = None
        self.capture = None
        self.launch_api = "cudaLaunchKernel"
        """None stands for a launch through the driver, of which a trace has no host record."""
        self.nvml_unsupported = set()
        self.pluggable_allocator = False
        self.trace, self.was_traced = None, False
        self.has_kineto, self.teardowns = False, 0
        self.lose_records = None
        self.ranges = []
        self.log = []
        """(name, NVTX ranges open at its launch) for each kernel that ran."""

    # What tests call to stand for a user's function.

    def kernel(self, us=0.0, *, name="kernel", reads=(), host_us=5, on_clock=True, **shape):
        """Launch a kernel that takes `us` at the top clock, or as long as `reads`, (key, bytes) pairs, take to move.

        `shape` is what a trace shows of it: `grid`, `block` and `registers`.
        """
        cycles = us * 1e-6 * TOP_HZ
        self.launch(
            Kernel(name, cycles if on_clock else 0, 0 if on_clock else us * US, tuple(reads), (), shape), host_us * US
        )

    def item(self):
        """A blocking copy to the host."""
        if self.sync_debug == 2:
            raise RuntimeError("called a synchronizing CUDA operation")
        self.wait([self.card.current])

    def illegal_access(self):
        """Launch a kernel whose error surfaces only once the host has waited for it, and then for ever."""
        self.kernel(200, name="faulty")
        self.fault_at = self.card.current.free_at

    def pause(self, seconds):
        self.now += round(seconds * 1e9)

    # What the fake API calls.

    def read_clock(self):
        self.now += 40
        return self.now / 1e9

    def check(self):
        if self.fault_at is not None and self.now >= self.fault_at:
            raise DeviceError("CUDA error: an illegal memory access was encountered")

    def forbid_in_capture(self):
        if self.capture is not None:
            self.capture.invalid = True
            raise DeviceError("CUDA error: operation not permitted when stream is capturing")

    def launch(self, kernel, host_ns=LAUNCH_COST, card=None):
        queue = (card or self.card).current
        self.check()
        if queue.capture is not None:
            self.now += round(host_ns)
            queue.capture.kernels.append(kernel)
        else:
            self.submit(queue, [kernel], host_ns, self.launch_api)

    def submit(self, queue, kernels, host_ns, api_name):
        began = self.now
        self.now += round(host_ns * (AFTER_A_TRACE if self.was_traced else 1))
        self.make_room(queue)
        gap = GRAPH_GAP if api_name == "cudaGraphLaunch" else KERNEL_GAP + round(self.bias.gap_ns if self.bias else 0)
        spans = [self._run(queue, kernel, gap) for kernel in kernels]
        queue.pending.append(queue.free_at)
        if self.trace is not None:
            self.trace.launched(api_name, began, self.now, spans)
        if self.launch_blocking:
            self.wait([queue])

    def make_room(self, queue):
        while queue.pending and (queue.pending[0] <= self.now or len(queue.pending) >= self.queue_depth):
            self.now = max(self.now, queue.pending.popleft())

    def _run(self, queue, kernel, gap):
        card = queue.card
        card.has_context = True
        start = max(self.now + LATENCY, queue.free_at + gap)
        moved = card.touch(kernel.buffers, kernel.written)
        ns = max(kernel.cycles / card.clock_at(start) * 1e9, moved * 1e9, kernel.fixed_ns)
        ns = KERNEL_START + ns * self.random.gauss(1, self.noise)
        ns = self.bias.span(kernel.name, ns) if self.bias else ns
        if start < card.shared_until:
            turns = ns // TIME_SLICE
            if kernel.name != "spin_kernel":
                ns = ns * self.random.uniform(1.02, 1.1) + turns * TIME_SLICE
            elif turns:  # Its cycles go on being counted while the other process has the card.
                ns += self.random.uniform(700, 3600) * US
        queue.free_at = start + round(ns)
        card.busy_until = max(card.busy_until, queue.free_at)
        self.log.append((kernel.name, tuple(self.ranges)))
        return kernel, start, queue.free_at

    def stamp(self, queue):
        """Queue an event, and return when it will happen."""
        self.check()
        self.now += RECORD_COST
        self.make_room(queue)
        queue.free_at = max(self.now + LATENCY, queue.free_at + EVENT_COST)
        queue.pending.append(queue.free_at)
        return queue.free_at

    def wait(self, queues):
        self.wait_until(max(queue.free_at for queue in queues))

    def wait_until(self, time):
        self.forbid_in_capture()
        self.now = max(self.now, time) + SYNC_COST
        self.check()

    def allocate(self, card, size):
        if card.allocated + size > card.memory_bytes:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size / 2**30:.2f} GiB")
        card.allocated += size
        card.peak, card.reserved = max(card.peak, card.allocated), max(card.reserved, card.allocated)
