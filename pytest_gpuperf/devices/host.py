"""Facts about the host, its processor, and its cores."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import subprocess
import sys
import threading
from pathlib import Path

import psutil

_OMP_PAUSE_SOFT = 1


def machine() -> str:
    """Tells machines apart, as host names do not: two can have one name, and a machine's containers several."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return platform.node()


def processor_name() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if name := name_from_cpuinfo(Path("/proc/cpuinfo").read_text(errors="replace")):
            return name
    return platform.processor() or platform.machine() or "unknown"


def name_from_cpuinfo(text: str) -> str | None:
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", text.split("\n\n")[0], re.MULTILINE))
    if "CPU part" in facts:
        return f"Arm {facts.get('CPU implementer', '')} {facts['CPU part']}"
    if "model name" in facts and "cpu family" in facts:
        # Cloud machines of several generations share one model name; the numbers tell them apart.
        return f"{facts['model name']} (family {facts['cpu family']} model {facts.get('model', 0)})"
    return facts.get("model name")


@functools.cache
def l2_bytes() -> int:
    """One core's L2, or a size above that of current processors where the system does not say."""
    try:
        return int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().rstrip("K")) * 1024
    except (OSError, ValueError):
        return 16 * 2**20


def cpu_seconds(pid: int) -> float:
    """The processor time that a process has used, or 0 where that cannot be seen."""
    with contextlib.suppress(psutil.Error):
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    return 0.0


@functools.cache
def make_forks_safe() -> None:
    """Our probes start OpenMP's threads. A child that was forked from those would hang in its first large operator."""
    if sys.platform == "linux" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        os.register_at_fork(before=functools.partial(pause, _OMP_PAUSE_SOFT))


def join_core(core: int | None) -> int | None:
    """Move this thread to ``core`` without pinning it there, and return the core that it is on.

    The cores of a shared machine run at different speeds, and each process tends to stay on its own.
    """
    if sys.platform != "linux":
        return None
    try:
        allowed = os.sched_getaffinity(0)
        if core in allowed:
            os.sched_setaffinity(0, {core})
            os.sched_setaffinity(0, allowed)
        return int(psutil.Process(threading.get_native_id()).cpu_num())
    except (OSError, psutil.Error):
        return None
