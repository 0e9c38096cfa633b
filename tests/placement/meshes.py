"""Irregular graphs, and Scotch as a peer. Run it to print the comparison in the manual."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from pgashalo.placement import Graph, Machine, place, traffic
from pgashalo.placement.graph import adjacency

SCOTCH = shutil.which("scotch_gmap") or shutil.which("gmap")

# Each machine has 4,096 ranks: its spec, its ranks per node, and the same in Scotch's words.
MACHINES = [
    ("torus:16x16x16", 1, "torus3D 16 16 16"),
    ("mesh:64x64", 1, "mesh2D 64 64"),
    ("torus:8x8x8", 8, "torus3D 8 8 8"),
    ("fattree:16x16", 16, "tleaf 2 16 2 16 2"),
]


def mesh_graph(tasks, ndim, seed=0, weighted=False):
    """The Delaunay mesh of random points. Weights are whole numbers, for Scotch's sake."""
    rng = np.random.default_rng(seed)
    start, targets = Delaunay(rng.random((tasks, ndim))).vertex_neighbor_vertices
    sizes = np.ceil(rng.lognormal(1, 1, len(targets))) if weighted else 1
    return Graph(tasks, np.repeat(np.arange(tasks), np.diff(start)), targets, sizes)


def scotch_traffic(graph, machine, target):
    """The better of Scotch's mappings for quality and for balance, with no imbalance allowed."""
    start, neighbour, weight = adjacency(graph)
    lines = ["0", f"{graph.tasks} {len(neighbour)}", "0 010"]
    for row in np.split(np.column_stack([weight.astype(int), neighbour]), start[1:-1]):
        lines.append(" ".join(map(str, [len(row), *row.ravel()])))
    slots, results = machine.ranks // len(machine.nodes), []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("graph.grf", "machine.tgt", "result.map")]
        files[0].write_text("\n".join(lines) + "\n")
        files[1].write_text(target + "\n")
        for strategy in ("-cq", "-cb"):
            subprocess.run([SCOTCH, "-b0", strategy, "-Cd", *files], check=True, timeout=100)
            task, node = np.loadtxt(files[2], int, skiprows=1).T
            # Scotch counts a lattice's first axis fastest, which is no different on a cube.
            results.append(traffic(graph, machine, node[np.argsort(task)] * slots))
    return min(results, key=lambda result: result.hop_bytes)


def main():
    print("| Mesh | Machine | Random | Scotch | pgashalo |")
    for ndim, weighted in [(2, False), (3, False), (2, True)]:
        graph = mesh_graph(4096, ndim, weighted=weighted)
        for spec, slots, target in MACHINES:
            machine = Machine(spec, ranks_per_node=slots)
            random = traffic(graph, machine, np.random.default_rng(0).permutation(4096))
            theirs = scotch_traffic(graph, machine, target)
            ours = place(graph, machine).after
            print(
                f"| {ndim}-D{', weighted' * weighted} | `{spec}` × {slots} | "
                + " | ".join(f"{result.hops_per_byte:.2f}" for result in (random, theirs, ours))
                + " |"
            )


if __name__ == "__main__":
    main()
