"""The cycle: three kernels, two exchanges and a reduction."""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

import pgashalo as ph

from .native import choose_kernels, describe, ffi, lib
from .problem import Problem
from .state import LANES, State, node_field, zone_field

VOLUME_STATUS, VISCOSITY_STATUS = 255, 254

GRADIENT_GHOSTS = {
    direction: [axis]
    for side in (-1, 1)
    for axis, direction in enumerate([(0, 0, side), (0, side, 0), (side, 0, 0)])
}
"""The limiter reads the gradients along x, y and z from the neighbours on that axis alone."""


class Breakdown(ph.Error):
    """The solution has failed in some zone. Raised on every rank; `status` is the reference's."""

    def __init__(self, message: str, status: int = VOLUME_STATUS) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Timings:
    """This rank's seconds in each part of the cycles. The last two include waiting."""

    computing: float = 0.0
    exchanging: float = 0.0
    reducing: float = 0.0


class Simulation:
    """Advances a `State` on any partition with at most one block per rank. Collective.

    It adds only scratch fields and halos, which `close` releases, as does closing the grid.
    """

    def __init__(
        self,
        problem: Problem,
        state: State,
        *,
        kernels: str | None = None,
        transport: str | None = None,
    ) -> None:
        from mpi4py import MPI

        grid = state.grid
        self.problem, self.state, self.timings = problem, state, Timings()
        with ph.together(grid.comm):
            self._level, self._threads = choose_kernels(kernels), ph.kernel_threads()
        self._force = node_field(grid, "force")
        self._motion = zone_field(grid, "motion", lib.MOTION_COMPONENTS)
        # The kernels write whole vectors, which must not reach the next row's ghost.
        layout: dict[str, Any] = {"component_axis": 2, "padding": (0, 0, 0, LANES - 2)}
        self._gradients = grid.field(1, components=3, align=8 * LANES, name="gradients", **layout)
        for scratch in self._force, self._motion, self._gradients:
            scratch.data[..., :1] = 0  # page faults belong to the set-up, not to the first cycle
        self._shared_nodes = ph.Halo(self._force, transport=transport)
        self._gradient_halo = ph.Halo(
            self._gradients, stencil="star", components=GRADIENT_GHOSTS, transport=transport
        )
        self._mine = np.full(lib.FOUND_COMPONENTS, math.inf)
        if state.owns_zones:
            self._mine[lib.FOUND_COURANT] = state.clock.courant_limit
            self._mine[lib.FOUND_HYDRO] = state.clock.hydro_limit
        self._found = self._mine.copy()
        self._minimum = MPI.MIN
        self._block = self._describe_block() if state.owns_zones else None

    def step(self) -> float:
        """Run one cycle, and return this rank's seconds of computing. Collective.

        The cycle's limits and faults are left to the next `step`, or to `settle`. The forces do
        not depend on the time step, so they need not wait for the reduction: a rank that is late
        with its costly regions catches up while one with more zones works on those.
        """
        clock, block = self.state.clock, self._block
        lib.simd_use(self._level)
        began = perf_counter()
        if block:
            lib.lulesh_add_forces(block)
        forces_ready = perf_counter()
        self.settle()
        clock.advance()
        step_chosen = perf_counter()
        # Each shared node is summed once, by its owner, so all its copies move alike.
        self._shared_nodes.accumulate()
        self._shared_nodes.exchange()
        forces_summed = perf_counter()
        if block:
            lib.lulesh_move_mesh(block, clock.dt)
        gradients_ready = perf_counter()
        self._gradient_halo.exchange()
        gradients_shared = perf_counter()
        if block:
            lib.lulesh_update_gas(block)

        reducing = step_chosen - forces_ready
        exchanging = (forces_summed - step_chosen) + (gradients_shared - gradients_ready)
        computing = max(0.0, perf_counter() - began - reducing - exchanging)
        self.timings.reducing += reducing
        self.timings.exchanging += exchanging
        self.timings.computing += computing
        return computing

    def settle(self) -> None:
        """Combine what the blocks have found, which completes the state. Collective.

        Raises `Breakdown` if a zone has inverted or passed the limit on q.
        """
        clock = self.state.clock
        self.state.grid.comm.Allreduce(self._mine, self._found, self._minimum)
        found = self._found.tolist()
        if min(found[lib.FOUND_INVERTED :]) < math.inf:
            raise self._breakdown(found)
        clock.courant_limit, clock.hydro_limit = found[lib.FOUND_COURANT], found[lib.FOUND_HYDRO]

    def close(self) -> None:
        """Release the scratch fields and their halos, and leave the state as it is. Collective."""
        self._block = None
        halos = self._shared_nodes, self._gradient_halo
        for scratch in *halos, self._force, self._motion, self._gradients:
            scratch.close()

    def _breakdown(self, found: list[float]) -> Breakdown:
        """The earliest fault, since the later ones may be its consequences."""
        limit = f"the artificial viscosity q is above its limit of {self.problem.q_limit:g}"
        causes = [
            (lib.FOUND_INVERTED, "inverted zone: its volume is not positive", VOLUME_STATUS),
            (lib.FOUND_VISCOUS, f"{limit} (see --q-limit)", VISCOSITY_STATUS),
            (lib.FOUND_TANGLED, "inverted zone: its Jacobian is not positive", VOLUME_STATUS),
        ]
        index, cause, status = next(entry for entry in causes if found[entry[0]] < math.inf)
        cycle = self.state.clock.cycle + (index == lib.FOUND_TANGLED)  # the forces run ahead
        zone = int(found[index])
        z, y, x = np.unravel_index(zone, self.problem.shape)
        return Breakdown(f"cycle {cycle}, zone {zone} (x={x}, y={y}, z={z}): {cause}", status)

    def _describe_block(self) -> Any:
        problem, state = self.problem, self.state
        _, (costly, costly_repeats), (costliest, costliest_repeats) = problem.cost_classes
        block = {
            "edge": problem.edge,
            "start": [part.start for part in reversed(state.grid.slices)],
            "size": state.grid.local_shape[::-1],
            "zone_mass": problem.zone_mass,
            "viscosity_limit": problem.q_limit,
            "first_costly": costly.start,
            "first_costliest": costliest.start,
            "costly_repeats": costly_repeats,
            "costliest_repeats": costliest_repeats,
            "position": _padded(state.position),
            "velocity": _padded(state.velocity),
            "force": _padded(self._force),
            "gas": _padded(state.gas),
            "motion": _padded(self._motion),
            "gradient": [describe(self._gradients.interior[:, :, axis]) for axis in range(3)],
            "region": _padded(state.region),
            "threads": self._threads,
            "found": ffi.cast("double *", self._mine.ctypes.data),
        }
        return ffi.new("lulesh_block *", block)


def _padded(field: ph.Field) -> dict[str, Any]:
    """Describe a field to the kernels, which would overrun rows that are not whole vectors."""
    view = field.interior
    if view.strides[-2] < view.itemsize * LANES * math.ceil(view.shape[-1] / LANES):
        raise ph.Error(f"the rows of {field.name} are not padded as State.blank pads them")
    return describe(view)
