"""Every note that a result can carry. The docs are made from this table."""

from .records import Note

UNRELIABLE = {
    "stray-work": "The device stays busy after the timed stream is done. Side work that is shorter than the timed "
    "stream's goes unseen; `profiler` counts it",
    "no-device-work": "The function launched nothing",
    "launch-blocking": "`CUDA_LAUNCH_BLOCKING` is set",
    "throttled": "NVML shows a thermal, hardware or power-brake slowdown",
    "other-process": "Another process keeps the card busy. One that only has it open does not count",
    "other-checkout": "The project is loaded from another checkout, as when a worktree shares an editable install",
    "never-ran": "A `benchmark` test's function is a coroutine or generator function, so none of its body was timed",
    "not-compiled": "A compiled function ran eagerly, because `torch.compile` had hit its recompile limit",
    "records-lost": "The profiler lost the records of more than half of the calls",
    "replay-blocked": "Graph replays could not be queued ahead of the device",
}
NOTES = UNRELIABLE | {
    "synchronises": "The function waits for the device or overfills the launch queue, so the time includes the host's",
    "near-floor": "Under four times what events read for an empty kernel",
    "power-cap": "The card is at its power limit, which is normal for large matmuls",
    "unmonitored": "NVML is missing (install the `nvml` extra; ROCm has none) or hides something",
    "drift": "Late samples differ from early ones by 8% or more",
    "warmup-cut-short": "Automatic warmup hit its cap",
    "lazy-result": "A `benchmark` test's function returned an iterator or an awaitable, whose work is not timed",
    "non-finite": "An output or an input that began finite holds NaN or infinity after the timed calls",
    "result-changed": "The same inputs gave a clearly different result, with no random numbers drawn",
    "wrong-result": "The function and its `versus` disagree",
    "recompiled": "`torch.compile` compiled during the samples",
    "beyond-peak": "`nbytes` or `flops` implies a rate that the device cannot reach",
    "flops-unknown": "`flops='auto'` could not count all of the work",
    "tracer": "Coverage or a debugger is running",
    "shared-device": "Another test was still busy on the device after a wait of ten minutes, or ranks share a card",
    "no-race": "Why a suspect was not raced, and what would allow it",
    "no-second-look": "The helper process could not time a suspect again",
    "no-trace": "The helper process could not trace it, so nothing says which kernels it launched",
    "launch-grew": "Launch time is over 3.5 times the baseline's",
    "memory-unknown": "The baseline has a peak memory figure, and this allocator gives none",
    "git-failed": "Git's own error. Without git, a result names no commit and cannot be raced",
    "versions-changed": "Python, CUDA, the driver or a loaded distribution differs from the baseline's",
    "race-blind": "Something that a race cannot compare, because both sides share it or may",
    "reported": "Where the iteration reports are",
    "report-failed": "An iteration report could not be written. It fails the run",
    "report-skipped": "A config was not written for a selected iteration",
    "report-unwatched": "An embedding module is not understood, so it has no config",
    "ids-out-of-range": "A watched lookup had ids outside its table. Its config counts them as row 0, as FBGEMM does",
    "report-limit": "Iteration reports stopped at `report_limit`",
    "report-empty": "No watched lookup ran at a selected iteration",
}


def note(code: str, text: str) -> Note:
    if code not in NOTES:
        raise KeyError(f"{code} is not in the table of notes")
    return Note(code, text, spoils=code in UNRELIABLE)
