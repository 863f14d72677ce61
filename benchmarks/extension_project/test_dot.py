import os
import time

import _dot
import pytest


@pytest.mark.parametrize("length", [10**4, 10**5, 10**6])
def test_dot(gpuperf, length):
    with open(os.environ["STARTS"], "a") as log:
        print(time.time(), os.getpid(), file=log)
    gpuperf(_dot.dot, length)
