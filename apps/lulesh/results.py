"""The figures that describe a finished run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from .native import lib
from .options import Options
from .problem import Problem
from .simulation import Timings
from .state import State

if TYPE_CHECKING:
    from mpi4py import MPI

JSON_VERSION = 1
CHANGE_KEYS = ("step", "old_ranks", "new_ranks", "seconds", "bytes_moved")


@dataclass(frozen=True)
class Phase:
    """The cycles on one partition. The shares are of all ranks' time, and include waiting."""

    ranks: int
    cycles: int
    elapsed: float
    imbalance: float
    """The largest time that a rank has computed for, over the mean."""
    exchange_share: float
    reduction_share: float


@dataclass
class History:
    """What rank 0 has noted on the way."""

    first_regions: list[int] = field(default_factory=list)
    elapsed: float = 0.0
    phases: list[Phase] = field(default_factory=list)
    changes: list[ph.Change] = field(default_factory=list)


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
    phases: list[Phase] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)
    version: int = JSON_VERSION


def _reduce(comm: MPI.Comm, sums: Sequence[NDArray[Any]], maxima: NDArray[Any]) -> None:
    """Combine the ranks' arrays, in place on rank 0."""
    from mpi4py import MPI

    for values, op in *((values, MPI.SUM) for values in sums), (maxima, MPI.MAX):
        comm.Reduce(values if comm.rank else MPI.IN_PLACE, None if comm.rank else values, op)


def measure_phase(comm: MPI.Comm, spent: Timings, cycles: int) -> Phase | None:
    """Combine the ranks' timings of so many cycles on rank 0; None elsewhere. Collective."""
    sums = np.array([spent.computing, spent.exchanging, spent.reducing])
    maxima = np.array([spent.computing, sums.sum()])
    _reduce(comm, [sums], maxima)
    if comm.rank or not cycles:
        return None
    busiest, elapsed = maxima.tolist()
    _, exchanging, reducing = (sums / sums.sum()).tolist()
    imbalance = busiest * comm.size / float(sums[0])
    return Phase(comm.size, cycles, elapsed, imbalance, exchanging, reducing)


def region_sizes(problem: Problem, state: State) -> NDArray[np.intp]:
    """This rank's zones in each region."""
    return np.bincount(state.region.interior.ravel(), minlength=problem.regions)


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


def collect_results(options: Options, state: State, history: History) -> Results | None:
    """Combine the blocks' figures on rank 0 of the state's grid; None elsewhere. Collective."""
    problem, clock, comm = options.problem, state.clock, state.grid.comm
    plane = np.zeros((problem.edge, problem.edge))
    sizes = region_sizes(problem, state)
    pressure = 0.0
    if state.owns_zones:
        gas, (z, y, x) = state.gas.interior, state.grid.slices
        if z.start == 0:
            plane[y, x] = gas[0, :, lib.GAS_ENERGY]
        pressure = gas[:, :, lib.GAS_PRESSURE].max()

    sums = np.array(_energies(problem, state))
    maxima = np.array([pressure])
    classes = problem.cost_classes
    zones = np.array([sizes[regions.start : regions.stop].sum() for regions, _ in classes])
    _reduce(comm, [plane, sums, zones], maxima)
    if comm.rank:
        return None

    internal, kinetic = sums.tolist()
    max_abs_diff, total_abs_diff, max_rel_diff = _asymmetry(plane)
    return Results(
        ranks=options.ranks,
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
        region_sizes_rank0=history.first_regions,
        elapsed=history.elapsed,
        phases=history.phases,
        changes=[{key: getattr(change, key) for key in CHANGE_KEYS} for change in history.changes],
    )
