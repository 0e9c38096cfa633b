"""Darcy's permeability, from a slow flow that a uniform force drives through the pores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pgashalo as ph

from ..config import Config, InitialFlow, Porous, Precision, Walls
from ..errors import require, without_rank_0
from ..steady import Steadiness, check_interval
from .connectivity import connected
from .images import Image, open_image

if TYPE_CHECKING:
    from mpi4py import MPI

    from ..simulation import Simulation

DARCY = 9.869233e-13  # m²
TOLERANCE = 1e-5
VISCOSITIES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])
LEAST_VISCOSITY, MOST_VISCOSITY = 0.005, 10.0
LABELLING_BYTES = 16  # a site
SLAB_SITES = 1 << 16


@dataclass(frozen=True)
class Permeability:
    """What `permeability` finds. The porosities are shares of the image's voxels."""

    shape: tuple[int, ...]
    axis: int
    periodic: bool
    porosity: float
    connected_porosity: float  # of the pores on a path along the axis
    permeability: float  # in voxels²
    voxel_size: float | None  # in metres; without it, the next two are None as well
    permeability_m2: float | None
    permeability_darcy: float | None
    steps: int


def permeability(
    image: ArrayLike | str | PathLike[str],
    *,
    pore: int | Iterable[int] = 0,
    axis: int = 0,
    voxel_size: float | None = None,
    periodic: bool = False,
    shape: Sequence[int] | None = None,
    viscosity: float | None = None,
    tolerance: float = TOLERANCE,
    precision: Precision = "double",
    comm: MPI.Intracomm | None = None,
    transport: str | None = None,
    progress: Callable[[int, float, float], object] | None = None,
) -> Permeability:
    """Collective: the porosity of a segmented image, and its permeability along `axis`.

    `image` is an array that every rank has, or a file: `.npy`, TIFF, or raw bytes of `shape`.
    Voxels whose label is among `pore` are open. Unless it is `periodic`, the image is mirrored
    along the axis, and its sides are sealed. The `viscosity` changes only the number of steps, and
    is chosen to keep that low. At each check, rank 0 calls `progress(step, estimate, relative
    change to come)`; the run ends once that change is within `tolerance`.
    """
    from ..fluid.division import lattice_grid  # these start MPI
    from ..simulation import Simulation

    labels = np.array(list(pore) if isinstance(pore, Iterable) else [pore])
    require(labels.size and labels.dtype.kind in "biuf", "pore", f"needs labels, not {pore!r}")
    require(isinstance(axis, int | np.integer) and 0 <= axis < 3, "axis", "must be 0, 1 or 2")
    _require_between("voxel_size", 1.0 if voxel_size is None else voxel_size, 1e-100, 1e100)
    _require_between(
        "viscosity", 1.0 if viscosity is None else viscosity, LEAST_VISCOSITY, MOST_VISCOSITY
    )
    _require_between("tolerance", tolerance, 1e-10, 1.0)
    require(precision in get_args(Precision), "precision", "must be double or single")
    ranks = comm or ph.world()
    source = open_image(ranks, image, shape)
    config = _flow(source.shape, axis, periodic, viscosity or 1.0)
    sites, value, steps = math.prod(config.size), 0.0, 0
    with lattice_grid(config, ranks) as grid:
        what = f"labelling the pores of {'×'.join(map(str, config.size))} sites"
        ph.require_memory(ranks, LABELLING_BYTES * math.prod(grid.local_shape), what)
        pores = _read_pores(source, grid, labels, axis)
        porosity = sum(ranks.allgather(int(np.count_nonzero(pores)))) / sites
        reason = "every voxel is a pore, so nothing resists the flow: see --pore"
        require(porosity < 1 or not periodic, "periodic", reason)
        pores = connected(grid, pores, axis)
        open_share = sum(ranks.allgather(int(np.count_nonzero(pores)))) / sites
        if open_share:
            viscosity = viscosity or _quickest_viscosity(grid, pores, axis, open_share)
            config = replace(_flow(source.shape, axis, periodic, viscosity), precision=precision)
            solid = np.logical_not(pores, out=pores).view(np.uint8)
            try:
                simulation = Simulation(
                    config,
                    ranks,
                    transport,
                    porous=lambda to: (_moved(solid, grid, to), None, None),
                )
            except ph.Error as error:
                raise ph.Error(without_rank_0(error).removeprefix("size: ")) from None
            with simulation:
                value = _settle(simulation, axis, tolerance, progress)
                steps = simulation.time
    area = None if voxel_size is None else value * voxel_size**2
    darcy = None if area is None else area / DARCY
    sample = source.shape, int(axis), bool(periodic), porosity, open_share
    return Permeability(*sample, value, voxel_size, area, darcy, steps)


def _require_between(name: str, value: Any, low: float, high: float) -> None:
    fits = isinstance(value, Real) and low <= float(value) <= high
    require(fits, name, f"must be a number from {low:g} to {high:g}, not {value!r}")


def _quickest_viscosity(
    grid: ph.Grid, pores: NDArray[np.bool_], axis: int, porosity: float
) -> float:
    """Collective: about the viscosity at which the flow settles soonest.

    Momentum fills the pores in a time of k/(νφ), and pressure spreads along the length L in
    L²νφ/k. The two are alike for ν near k/(Lφ). Kozeny and Carman's k = φ³/(5S²) is good enough,
    with the surface S per volume from the voxels' faces, of which a smooth surface has 2/3.
    """
    faces = sum(int(np.count_nonzero(np.diff(pores, axis=a))) for a in range(3))
    surface = sum(grid.comm.allgather(faces)) / math.prod(grid.shape) * 2 / 3
    surface += sum(
        2 * porosity / n for n, p in zip(grid.shape, grid.periodic, strict=True) if not p
    )
    wanted = 8 * porosity**2 / (5 * max(surface, 1e-9) ** 2 * grid.shape[axis])
    return float(VISCOSITIES[np.abs(np.log(VISCOSITIES / wanted)).argmin()])


def _flow(shape: Sequence[int], axis: int, periodic: bool, viscosity: float) -> Config:
    def triple(along: Any, across: Any) -> Any:
        return tuple(along if a == axis else across for a in range(3))

    x, y, z = (n * k for n, k in zip(shape, triple(1 if periodic else 2, 1), strict=True))
    # Even in an empty channel as wide as the lattice, the Reynolds number stays below 0.1 and the
    # density within 3e-5. The floor keeps a tight rock's flow well above round-off.
    width = max(x, y, z)
    force = min(max(0.8 * viscosity**2 / width**3, 1e-8 * viscosity), 1e-5 / width)
    config = Config(
        size=(x, y, z),
        viscosity=viscosity,
        relaxation="trt",
        force=triple(force, 0.0),
        # The velocity includes half the force. If it starts from other than 0, a part of it
        # alternates from step to step for ever.
        initial=InitialFlow(kind="3d_uniform_u", u=triple(-force / 2, 0.0)),
        porous=Porous(structure="file"),
    )
    sealed = replace(config, periodic=triple(1, 0), walls=Walls(axes=triple(0, 1)))
    return config if periodic else sealed


def _read_pores(image: Image, grid: ph.Grid, labels: NDArray[Any], axis: int) -> NDArray[np.bool_]:
    """Collective: this rank's part of the image, and of its mirror image if the grid has that."""
    block, whole = ph.Box.from_slices(grid.slices), ph.Box((0, 0, 0), image.shape)
    pores = np.empty(grid.local_shape, bool)

    def mirrored(box: ph.Box) -> ph.Box:
        lo, hi, twice = list(box.lo), list(box.hi), 2 * image.shape[axis]
        lo[axis], hi[axis] = twice - hi[axis], twice - lo[axis]
        return ph.Box(tuple(lo), tuple(hi))

    def consume(k: int, part: ph.Box, values: NDArray[Any]) -> None:
        found = np.isin(values, labels)
        pores[(mirrored(part) if k else part).within(block.lo)] = (
            np.flip(found, axis) if k else found
        )

    image.read(grid.comm, [whole.intersection(box) for box in (block, mirrored(block))], consume)
    return pores


def _moved(array: NDArray[np.uint8], grid: ph.Grid, other: ph.Grid) -> NDArray[np.uint8]:
    """Collective: an array on `grid`, as `other` divides it."""
    moved = np.empty(other.local_shape, np.uint8)
    with (
        grid.wrap(array, 0) as source,
        other.wrap(moved, 0) as target,
        ph.Redistribution(source, target) as plan,
    ):
        plan.exchange()
    return moved


def _settle(
    simulation: Simulation,
    axis: int,
    tolerance: float,
    progress: Callable[[int, float, float], object] | None,
) -> float:
    """Collective: step until k = ν⟨u⟩/F is steady, where solid sites count with u = 0."""
    config, grid = simulation.config, simulation.grid
    nx, ny, nz = grid.local_shape
    thickness, steadiness = max(1, SLAB_SITES // max(1, ny * nz)), Steadiness(tolerance)
    while not steadiness.steady:
        simulation.step(check_interval(config))
        slabs = (slice(low, low + thickness) for low in range(0, nx, thickness))
        flux = sum(float(simulation.local("vel", x)[..., axis].sum()) for x in slabs)
        speed = sum(grid.comm.allgather(flux)) / math.prod(config.size)
        estimate = config.viscosity * speed / config.force[axis]
        steadiness.add({"permeability": np.array([estimate])})
        if progress and grid.comm.rank == 0:
            progress(simulation.time, estimate, steadiness.residual)
    return estimate
