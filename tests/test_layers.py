"""The tree keeps to its layers: see docs/architecture.md."""

import ast
import collections
import graphlib
import importlib.util
import re
import sys

import pytest
from launch import ROOT, run

import pgashalo as ph

# A room may import from itself and from those before it.
ROOMS = [
    "_native",
    "errors",
    "checks",
    "files",
    "datatypes",
    "notify",
    "geometry",
    "runtime",
    "memory",
    "placement",
    "transport",
    "plan",
    "gaspi",
    "segments",
    "arrays",
    "io",
    "elastic",
    "flow",
    "interop",
    "commands",
    "__main__",
]
PACKAGES = {
    "pgashalo": ROOT,
    "ludwig_lb": ROOT / "apps",
    "lulesh": ROOT / "apps",
    "pgashalo_bench": ROOT / "bench",
}
PUBLIC_ROOMS = ("flow", "io", "placement")


def modules(package):
    """Each module's dotted name, the package that it lies in, and its syntax tree."""
    for path in sorted((PACKAGES[package] / package).rglob("*.py")):
        parts = path.relative_to(PACKAGES[package]).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        yield name, ".".join(parts[:-1]), ast.parse(path.read_text(encoding="utf-8"))


def on_import(node):
    """What runs when a module is imported. A config imports its solver later: that starts MPI."""
    yield node
    if isinstance(node, ast.FunctionDef):
        return
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from on_import(child)


def imported(nodes, package):
    """The dotted names that these nodes import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_rooms_import_only_from_earlier_ones_in_annotations_too():
    wrong = []
    for name, package, tree in modules("pgashalo"):
        if name == "pgashalo":
            continue
        allowed = {*ROOMS[: ROOMS.index(name.split(".")[1]) + 1], "__version__"}
        for other in imported(ast.walk(tree), package):
            top, _, rest = other.partition(".")
            if top in PACKAGES and (top != "pgashalo" or rest.split(".")[0] not in allowed):
                wrong.append(f"{name} imports {other}")
    assert wrong == []


@pytest.mark.parametrize("package", PACKAGES)
def test_no_modules_import_each_other_in_a_circle(package):
    found = {name: (parent, tree) for name, parent, tree in modules(package)}
    needs = {
        name: {
            other if other in found else other.rpartition(".")[0]
            for other in imported(on_import(tree), parent)
            if not other.endswith((".__version__", "._native"))
        }
        - {name}
        for name, (parent, tree) in found.items()
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= set(found)


def test_the_top_holds_few_files_and_each_package_says_its_job():
    files = {path.stem for path in (ROOT / "pgashalo").glob("*.py")}
    assert len(files - {"segments", "notify", "datatypes"}) <= 5
    inits = [p for package, root in PACKAGES.items() for p in (root / package).rglob("__init__.py")]
    assert [p for p in inits if not ast.get_docstring(ast.parse(p.read_text("utf-8")))] == []


def test_only_the_front_door_imports_by_name():
    by_name = [name for name, _, tree in modules("pgashalo") if "import_module" in ast.dump(tree)]
    assert by_name == ["pgashalo"]


@pytest.mark.parametrize("package", PACKAGES)
def test_one_name_is_one_class(package):
    homes = collections.defaultdict(list)
    for name, _, tree in modules(package):
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    homes.pop("Graph", None)  # programs know both, as flow.Graph and placement.Graph
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def exported(parts):
    """Whether a dotted name below `pgashalo` is public."""
    if parts and parts[0] in PUBLIC_ROOMS:
        source = (ROOT / "pgashalo" / parts[0] / "__init__.py").read_text(encoding="utf-8")
        names = ast.literal_eval(re.search(r"(?s)__all__ = (\[.*?\])", source)[1])
        return parts[1:] == [] or parts[1] in names
    return parts == [] or parts[0] in (*ph.__all__, "interop", "__version__")


@pytest.mark.parametrize("folder", ["apps", "bench/pgashalo_bench", "examples"])
def test_apps_benchmarks_and_examples_use_only_public_names(folder):
    wrong = []
    for path in (ROOT / folder).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        for name in imported(nodes, ".".join(path.relative_to(ROOT).parts[:-1])):
            top, *rest = name.split(".")
            if top == "pgashalo" and not exported(rest):
                wrong.append(f"{path.name} imports {name}")
        uses = [ast.unparse(n) for n in nodes if isinstance(n, ast.Attribute)]
        wrong += [f"{path.name} uses {use}" for use in uses if ".inner." in use]
    assert wrong == []


def test_geometry_and_placement_do_not_load_mpi():
    names = [name for name, _, _ in modules("pgashalo") if name.startswith("pgashalo.geometry")]
    code = f"import sys, {', '.join(names)}, pgashalo.placement; print('mpi4py.MPI' in sys.modules)"
    assert run(sys.executable, "-c", code).stdout == "False\n"
