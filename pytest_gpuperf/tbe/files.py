"""Which files hold TBE configs, and what their benchmarks are called."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..store import formats, limits, reading

YAML = (".yaml", ".yml")
NOT_CONFIGS = "not TBE configs in JSON or YAML"


def may_be_config(path: Path) -> bool:
    """Most of a project's YAML is workflows and the like, which need not even parse."""
    if is_yaml(path):
        start = reading.read_bytes(path, limits.TBE_JSON).replace(b"\0", b"")
        return any(key in start for key in (b"batch_params", b"indices_params", b"pooling_params"))
    return path.name.lower().endswith((".json", ".json.gz"))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML


def load(path: Path) -> Any:
    """As in FBGEMM, any file is JSON unless its name says YAML."""
    if not is_yaml(path):
        return reading.load(path, limits.TBE_JSON)
    from ..store import yaml_files

    return yaml_files.load(path)


def load_any(path: Path) -> Any:
    """A file that may turn out to be of another kind."""
    return load(path) if is_yaml(path) else formats.load(path)


def names(files: Sequence[Path], place: Path) -> list[str]:
    """A name has no suffix, unless that is all that tells it from another. A ``.json`` file's never has."""
    whole = [Path(path.name) if path == place else path.relative_to(place) for path in files]
    bare = [Path(str(path).removesuffix(".gz")).with_suffix("").as_posix() for path in whole]
    counts = Counter(bare)
    pairs = zip(bare, whole, strict=True)
    return [name if counts[name] == 1 or path.suffix == ".json" else path.as_posix() for name, path in pairs]
