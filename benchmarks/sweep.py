"""What a sweep, the checks of results and the page cost. Prints one JSON object a line, on a GPU if there is one."""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_gpuperf.records import Calls, Contest, DeviceInfo, Result, Run

CHECKOUT = Path(__file__).resolve().parent.parent


def in_pytest(simulate: bool) -> list[dict[str, object]]:
    args = ["-p", "pytest_gpuperf.plugin", "--gpuperf", "-qs", "benchmarks/sweep_project"]
    args += ["-p", "tests.sim.plugin", "-k", "not time_of"] * simulate
    done = subprocess.run([sys.executable, "-m", "pytest", *args], cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return [json.loads(line[7:]) for line in done.stdout.splitlines() if line.startswith("FIGURE ")]


def made_up(tests: int, shapes: int) -> Run:
    names = ("ours", "compiled", "vendor", "eager")
    results = (
        Result(
            id=f"test_k.py::test_{test}[{rows}]::{name}",
            kernel=str(test),
            method="events",
            verdict="new",
            reason="no-baseline",
            median_s=1e-6 * rows * slower,
            samples_s=(),
            calls=Calls(),
            speedup=4 / slower,
            params={"rows": rows},
            contest=Contest(name, names, "eager"),
        )
        for test in range(tests)
        for rows in range(1, shapes + 1)
        for slower, name in enumerate(names, 1)
    )
    return Run(run_id="made-up", commit=None, device=DeviceInfo("none"), results=tuple(results))


def page(tests: int, shapes: int, chromium: str) -> dict[str, object]:
    from playwright.sync_api import sync_playwright

    from pytest_gpuperf.render import sweep_page

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (path := Path(scratch, "page.html")).write_text(sweep_page.of({"": made_up(tests, shapes)}), encoding="utf-8")
        times = []
        for _ in range(5):
            browser = playwright.chromium.launch(executable_path=chromium)
            tab, began = browser.new_page(offline=True), time.perf_counter()
            tab.goto(path.as_uri())
            tab.wait_for_selector(".scatterlayer .point")
            times.append(time.perf_counter() - began)
            browser.close()
    seconds = round(statistics.median(times), 2)
    return {"target": "2,000 measurements in 2 s", "tests": tests, "seconds": seconds, "met": seconds <= 2}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated device")
    simulate = parser.parse_args().simulate
    found = [{"simulated": True, **each} if simulate else each for each in in_pytest(simulate)]
    if not simulate and (chromium := shutil.which("chromium")):
        found += [page(tests, 500 // tests, chromium) for tests in (50, 1)]
    print(*map(json.dumps, found), sep="\n")
    return int(not all(each["met"] for each in found))


if __name__ == "__main__":
    sys.exit(main())
