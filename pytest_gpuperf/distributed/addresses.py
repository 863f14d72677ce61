"""Where ranks listen, and by which address each reaches another."""

import contextlib
import ipaddress
import os
import socket
from typing import Any, NamedTuple

from ..devices import host

LOOPBACK = "127.0.0.1"


class Place(NamedTuple):
    address: str | None
    """None if it has only one that other machines cannot use."""
    name: str


def network() -> str:
    """Equal for processes that share a loopback interface. Containers can have one host name, and share none."""
    with contextlib.suppress(OSError):
        return f"{host.machine()} {os.readlink('/proc/self/ns/net')}"
    return host.machine()


def host_of(store: Any) -> str | None:
    """This rank's name for the store's machine, which is known to lead there. A store in a file has none."""
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return getattr(store, "host", None)


def own(store_host: str | None) -> Place:
    """With the address of the interface that leads to the store, or with none to the job's first machine."""
    name = socket.gethostname()
    goals = [store_host] if store_host else [os.environ.get("MASTER_ADDR") or name, name]
    routes = (route for goal in goals for route in socket.getaddrinfo(goal, 9, type=socket.SOCK_DGRAM))
    for family, kind, _, _, address in routes:
        with contextlib.suppress(OSError), socket.socket(family, kind) as unused:  # There may be no route in a family.
            unused.connect(address)  # A datagram socket only chooses its route, and sends nothing.
            found = ipaddress.ip_address(unused.getsockname()[0])
            if not (found.is_loopback or found.is_link_local):
                return Place(str(found), name)
    return Place(None, name)


def towards(theirs: Place, store_host: str | None) -> str:
    """A rank that reaches the store by loopback is on the store's machine."""
    return theirs.address or store_host or theirs.name


def listen(*, is_local: bool, backlog: int) -> socket.socket:
    """Other machines may come by either family."""
    if is_local or not socket.has_dualstack_ipv6():
        return socket.create_server((LOOPBACK if is_local else "", 0), backlog=backlog)
    return socket.create_server(("", 0), family=socket.AF_INET6, backlog=backlog, dualstack_ipv6=True)
