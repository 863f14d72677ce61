"""Watching a card through NVML for throttling and for other processes. It only observes, and NVML is optional."""

import functools
import os
from typing import Any

import torch

from .. import clock
from ..notes import note
from ..records import Note
from . import lockfiles

POWER_CAP = 0x4
"""Normal for a large matmul, so it is reported and spoils nothing."""
SLOWDOWNS = {0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
EXIT_GRACE_S = 0.5


class Monitor:
    def __init__(self, uuid: str) -> None:
        self._uuid = uuid
        self._members = lockfiles.Members(uuid)
        self._had_strangers = False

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
        if (function := getattr(self._nvml, name, None)) is None or any(arg is None for arg in args):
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

    def join(self) -> None:
        self._members.join()

    def throttle_reasons(self) -> int | None:
        names = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
        return next((int(bits) for name in names if (bits := self.ask(name, self.card)) is not None), None)

    def strangers(self) -> int | None:
        """Processes are counted rather than matched, because a container is shown the host's pids."""
        processes = self.ask("nvmlDeviceGetComputeRunningProcesses", self.handle)
        if not processes:
            return None  # This process is on the card, so an empty list means that they are hidden.
        count = len([process for process in processes if process.pid != os.getpid()])
        count -= count == len(processes)
        return max(0, count - self._members.others()) if count else 0

    def conditions(self) -> list[Note]:
        reasons, strangers = self.throttle_reasons(), self.strangers()
        if strangers and not self._had_strangers:
            clock.sleep(EXIT_GRACE_S)  # One of our own processes may be on its way out.
            strangers = self.strangers()
        self._had_strangers = bool(strangers)
        notes = []
        if strangers:
            text = "another process was using the GPU (see nvidia-smi); stop it, or choose another --gpuperf-device"
            notes.append(note("other-process", text))
        if causes := dict.fromkeys(cause for bit, cause in SLOWDOWNS.items() if (reasons or 0) & bit):
            notes.append(note("throttled", f"the GPU was throttled ({', '.join(causes)})"))
        elif (reasons or 0) & POWER_CAP:
            notes.append(note("power-cap", "the GPU was at its power limit, so its clock was lower than it can be"))
        if unseen := [what for what, seen in (("throttling", reasons), ("other processes", strangers)) if seen is None]:
            why = "NVML does not show that here" if self._nvml else "that needs NVML, from pytest-gpuperf[nvml]"
            notes.append(note("unmonitored", f"not checked for {' or '.join(unseen)}; {why}"))
        return notes
