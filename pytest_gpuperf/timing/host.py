"""Facts about the host processor that do not change from run to run."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import re
import subprocess
import sys
from pathlib import Path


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


def resident_bytes() -> int | None:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except (OSError, AttributeError):
        return None


def cpu_seconds(pid: str) -> float:
    """The processor time that a process has used, or 0 where that cannot be seen."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    except (OSError, IndexError, ValueError):
        return 0.0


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
        return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
    except (OSError, IndexError, ValueError):
        return None
