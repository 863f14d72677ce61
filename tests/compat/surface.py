"""The public names of whichever release is imported, one a line."""

import contextlib
import dataclasses
import inspect
import io
import re
import subprocess
import sys

import pytest_gpuperf
from pytest_gpuperf import hookspecs, plugin, tbe
from pytest_gpuperf.cli import main


def _parameters(owner, function):
    """Those that can be given by position are listed with it."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = parameter.kind
        name = parameter.name if kind in (kind.POSITIONAL_OR_KEYWORD, kind.KEYWORD_ONLY) else kind.name.lower()
        yield f"{owner}({name})" if kind >= kind.KEYWORD_ONLY else f"{owner}({place}: {name})"
        if parameter.default is not parameter.empty:
            yield f"{owner}({name} is optional)"


def _python():
    for module in (pytest_gpuperf, tbe):
        for name in module.__all__:
            yield (owner := f"{module.__name__}.{name}")
            if not inspect.isclass(kind := getattr(module, name)) or issubclass(kind, Exception):
                continue
            if not name.endswith("Fixture"):  # Users are handed those, and never make one.
                yield from _parameters(owner, kind)
            if dataclasses.is_dataclass(kind):
                yield from (f"{owner}.{field.name}" for field in dataclasses.fields(kind))
            for member in (each for each in dir(kind) if each[0] != "_" or each in ("__call__", "__enter__")):
                yield f"{owner}.{member}"
                if inspect.isroutine(value := getattr(kind, member)):
                    yield from _parameters(f"{owner}.{member}", value)
    for name in (name for name in vars(hookspecs) if name.startswith("pytest_")):
        yield from (f"hook {name}({argument})" for argument in inspect.signature(getattr(hookspecs, name)).parameters)
    yield from (f"fixture {name}" for name in vars(plugin) if name.startswith("gpuperf"))


def _pytest():
    for flag, pattern in (
        ("--help", r"^  (--gpuperf[\w-]*|gpuperf_\w+)"),
        ("--markers", r"^(@pytest.mark.gpuperf\w*)"),
    ):
        command = [sys.executable, "-m", "pytest", "-p", "pytest_gpuperf.plugin", "--noconftest", flag]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        yield from (f"pytest {name}" for name in re.findall(pattern, text, re.MULTILINE))


def _commands(*words):
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.suppress(SystemExit):
        main([*words, "--help"])
    usage, _, rest = text.getvalue().partition("\n\n")
    yield from (" ".join(["gpuperf", *words, flag]) for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage))
    for command in re.findall(r"^    (\w+)", rest, re.MULTILINE):
        yield from _commands(*words, command)


def names():
    return sorted({*_python(), *_pytest(), *_commands()})
