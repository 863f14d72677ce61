"""Reading a YAML file as strictly as a JSON one."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from ..errors import first_line
from . import reading
from .limits import TBE_YAML, Oversize

MAX_DEPTH = 16
MAX_DIGITS = 1000
_FLOAT = "tag:yaml.org,2002:float"
_INT = "tag:yaml.org,2002:int"


class _Strict(yaml.SafeLoader):
    def __init__(self, raw: bytes, path: Path) -> None:
        super().__init__(raw)
        self._path = path
        self._depth = 0
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias counts as all that it stands for, and a long text as several values."""
        before = self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise reading.BadFile(f"{self._path} is nested deeper than the limit of {MAX_DEPTH}")
        is_alias = self.check_event(yaml.AliasEvent)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._values += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
            self._sizes[node] = self._values - before
        elif node in self._sizes:
            self._values += self._sizes[node]
        else:
            raise yaml.MarkedYAMLError(problem="it holds an alias of itself", problem_mark=node.start_mark)
        TBE_YAML.check_count("values", self._values, self._path)
        if node.tag in (_INT, _FLOAT) and len(node.value) > MAX_DIGITS:
            raise yaml.MarkedYAMLError(problem=f"a number has over {MAX_DIGITS:,} digits", problem_mark=node.start_mark)
        return node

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


_Strict.add_constructor(_FLOAT, _Strict.finite)
# PyYAML follows YAML 1.1, in which 1e6 is text.
_Strict.add_implicit_resolver(_FLOAT, re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789"))


def load(path: Path) -> Any:
    return parse(reading.read_bytes(path, TBE_YAML), path)


@reading.uncollected()
def parse(raw: bytes, path: Path) -> Any:
    TBE_YAML.check(raw, path)
    try:
        data = _Strict(raw, path).get_single_data()
    except Oversize:
        raise
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise reading.BadFile(f"{path} is not valid YAML{place}: {cause}") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise reading.BadFile(f"{path} is not valid YAML: {first_line(error)}") from None
    if data is None:
        raise reading.BadFile(f"{path} is empty")
    return data
