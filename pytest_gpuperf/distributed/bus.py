"""Bus bandwidth, as nccl-tests defines it: a rate that can be held against a link's, whatever the number of ranks."""

_PASSES = {"all_reduce": 2, "all_gather": 1, "reduce_scatter": 1, "all_to_all": 1, "gather": 1, "scatter": 1}
"""How often the part of the array that a rank does not hold must cross its link. Otherwise all of it does, once."""


def factor(kind: str, size: int) -> float:
    return _PASSES[kind] * (size - 1) / size if kind in _PASSES else 1.0
