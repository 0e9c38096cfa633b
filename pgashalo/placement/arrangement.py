"""Which rank takes which position of a regular grid."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ._checks import Ints
from .folding import bricks
from .graph import Graph
from .machine import Machine
from .mapping import place
from .recognition import stencil_on

EFFORT = 0.2  # a job is waiting


def arrange(
    shape: Sequence[int], procs: tuple[int, ...], periodic: Sequence[bool], machine: Machine
) -> Ints | None:
    """The ranks in C order of their positions in `procs`; None if the launch order is as good."""
    sides = [n / parts for n, parts in zip(shape, procs, strict=True)]
    faces = [math.prod(sides) / side for side in sides]
    slots = np.unique(machine.node_of, return_counts=True)[1]
    one_switch = machine.kind == "tree" and len(machine.dims) == 1
    if not one_switch or slots.min() < slots.max():
        graph = Graph.stencil(procs, periodic, faces)
        found = place(graph, machine, stencil=stencil_on(graph, procs), effort=EFFORT)
        return found.ranks if found.after.hop_bytes < found.before.hop_bytes else None

    # Equal nodes at equal distances need no search: each takes a brick.
    brick = bricks(procs, periodic, faces, int(slots[0]), len(slots))[0]
    outer = [parts // side for parts, side in zip(procs, brick, strict=True)]
    by_node = np.argsort(machine.node_of, kind="stable").reshape(*outer, *brick)
    ranks = by_node.transpose(np.arange(by_node.ndim).reshape(2, -1).T.ravel()).ravel()

    def area_between(nodes: Ints) -> float:
        nodes, area = nodes.reshape(procs), 0.0
        for axis, (face, wraps) in enumerate(zip(faces, periodic, strict=True)):
            beyond = nodes.take([0 if wraps else -1], axis)
            area += face * int(np.count_nonzero(np.diff(nodes, axis=axis, append=beyond)))
        return area

    better = area_between(machine.node_of[ranks]) < area_between(machine.node_of) * (1 - 1e-9)
    return ranks if better else None
