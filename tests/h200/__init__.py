"""The recordings in this folder."""

import collections
import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).parent


def load(name):
    return json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


def processes(name):
    """For each kernel, its row from each process."""
    found = collections.defaultdict(list)
    for line in gzip.decompress((FOLDER / f"{name}.jsonl.gz").read_bytes()).splitlines():
        row = json.loads(line)
        found[row["kernel"]].append(row)
    return dict(found)
