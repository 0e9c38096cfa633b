"""Imports point one way, the pure modules need no MPI, and the apps use only public names."""

import ast
import importlib.util
import sys

import pytest
from launch import ROOT, run

import pgashalo as ph

# As in docs/architecture.md. A module may import from its own line and from earlier ones.
LAYERS = [
    ("_native", "errors"),
    ("checks",),
    ("files",),
    ("datatypes",),
    ("notify",),
    ("geometry",),
    ("runtime",),
    ("memory",),
    ("placement",),
    ("transport",),
    ("plan",),
    ("gaspi",),
    ("segments",),
    ("arrays",),
    ("io",),
    ("elastic", "flow"),
    ("commands",),
    ("__main__",),
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def runtime_nodes(node):
    """All of a syntax tree but what only the type checker sees."""
    yield node
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from runtime_nodes(child)


def imported_names(path, package):
    """The dotted names that a source file imports."""
    for node in runtime_nodes(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_the_library_imports_only_upwards():
    wrong = []
    for path in (ROOT / "pgashalo").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        if parts[1] == "__init__":
            continue
        for name in imported_names(path, ".".join(parts[:-1])):
            top, _, rest = name.partition(".")
            foreign = top in ("ludwig_lb", "lulesh", "pgashalo_bench")
            if foreign or (
                top == "pgashalo" and LEVEL.get(rest.split(".")[0], -1) > LEVEL[parts[1]]
            ):
                wrong.append(f"{'/'.join(parts)} imports {name}")
    assert wrong == []


def exported(parts):
    """Whether a dotted name below `pgashalo` is public."""
    if parts and parts[0] in ("flow", "io", "placement"):
        return (
            parts[1:] == [] or parts[1] in importlib.import_module(f"pgashalo.{parts[0]}").__all__
        )
    return parts == [] or parts[0] in ph.__all__


@pytest.mark.parametrize("folder", ["apps", "examples"])
def test_apps_and_examples_use_only_what_is_exported(folder):
    wrong = []
    for path in (ROOT / folder).rglob("*.py"):
        for name in imported_names(path, ".".join(path.relative_to(ROOT).parts[:-1])):
            top, *rest = name.split(".")
            if top == "pgashalo" and not exported(rest):
                wrong.append(f"{path.name} imports {name}")
    assert wrong == []


def test_geometry_and_placement_do_not_load_mpi():
    code = (
        "import sys, pgashalo.geometry.partition, pgashalo.geometry.stencil, "
        "pgashalo.geometry.layout, pgashalo.placement; "
        "print('mpi4py.MPI' in sys.modules)"
    )
    assert run(sys.executable, "-c", code).stdout == "False\n"
