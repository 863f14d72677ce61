"""Making a helper reproduce the test run, in which other tests came first, and saying why if it does not.

The current code first runs the test alone. Whatever that lacks was left by other tests, so both sides are given it.
A flag that the test's own code sets is thus never given to the old side, where it would hide a slowdown.
"""

from collections import Counter

from ..errors import NoRace
from .protocol import THIS_TEST, Conditions, Left

OWN_INPUTS = "make its inputs in the test itself, from a fixed seed or the global generators"


def left_by_others(test_run: Conditions, alone: Conditions) -> Left:
    flags = {name: value for name, value in test_run.flags.items() if alone.flags.get(name) != value}
    names = {name for name, _ in test_run.variables.items() ^ alone.variables.items()}
    variables = {name: test_run.variables.get(name) for name in names}
    return Left(flags, variables, _compiled_first(test_run, alone))


def _compiled_first(test_run: Conditions, alone: Conditions) -> list[str] | None:
    """``torch.compile`` makes a static kernel for the first shape that it meets, and a dynamic one after another."""
    wanted = Counter(function for function, _ in test_run.compiled)
    found = Counter(function for function, _ in alone.compiled)
    shared = wanted.keys() & found.keys()
    for_others = {function for function, test in (*test_run.compiled, *alone.compiled) if test != THIS_TEST}
    if all(wanted[function] == found[function] for function in shared & for_others):
        return None
    tests = (test for function, test in test_run.compiled if function in shared and test != THIS_TEST)
    return list(dict.fromkeys(tests))


def check(test_run: Conditions, found: Conditions, given: Left) -> None:
    """Raise ``NoRace`` unless the current code, given what other tests left, has the test run's conditions."""
    still = left_by_others(test_run, found)
    for name, value in (*still.flags.items(), *still.variables.items()):
        problem = f"{name} is {value or 'unset'} in the test run, and a fresh process does not keep it so"
        raise NoRace(f"{problem}; set it in the test itself")
    have_compiled = {test for _, test in found.compiled}
    for test in given.tests or ():
        if test not in have_compiled:
            problem = f"torch.compile's kernels depend on {test}, which a fresh process could not repeat"
            raise NoRace(f"{problem}; call torch.compiler.reset() at the start of this test")
    for name, digest in found.indices.items():
        if test_run.indices.get(name, digest) != digest:
            problem = f"an input ({name}) has other values in a fresh process"
            raise NoRace(f"{problem}; {OWN_INPUTS}")
