"""A picture of a communication graph."""

from __future__ import annotations

import itertools
import os

import numpy as np

from pgashalo.errors import Error
from pgashalo.files import writing

from ._checks import Floats
from .graph import Graph, adjacency
from .machine import Machine
from .mapping import Placement

PIXELS = 256
PIVOTS = 24


def _layout(graph: Graph) -> Floats:
    """Points whose distances resemble the graph's: scaling of the distances to far-flung pivots."""
    start, neighbour, _ = adjacency(graph)
    rows = [neighbour[a:b].tolist() for a, b in itertools.pairwise(start)]
    columns, nearest = [], np.full(graph.tasks, np.inf)
    for _ in range(PIVOTS):
        queue = [int(nearest.argmax())]
        steps = {queue[0]: 0}
        for task in queue:
            for other in rows[task]:
                if other not in steps:
                    steps[other] = steps[task] + 1
                    queue.append(other)
        columns.append(np.full(graph.tasks, steps[queue[-1]] + 2.0))
        columns[-1][queue] = list(steps.values())
        nearest = np.minimum(nearest, columns[-1])
    squares = np.square(columns).T
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    points = squares @ np.linalg.eigh(squares.T @ squares)[1][:, :-4:-1]
    return np.asarray(points @ [[1, 0], [0, 1], [0.35, 0.25]])  # the third axis runs obliquely


def draw(
    graph: Graph,
    file: str | os.PathLike[str],
    machine: Machine | None = None,
    placement: Placement | None = None,
) -> None:
    """Draw a graph and its matrix; with a machine, also the bytes at each distance.

    The file's suffix gives the format. It needs matplotlib, the extra `pgashalo[plot]`.
    """
    try:
        from matplotlib.collections import LineCollection
        from matplotlib.figure import Figure
    except ImportError:
        raise Error("a picture needs matplotlib: pip install 'pgashalo[plot]'") from None
    panels = 3 if machine else 2
    figure = Figure(figsize=(4.6 * panels, 4.2), layout="constrained")
    links, matrix, *distances = figure.subplots(1, panels)

    points, thin = _layout(graph), min(1.0, 16 / graph.tasks**0.5)
    ends = np.stack([points[graph.sources], points[graph.targets]], axis=1)
    widths = thin * (0.2 + graph.bytes / graph.bytes.max(initial=1e-300))
    links.add_collection(LineCollection(list(ends), linewidths=widths, colors="0.55", zorder=1))
    links.scatter(*points.T, s=16 * thin**2, linewidths=0)
    links.set_title(f"{graph.tasks} tasks, {len(graph.bytes)} messages")
    links.set_axis_off()

    span = (-0.5, graph.tasks - 0.5)
    cells = np.histogram2d(
        graph.sources, graph.targets, min(graph.tasks, PIXELS), [span, span], weights=graph.bytes
    )[0]
    sent = np.ma.masked_equal(cells, 0)
    image = matrix.imshow(sent, "viridis_r", extent=(*span, *span[::-1]), vmin=0)
    figure.colorbar(image, label="bytes")
    matrix.set(title="Who sends to whom", xlabel="receiving task", ylabel="sending task")

    if machine:
        orders = {"launch order": np.arange(graph.tasks)}
        if placement:
            orders[placement.method] = placement.ranks
        for k, (label, ranks) in enumerate(orders.items()):
            hops = machine.hops(ranks[graph.sources], ranks[graph.targets])
            sizes = np.bincount(hops, graph.bytes, 1)
            distances[0].bar(np.arange(len(sizes)) + 0.4 * k - 0.2, sizes, 0.4, label=label)
        distances[0].set(title="Modelled distances", xlabel="hops", ylabel="bytes")
        distances[0].legend()
    try:
        with writing(file) as picture:
            figure.savefig(picture, format=os.path.splitext(file)[1][1:] or "png", dpi=120)
    except ValueError as error:
        raise Error(f"cannot write {file}: {error}") from None
