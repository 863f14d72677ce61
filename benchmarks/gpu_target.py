"""The stand-in beside the card that it stands in for: its facts, and the example suite's counts, peaks and launches.

``python -m benchmarks.gpu_target`` needs a card that is a target. It fails if anything outside the libraries differs.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_gpuperf.devices.targets.cards import CARDS

FACTS = """
import json, sys
from pytest_gpuperf.devices.targets import library
for target in sys.argv[1:]: library.load(target)
import torch
card = torch.cuda.get_device_properties(0)
names = (name for name in dir(card) if not name.startswith(("_", "pci", "uuid")))
print(json.dumps({name: getattr(card, name) for name in names}, default=str))
"""
MEMORY_MAY_DIFFER = 0.01
"""It depends on the driver."""
EXACT = ("operators", "kernels", "bytes", "waits")


def facts(*target: str) -> dict[str, Any]:
    return dict(json.loads(subprocess.check_output([sys.executable, "-c", FACTS, *target])))


def results(*args: str) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory(prefix="gpuperf-target-") as scratch:
        files = [f"--gpuperf-json={scratch}/run.json", f"--gpuperf-baselines={scratch}/baselines"]
        subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/kernels", "--gpuperf-update", *files, *args])
        return {each["id"]: each for each in json.loads(Path(scratch, "run.json").read_text())["results"]}


def differences(on_card: dict[str, Any], on_target: dict[str, Any]) -> Iterator[str]:
    ours, theirs = on_target["work"]["counts"], on_card["work"]["counts"]
    pairs = {name: (theirs.get(name), ours.get(name)) for name in EXACT}
    launches = on_target["work"]["launches"]
    if not any(each["name"].startswith("cu") for each in launches):  # A library's workspace and kernels are its own.
        pairs["peak"] = on_card["peak_bytes"], on_target["peak_bytes"]
        pairs["launches"] = sum(each["count"] for each in on_card["launches"]), ours.get("launches")
        traced = {each["name"]: each["registers"] for each in on_card["launches"]}
        pairs |= {each["name"]: (traced.get(each["name"]), each["registers"]) for each in launches if each["registers"]}
    yield from (f"{name} is {real} on the card and {said} here" for name, (real, said) in pairs.items() if real != said)


def main() -> int:
    real = facts()
    target = next((key for key, card in CARDS.items() if card.name == real["name"]), None)
    if target is None:
        sys.exit(f"No target is named {real['name']!r}. Add it to cards.py from this: {real}")
    said = facts(target)
    if abs(said["total_memory"] / real["total_memory"] - 1) < MEMORY_MAY_DIFFER:
        said["total_memory"] = real["total_memory"]
    found = [f"{name} is {real[name]} on the card and {said[name]} here" for name in real if real[name] != said[name]]
    on_card, on_target = results("--gpuperf-device=cuda"), results(f"--gpuperf-target={target}")
    found += [f"{key} ran on only one" for key in on_card.keys() ^ on_target.keys()]
    found += [
        f"{key}: {text}" for key in on_target if key in on_card for text in differences(on_card[key], on_target[key])
    ]
    print(*found, f"{len(found)} differences in {len(on_card)} benchmarks", sep="\n")
    return int(bool(found) or not on_card)


if __name__ == "__main__":
    sys.exit(main())
