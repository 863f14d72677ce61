import os
import re
import sys
import tempfile
from importlib import import_module

import pytest

OUTSIDE = r"(GPUPERF|PYTORCH_TUNABLEOP|FBGEMM|PYTEST_XDIST|GIT|GITHUB|CI|BUILDKITE|CHANGE)_.*|CI|BUILD_NUMBER|PYTEST_ADDOPTS|(FORCE|PY)_COLORS?"
"""Variables that would make an inner run differ between a desk and CI."""
collect_ignore = ["target"]  # `make test-target` names it.


@pytest.fixture
def scripted():
    from tests import scripted

    with scripted.installed() as time:
        yield time


@pytest.fixture
def gpu():
    """A simulated CUDA machine."""
    from tests import sim

    with sim.installed() as machine:
        yield machine


@pytest.fixture
def dynamo():
    """Forgets what a test has compiled."""
    import torch._dynamo

    yield
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()


def _simulated_only():
    from tests import sim

    return "cuda" if sim.active() else None


@pytest.fixture(scope="session")
def warm():
    """Makes pytest runs cheap, in this process and in forked ones."""
    import torch

    from tests import forked

    os.environ["OMP_NUM_THREADS"] = "1"  # Several threads in each of several processes only spin against each other.
    torch.set_num_threads(1)
    forked.start_server()
    import_module("tests.preloaded")


@pytest.fixture
def project(warm, pytester, monkeypatch, tmp_path_factory, request):
    """An empty project that pytest can be run in."""
    from tests import forked
    from tests.project import CHECKOUT, Project

    for name in list(os.environ):
        if re.fullmatch(OUTSIDE, name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Tests rewrite a file within the resolution of its timestamp.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("COLUMNS", "200")
    scratch = tmp_path_factory.mktemp("tmp")  # Keeps this project's locks and exports apart from other tests'.
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("XDG_CACHE_HOME", str(request.getfixturevalue("tmp_path") / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    if "real" not in getattr(getattr(request.node, "callspec", None), "params", {}).values():
        monkeypatch.setattr("pytest_gpuperf.devices.choice._accelerator", _simulated_only)
        monkeypatch.setattr("pytest_gpuperf.lab.process.spawn", forked.spawn)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    # pytester unloads whatever an inner run imported, which torch does not survive. Unload only the project's own.
    def unload(_snapshot):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path_factory.getbasetemp())):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", unload)
    return Project(pytester)


@pytest.fixture
def cli(capsys):
    """Runs the `gpuperf` command, checks its exit code, and returns what it printed."""
    from pytest_gpuperf.cli import main

    def run(*args, code=0):
        capsys.readouterr()
        returned = main([str(arg) for arg in args])
        text = "".join(capsys.readouterr())
        assert returned == code, text
        return text

    return run
