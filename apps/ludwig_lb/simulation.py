"""A lattice Boltzmann simulation that a program builds, steps and reads."""

import math
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pgashalo as ph
from ludwig_lb.colloids.state import PARTICLE, Particles, share_of_start
from ludwig_lb.colloids.suspension import Suspension
from ludwig_lb.config import Config
from ludwig_lb.errors import InputError, blaming, without_rank_0
from ludwig_lb.inputs import check
from ludwig_lb.solver import statistics
from ludwig_lb.solver.d3q19 import Q, W
from ludwig_lb.solver.fluid import Fluid, bytes_needed, periodicity
from ludwig_lb.solver.solids import PorousMap

if TYPE_CHECKING:
    from mpi4py import MPI

CHECK_EVERY = 100  # steps between asking whether any rank's state has stopped being finite


class Simulation:
    """The fluid that `config` describes, at step `config.start`, shared among the ranks of `comm`.

    `transport` is pgashalo's. `match_ludwig` repeats the wrong matrix entry of Ludwig's `bgk` and
    `trt`. With `Porous(structure="file")`, `porous(grid)` returns this rank's part of the map as
    `(status, C or None, H or None)`. `grid` replaces `comm`: any partition with at most one block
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
        check(config)
        self.config = config
        self.time = config.start if time is None else time
        self._own_grid = grid is None
        self.grid = lattice_grid(config, comm or ph.world()) if grid is None else grid
        try:
            if (self.grid.shape, self.grid.periodic) != (tuple(config.size), periodicity(config)):
                raise ph.Error(
                    f"the grid must have the shape {config.size} and be periodic as "
                    f"{periodicity(config)}, not {self.grid.shape} and {self.grid.periodic}"
                )
            _require_memory(config, self.grid)
            self._fluid = Fluid(config, self.grid, transport, match_ludwig, porous)
            solid = int(np.count_nonzero(self._fluid.solids.solid())) if config.porous else 0
            if self.grid.comm.allreduce(solid) == math.prod(config.size):
                key = "file" if config.porous and config.porous.structure == "file" else "init"
                raise InputError.of(f"porous_media_{key}", "every site of the lattice is solid")
            self._suspension = self._place(colloids)
        except ph.Error:
            if self._own_grid:
                self.grid.close()
            raise
        if time is None:
            self._fluid.initialise()
        self._closed = False

    def _place(self, particles: Particles | None) -> Suspension | None:
        config, comm = self.config, self.grid.comm
        if not config.colloids:
            return None
        if particles is None:
            if config.colloids.spheres is None:
                raise InputError.of("colloid_init", "from_file needs ludwig_lb.prepare to read it")
            particles = share_of_start(config, comm.rank, comm.size)
        if not comm.allreduce(len(particles)):
            return None
        with blaming("colloid_init"):
            return Suspension(self._fluid, particles, self.time)

    def step(self, n: int = 1) -> None:
        """Take `n` steps. Raises `pgashalo.Error`, naming the step, if the state turns to NaN."""
        self._check_open()
        if n < 0:
            raise ph.Error(f"cannot take {n} steps")
        last, failed = self.time + n, math.inf
        while self.time < last:
            before = self.time
            for finite in self._advance(last):
                self.time += 1
                failed = failed if finite else min(failed, self.time)
            if self.time == last or self.time // CHECK_EVERY > before // CHECK_EVERY:
                self._raise_if(failed)

    def _advance(self, last: int) -> list[bool]:
        """Take one or two steps towards `last`, and tell for each whether it stayed finite."""
        fluid, suspension, time = self._fluid, self._suspension, self.time + 1
        if time < last and fluid.can_step_twice:
            return fluid.step_twice(time)
        sampled = bool(suspension and suspension.begin_step(time))
        finite = fluid.step(time, observed=sampled or time == last)
        if suspension:
            suspension.end_step(time)
        return [finite]

    def statistics(self) -> str:
        """Ludwig's block of statistics for the current step, on every rank."""
        self._check_open()
        stepped = self.time > self.config.start
        measured = statistics.measure(self._fluid, velocity=stepped)
        if not measured.finite:
            raise _unstable(self.time)
        particles = ""
        if self._suspension:
            self._suspension.add_to(measured, stepped)
            particles = self._suspension.report() if stepped else ""
        return particles + statistics.report(measured, self.config, self.time, velocity=stepped)

    def calibration(self) -> str:
        """The result so far of `Colloids(calibration=True)`, as Ludwig prints it; else ""."""
        calibration = self._suspension and self._suspension.calibration
        return calibration.report() if calibration else ""

    def local(self, name: str, x: slice = slice(None)) -> NDArray[Any]:
        """A copy of a field on this rank's sites (`grid.slices`), or on their planes `x`.

        The shape is (nx, ny, nz) for "rho", "phi" and "solid", with a last axis of 3 for "vel" and
        of 19 for "dist" (38 with `symmetric_lb`). As in Ludwig's files, "dist" is the state after
        streaming, and "rho" and "vel" are those of the collision before it. "colloids" gives a
        record for each particle whose centre is here, with fields such as "index", "r" and "v".
        """
        if name == "colloids":
            return self._suspension.particles() if self._suspension else np.empty(0, PARTICLE)
        fluid, (x, shape) = self._fluid, self._planes(name, x)
        if name == "solid":
            return fluid.solids.solid(x)
        values = np.empty(shape)
        for slab in fluid.block.slabs(x):
            out = values[slab.start - x.start : slab.stop - x.start]
            if name == "dist":
                for n, populations in enumerate(fluid.sets):
                    populations.read(slab, out, n * Q)
                out[fluid.solids.solid(slab)] = np.pad(self.config.rho0 * W, (0, shape[-1] - Q))
            elif name == "phi":
                assert fluid.mixture is not None
                out[...] = fluid.mixture.phi.sites.interior[0, slab]
            else:
                rho, u = fluid.moments(slab)
                out[...] = rho if name == "rho" else np.moveaxis(u, 0, -1)
        return values

    def load(self, name: str, values: ArrayLike, x: slice = slice(None)) -> None:
        """Set a field on this rank's sites, or on their planes `x`: the reverse of `local`.

        The flow is "dist". Loading "vel" sets only the velocity that carries φ in the next step,
        and "rho" has no effect on later steps. With `symmetric_lb`, φ is part of "dist" after
        step 0.
        """
        fluid, (x, shape) = self._fluid, self._planes(name, x)
        values = np.ascontiguousarray(values, np.float64)
        if name == "solid":
            raise ph.Error("solids cannot be loaded: give the simulation a `porous` map")
        if values.shape != shape:
            raise ph.Error(f"{name} must have the shape {shape} on this rank, not {values.shape}")
        if not values.size:
            return
        if name == "dist":
            for n, populations in enumerate(fluid.sets):
                populations.write(x, values, n * Q)
            fluid.collided = False
        elif name == "phi":
            assert fluid.mixture is not None
            (fluid.mixture.load if self.time else fluid.set_composition)(x, values)
        elif name == "rho" and fluid.rho:
            fluid.rho.interior[0, x] = np.where(fluid.solids.solid(x), self.config.rho0, values)
        elif name == "vel" and fluid.u:
            fluid.u.interior[:, x] = np.where(fluid.solids.solid(x), 0, np.moveaxis(values, -1, 0))
            fluid.collided = True

    def gather(self, name: str) -> NDArray[Any] | None:
        """A whole field on rank 0, shaped as by `local`; None on the other ranks."""
        mine = self.local(name)
        if name == "colloids":
            parts = self.grid.comm.gather(mine)
            return np.sort(np.concatenate(parts), order="index") if parts else None
        components = mine.shape[3] if mine.ndim == 4 else None
        dtype = np.uint8 if name == "solid" else np.float64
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
            if self._suspension:
                self._suspension.close()
            self._fluid.block.close()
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

    def _planes(self, name: str, x: slice) -> tuple[slice, tuple[int, ...]]:
        """The planes `x` with explicit ends, and the shape of the field `name` on them."""
        self._check_open()
        last_axis = {"rho": (), "vel": (3,), "dist": (Q * len(self._fluid.sets),), "solid": ()}
        if self.config.binary:
            last_axis["phi"] = ()
        if name not in last_axis:
            raise ph.Error(f"this simulation has no field {name!r}, only {', '.join(last_axis)}")
        nx, ny, nz = self.grid.local_shape
        start, stop, stride = x.indices(nx)
        if stride != 1:
            raise ph.Error(f"the planes must be consecutive, not {x}")
        stop = max(start, stop)
        return slice(start, stop), (stop - start, ny, nz, *last_axis[name])

    def _raise_if(self, failed: float) -> None:
        """Raise on every rank if any has `failed` at some step."""
        from mpi4py import MPI

        first = np.array([failed], np.float64)
        self.grid.comm.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
        if self._suspension:
            self._suspension.raise_trouble(before=first[0])
        if first[0] < math.inf:
            raise _unstable(int(first[0]))


def _unstable(time: int) -> ph.Error:
    return ph.Error(
        f"the state is not finite (NaN) at step {time}; "
        "a run stays stable with smaller speeds and forces, or a larger viscosity"
    )


def _require_memory(config: Config, grid: ph.Grid) -> None:
    what = f"a lattice of {'×'.join(map(str, config.size))} sites"
    try:
        ph.require_memory(grid.comm, bytes_needed(config, grid.local_shape), what)
    except ph.Error as error:
        raise InputError.of("size", without_rank_0(error)) from None


def lattice_grid(config: Config, comm: "MPI.Intracomm") -> ph.Grid:
    """The grid that the input asks for if that fits the job, and else pgashalo's choice."""
    procs = config.grid
    if procs and (math.prod(procs) != comm.size or any(np.greater(procs, config.size))):
        procs = None
    return ph.Grid(config.size, periodic=periodicity(config), comm=comm, procs=procs)
