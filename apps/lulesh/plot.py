"""`-v`: the mesh and its gas as a VTK structured grid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from .native import lib
from .options import Options
from .state import State

Array = NDArray[Any]

GAS = {
    "e": lib.GAS_ENERGY,
    "p": lib.GAS_PRESSURE,
    "q": lib.GAS_VISCOSITY,
    "v": lib.GAS_VOLUME,
}
NODE_BYTES, ZONE_BYTES = 8 * (3 + 3 + 1), 8 * len(GAS) + 4


def plot_name(cycle: int) -> str:
    """The file to open, named like the reference's."""
    return f"lulesh_plot_c{cycle}.pvts"


def _folder() -> ph.io.OutputFolder:
    return ph.io.OutputFolder(".", "lulesh")


def check_room(options: Options) -> None:
    """Raise `ph.Error` now, before a long run, if its plot could not be written."""
    edge = options.problem.edge
    files = min(options.plot_files, edge)
    nbytes = NODE_BYTES * (edge + files) * (edge + 1) ** 2 + ZONE_BYTES * edge**3
    ph.io.check_writable(plot_name(options.last_cycle))
    _folder().require_room(nbytes, f"the plot of {edge}^3 zones", nbytes // files)


def write_plot(state: State, files: int) -> None:
    """Write `files` slabs, or one for each plane of zones if that is fewer, and their index."""
    grid = state.grid
    zones = ph.Box.from_slices(grid.slices)
    # A shared node comes from the block above it.
    tops = [
        (0, int(state.owns_zones and b == n)) for b, n in zip(zones.hi, grid.shape, strict=True)
    ]
    nodes = zones.grown(tops)

    def array(
        name: str, field: ph.Field, pick: Callable[[Array], Array], components: int = 1
    ) -> ph.io.VtkArray:
        def values(box: ph.Box) -> Array:
            z, y, x = box.within(zones.lo)
            return pick(field.interior[z, y, ..., x])

        mine = nodes if any(field.staggered) else zones
        return ph.io.VtkArray(name, field.dtype, [mine], values, components)

    def vectors(rows: Array) -> Array:
        return rows.swapaxes(2, 3)

    def component(index: int) -> Callable[[Array], Array]:
        return lambda rows: rows[:, :, index]

    at_nodes = [
        array("velocity", state.velocity, vectors, 3),
        array("speed", state.velocity, lambda rows: np.linalg.norm(rows, axis=2)),
    ]
    in_zones = [array(name, state.gas, component(index)) for name, index in GAS.items()]
    in_zones.append(array("region", state.region, lambda rows: rows + 1))
    positions = array("position", state.position, vectors, 3)
    with _folder().files(grid.comm) as plot:
        name = plot_name(state.clock.cycle)
        ph.io.VtkWriter(plot).structured(name, grid.shape, positions, at_nodes, in_zones, files)
