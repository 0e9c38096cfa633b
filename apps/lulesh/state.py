"""The mesh and its gas: everything that one cycle hands to the next.

Arrays have the axes (z, y, x), or (z, y, component, x): a row of each component follows the last,
so a kernel streams through few places in memory and finds whole vectors along x.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import pgashalo as ph

from .clock import Clock
from .native import lib
from .problem import BOX, Problem, cube_side
from .regions import deal_regions

if TYPE_CHECKING:
    from mpi4py import MPI

LANES: int = lib.LULESH_MAX_LANES

BYTES_PER_ZONE = 8 * (3 * 3 + lib.GAS_COMPONENTS + lib.MOTION_COMPONENTS + 3) + 4
"""Three nodal vectors, the gas, its motion, three gradients and the region."""

BYTES_PER_REGION = 64
"""The tables that deal the regions out and count them."""


def node_field(grid: ph.Grid, name: str) -> ph.Field:
    """A vector at every node, with the spare row that the kernels may read."""
    layout: dict[str, Any] = {"components": 3, "component_axis": 2, "padding": (0, 1, 0, 0)}
    return grid.field(halo=0, staggered=True, align=8 * LANES, name=name, **layout)


def zone_field(grid: ph.Grid, name: str, components: int) -> ph.Field:
    """Several values in every zone, in rows of whole vectors."""
    return grid.field(halo=0, components=components, component_axis=2, align=8 * LANES, name=name)


def mesh_grid(problem: Problem, comm: MPI.Comm) -> ph.Grid:
    """Check that the mesh fits in memory, and split it among the ranks. Collective."""
    edge = problem.edge
    mesh_bytes = BYTES_PER_ZONE * (edge + 1) ** 2 * (edge + LANES) // comm.size
    what = f"a mesh of {edge}^3 zones in {problem.regions} regions"
    ph.require_memory(comm, mesh_bytes + BYTES_PER_REGION * problem.regions, what)
    side = cube_side(comm.size)
    procs = (side, side, side) if side and side <= edge else None
    return ph.Grid(problem.shape, comm=comm, procs=procs)


@dataclass
class State:
    """All that must move when the zones change owners. A `Simulation` rebuilds the rest."""

    grid: ph.Grid
    clock: Clock
    position: ph.Field
    velocity: ph.Field
    gas: ph.Field
    """Energy, pressure, viscosity, sound speed and relative volume, as `api.h` numbers them."""
    region: ph.Field

    @classmethod
    def blank(cls, grid: ph.Grid, clock: Clock) -> State:
        """Zeroed fields in the layout that the kernels need. Collective."""
        return cls(
            grid,
            clock,
            node_field(grid, "position"),
            node_field(grid, "velocity"),
            zone_field(grid, "gas", lib.GAS_COMPONENTS),
            grid.field(halo=0, dtype=np.int32, align=8 * LANES, name="region"),
        )

    @classmethod
    def initial(cls, problem: Problem, grid: ph.Grid) -> State:
        """Gas at rest, with all the energy in the zone at the origin. Collective."""
        state = cls.blank(grid, Clock(dt=problem.first_step))
        if not state.owns_zones:
            return state
        z, y, x = (BOX * np.arange(s.start, s.stop + 1) / problem.edge for s in grid.slices)
        position, gas = state.position.interior, state.gas.interior
        position[:, :, 0] = x
        position[:, :, 1] = y[:, None]
        position[:, :, 2] = z[:, None, None]
        gas[:, :, lib.GAS_VOLUME] = 1
        if not any(part.start for part in grid.slices):
            gas[0, 0, lib.GAS_ENERGY, 0] = problem.blast_energy
        deal_regions(problem, grid.slices, state.region.interior)
        return state

    @property
    def fields(self) -> tuple[ph.Field, ...]:
        """The fields, in the constructor's order."""
        return (self.position, self.velocity, self.gas, self.region)

    @property
    def owns_zones(self) -> bool:
        """Whether this rank has any part of the mesh."""
        return all(self.grid.local_shape)
