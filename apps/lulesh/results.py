"""The figures that describe a finished run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .native import lib
from .options import Options
from .problem import Problem
from .state import State

JSON_VERSION = 1


@dataclass(frozen=True)
class Results:
    """What `--json` writes, under these names. docs/lulesh.md defines them."""

    ranks: int
    s: int | None
    iterations: int | None
    regions: int
    balance: int
    cost: int
    global_edge: int
    cycles: int
    origin_energy: float
    final_time: float
    final_dt: float
    internal_energy: float
    kinetic_energy: float
    total_energy: float
    max_pressure: float
    max_abs_diff: float
    total_abs_diff: float
    max_rel_diff: float
    eos_evaluations_per_cycle: int
    region_sizes_rank0: list[int]
    elapsed: float
    version: int = JSON_VERSION


def _energies(problem: Problem, state: State) -> tuple[float, float]:
    """This block's internal and kinetic energy. A zone lends each corner 1/8 of its mass."""
    if not state.owns_zones:
        return 0.0, 0.0
    along_z, along_y, along_x = (np.r_[1, np.full(n - 1, 2.0), 1] for n in state.grid.local_shape)
    planes = [along_y @ (u * u).sum(axis=1) @ along_x for u in state.velocity.interior]
    internal = state.gas.interior[:, :, lib.GAS_ENERGY].sum()
    return problem.zone_mass * float(internal), problem.zone_mass / 16 * float(along_z @ planes)


def _asymmetry(plane: NDArray[np.float64]) -> tuple[float, float, float]:
    """The largest, total and largest relative difference between e(i, j) and e(j, i)."""
    below = np.tri(len(plane), k=-1, dtype=bool)
    energy = plane[below]
    difference = abs(energy - plane.T[below])
    relative = difference[energy != 0] / energy[energy != 0]
    return float(difference.max(initial=0)), float(difference.sum()), float(relative.max(initial=0))


def collect_results(options: Options, state: State, seconds: float) -> Results | None:
    """Combine the blocks' figures on rank 0 of the state's grid; None elsewhere. Collective."""
    from mpi4py import MPI

    problem, clock, comm = options.problem, state.clock, state.grid.comm
    plane = np.zeros((problem.edge, problem.edge))
    sizes = np.zeros(problem.regions, np.int64)
    pressure = 0.0
    if state.owns_zones:
        gas, (z, y, x) = state.gas.interior, state.grid.slices
        if z.start == 0:
            plane[y, x] = gas[0, :, lib.GAS_ENERGY]
        sizes += np.bincount(state.region.interior.ravel(), minlength=problem.regions)
        pressure = gas[:, :, lib.GAS_PRESSURE].max()

    sums = np.array(_energies(problem, state))
    maxima = np.array([pressure, seconds])
    classes = problem.cost_classes
    zones = np.array([sizes[regions.start : regions.stop].sum() for regions, _ in classes])
    for values, op in (plane, MPI.SUM), (sums, MPI.SUM), (zones, MPI.SUM), (maxima, MPI.MAX):
        comm.Reduce(values if comm.rank else MPI.IN_PLACE, None if comm.rank else values, op)
    if comm.rank:
        return None

    internal, kinetic = sums.tolist()
    max_abs_diff, total_abs_diff, max_rel_diff = _asymmetry(plane)
    return Results(
        ranks=comm.size,
        s=options.size,
        iterations=options.iterations,
        regions=problem.regions,
        balance=problem.balance,
        cost=problem.cost,
        global_edge=problem.edge,
        cycles=clock.cycle,
        origin_energy=float(plane[0, 0]),
        final_time=clock.time,
        final_dt=clock.dt if clock.cycle else 0.0,
        internal_energy=internal,
        kinetic_energy=kinetic,
        total_energy=internal + kinetic,
        max_pressure=float(maxima[0]),
        max_abs_diff=max_abs_diff,
        total_abs_diff=total_abs_diff,
        max_rel_diff=max_rel_diff,
        eos_evaluations_per_cycle=sum(
            int(count) * repeats for count, (_, repeats) in zip(zones, classes, strict=True)
        ),
        region_sizes_rank0=sizes.tolist(),
        elapsed=float(maxima[1]),
    )
