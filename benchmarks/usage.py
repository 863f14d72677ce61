"""The CPU time and peak memory of a Python command, measured from a small process so that none of ours counts."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_PARENT = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
code = subprocess.call([sys.executable, *sys.argv[1:]], stderr=subprocess.STDOUT, timeout=400)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{code} {used.ru_utime + used.ru_stime} {used.ru_maxrss}")
"""


class Usage(NamedTuple):
    code: int
    cpu_s: float
    megabytes: float
    said: str

    def __str__(self) -> str:
        return f"{self.cpu_s:.1f} s, {self.megabytes:,.0f} MB"


def python(*args: object, cwd: Path = Path()) -> Usage:
    words = [sys.executable, "-c", _PARENT, *map(str, args)]
    said, _, last = subprocess.check_output(words, cwd=cwd, text=True).rstrip().rpartition("\n")
    code, cpu_s, kibibytes = last.split()
    return Usage(int(code), float(cpu_s), int(kibibytes) * 1024 / 1e6, said.strip())


def gpuperf(*args: object, cwd: Path = Path()) -> Usage:
    return python("-m", "pytest_gpuperf", *args, cwd=cwd)
