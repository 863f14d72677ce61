"""Each does the same thing ten times. An edit to nine is a gain of 10% that leaves the result alone."""

import torch.nn.functional as F

REPEATS = 10


def repeated(function, *given):
    for _ in range(REPEATS):
        result = function(*given)
    return result


def rms_norm(x, w):
    return x * (x * x).mean(-1, True).rsqrt() * w


def swiglu(a, b):
    return F.silu(a) * b


def in_python(values):
    return sum(each * each for each in values)
