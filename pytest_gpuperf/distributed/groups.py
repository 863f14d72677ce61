"""What is needed of the user's process groups. Nothing here sends anything through one that is still in use."""

import contextlib
import itertools
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_UNUSED_TAG = 0x6770_7566


def default() -> Any:
    return dist.group.WORLD if dist.is_available() and dist.is_initialized() else None


def is_distributed() -> bool:
    return default() is not None and dist.get_world_size() > 1


def meeting_place() -> tuple[Any, int, int]:
    """The default group's store, this rank and the world size."""
    return dist.distributed_c10d._get_default_store(), dist.get_rank(), dist.get_world_size()


def has_torchruns_store() -> bool:
    """It is there before any group is."""
    return os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and int(os.environ.get("WORLD_SIZE", "1")) > 1


def torchruns_meeting_place(timeout_s: float) -> tuple[Any, int, int]:
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    store = torch._C._distributed_c10d.TCPStore(*address, is_master=False, timeout=timedelta(seconds=timeout_s))
    return store, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def ranks_of(group: Any) -> list[int]:
    """A group that was made outside torch's registry is taken to be the whole world."""
    return list(dist.distributed_c10d._world.pg_group_ranks.get(group, range(dist.get_world_size())))


def backend_of(group: Any, device: torch.device) -> str:
    """A group may have one for each kind of device."""
    with contextlib.suppress(RuntimeError):
        return str(group._get_backend(device).name())
    return str(group.name())


def _all() -> list[Any]:
    return list(dist.distributed_c10d._world.pg_map) if default() else []


def counts() -> dict[str, tuple[list[int], int]]:
    """Each group's ranks, and how many operations this rank has begun in it."""
    found = {}
    for group in _all():
        with contextlib.suppress(RuntimeError, ValueError):  # Not every back end counts, and it may just have gone.
            found[group.group_name] = ranks_of(group), group._get_sequence_number_for_group()
    return found


def close_all() -> None:
    """Release whoever waits in a collective, on this rank and on the others. The groups are then unusable."""
    backends = []
    for group, kind in itertools.product(_all(), ("cpu", "cuda")):
        with contextlib.suppress(RuntimeError):
            backends.append(group._get_backend(torch.device(kind)))
    for backend in (each for each in backends if each.name() == "gloo"):
        with contextlib.suppress(RuntimeError):  # It cannot be aborted, but one timeout closes all of its connections.
            backend.recv_anysource([torch.zeros(1, device="cpu")], _UNUSED_TAG).wait(timedelta(milliseconds=1))
    others = [each for each in backends if each.name() != "gloo"]
    with contextlib.suppress(RuntimeError, AttributeError), contextlib.ExitStack() as stack:
        nccl = next((each for each in others if hasattr(each, "_group_start")), None)
        if nccl:
            nccl._group_start()  # Communicators that are aborted one by one can wait for each other.
            stack.callback(nccl._group_end)
        for backend in others:
            backend.abort()


def waits_on_device() -> bool:
    """Whether a collective can block any line that waits for the device, and not just torch's own."""
    return any(group.name() != "gloo" for group in _all())
