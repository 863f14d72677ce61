"""What it costs to refuse files that are over a limit, and awkward ones that are just under it.

``python -m benchmarks.oversize [part of a case's name]``, on Linux.
"""

import gzip
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import usage
from pytest_gpuperf.store import limits
from pytest_gpuperf.store.limits import MIB
from tests.project import git

Maker = Callable[[Path], object]
RUN = '{"format": 2, "run_id": "a", "commit": null, "device": {"key": "a"}, "results": [%s]}'
RESULT = '{"id": "a", "kernel": "a", "method": "a", "verdict": "new", "reason": "a", "median_s": 1, "calls": {}, %s}'
BASELINES = '{"format": 2, "device": {"key": "a"}, "environment": {"e": {%s}}, "entries": {%s}}'
ENTRY = (
    '"%d": {"kernel": "a", "workload": {"method": "a"}, "runs_s": [1], "anchor": {"median_s": 1, "environment": "e"}},'
)
SAVED = '{"benchmarks": [{"fullname": "a", "stats": {"median": 1, "data": [%s-1]}}]}'
CONFIG = (
    '{"T": 1, "E": 1, "D": 1, "mixed_dim": 0, "weighted": 0, "batch_params": {"B": 1}, "indices_params": '
    '{"heavy_hitters": [], "zipf_q": 1, "zipf_s": 1, "index_dtype": "torch.int32", "offset_dtype": "torch.int32"}, '
    '"pooling_params": {"L": 1}, "Es": [%s0]}'
)
STATS = (
    '{"format": 2, "record": "runtime", "run_id": "a", "id": "a", "rank": 0, "iteration": 1, "phase": "timed", '
    '"batch": 1, "device_s": 1, "host_s": 1, "mean_device_s": 1, "mean_host_s": 1, '
    '"memory": {"allocated_bytes": 1, "reserved_bytes": 1, "host_bytes": 1}}\n'
)
VALIDATE = ("validate", "{}")
IN_PROJECT = ("accept", "--reason=a")
ESTIMATE = ("tbe", "estimate", "--indices={}", "--offsets={}", "--rows=1", "--dims=1")


class Case(NamedTuple):
    name: str
    file: str
    make: Maker
    command: tuple[str, ...] = VALIDATE


def sparse(path: Path) -> None:
    path.touch()
    os.truncate(path, 5 * 2**30)


def endless(path: Path) -> None:
    path.symlink_to("/dev/zero")


def text(content: Callable[[], str]) -> Maker:
    return lambda path: path.write_text(content(), encoding="utf-8")


def zipped(content: Callable[[], bytes], padding: int = 0) -> Maker:
    return lambda path: path.write_bytes(gzip.compress(content(), 1) + bytes(padding))


def under(limit: limits.Limit, name: str) -> int:
    return int(limit.counts[name] * 0.99)


def numbered(pattern: str, count: int) -> str:
    return "".join(pattern % number for number in range(count))


def committed(path: Path) -> None:
    path.write_bytes(bytes(300 * MIB))
    for step in ("init -q -b main", "add -A", "commit -qm a", "clone -q --bare . history.git"):
        git(path.parent.parent, *step.split())


def past() -> Iterator[Case]:
    yield Case("5 GB allowance", "a.toml", sparse)
    yield Case("5 GB run file", "a.json", sparse)
    yield Case("5 GB YAML", "a.yaml", sparse)
    yield Case("5 GB statistics", "a.jsonl", sparse)
    yield Case("5 GB pyproject.toml", "pyproject.toml", sparse, IN_PROJECT)
    yield Case("5 GB pytest.ini", "pytest.ini", sparse, IN_PROJECT)
    yield Case("5 GB requirements", "requirements.txt", sparse, ("init",))
    yield Case("5 GB tensor", "a.pt", sparse, ESTIMATE)
    yield Case("5 GB summary", "runs/a.json", sparse, ("report", "--history=.", "--html=a.html"))
    yield Case(
        "300 MiB baselines in git", "baselines/a.json", committed, ("mv", "a", "b", "--history=history.git", "--push")
    )
    yield Case("/dev/zero", "a.json", endless)
    yield Case("A pipe with no writer", "a.json", os.mkfifo)
    yield Case("gzip of 400 MiB", "a.json", zipped(lambda: b" " * 400 * MIB))
    yield Case("gzip with 60 MiB of padding", "a.json", zipped(lambda: b"{}", 60 * MIB))
    yield Case("240 MB of empty arrays", "a.json", text(lambda: RUN % ("[]," * 80_000_000)))
    yield Case("200 MB of empty arrays", "a.json", text(lambda: RUN % ("[]," * 66_000_000)))
    yield Case("200 MB with one emoji", "a.json", text(lambda: '{"a": "\U0001f600"' + " " * 200_000_000))
    yield Case("8 MB of YAML", "a.yaml", text(lambda: "- 1\n" * 2_000_000))
    yield Case("1 MB of YAML", "a.yaml", text(lambda: "- 1\n" * 250_000))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    yield Case("YAML aliases of aliases", "a.yaml", text(lambda: f"a0: &a0 [1]\n{aliases}"))
    yield Case("TOML key of 40,000 parts", "a.toml", text(lambda: "a." * 40_000 + "a = 1"))
    yield Case("TOML header of 15,000 parts", "pyproject.toml", text(lambda: "[" + '"a".' * 15_000 + "a]"), IN_PROJECT)
    yield Case("addopts of 100,000 words", "pytest.ini", text(lambda: "[pytest]\naddopts=" + "-x " * 10**5), IN_PROJECT)


def json_within() -> Iterator[Case]:
    commas, colons, brackets = (under(limits.RUN, name) for name in ("commas", "colons", "opening brackets"))
    size = limits.RUN.size - 1000
    for name, content in {
        "empty arrays": lambda: '{"a": [%s0]}' % ("[]," * brackets),
        "empty objects, format 1": lambda: (
            RUN % (RESULT % f'"samples_s": [], "notes": [{"{}," * brackets}{{}}]')
        ).replace("2", "1"),
        "short strings": lambda: '{"a": [%s0]}' % ('"ab",' * commas),
        "different keys": lambda: '{"a": 0' + numbered(',"%d": 0', colons) + "}",
        "nesting": lambda: '{"a":' * brackets,
        "one integer": lambda: '{"a": %s}' % ("9" * size),
        "one string": lambda: '{"a": "%s"}' % ("a" * size),
        "spaces": lambda: "{" + " " * size,
        "NaN": lambda: '{"a": [%s0]}' % ("NaN," * commas),
        "samples, the last one bad": lambda: RUN % (RESULT % f'"samples_s": [{"1.2345e-05," * commas}0]'),
        "results, the last one bad": lambda: RUN % ((RESULT % '"samples_s": []' + ",") * 49_000 + "0"),
        "lines, the last one bad": lambda: (
            RUN
            % (
                RESULT
                % (
                    '"samples_s": [], "work": {"device": "", "counts": {}, "lines": [%s0]}'
                    % ('{"file": ""},' * brackets)
                )
            )
        ),
        "pytest-benchmark's samples, the last one bad": lambda: (
            SAVED % (f"\n{'0.0010234567890123456':>43}," * 5_200_000)
        ),
        "keys, strings and spaces at once": lambda: (
            "{" + numbered('"%d": 0,', colons) + '"a": [' + ('"ab",' + " " * 55) * (commas - colons) + "0]}"
        ),
    }.items():
        yield Case(f"Run: {name}", "a.json", text(content))
    flags = numbered('"%d": "a",', 2900) + '"a": "a"'
    yield Case(
        "Baselines: one large environment",
        "a.json",
        text(lambda: BASELINES % (flags, numbered(ENTRY, 1000) + '"a": 0')),
    )
    yield Case(
        "TBE config: the last row bad", "a.json", text(lambda: CONFIG % ("1," * under(limits.TBE_JSON, "commas")))
    )
    yield Case(
        "Statistics: the last line bad", "a.jsonl", text(lambda: STATS * under(limits.STATISTICS, "line breaks") + "{}")
    )


def others_within() -> Iterator[Case]:
    values, dots = under(limits.TBE_YAML, "values"), under(limits.ALLOWANCE, "dots")
    for name, content in {
        "numbers, the last one bad": lambda: CONFIG % ("1," * values),
        "nested arrays": lambda: json.dumps([json.loads("[" * 14 + "]" * 14)] * (values // 14)),
        "nesting": lambda: "[" * 10**6,
        "one integer": lambda: "T: 0x" + "f" * 10**6,
        "one text": lambda: "T: " + "a " * 500_000,
    }.items():
        yield Case(f"YAML: {name}", "a.yaml", text(content))
    for name, content in {
        "keys of 64 parts": lambda: f"[{'a.' * 63}a]\n" + numbered("%d" + ".a" * 63 + " = 1\n", dots // 63),
        "tables": lambda: numbered("[%d.a]\n", dots),
        "nesting": lambda: "a = " + "[" * dots,
        "one integer": lambda: "format = " + "9" * 2_000_000,
        "one key": lambda: "a" * 2_000_000 + " = 1",
        "escapes": lambda: 'a."' + "\\n" * 10**6,
        "benchmarks, the last one bad": lambda: (
            'reason = "a"\n[benchmarks]\n' + numbered('a%d = "5%%"\n', dots) + "b = []"
        ),
    }.items():
        yield Case(f"Allowance: {name}", "a.toml", text(content))
    lines = under(limits.PROJECT, "line breaks")
    yield Case("ini: one value", "pytest.ini", text(lambda: "[pytest]\na =\n" + f" {'a' * 24}\n" * lines), IN_PROJECT)
    yield Case("ini: one word", "pytest.ini", text(lambda: "[pytest]\naddopts=" + "a" * 130_000), IN_PROJECT)
    yield Case("ini: options", "pytest.ini", text(lambda: "[pytest]\naddopts=" + "-x " * 3_990), IN_PROJECT)


def measured(case: Case) -> str:
    with tempfile.TemporaryDirectory(prefix="gpuperf-oversize-") as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        path = Path(scratch, case.file)
        path.parent.mkdir(exist_ok=True)
        case.make(path)
        used = usage.gpuperf(*(word.format(case.file) for word in case.command), cwd=Path(scratch))
    verdict = "TRACEBACK" if "Traceback" in used.said else f"exit {used.code}"
    first = used.said.partition("\n")[0]
    return f"| {case.name} | {used} | {verdict} | {first[:130]} |"


if __name__ == "__main__":
    for each in (*past(), *json_within(), *others_within()):
        if " ".join(sys.argv[1:]) in each.name:
            print(measured(each), flush=True)
