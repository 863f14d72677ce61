"""Connecting every rank to every other. torch's store only carries the addresses."""

import json
import secrets
import selectors
import socket
import struct
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from .. import clock
from ..errors import GpuperfError
from ..store.codec import to_json
from . import addresses

_GREETING = struct.Struct("!32sIB")
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
"""A machine that loses power closes nothing, and is given up after 30 s."""


class Absent(GpuperfError):
    """A rank that should have come has not."""


class Channel:
    """JSON messages, in order. Whoever reads one finds out if the other end has died."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in filter(vars(socket).__contains__, _KEEPALIVE):
            connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        self.connection: Any = Connection(connected.detach())
        self._selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self._selector.register(self.connection, selectors.EVENT_READ)

    def send(self, message: bytes) -> None:
        try:
            self.connection.send_bytes(message)
        except OSError:
            return

    def is_ready(self, timeout_s: float) -> bool:
        return bool(self._selector.select(timeout_s))

    def receive(self) -> bytes | None:
        try:
            return bytes(self.connection.recv_bytes())
        except (EOFError, OSError):
            return None


class Link(NamedTuple):
    news: Channel
    """Read by a thread, since the main one may be blocked in a collective."""
    steps: Channel
    """Read by the main thread between samples, so that nothing wakes during one."""


def encoded(message: object) -> bytes:
    return json.dumps(message, default=to_json).encode()


def connect(store: Any, rank: int, size: int, timeout_s: float) -> dict[int, Link]:
    deadline = clock.real_now() + timeout_s
    # torchrun's store outlives a pytest run, and a script may start several.
    meeting = f"pytest-gpuperf/{store.add(f'pytest-gpuperf/runs/{rank}', 1)}"

    def gather(topic: str, value: object) -> list[Any]:
        keys = [f"{meeting}/{topic}/{each}" for each in range(size)]
        store.set(keys[rank], json.dumps(value))
        while not store.check(keys):
            missing = [at for at in range(size) if not store.check([keys[at]])] if clock.real_now() > deadline else []
            if missing:
                raise Absent(f"rank {missing[0]} did not show up as a pytest run with --gpuperf in {timeout_s:g} s")
            clock.real_sleep(0.005)
        return [json.loads(store.get(key)) for key in keys]

    is_local = len(set(gather("network", addresses.network()))) == 1
    secret = secrets.token_hex(16)
    found: dict[tuple[int, int], Channel] = {}
    try:
        store_host = addresses.host_of(store)
        own = addresses.Place(addresses.LOOPBACK, "") if is_local else addresses.own(store_host)
        with addresses.listen(is_local=is_local, backlog=2 * size) as server:
            listening = gather("address", [own, server.getsockname()[1], secret])
            for other, (place, port, theirs) in enumerate(listening[:rank]):
                address = addresses.towards(addresses.Place(*place), store_host), port
                for kind in range(2):
                    connected = socket.create_connection(address, timeout_s)
                    connected.sendall(_GREETING.pack(theirs.encode(), rank, kind))
                    found[other, kind] = Channel(connected)
            while len(found) < 2 * (size - 1):
                server.settimeout(max(deadline - clock.real_now(), 5.0))
                found |= _admitted(server.accept()[0], secret)
    except OSError as error:
        raise Absent(f"rank {rank} could not connect to the other ranks: {error}") from None
    return {other: Link(found[other, 0], found[other, 1]) for other in range(size) if other != rank}


def _admitted(connected: socket.socket, secret: str) -> dict[tuple[int, int], Channel]:
    with connected:
        connected.settimeout(5.0)
        try:
            theirs, other, kind = _GREETING.unpack(connected.recv(_GREETING.size))
        except (OSError, struct.error):
            return {}
        return {(other, kind): Channel(connected)} if secrets.compare_digest(theirs, secret.encode()) else {}
