"""Every reason and note that a result can carry. The docs are made from these tables."""

from .records import Note

NOT_JUDGED = {
    "no-baseline": "The device has no baseline for it, and no commit could stand in",
    "workload-changed": "Parameters, inputs, method, L2 mode, threads, world size or back end differ. For counts, "
    "also torch or Python, if the old commit cannot be counted",
    "unreliable": "The measurement cannot be trusted; its notes say why",
    "noisy": "It is outside the tolerance or close to it, and noise could explain that",
    "below-resolution": "It is outside the tolerance by less than GPU processes differ",
    "environment": "The machine, or something in the test's own process, keeps the witnesses from agreeing",
    "not-confirmed": "It needed a race, and there was none",
    "wrong-result": "It no longer gives the old code's result",
    "unseen": "More of its work cannot be counted than before, so only a time can judge it",
    "needs-card": "On a target: a kernel, a grid or an argument has changed, and nothing shows which way",
    "values": "On a target: its work may depend on a value that it reads back",
}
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
    "count-failed": "Under `--gpuperf-count`, a call could not be counted",
    "tracer": "A debugger or a profiler could not be switched off, and the time includes the host's",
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
    "wrong-result": "Its result is grossly different from the old code's",
    "not-checked": "What could not be held to the reference, to `versus` or to the old commit",
    "recompiled": "`torch.compile` compiled during the samples, or under `--gpuperf-count` after the first call",
    "beyond-peak": "`nbytes` or `flops` implies a rate that the device cannot reach",
    "flops-unknown": "`flops='auto'` could not count all of the work",
    "not-counted": "A timed benchmark's work was not counted, or could not be compared",
    "partly-counted": "Under `--gpuperf-count`: what was not counted",
    "needs-time": "It was only counted, so its `budget` or `versus` was not checked",
    "values-read": "On a target: its work may depend on values, which are not real there",
    "work-varies": "Its calls do different amounts of work",
    "shared-device": "Another test was still busy on the device after a wait of ten minutes, or ranks share a card",
    "scattered": "The samples of a new baseline stayed widely scattered, however often it was measured",
    "no-race": "Why it was not raced, and what would allow it",
    "no-remeasure": "A fresh process could not time it again",
    "no-trace": "The helper process could not trace it, so nothing says which kernels it launched",
    "launch-grew": "Launch time is over 3.5 times the baseline's",
    "memory-unknown": "The baseline has a peak memory figure, and this allocator gives none",
    "git-failed": "Git's own error. Without git, a result names no commit and cannot be raced",
    "environment-changed": "A version, a torch flag, a variable or an ignored file differs from the baseline's",
    "reported": "Where the iteration reports are",
    "report-failed": "An iteration report could not be written. It fails the run",
    "report-skipped": "A config was not written for a selected iteration",
    "report-unwatched": "An embedding module is not understood, so it has no config",
    "ids-out-of-range": "A watched lookup had ids outside its table. Its config counts them as row 0, as FBGEMM does",
    "report-limit": "Iteration reports stopped at `report_limit`",
    "report-empty": "No watched lookup ran at a selected iteration",
}
LOST_WORK = ("not-compiled", "no-device-work")
"""In a recorded benchmark these are regressions."""
ABOUT_A_BASELINE = ("no-race", "no-remeasure", "environment-changed", "launch-grew", "memory-unknown")

RETIRED_NOTES = {
    "no-second-look": "no-remeasure",
    "versions-changed": "environment-changed",
    "race-blind": "environment-changed",
}
_SUCCEEDS = {
    "stored": "steady within-tolerance same-inputs faster-beyond-noise slower-beyond-noise",
    "remeasure": "slower-twice second-look-level outside-git rank-behind",
    "race": "race-level race-won race-lost",
    "memory": "more-memory",
    "launch": "launch-slower",
    "budget": "over-budget within-budget",
    "speedup": "speedup-met speedup-missed",
    "no-baseline": "not-in-ref",
    "unreliable": "spoiled",
    "noisy": "within-noise race-undecided races-disagree speedup-undecided",
    "below-resolution": "too-small",
    "environment": "clocks machine-faster only-here race-blind",
    "not-confirmed": "no-race out-of-time",
}
RETIRED_REASONS = {old: new for new, olds in _SUCCEEDS.items() for old in olds.split()}
"""Stored files have these codes, each with its successor. ``fail_on`` names the successor as it refuses one."""
RETIRED = RETIRED_REASONS | RETIRED_NOTES


def note(code: str, text: str) -> Note:
    if code not in NOTES:
        raise KeyError(f"{code} is not in the table of notes")
    return Note(code, text, spoils=code in UNRELIABLE)
