"""The keys of the flow, its boundaries and its output."""

import math
from typing import get_args

from ..config import (
    FileOptions,
    Flow,
    Format,
    InitialFlow,
    OpenEnds,
    Output,
    Porous,
    Structure,
    Walls,
)
from .checks import MOST_FILES
from .syntax import OFF, ON, Input, parse_switch

FORMATS: tuple[Format, ...] = get_args(Format)
FLOWS: tuple[Flow, ...] = get_args(Flow)
STRUCTURES: tuple[Structure, ...] = tuple(s for s in get_args(Structure) if s != "file")


def read_initial_flow(text: Input) -> InitialFlow:
    kind: Flow = text.choice("distribution_initialisation", FLOWS, "rest")
    if kind == "3d_uniform_u":
        return InitialFlow(kind=kind, u=text.vector("distribution_uniform_u"))
    if kind == "1d_poiseuille":
        return InitialFlow(kind=kind, u=text.vector("distribution_poiseuille_umax"))
    if kind == "2d_kelvin_helmholtz":
        keys = [f"{kind}_{name}" for name in ("u0", "delta", "kappa")]
        text.need(*keys, because="for this initial flow")
        u0, delta, kappa = map(text.real, keys)
        return InitialFlow(kind=kind, u0=u0, delta=delta, kappa=kappa)
    if kind == "2d_shear_wave" and text.real("fluid_rho0", 1.0) != 1.0:
        text.warn("fluid_rho0", "2d_shear_wave starts from a density of 1, as in Ludwig")
    return InitialFlow(kind=kind)


def read_walls(text: Input, match_ludwig: bool) -> Walls:
    axes = text.triple("boundary_walls")
    if not any(axes):
        return Walls()
    walls = Walls(
        axes=axes,
        speed_bottom=text.real("boundary_speed_bottom"),
        speed_top=text.real("boundary_speed_top"),
        slip_bottom=text.vector("boundary_walls_slip_fraction_bot"),
        slip_top=text.vector("boundary_walls_slip_fraction_top"),
        slip_active=text.switch("boundary_walls_slip_active"),
    )
    for side, speed in (("bottom", walls.speed_bottom), ("top", walls.speed_top)):
        if speed and match_ludwig and not any(walls.speeds):
            reason = "has no effect, as in Ludwig: walls move only on one axis and without slip"
            text.warn(f"boundary_speed_{side}", reason)
    return walls


def read_porous(text: Input) -> Porous | None:
    if (text.peek("porous_media_file") or "no").lower() not in ON + OFF:
        reason = "is yes or no, not a name; the map is always map-000000000.001-001"
        raise text.error("porous_media_file", reason)
    if text.switch("porous_media_file"):
        kinds = ("status_only", "status_with_c_h", "status_with_sigma", "status_with_h")
        data = text.choice("porous_media_data", kinds, None)
        _, wetting, charge, h = (data == kind for kind in kinds)
        return Porous(structure="file", with_wetting=wetting, with_charge=charge, with_h=h)
    structure = text.choice("porous_media_init", (None, *STRUCTURES), None)
    if structure is None:
        return None
    if not structure.endswith("cubic"):
        return Porous(structure=structure)
    text.need("porous_media_acell", because=f"for {structure}")
    return Porous(structure=structure, acell=text.whole("porous_media_acell"))


def read_open_ends(text: Input) -> OpenEnds | None:
    if not text.switch("lb_bc_open"):
        return None
    for key in ("lb_bc_inflow_type", "lb_bc_outflow_type"):
        text.need(key, because="for open ends")
        text.choice(key, ("rhou",), None)
    return OpenEnds(
        inflow_u=text.vector("lb_bc_inflow_rhou_u0"),
        outflow_rho=text.real("lb_bc_outflow_rhou_rho0", text.real("rho0", 1.0)),
    )


def read_file_options(
    text: Input, quantity: str, periodic: bool = True, inherits: bool = True
) -> FileOptions:
    """A quantity's own keys override the `default` ones, and a direction's override both ways'."""
    stems, formats = ("default", quantity) if inherits else (quantity,), []
    for direction in ("input", "output"):
        form: Format = "binary"
        for stem in (stem + suffix for stem in stems for suffix in ("", f"_{direction}")):
            if text.choice(f"{stem}_io_mode", ("mpiio",), None):
                if form != "binary" and f"{stem}_io_format" not in text:
                    text.warn(f"{stem}_io_mode", "resets the format to binary, as in Ludwig")
                form = "binary"
            form = text.choice(f"{stem}_io_format", FORMATS, form)
        formats.append(form)
    grid, every = (1, 1, 1), 0
    for stem in stems:
        grid = text.triple(f"{stem}_io_grid", grid)
        if min(grid) < 1:
            raise text.error(f"{stem}_io_grid", "needs at least one file on each axis")
        if any(files > sites for files, sites in zip(grid, text.triple("size"), strict=True)):
            raise text.error(f"{stem}_io_grid", "has more files than sites on an axis")
        if math.prod(grid) > MOST_FILES:
            raise text.error(f"{stem}_io_grid", f"has more than {MOST_FILES} files")
        if periodic and (every := text.whole(f"{stem}_io_freq", every)) < 0:
            raise text.error(f"{stem}_io_freq", "cannot be negative")
    return FileOptions(
        every=every,
        input_format=formats[0],
        output_format=formats[1],
        input_grid=grid,
        output_grid=grid,
    )


def read_output(text: Input, mapped: bool) -> Output:
    at_end = text.get("config_at_end", parse_switch, True)
    if not at_end and str(text.peek("config_at_end")).lower() != "no":
        text.warn("config_at_end", "the restart set is written, as in Ludwig: only 'no' stops it")
        at_end = True
    last = text.whole("N_start") + text.whole("N_cycles")
    if 0 < text.whole("freq_shear_output") <= last:
        raise text.error("freq_shear_output", "ludwig-lb does not have stress profile output")
    text.whole("freq_measure")  # it only times colloid output
    return Output(
        statistics_every=text.interval("freq_statistics", 100),
        volume_flux=text.switch("stats_vel_print_vol_flux"),
        restart_at_end=at_end,
        restart_every=text.interval("freq_config"),
        paraview_every=text.interval("paraview_io_freq"),
        dist=read_file_options(text, "lb", periodic=False),
        rho=read_file_options(text, "rho"),
        vel=read_file_options(text, "vel"),
        map=read_file_options(text, "porous_media", periodic=False) if mapped else FileOptions(),
    )
