"""Moving the heap about between samples.

Where a CPU kernel's output happens to lie, relative to its input, can double its time, and an allocator hands out the
same place call after call. Left alone, that is a bias of the process that no number of samples removes. Shaken, it is
noise within the samples.
"""

import random

import torch

HELD = 32
SMALLEST, LARGEST = 10, 23
"""Powers of two. The buffers are never written to, so they cost address space and next to no memory."""


class Heap:
    def __init__(self) -> None:
        self._random = random.Random()  # Our own, so that the user's seed is not moved.
        self._held: list[torch.UntypedStorage | None] = [None] * HELD

    def shake(self) -> None:
        for index in self._random.sample(range(HELD), self._random.randint(4, HELD // 2)):
            self._held[index] = torch.UntypedStorage(int(2 ** self._random.uniform(SMALLEST, LARGEST)), device="cpu")
