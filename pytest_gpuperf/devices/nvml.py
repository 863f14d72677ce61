"""Watching a card through NVML for throttling and load. It only observes, and NVML is optional."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from ..notes import note
from ..records import Note

POWER_CAP = 0x4
"""Normal for a large matmul, so it is only reported."""
EXCLUSIVE_PROCESS = 3
SLOWDOWNS = {0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


class Monitor:
    def __init__(self, uuid: str) -> None:
        self._uuid = uuid

    @functools.cached_property
    def _nvml(self) -> Any:
        if torch.version.hip:
            return None
        try:
            import pynvml

            pynvml.nvmlInit()
        except Exception:  # Not installed, no library, no permission: all mean that nothing can be seen.
            return None
        return pynvml

    def ask(self, name: str, *args: object) -> Any:
        """Make one NVML call. Any of them can be unsupported on its own, above all in a container."""
        function = getattr(self._nvml, name, None)
        if function is None or any(arg is None for arg in args):
            return None
        try:
            return function(*args)
        except self._nvml.NVMLError:
            return None

    @functools.cached_property
    def handle(self) -> Any:
        """Found by UUID: indices disagree under CUDA_VISIBLE_DEVICES, and a guess could watch the wrong card."""
        bare = self._uuid.removeprefix("GPU-").removeprefix("MIG-")
        found = (self.ask("nvmlDeviceGetHandleByUUID", prefix + bare) for prefix in ("GPU-", "MIG-"))
        return next((handle for handle in found if handle is not None), None)

    @functools.cached_property
    def card(self) -> Any:
        """The whole card, which is where a MIG slice's clocks and power are."""
        parent = self.ask("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self.handle)
        return self.handle if parent is None else parent

    def driver(self) -> str | None:
        version = self.ask("nvmlSystemGetDriverVersion")
        return version.decode() if isinstance(version, bytes) else version

    def power_limit_w(self) -> float | None:
        milliwatts = self.ask("nvmlDeviceGetEnforcedPowerLimit", self.card)
        return milliwatts / 1000 if milliwatts else None

    def throttle_reasons(self) -> int | None:
        names = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
        return next((int(bits) for name in names if (bits := self.ask(name, self.card)) is not None), None)

    def slowdowns(self) -> list[str]:
        reasons = self.throttle_reasons() or 0
        return list(dict.fromkeys(cause for bit, cause in SLOWDOWNS.items() if reasons & bit))

    def processes(self) -> int | None:
        """A container may be shown the host's pids, or only its own processes."""
        found = self.ask("nvmlDeviceGetComputeRunningProcesses", self.handle)
        return None if found is None else len(found)

    def is_exclusive(self) -> bool:
        """Under MPS the one process is its server, which takes any number of clients."""
        is_one_process = self.ask("nvmlDeviceGetComputeMode", self.card) == EXCLUSIVE_PROCESS
        return is_one_process and not self.ask("nvmlDeviceGetMPSComputeRunningProcesses", self.handle)

    def utilisation(self) -> int | None:
        """In percent, by all processes. A MIG slice has none."""
        rates = self.ask("nvmlDeviceGetUtilizationRates", self.handle)
        return None if rates is None else int(rates.gpu)

    def notes(self) -> Iterator[Note]:
        reasons = self.throttle_reasons()
        if causes := self.slowdowns():
            yield note("throttled", f"the GPU was throttled ({', '.join(causes)})")
        elif (reasons or 0) & POWER_CAP:
            yield note("power-cap", "the GPU was at its power limit, so its clock was lower than it can be")
        readings = {"throttling": reasons, "utilisation": self.utilisation()}
        if hidden := [what for what, reading in readings.items() if reading is None]:
            missing = "ROCm has no NVML" if torch.version.hip else "that needs NVML, from pytest-gpuperf[nvml]"
            why = "NVML does not show that here" if self._nvml else missing
            yield note("unmonitored", f"not checked for {' or '.join(hidden)}; {why}")
