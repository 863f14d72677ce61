"""Compiling the stand-in, once for each target and build of torch."""

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
from filelock import FileLock

from ...errors import GpuperfError
from . import stubs
from .cards import CARDS

DRIVER = "libcuda.so.1"
NVML = "libnvidia-ml.so.1"
BY_BARE_NAME = ("libcublas.so", "libcudart.so")
"""Code that opens one of these, as Triton does, is led to the stand-in."""
CUDA_MAJORS = (12, 13)
_HERE = Path(__file__).parent
_FLAG = "--gpuperf-target"


def folder_for(target: str) -> Path:
    """It holds ``DRIVER``, ``NVML`` and those ``BY_BARE_NAME``."""
    if sys.platform != "linux":
        raise GpuperfError(f"{_FLAG} needs Linux; run it in a container or WSL, or use --gpuperf-count here")
    torch = _package("torch")
    if torch is None or not (torch / "lib/libtorch_cuda.so").exists():
        advice = "install one with `pip install --force-reinstall torch` from PyPI, which needs no card or driver"
        raise GpuperfError(f"{_FLAG} needs a CUDA build of torch, and this is another; {advice}")
    made_from = [torch / "version.py", _HERE / "stubs.py", _HERE / "build.py", *sorted(_HERE.glob("native/*.[ch]"))]
    digest = hashlib.sha256(repr(CARDS[target]).encode() + b"".join(map(Path.read_bytes, made_from))).hexdigest()
    folder = platformdirs.user_cache_path("gpuperf") / "targets" / f"{target}-{digest[:16]}"
    try:
        if not folder.exists():
            _build_once(folder, target, torch)
    except OSError as error:
        raise GpuperfError(f"{_FLAG} cannot build in {folder.parent}: {error}; set XDG_CACHE_HOME") from None
    return folder


def _package(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _build_once(folder: Path, target: str, torch: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if not folder.exists():
            (made := Path(scratch, "made")).mkdir()
            _build(made, target, torch)
            made.rename(folder)


def _build(folder: Path, target: str, torch: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    if not (shutil.which(compiler[0]) and shutil.which("nm")):
        raise GpuperfError(f"{_FLAG} needs a C compiler and binutils, as Triton does; try `apt-get install gcc`")
    libraries = _nvidias_libraries(torch)
    major = next((int(found[1]) for each in libraries if (found := re.search(r"libcudart\S*\.so\.(\d+)", each))), 0)
    if major not in CUDA_MAJORS:
        raise GpuperfError(f"{_FLAG} needs a build of torch for CUDA 12 or 13; install one from PyPI")
    (folder / "stubs.c").write_text(stubs.source(_symbols(torch, libraries)))
    facts = {**CARDS[target]._asdict(), "name": f'"{CARDS[target].name}"', "cuda_major": major}
    command = [*compiler, "-shared", "-fPIC", "-w", *(f"-D{name.upper()}={value}" for name, value in facts.items())]
    sources = [str(each) for each in sorted(_HERE.glob("native/*.c")) if each.stem != "nvml"]
    linking = ["-Wl,-Bsymbolic", "-pthread", "-ldl"]
    _run(*command, *sources, str(folder / "stubs.c"), f"-Wl,-soname,{DRIVER}", *linking, "-o", str(folder / DRIVER))
    _run(*command, str(_HERE / "native/nvml.c"), f"-Wl,-soname,{NVML}", "-o", str(folder / NVML))
    for name in BY_BARE_NAME:
        only_a_link = ["-Wl,--no-as-needed", str(folder / DRIVER)]
        _run(*compiler, "-shared", *only_a_link, f"-Wl,-soname,{name}", "-o", str(folder / name))
    (folder / "libcuda.so").symlink_to(DRIVER)  # Triton links its launchers with it.


def _nvidias_libraries(torch: Path) -> list[str]:
    needed = _run("ldd", *map(str, torch.glob("lib/libtorch_cuda*.so")))
    return sorted(set(re.findall(r"lib(?:cu(?!da\.)|nccl)\S+ => (/.+) \(0x", needed)))


def _symbols(torch: Path, libraries: list[str]) -> list[str]:
    """There may be no driver, so its functions are known from what torch calls and from Triton's copy of its header."""
    listed = _run("nm", "-D", "--defined-only", *libraries) + _run("nm", "-D", "-u", *map(str, torch.glob("lib/*.so")))
    triton = _package("triton")
    headers = [
        *(triton.glob("backends/nvidia/include/cuda.h") if triton else ()),
        *torch.glob("include/c10/cuda/driver_api.h"),
    ]
    of_driver = [name for each in headers for name in re.findall(r"\bcu[A-Z]\w+", each.read_text(errors="replace"))]
    return [*re.findall(r" [TU] (\w+)", listed), *of_driver]


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise GpuperfError(f"{_FLAG} could not be built, since {command[0]} failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout
