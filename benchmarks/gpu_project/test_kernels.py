import kernels
import pytest


@pytest.mark.parametrize("rows", kernels.ROWS)
@pytest.mark.parametrize("name", kernels.OPERATORS)
def test_kernel(gpuperf, name, rows):
    gpuperf(kernels.make(name, rows))
