"""Real processes with gloo on loopback. Their clocks are scripted or simulated, so that no verdict can flake."""

import json
import os
import sys
import textwrap
from unittest import mock

import pytest

from tests import forked
from tests.project import PLUGINS, Outcome

PRELUDE = """
import contextlib, torch.distributed as dist
from tests import scripted
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

def meet(name="meet"):
    dist.init_process_group("gloo", f"file://{os.environ['MEET']}/{name}", rank=RANK, world_size=SIZE)

@pytest.fixture(autouse=True)
def clocks():
    with contextlib.nullcontext() if sim.active() else scripted.installed():
        yield

@pytest.fixture(scope="module")
def group():
    meet()
    yield
    dist.destroy_process_group()

def talk(ms=1.0, size=4, **options):
    dist.all_reduce(torch.zeros(size), **options)
    work(ms)

def agree(value):
    dist.all_gather_object(found := [None] * SIZE, value)
    assert found == [value] * SIZE
"""


class Job:
    def __init__(self, project, folders):
        self.project, self._folders = project, folders

    def tests(self, source):
        self.project.tests(PRELUDE + textwrap.dedent(source))
        return self

    def run(self, *args, size=2, torchrun=False, **variables):
        """Returns each rank's outcome. With `torchrun`, this process has the store, as its agent does."""
        folder, ranks = self._folders.mktemp("job"), []
        variables |= {"WORLD_SIZE": str(size), "MEET": str(folder)}
        if torchrun:
            import torch.distributed as dist

            store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            variables |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port)}  # fmt: skip
        for rank in range(size):
            own = ["--gpuperf", f"--gpuperf-json={folder}/{rank}.json", f"--basetemp={folder}/tmp{rank}", "-rA"]
            with mock.patch.dict(os.environ, variables, RANK=str(rank), LOCAL_RANK=str(rank)):
                ranks.append(forked.pytest([*PLUGINS, *own, *args], folder / f"{rank}.log"))
        found = []
        for rank, code in enumerate([process.wait() for process in ranks]):
            lines, run = (folder / f"{rank}.log").read_text().splitlines(), folder / f"{rank}.json"
            found.append(Outcome(pytest.RunResult(code, lines, [], 0), json.loads(run.read_text()) if run.exists() else None))  # fmt: skip
        return found

    def agreed(self, *args, code=0, **options):
        """Returns rank 0's outcome, having checked that it alone wrote, and that all have this exit code."""
        first, *others = self.run(*args, **options)
        assert {each.code for each in (first, *others)} == {code}, "\n".join(each.text for each in (first, *others))
        assert not any(each.run or "= gpuperf =" in each.text for each in others)
        first.others = others
        return first


@pytest.fixture
def job(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    return Job(project, tmp_path_factory)
