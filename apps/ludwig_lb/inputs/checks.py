"""Values that no run can have, whether they come from a file or from Python."""

import math
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Literal, get_args, get_origin

from ..config import Config, Triple, Vector
from ..errors import as_in_ludwig, require
from ..physics import Physics
from .colloids import check_colloids

# Limits, far above what any machine runs.
LONGEST_AXIS = 2**26
MOST_SITES = 2**48
MOST_FILES = 100_000  # of one quantity at one step
LARGEST_WHOLE = 2**62


def check(config: Config) -> None:
    """Raise InputError, naming the input key, if `config` cannot be run."""
    _check_types(config, "")
    for physics in config.physics:
        require(isinstance(physics, Physics), "models", f"{physics!r} is not a model's settings")
    require(min(config.size) >= 1, "size", "needs at least one site on each axis")
    fits = max(config.size) <= LONGEST_AXIS and math.prod(map(int, config.size)) <= MOST_SITES
    require(fits, "size", "is above the limits of 2²⁶ sites on an axis and 2⁴⁸ in all")
    for name in ("map", *config.quantities):
        options = config.output.of(name)
        for grid in (options.input_grid, options.output_grid):
            fits = min(grid) >= 1 and math.prod(grid) <= MOST_FILES
            require(fits, f"output.{name}", f"a grid has from 1 to {MOST_FILES} files, not {grid}")
    require(config.steps >= 0, "N_cycles", "cannot be negative")
    require(config.start >= 0, "N_start", "cannot be negative")
    require(config.grid is None or min(config.grid) >= 0, "grid", "cannot be negative")
    require(set(config.periodic) <= {0, 1}, "periodicity", "takes 0 or 1 for each axis")
    require(config.viscosity > 0, "viscosity", f"must be above 0, not {config.viscosity}")
    bulk = config.viscosity_bulk
    require(bulk is None or bulk >= 0, "viscosity_bulk", f"cannot be negative, as {bulk} is")
    require(config.rho0 > 0, "fluid_rho0", f"must be above 0, not {config.rho0}")
    _check_boundaries(config)
    check_precision(config)
    energies = [name for physics in config.physics if (name := physics.free_energy())]
    require(len(energies) < 2, "free_energy", f"a run has one, not {' and '.join(energies)}")
    reason = "cannot be off without a free energy, since nothing would change"
    require(config.hydrodynamics or energies or config.colloids, "hydrodynamics", reason)
    heated = "noise" in config.quantities or not config.needs.noise
    require(heated, "temperature", "a model that fluctuates needs Noise among the models")
    for physics in config.physics:
        physics.check(config)
    if config.colloids:
        check_colloids(config.colloids, math.prod(config.size))


def check_precision(config: Config, key: str = "precision") -> None:
    """Refuse single precision for what has only kernels in doubles."""
    simple = not config.physics and not config.colloids
    reason = "single is only for a simple fluid: no free energy, particles, noise or shear planes"
    require(simple or config.precision == "double", key, reason)


def _check_types(value: object, name: str, kind: object = None) -> None:
    """Catch what a Config built by hand can get wrong: a misspelt choice, a short vector, a NaN."""
    if is_dataclass(value):
        for field in fields(value):
            inner = f"{name}.{field.name}".lstrip(".")
            _check_types(getattr(value, field.name), inner, field.type)
    elif get_origin(kind) is Literal:
        require(value in get_args(kind), name, f"is {value!r}, not one of {get_args(kind)}")
    elif kind in (Triple, Vector) or (kind in (Triple | None, Vector | None) and value is not None):
        parts = list(value) if hasattr(value, "__iter__") else []
        require(len(parts) == 3, name, f"needs three numbers, not {value!r}")
        for part in parts:
            _check_types(part, name, int if kind in (Triple, Triple | None) else float)
    elif kind is int:
        require(isinstance(value, Integral), name, f"{value!r} is not a whole number")
        require(
            isinstance(value, Integral) and abs(int(value)) <= LARGEST_WHOLE, name, "is too large"
        )
    elif kind is float or (kind == float | None and value is not None):
        finite = isinstance(value, Real) and math.isfinite(value)
        require(finite, name, f"{value!r} is not a finite number")
    elif isinstance(value, tuple | list):
        for index, part in enumerate(value):
            _check_types(part, f"{name}[{index}]")


def leaking_axes(config: Config) -> list[int]:
    """The axes whose ends nothing closes. A map's are found when it is read."""
    structure = config.porous.structure if config.porous else ""
    return [
        axis
        for axis, name in enumerate("xyz")
        if not (config.periodic[axis] or config.walls.axes[axis] or config.open_ends)
        and structure not in ("file", f"wall_{name}")
        and not (name != "z" and structure.endswith("_xy"))
    ]


def leak(axis: int) -> str:
    """Why an axis whose ends nothing closes is refused."""
    return (
        f"the fluid would drain away through the ends of {'xyz'[axis]}: make that axis periodic, "
        "or give it boundary_walls, solid end layers or lb_bc_open" + as_in_ludwig("it drains")
    )


def _check_boundaries(config: Config) -> None:
    walls, porous = config.walls, config.porous
    require(set(walls.axes) <= {0, 1}, "boundary_walls", "takes 0 or 1 for each axis")
    for side, speed in (("bottom", walls.speed_bottom), ("top", walls.speed_top)):
        reason = "is along x, so the walls cannot be normal to x"
        require(not (speed and walls.axes[0]), f"boundary_speed_{side}", reason)
        reason = "walls move only if they are on one axis, and have no slip"
        reason += as_in_ludwig("they stay still")
        moves = any(walls.speeds) or config.match_ludwig
        require(moves or not speed, f"boundary_speed_{side}", reason)
    for side, slip in (("bot", walls.slip_bottom), ("top", walls.slip_top)):
        key = f"boundary_walls_slip_fraction_{side}"
        require(all(0 <= s <= 1 for s in slip), key, "each fraction must be from 0 to 1")
        stray = any(s and not wall for s, wall in zip(slip, walls.axes, strict=True))
        reason = "gives slip to an axis without boundary_walls" + as_in_ludwig("it is ignored")
        require(config.match_ludwig or not stray, key, reason)
    if porous and porous.structure.endswith("cubic"):
        fits = porous.acell > 0 and all(n % porous.acell == 0 for n in config.size)
        require(fits, "porous_media_acell", "must divide the lattice's length on each axis")
    if porous and porous.structure == "circle_xy":
        reason = "circle_xy needs a lattice that is as long in x as in y"
        require(config.size[0] == config.size[1], "porous_media_init", reason)
    if not config.match_ludwig:
        for axis in leaking_axes(config):
            require(False, "periodicity", leak(axis))
    if config.open_ends:
        require(sum(walls.axes) == 2, "lb_bc_open", "needs boundary_walls on exactly two axes")
        require(not any(config.periodic), "lb_bc_open", "needs periodicity 0_0_0")
        require(config.open_ends.outflow_rho > 0, "lb_bc_outflow_rhou_rho0", "must be above 0")
