"""Imports point down the table in docs/architecture.md."""

import ast
import graphlib
import importlib.util
import re

from pytest_gpuperf.notes import NOTES
from tests.project import CHECKOUT

PACKAGE = CHECKOUT / "pytest_gpuperf"
MODULES = {".".join(path.relative_to(CHECKOUT).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imports(module):
    """What runs when it or one of its functions does. Imports for annotations alone are left out."""
    nodes = [ast.parse(MODULES[module].read_bytes())]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (name if (name := f"{base}.{each.name}") in MODULES else base for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)


def test_there_is_no_import_cycle():
    order = list(graphlib.TopologicalSorter({module: set(imports(module)) for module in MODULES}).static_order())
    assert order.index("pytest_gpuperf.devices.cpu") < order.index("pytest_gpuperf.devices.cuda")


def test_imports_point_down_and_only_the_top_two_rows_know_pytest():
    table = re.search(r"\| In `pytest_gpuperf/`.*?\n\n", (CHECKOUT / "docs/architecture.md").read_text(), re.DOTALL)
    cells = [line.split("|")[1] for line in table[0].strip().splitlines()[2:]]
    rows = {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)", cell)}
    for module in (name for name in MODULES if not name.split(".")[1].startswith("__")):
        row = rows[module.split(".")[1]]
        for name in imports(module):
            package, _, inner = name.partition(".")
            assert row < 2 or package not in ("pytest", "_pytest"), module
            assert package != "pytest_gpuperf" or not inner or rows[inner.split(".")[0]] >= row, f"{module}: {name}"


def test_notes_come_from_the_table_alone_and_each_is_in_use():
    source = "".join(path.read_text() for path in MODULES.values() if path.name != "notes.py")
    assert not re.search(r"\bNote\(", source)
    assert [code for code in NOTES if f'"{code}"' not in source] == []
