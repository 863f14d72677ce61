"""Reading a YAML file as strictly as a JSON one."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from ..errors import GpuperfError, first_line
from . import reading


class _Strict(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, _ in reversed(node.value):
            if isinstance(key, yaml.ScalarNode) and keys[key.value] > 1:
                problem = f"it has a duplicate key {key.value!r}; keep one of the two"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return node

    def finite(self, node: yaml.ScalarNode) -> float:
        number = self.construct_yaml_float(node)
        if not math.isfinite(number):
            raise yaml.MarkedYAMLError(problem=f"{node.value} is not a finite number", problem_mark=node.start_mark)
        return number


_FLOAT = "tag:yaml.org,2002:float"
_Strict.add_constructor(_FLOAT, _Strict.finite)
# PyYAML follows YAML 1.1, in which 1e6 is text.
_Strict.add_implicit_resolver(_FLOAT, re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789"))


def load(path: Path) -> Any:
    raw = reading.read_bytes(path)
    if len(raw) > reading.MAX_BYTES:
        raise GpuperfError(f"{path} is over the limit of {reading.MAX_BYTES // 2**20} MiB")
    try:
        data = yaml.load(raw, _Strict)
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise reading.BadFile(f"{path} is not valid YAML{place}: {cause}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise reading.BadFile(f"{path} is not valid YAML: {first_line(error)}") from None
    if data is None:
        raise reading.BadFile(f"{path} is empty")
    return data
