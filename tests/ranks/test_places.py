"""Which card a rank takes, and how it is reached. Every connection here is to this machine's loopback."""

import socket
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch.distributed as dist

from pytest_gpuperf.devices import host
from pytest_gpuperf.distributed import addresses, links
from pytest_gpuperf.distributed.job import Job
from tests import sim


@pytest.mark.parametrize(
    ("variables", "card"),
    [
        ("RANK=6", 2),
        ("RANK=6 LOCAL_RANK=1", 1),
        ("RANK=6 SLURM_PROCID=6 SLURM_LOCALID=3", 3),
        ("RANK=6 SLURM_PROCID=1 SLURM_LOCALID=0", 2),
        ("SLURM_PROCID=1 SLURM_LOCALID=1", 0),
    ],
)
def test_a_rank_has_its_card_before_collection(project, monkeypatch, variables, card):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    project.tests(f"""
        assert torch.cuda.current_device() == {card}
        def test_k(gpuperf_device): assert gpuperf_device.index == {card}
    """)
    with sim.installed(cards=4):
        project.run().counts(passed=1)


def dialled(monkeypatch, machines, store_hosts):
    """Has two ranks with one host name meet, and returns the addresses that the second connected to."""
    store, mine, found, connect = dist.HashStore(), threading.local(), set(), socket.create_connection
    monkeypatch.setattr(host, "machine", lambda: machines[mine.rank])
    monkeypatch.setattr(socket, "create_connection", lambda to, *rest: found.add(to[0]) or connect(to, *rest))
    monkeypatch.setenv("MASTER_ADDR", "localhost")

    def meet(rank):
        mine.rank = rank
        methods = {name: getattr(store, name) for name in ("add", "set", "get", "check")}
        return links.connect(types.SimpleNamespace(host=store_hosts[rank], **methods), rank, 2, 10)[1 - rank]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(meet, range(2))
    first.steps.send(b"hello")
    assert second.steps.receive() == b"hello"
    return found


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return socket.has_dualstack_ipv6()


BY_IPV6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="only Linux answers at 127.0.0.2")
@pytest.mark.parametrize("theirs", ["127.0.0.2", pytest.param("::1", marks=BY_IPV6)])
def test_a_rank_beside_the_store_is_reached_as_the_store_is(monkeypatch, theirs):
    assert dialled(monkeypatch, "ab", ["localhost", theirs]) == {theirs}


def test_ranks_of_one_machine_stay_on_loopback(monkeypatch):
    assert dialled(monkeypatch, "aa", ["localhost", "127.0.0.2"]) == {"127.0.0.1"}


def test_the_stores_host_is_found_below_its_prefixes():
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    assert addresses.host_of(dist.PrefixStore("a", dist.PrefixStore("b", store))) == "127.0.0.1"
    assert addresses.host_of(dist.PrefixStore("a", dist.HashStore())) is None


def test_cards_of_two_machines_are_two_cards(monkeypatch):
    def card(machine):
        monkeypatch.setattr(host, "machine", lambda: machine)
        return Job("run", "xpu:0", 1, print).board.read(0, "card")

    assert card("a") == card("a") != card("b")
