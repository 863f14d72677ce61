import kernels
import pytest


@pytest.mark.parametrize("rows", kernels.ROWS)
@pytest.mark.parametrize("name", kernels.OPERATORS)
def test_kernel(gpuperf, name, rows):
    gpuperf(kernels.make(name, rows))


@pytest.mark.parametrize("settings", [{"l2": "clean"}, {"method": "graph"}], ids=["clean", "graph"])
def test_other_ways(gpuperf, settings):
    gpuperf.measure(kernels.make("sum", 4096), **settings)
