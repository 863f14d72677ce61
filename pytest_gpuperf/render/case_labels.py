"""What to call the parameters of a test's cases: as the test's own ids do, wherever those say something else."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .lines import printable

Params = Mapping[str, object]


class Labelled(NamedTuple):
    value: object
    text: str


def of(given: Mapping[str, Params]) -> dict[str, dict[str, Labelled]]:
    """By case. Only the parameters that vary; or the whole id, where it cannot be shared out among them."""
    names = dict.fromkeys(name for params in given.values() for name in params)
    columns = {name: [params.get(name) for params in given.values()] for name in names}
    columns = {name: values for name, values in columns.items() if len(set(map(repr, values))) > 1} or columns
    texts = _texts(list(given), columns)
    rows = {tuple(repr(values[at]) for values in columns.values()) for at in range(len(given))}
    if texts is None or len(rows) < len(given):
        return {case: {"case": Labelled(case, printable(case))} for case in given}
    return {
        case: {name: Labelled(columns[name][at], printable(texts[name][at])) for name in columns}
        for at, case in enumerate(given)
    }


def _texts(cases: Sequence[str], columns: Mapping[str, Sequence[object]]) -> dict[str, Sequence[str]] | None:
    """None if the ids have a part that stands for several parameters, or for none."""
    texts: dict[str, Sequence[str]] = {name: list(map(str, values)) for name, values in columns.items()}
    rests = [_own_parts(case, {name: each[at] for name, each in texts.items()}) for at, case in enumerate(cases)]
    free = [name for name in columns if any(name not in said for _, said in rests)]
    if not (free and any(own for own, _ in rests)):
        return texts
    if len({len(own) for own, _ in rests}) > 1:
        return None
    for part in zip(*(own for own, _ in rests), strict=True):
        owners = [name for name in free if _go_together(part, texts[name])]
        if len(owners) == 1:
            texts[owners[0]] = part
        elif owners or len({*part}) > 1:
            return None
    return texts


def _go_together(one: Sequence[str], other: Sequence[str]) -> bool:
    return len({*zip(one, other, strict=True)}) == len({*one}) == len({*other})


def _own_parts(case: str, texts: Mapping[str, str]) -> tuple[list[str], set[str]]:
    """What is left of an id without pytest's words for the parameters, and the parameters that had such a word."""
    said = set()
    for name, text in texts.items():
        case, count = re.subn(rf"(^|-)({re.escape(text)}|{re.escape(name)}\d+)(?=-|$)", "", case, count=1)
        if count:
            said.add(name)
    return list(filter(None, case.split("-"))), said
