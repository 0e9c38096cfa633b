"""A lattice Boltzmann simulation that a program builds, steps and reads."""

import math
from dataclasses import replace
from functools import lru_cache
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pgashalo as ph
from ludwig_lb.colloids.config import RandomSpheres
from ludwig_lb.colloids.state import PARTICLE, Particles, share_of_start
from ludwig_lb.colloids.suspension import Suspension
from ludwig_lb.config import Config
from ludwig_lb.errors import InputError, blaming, unstable, without_rank_0
from ludwig_lb.fluid.division import balanced, can_balance, lattice_grid, own_solids
from ludwig_lb.fluid.fluid import Fluid, bytes_needed, periodicity
from ludwig_lb.fluid.packed import may_pack, packs
from ludwig_lb.fluid.solids import PorousMap
from ludwig_lb.inputs.checks import check
from ludwig_lb.physics import Quantity
from ludwig_lb.system import System

if TYPE_CHECKING:
    from mpi4py import MPI

CHECK_EVERY = 100  # steps between asking whether any rank's state has stopped being finite
PARTICLE_BYTES = 8 * PARTICLE.itemsize  # its record, its copies and their sums, and the mailboxes


class Simulation:
    """The fluid that `config` describes, at step `config.start`, shared among the ranks of `comm`.

    `transport` is pgashalo's. `match_ludwig` turns on the Config's switch of that name.
    With `Porous(structure="file")`, `porous(grid)` returns this rank's part of the map as
    `(status, C or None, H or None)`; it may be called again, to survey the pore space.
    `grid` replaces `comm`: any partition with at most one block
    a rank, periodic as `Simulation.periodicity(config)` says. `colloids` replaces the
    spheres of the config: records as from `local("colloids")`, each given on any one rank.
    With `time`, the lattice starts empty at that step, for `load` to fill.

    Building, `step`, `statistics`, `gather` and `close` are collective.
    """

    periodicity = staticmethod(periodicity)

    def __init__(
        self,
        config: Config,
        comm: "MPI.Intracomm | None" = None,
        transport: str | None = None,
        match_ludwig: bool = False,
        porous: PorousMap | None = None,
        *,
        grid: ph.Grid | None = None,
        colloids: Particles | None = None,
        time: int | None = None,
    ) -> None:
        config = replace(config, match_ludwig=True) if match_ludwig else config
        check(config)
        self.config = config
        self._own_grid = grid is None
        self.grid = lattice_grid(config, comm or ph.world()) if grid is None else grid
        try:
            if (self.grid.shape, self.grid.periodic) != (tuple(config.size), periodicity(config)):
                raise ph.Error(
                    f"the grid must have the shape {config.size} and be periodic as "
                    f"{periodicity(config)}, not {self.grid.shape} and {self.grid.periodic}"
                )
            porous = lru_cache(1)(porous) if porous else None  # one reading, if the grid stays
            packed = self._lay_out(porous)
            first = config.start if time is None else time
            self._fluid = Fluid(config, self.grid, transport, porous, first, packed=packed)
            solid = int(np.count_nonzero(self._fluid.solids.solid())) if config.porous else 0
            if self._fluid.block.total(solid) == math.prod(config.size):
                key = "file" if config.porous and config.porous.structure == "file" else "init"
                raise InputError.of(f"porous_media_{key}", "every site of the lattice is solid")
            self._suspension = self._place(colloids)
            self.system = System(self._fluid, self._suspension)
        except ph.Error:
            if self._own_grid:
                self.grid.close()
            raise
        if time is None:
            self.system.initialise()
        self._closed = False

    def _lay_out(self, porous: PorousMap | None) -> bool:
        """Tell whether to store the pores alone, and check the memory for that or for all sites.

        Moves to a grid whose blocks have equal pore space, if it has the memory.
        """
        config, even = self.config, self.grid
        _require_memory(config, even, 0 if may_pack(config) else None)
        movable = self._own_grid and can_balance(config, even)
        if not movable and not may_pack(config):
            return False
        solid = own_solids(config, even, porous)
        mine = solid.size - int(np.count_nonzero(solid))
        pores = sum(even.comm.allgather(mine))
        packed = packs(config, pores)
        if movable and (partition := balanced(config, even, solid, packed=packed)):
            grid = ph.Grid(even.shape, even.periodic, comm=even.comm, partition=partition)
            try:
                _require_memory(config, grid, pores / even.comm.size if packed else None)
            except InputError:
                grid.close()
            else:
                self.grid = grid
                even.close()
                return packed
        _require_memory(config, even, mine if packed else None)
        return packed

    def _place(self, particles: Particles | None) -> Suspension | None:
        config, comm = self.config, self.grid.comm
        if not config.colloids:
            return None
        if particles is None:
            if config.colloids.spheres is None:
                raise InputError.of("colloid_init", "from_file needs ludwig_lb.prepare to read it")
            particles = share_of_start(config, comm.rank, comm.size)
        if not self._fluid.block.total(len(particles)):
            return None
        with blaming("colloid_init"):
            return Suspension(self._fluid, particles, self.time)

    @property
    def time(self) -> int:
        """The number of the last step."""
        return self._fluid.time

    def step(self, n: int = 1) -> None:
        """Take `n` steps. Raises `pgashalo.Error`, naming the step, if the state turns to NaN."""
        self._check_open()
        if n < 0:
            raise ph.Error(f"cannot take {n} steps")
        self.system.start()
        last, failed = self.time + n, math.inf
        while self.time < last:
            before = self.time
            for time, finite in enumerate(self.system.advance(last), before + 1):
                failed = failed if finite else min(failed, time)
            if self.time == last or self.time // CHECK_EVERY > before // CHECK_EVERY:
                self._raise_if(failed)

    def statistics(self) -> str:
        """Ludwig's block of statistics for the current step, on every rank."""
        self._check_open()
        self.system.start()
        return self.system.report()

    def notices(self) -> list[str]:
        """The lines that the models have had for the log since the last call."""
        lines = list(self._fluid.notices)
        self._fluid.notices.clear()
        return lines

    def calibration(self) -> str:
        """The result so far of `Colloids(calibration=True)`, as Ludwig prints it; else ""."""
        calibration = self._suspension and self._suspension.calibration
        return calibration.report() if calibration else ""

    def local(self, name: str, x: slice = slice(None), *, stored: bool = False) -> NDArray[Any]:
        """A copy of a quantity on this rank's sites (`grid.slices`), or on their planes `x`.

        The shape is (nx, ny, nz) for a scalar such as "rho", "phi" or "solid". The others have a
        last axis: of 3 for "vel", and of 19 for "dist" (38 with `symmetric_lb`). As in Ludwig's
        files, "dist" is the state after streaming, and "rho" and "vel" are those of the collision
        before it. With `stored`, solid sites hold what a file has there. "colloids" gives a record
        for each particle whose centre is here, with fields such as "index", "r" and "v".
        """
        if name == "colloids":
            return self._suspension.particles() if self._suspension else np.empty(0, PARTICLE)
        quantity, x, shape = self._planes(name, x)
        values = np.empty(shape, quantity.dtype)
        for slab in self._fluid.block.slabs(x):
            values[slab.start - x.start : slab.stop - x.start] = self.system.read(
                name, slab, stored
            )
        return values

    def load(self, name: str, values: ArrayLike, x: slice = slice(None)) -> None:
        """Set a quantity on this rank's sites, or on their planes `x`: the reverse of `local`.

        The flow is "dist". Loading "vel" sets only the velocity that carries the models' fields in
        the next step, and "rho" has no effect on later steps. With `symmetric_lb`, φ is part of
        "dist" after step 0.
        """
        quantity, x, shape = self._planes(name, x)
        if name == "solid":
            raise ph.Error("solids cannot be loaded: give the simulation a `porous` map")
        if not quantity.restart:
            raise ph.Error(f"{name} cannot be loaded: it follows from the other quantities")
        values = np.ascontiguousarray(values, quantity.dtype)
        if values.shape != shape:
            raise ph.Error(f"{name} must have the shape {shape} on this rank, not {values.shape}")
        if values.size:
            self.system.write(name, x, values)

    def gather(self, name: str) -> NDArray[Any] | None:
        """A whole quantity on rank 0, shaped as by `local`; None on the other ranks."""
        mine = self.local(name)
        if name == "colloids":
            parts = self.grid.comm.gather(mine)
            return np.sort(np.concatenate(parts), order="index") if parts else None
        components = mine.shape[3] if mine.ndim == 4 else None
        dtype = np.uint8 if mine.dtype == bool else mine.dtype
        options = {"components": components, "component_axis": 3} if components else {}
        field = self.grid.field(halo=0, dtype=dtype, name=name, **options)
        field.interior[...] = mine
        whole = field.gather()
        field.close()
        return None if whole is None else whole.astype(mine.dtype, copy=False)

    @property
    def halo_seconds(self) -> float:
        """The time that this rank has spent in exchanges, copying and waiting."""
        timings = [halo.timings for halo in self._fluid.block.halos]
        particles = self._suspension.exchange_seconds if self._suspension else 0.0
        return float(sum(timing.copying + timing.waiting for timing in timings)) + particles

    def close(self) -> None:
        """Release the lattice. Closing again does nothing."""
        if not self._closed:
            self._closed = True
            self.system.close()
            if self._own_grid:
                self.grid.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise ph.Error("the simulation is closed")

    def _planes(self, name: str, x: slice) -> tuple[Quantity, slice, tuple[int, ...]]:
        """The quantity `name`, the planes `x` with explicit ends, and its shape on them."""
        self._check_open()
        quantities = self.config.quantities
        if name not in quantities:
            raise ph.Error(f"this simulation has no field {name!r}, only {', '.join(quantities)}")
        quantity = quantities[name]
        nx, ny, nz = self.grid.local_shape
        start, stop, stride = x.indices(nx)
        if stride != 1:
            raise ph.Error(f"the planes must be consecutive, not {x}")
        stop = max(start, stop)
        return quantity, slice(start, stop), (stop - start, ny, nz, *quantity.site_shape)

    def _raise_if(self, failed: float) -> None:
        """Raise on every rank if any has `failed` at some step."""
        from mpi4py import MPI

        first = np.array([failed], np.float64)
        self.grid.comm.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
        if self._suspension:
            self._suspension.raise_trouble(before=first[0])
        if first[0] < math.inf:
            raise unstable(int(first[0]))


def _require_memory(config: Config, grid: ph.Grid, pores: float | None) -> None:
    what = f"a lattice of {'×'.join(map(str, config.size))} sites"
    needed = bytes_needed(config, grid.local_shape, pores)
    if config.colloids and isinstance(spheres := config.colloids.spheres, RandomSpheres):
        what += f" with {spheres.count} spheres"
        needed += PARTICLE_BYTES * spheres.count // grid.comm.size
    try:
        ph.require_memory(grid.comm, needed, what)
    except ph.Error as error:
        raise InputError.of("size", without_rank_0(error)) from None
