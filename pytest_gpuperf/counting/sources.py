"""Whose code a function is, and how one of the project's lines is written down."""

import _ctypes
import ctypes
import enum
import functools
import linecache
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import torch

from .. import secrets
from ..provenance import loaded
from ..work import GRAPH

MAX_CODE = 100
OTHER_THREADS = "other threads or processes"
ARRAY_LIBRARIES = ("numpy", "scipy", "cupy", "jax", "jaxlib", "numba", "cv2", "ctypes")
"""Much of their work is done by objects whose calls no profiler hears of."""
_TORCH = os.path.dirname(torch.__file__) + os.sep
_THREADING = ("threading", "concurrent", "queue", "multiprocessing", "subprocess", "selectors")
_SET_UP_BY_THE_RUN = ("warnings", "importlib", "_pytest", "pluggy", "tqdm", "linecache")
_COMMENT = re.compile(r"""\s+#[^'"]*$""")
_LONG_WORD = re.compile(r"""(['"])[^\s'"]{16,}\1""")
"""It could be a key or an address."""


class Kind(enum.IntEnum):
    OTHER = enum.auto()
    QUIET = enum.auto()
    """Its Python is not the call's work: it is ours, or depends on how pytest was started."""
    UNSEEN = enum.auto()
    PRINT = enum.auto()
    LAUNCH = enum.auto()
    IGNORED = enum.auto()
    """Nothing under it is the call's work: an autotuner's trials, or log handlers that pytest's options choose."""
    COMPILE_WRAPPER = enum.auto()
    COMPILER = enum.auto()
    REWRITTEN = enum.auto()
    """What Dynamo runs in place of a function."""
    GRAPH = enum.auto()
    GENERATED = enum.auto()
    """A graph as Inductor has written it."""


class Function(NamedTuple):
    code: CodeType
    kind: Kind
    is_own: bool
    unseen: tuple[str, ...] = ()
    runs_graph: bool = False
    resumes: bool = False
    """It goes on from a graph break."""


class Sources:
    def __init__(self, root: Path, rootdir: Path, original: Callable[[str], str] = str) -> None:
        """The project's files lie under ``root``, or have an ``original`` there. They are named from ``rootdir``."""
        self._original = original
        self._root = root.resolve()
        self._rootdir = rootdir.resolve()
        self.name_of = functools.cache(self._name_of)
        self._functions: dict[int, Function] = {}

    def _name_of(self, path: str) -> str | None:
        """None unless the file is the project's."""
        name = os.path.isfile(path) and loaded.in_project(self._original(path), self._root)
        if not name:
            return None
        linecache.checkcache(path)
        return Path(os.path.relpath(self._root / name, self._rootdir)).as_posix()

    def function(self, frame: FrameType) -> Function:
        code = frame.f_code
        if id(code) not in self._functions:  # Code objects of different files can be equal.
            self._functions[id(code)] = self._described(frame)
        return self._functions[id(code)]

    def _described(self, frame: FrameType) -> Function:
        code = frame.f_code
        if "empty_strided_cpu" in frame.f_globals and "extern_kernels" in frame.f_globals:
            return Function(code, Kind.GENERATED, False)
        is_own = self.name_of(code.co_filename) is not None
        runs_graph = any(name.startswith("__compiled_fn") for name in code.co_names)
        resumes = code.co_name.startswith("torch_dynamo_resume_in")
        if runs_graph or any(name.startswith("__resume_at") for name in code.co_names):
            return Function(code, Kind.REWRITTEN, is_own, (), runs_graph, resumes)
        if is_own:
            return Function(code, Kind.OTHER, True, _libraries_named(frame), resumes=resumes)
        module = str(frame.f_globals.get("__name__"))
        kind, unseen = _foreign(code, module.partition(".")[0])
        return Function(code, kind, False, (unseen,) if unseen else (), resumes=resumes)


def _foreign(code: CodeType, package: str) -> tuple[Kind, str]:
    if code.co_filename.startswith(_TORCH):
        return _of_torch(code, Path(code.co_filename.removeprefix(_TORCH)).as_posix())
    if code.co_filename.startswith("<eval_with_key>"):
        return Kind.GRAPH, ""
    if package == "logging":
        return Kind.IGNORED, ""
    if package in _SET_UP_BY_THE_RUN or code.co_filename.startswith(f"{loaded.OWN_FOLDER}{os.sep}"):
        return Kind.QUIET, ""
    if package in _THREADING:
        starts_work = code.co_name in ("start", "submit", "put", "join", "get", "result", "wait", "run")
        return Kind.UNSEEN, OTHER_THREADS if starts_work else ""
    if package in ARRAY_LIBRARIES:
        return Kind.UNSEEN, package
    if package == "triton" and code.co_name == "run" and "grid" in code.co_varnames:
        return Kind.LAUNCH, ""
    return Kind.IGNORED if package == "triton" and code.co_name == "_bench" else Kind.OTHER, ""


def _of_torch(code: CodeType, path: str) -> tuple[Kind, str]:
    name = code.co_name
    if path in ("_library/simple_registry.py", "_ops.py"):  # These look each operator up, because we are watching.
        return Kind.QUIET, ""
    if (path, name) in (("_tensor_str.py", "_str"), ("_tensor.py", "__repr__")):
        return Kind.PRINT, ""
    if (path, name) == ("cuda/graphs.py", "replay"):
        return Kind.UNSEEN, GRAPH
    if (path, name) == ("_inductor/runtime/triton_heuristics.py", "run"):
        return Kind.LAUNCH, ""
    if path == "_dynamo/eval_frame.py" and "callback" in code.co_freevars:
        return Kind.COMPILE_WRAPPER, ""
    if path.startswith(("_inductor/", "_functorch/_aot_autograd/", "_functorch/aot_autograd.py")):
        return Kind.GRAPH, ""
    return Kind.COMPILER if path.startswith(("_dynamo/", "_compile.py")) else Kind.OTHER, ""


def _libraries_named(frame: FrameType) -> tuple[str, ...]:
    named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
    return tuple(sorted({_package_of(each) for each in named}.intersection(ARRAY_LIBRARIES)))


def _package_of(value: object) -> str:
    kind = type(value)  # Asking the value itself would wake a lazy one.
    if issubclass(kind, (ctypes.CDLL, _ctypes.CFuncPtr)):
        return "ctypes"
    name = vars(value).get("__name__") if kind is ModuleType else kind.__module__
    return str(name).partition(".")[0]


def extension(function: Any) -> str:
    """The package of a built-in function, unless it is Python's or torch's."""
    module = getattr(function, "__module__", None)
    if module is None:  # A method, of the first class that has it.
        owner = getattr(function, "__self__", None)
        kinds = (owner if issubclass(type(owner), type) else type(owner)).__mro__  # type: ignore[union-attr]
        module = next((kind for kind in kinds if function.__name__ in vars(kind)), object).__module__
    package = str(module).partition(".")[0]
    return "" if package in sys.stdlib_module_names or package in ("torch", "optree", "triton") else package


def code_at(path: str, number: int) -> str:
    text = secrets.in_code(_COMMENT.sub("", linecache.getline(path, number).strip()))
    text = " ".join(_LONG_WORD.sub(r"\1...\1", text).split())
    return text if len(text) <= MAX_CODE else text[: MAX_CODE - 3] + "..."


def function_name(code: CodeType) -> str:
    name: str = getattr(code, "co_qualname", code.co_name)
    return re.sub(r"torch_dynamo_resume_in_(\w+)_at_\d+", r"\1", name.replace(".<locals>", ""))
