"""Each test here runs on the simulated device, and on a real card when `make gpu-check` sets REAL_GPU=1."""

import os

import pytest

from tests import sim


@pytest.fixture(params=["simulated", "real"] if os.environ.get("REAL_GPU") else ["simulated"])
def backend(request):
    if request.param == "real":
        yield "real"
    else:
        with sim.installed():
            yield "simulated"
