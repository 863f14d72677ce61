"""The machine: a host cursor, and a first-in first-out queue for each stream. Times are integer nanoseconds."""

import collections
import os
import random
import uuid

import torch

US = 1000
TOP_HZ = 1.98e9
MEMORY_RATE, L2_RATE = 3.0e12, 5.5e12
SHORTEST_KERNEL, KERNEL_GAP, EVENT_COST = 1300, 1200, 1600
LATENCY, SYNC_COST, RECORD_COST, LAUNCH_COST = 3 * US, 4 * US, 2500, 5 * US
GRID = 32
RAMP, IDLE_AFTER, RAMP_SLOWDOWN = 150_000 * US, 1_000_000 * US, 1.28

DeviceError = getattr(torch, "AcceleratorError", RuntimeError)
Kernel = collections.namedtuple("Kernel", "name cycles fixed_ns buffers")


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
        self.l2_bytes, self.memory_bytes = 50 * 2**20, 80 * 2**30
        self.hz = TOP_HZ
        self.throttle_reasons = 0
        self.strangers = 0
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

    def touch(self, buffers):
        """Return the time to move these buffers, and leave them in the cache, least recently used first out."""
        seconds = 0.0
        for key, size in buffers:
            seconds += size / (L2_RATE if self.cache.pop(key, 0) >= size else MEMORY_RATE)
            self.cache[key] = min(size, self.l2_bytes)
            while sum(self.cache.values()) > self.l2_bytes:
                self.cache.popitem(last=False)
        return seconds


class Machine:
    def __init__(self, seed=0, cards=1, noise=0.001, queue_depth=1024, rocm=False, has_nvml=True):
        self.random = random.Random(seed)
        self.cards = [Card(index, "Simulated GPU") for index in range(cards)]
        self.card = self.cards[0]
        self.noise, self.queue_depth, self.rocm, self.has_nvml = noise, queue_depth, rocm, has_nvml
        self.now = 0
        self.launch_blocking = False
        self.sync_debug = 0
        self.fault_at = None
        self.capture = None
        self.rng_stuck, self.stuck_pool = False, None
        self.launch_api = "cudaLaunchKernel"
        """None stands for a launch through the driver, of which a trace has no host record."""
        self.capture_leftovers = ()
        """What a failed capture leaves broken: "rng", or "allocator" for one that cannot be told to stop capturing."""
        self.nvml_unsupported = set()
        self.trace = None
        self.lose_records = None
        self.ranges = []
        self.log = []
        """(name, NVTX ranges open at its launch) for each kernel that ran."""

    # What tests call to stand for a user's function.

    def kernel(self, us=0.0, *, name="kernel", reads=(), host_us=5, on_clock=True):
        """Launch a kernel that takes `us` at the top clock, or as long as `reads`, (key, bytes) pairs, take to move."""
        cycles = us * 1e-6 * TOP_HZ
        self.launch(Kernel(name, cycles if on_clock else 0, 0 if on_clock else us * US, tuple(reads)), host_us * US)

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
        self.now += round(host_ns)
        self.make_room(queue)
        spans = [self._run(queue, kernel) for kernel in kernels]
        queue.pending.append(queue.free_at)
        if self.trace is not None:
            self.trace.launched(api_name, began, self.now, spans)
        if self.launch_blocking:
            self.wait([queue])

    def make_room(self, queue):
        while queue.pending and (queue.pending[0] <= self.now or len(queue.pending) >= self.queue_depth):
            self.now = max(self.now, queue.pending.popleft())

    def _run(self, queue, kernel):
        card = queue.card
        card.has_context = True
        start = max(self.now + LATENCY, queue.free_at + KERNEL_GAP)
        seconds = max(kernel.cycles / card.clock_at(start), card.touch(kernel.buffers), kernel.fixed_ns / 1e9)
        seconds *= self.random.gauss(1, self.noise) * (self.random.uniform(1, 2) if card.strangers else 1)
        queue.free_at = start + max(SHORTEST_KERNEL, round(seconds * 1e9))
        card.busy_until = max(card.busy_until, queue.free_at)
        self.log.append((kernel.name, tuple(self.ranges)))
        return kernel.name, start, queue.free_at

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
