"""`pynvml` for the simulated machine. It lists the cards in another order than torch, and shows the host's pids."""

import types


class NVMLError(Exception):
    pass


def module(sim):
    started = []

    def by_uuid(text):
        for card in sim.cards:
            if text == f"GPU-{card.uuid}":
                return card
        raise NVMLError("Not Found")

    def processes(card):
        count = card.strangers + card.has_context
        return [types.SimpleNamespace(pid=4_000_000 + number, usedGpuMemory=None) for number in range(count)]

    def utilisation(card):
        """Over the last sixth of a second, this process's own work included."""
        return types.SimpleNamespace(gpu=96 * (max(card.shared_until, card.busy_until) > max(0, sim.now - 167e6)))

    calls = {
        "nvmlDeviceGetUtilizationRates": utilisation,
        "nvmlSystemGetDriverVersion": lambda: "580.00",
        "nvmlDeviceGetHandleByUUID": by_uuid,
        "nvmlDeviceGetHandleByIndex": lambda index: sim.cards[::-1][index],
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": lambda card: by_uuid(""),
        "nvmlDeviceGetCurrentClocksEventReasons": lambda card: (
            card.throttle_reasons | 0x40 * (sim.now < card.hot_until)
        ),
        "nvmlDeviceGetClockInfo": lambda card, kind: round(card.hz / 1e6) if kind == 1 else 2619,
        "nvmlDeviceGetEnforcedPowerLimit": lambda card: 700_000,
        "nvmlDeviceGetPowerUsage": lambda card: 120_000,
        "nvmlDeviceGetComputeRunningProcesses": processes,
        "nvmlDeviceGetComputeMode": lambda card: card.compute_mode,
        "nvmlDeviceGetMPSComputeRunningProcesses": lambda card: processes(card) if card.has_mps else [],
    }

    def guarded(name, function):
        def call(*args):
            if not started:
                raise NVMLError("Uninitialized")
            if name in sim.nvml_unsupported:
                raise NVMLError("Not Supported")
            sim.pause(200e-6)
            return function(*args)

        return call

    fake = types.ModuleType("pynvml")
    vars(fake).update({name: guarded(name, function) for name, function in calls.items()})
    vars(fake).update(NVMLError=NVMLError, nvmlInit=lambda: started.append(True))
    return fake
