"""One result as words: its name, its times and its figures."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .. import units
from ..records import Result
from ..work import FLOPS, Culprit, Work

MAX_RANKS = 8
MAX_CODE = 60


def short_names(ids: Iterable[str]) -> dict[str, str]:
    """Drop the file from each id, unless that would make two the same."""
    names = {key: key.partition("::")[2] or key for key in ids}
    counts = Counter(names.values())
    return {key: printable(name if counts[name] == 1 else key) for key, name in names.items()}


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def times(result: Result) -> str:
    if result.median_s is None:
        return ""
    new = units.seconds(result.new_s or result.median_s)
    return f"{units.seconds(result.old_s)} -> {new}" if result.old_s else new


def change(result: Result) -> str:
    """Of its time, which may not be what the verdict is about."""
    if result.ratio is None or result.median_s is None or result.min_speedup is not None:
        return ""
    verdict = result.findings[0].verdict if result.findings else result.verdict
    text = units.change(result.ratio)
    if result.interval:
        text += " ({:.1f} to {:.1f})".format(*((bound - 1) * 100 for bound in result.interval))
    if result.tolerance is not None and verdict in ("slower", "inconclusive") and result.ratio > 1:
        text += f", limit {units.percent(result.tolerance)}"
    return text if verdict == result.verdict else f"time {text}"


def findings(result: Result) -> str:
    has_only_counts = result.median_s and result.verdict == "slower" and result.detail.startswith("not gated")
    detail = f"time {result.detail}" if has_only_counts else result.detail
    return printable("; ".join(filter(None, (change(result), detail))))


def figures(result: Result, shown_s: float | None = None) -> str:
    """Rates are for the time that the row shows, which after further passes or a race is not the first pass's."""
    if result.median_s is None:
        return _counts(result.work) if result.work else ""
    scale = result.median_s / (shown_s or result.median_s)
    parts = []
    for rate, form in ((result.tflops, "{} TFLOP/s"), (result.gbps, "{} GB/s"), (result.bus_gbps, "bus {} GB/s")):
        if rate:
            parts.append(form.format(units.three_digits(rate * scale)))
    if result.peak_share:
        parts.append(f"{result.peak_share * scale:.0%} of peak{_bound(result)}")
    if result.host_s:
        remark = " (launch-bound)" if result.host_s > result.median_s else ""
        parts.append(f"launch {units.roughly(result.host_s)}{remark}")
    if result.peak_bytes and not result.threads:
        parts.append(f"peak {units.size(result.peak_bytes)}")
    if result.compile_s:
        parts.append(f"compiled in {units.seconds(result.compile_s)}")
    for name, value in result.metrics.items():
        parts.append(f"{printable(name)} {'not finite' if value is None else f'{value:.4g}'}")
    return ", ".join(parts)


def _counts(work: Work) -> str:
    nouns = {"operators": "operator", "kernels": "kernel", "launches": "launch", "graphs": "graph", "waits": "wait"}
    parts = [units.plural(work.of(name), noun) for name, noun in nouns.items() if work.of(name)]
    if work.of("bytes"):
        parts.append(f"{units.metric(work.of('bytes'), 'B')} moved")
    if flops := sum(map(work.of, FLOPS)):
        parts.append(units.metric(flops, "FLOP"))
    if work.of("peak_bytes"):
        parts.append(f"peak {units.size(work.of('peak_bytes'))}")
    return ", ".join(parts) or units.plural(work.of("python_calls"), "Python call")


def _bound(result: Result) -> str:
    """Which of the two binds can be said only when both are known."""
    if result.tflops and result.gbps:
        return f" ({result.bound}-bound)"
    return " memory bandwidth" if result.bound == "memory" else " arithmetic"


def ranks(result: Result) -> str:
    """Each one's median, or their range where there are many."""
    if not result.ranks:
        return ""
    medians = [each.median_s for each in result.ranks]
    shown = ", ".join(map(units.seconds, medians))
    shown = shown if len(medians) <= MAX_RANKS else f"{units.seconds(min(medians))} to {units.seconds(max(medians))}"
    return printable(" ".join(filter(None, (str(len(medians)), result.backend, f"ranks: {shown}"))))


def explanation(result: Result) -> list[str]:
    """The lines of the project that have added work, and then what a profile has shown."""
    return [*culprits(result.lines), *filter(None, [printable("; ".join(filter(None, (result.cause, ranks(result)))))])]


def culprits(lines: Sequence[Culprit]) -> list[str]:
    places = [printable(f"{each.file}:{each.line}" if each.line else each.file) for each in lines]
    codes = [printable(each.code) for each in lines]
    codes = [code if len(code) <= MAX_CODE else code[: MAX_CODE - 3] + "..." for code in codes]
    place_width, code_width = (max(map(len, column), default=0) for column in (places, codes))
    rows = zip(places, codes, lines, strict=True)
    return [f"{place:<{place_width}}  {code:<{code_width}}    {printable(each.added)}" for place, code, each in rows]
