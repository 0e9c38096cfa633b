"""The fluid's arrays and constants, in the form that the colloids' kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native as solver
from ..config import ZERO, Config, Vector
from ..fluid.block import Sites
from ..fluid.fluid import Fluid
from ._native import ffi, lib
from .refusals import periodic_axes

LONGEST_DRIFT = 4.0  # sites between two rebuilds; copies reach this much further


def steady_force(config: Config) -> Vector:
    """The force on every site. In Ludwig, bearing the particles' weight replaces it."""
    colloids = config.colloids
    assert colloids
    weighed = config.match_ludwig and any((*colloids.gravity, *colloids.buoyancy))
    x, y, z = ZERO if weighed or colloids.calibration else config.force
    return x, y, z


def world_of(config: Config) -> Any:
    """The `colloid_world` of a simulation."""
    colloids, walls = config.colloids, config.walls
    assert colloids
    periodic = periodic_axes(config)
    keep_clear = [
        [
            bool(slip[a]) if walls.axes[a] else not periodic[a]
            for slip in (walls.slip_bottom, walls.slip_top)
        ]
        for a in range(3)
    ]
    values = {
        "size": [int(n) for n in config.size],
        "periodic": periodic,
        "walls": [bool(wall) for wall in walls.axes],
        "keep_clear": keep_clear,
        "wall_speed": walls.speeds,
        "rho0": config.rho0,
        "viscosity": config.viscosity,
        "density": colloids.density,
        "gravity": tuple(colloids.gravity),
        "buoyancy": tuple(colloids.buoyancy),
        "magnetic_field": tuple(colloids.magnetic_field),
        "site_force": steady_force(config),
        "match_ludwig": config.match_ludwig,
        "wall_cutoff": colloids.wall_lubrication_cutoff,
        "wall_offset": colloids.wall_lubrication_offset,
        "drift": min(float(colloids.rebuild_every), LONGEST_DRIFT),
    }
    return ffi.new("colloid_world *", values)


class Coupling:
    """A `colloid_block` on a Fluid. `wetting` says whether any particle has a C or an H."""

    def __init__(self, fluid: Fluid, wetting: bool) -> None:
        block, solids = fluid.block, fluid.solids
        assert solids.status is not None
        self._fluid = fluid
        self.depth = max(solids.status.depth)
        self.owner = block.private(1, self.depth, np.int32)
        porous = fluid.config.porous
        # In Ludwig, a porous solid without a C and H for each site lends the particles its own.
        painted = not (porous and fluid.config.match_ludwig) or porous.with_wetting
        if wetting and painted and fluid.config.needs.wetting:
            solids.wetting = solids.wetting or block.private(2, self.depth)
        arrays: dict[str, Sites | None] = {
            "status": solids.status,
            "links": solids.links,
            "neighbours": solids.neighbours,
            "wetting": solids.wetting if painted else None,
            "u": fluid.u,
            "owner": self.owner,
        }
        self._pointers = {name: sites.pointer for name, sites in arrays.items() if sites}
        values = {
            "origin": block.origin,
            "shape": block.shape,
            "depth": self.depth,
            "sets": [populations.c for populations in fluid.sets],
            "population": ffi.cast("void *", solver.ffi.addressof(solver.lib, "lb_population")),
        }
        self.c = ffi.gc(ffi.new("colloid_block *", values | self._pointers), lib.colloid_release)

    def point(self, name: str, sites: Sites) -> None:
        """Give the kernels one of a model's arrays."""
        self._pointers[name] = sites.pointer
        setattr(self.c, name, sites.pointer)

    def protect_exposed_links(self) -> None:
        slots = items(self.c.exposed, np.dtype(np.int64))
        for populations in self._fluid.sets:
            populations.expose(slots)


def items(growing: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A view of a `colloid_list`, until the kernels next change it."""
    if not growing.count:
        return np.empty(0, dtype)
    return np.frombuffer(ffi.buffer(growing.items, growing.count * dtype.itemsize), dtype)
