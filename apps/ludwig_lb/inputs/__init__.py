"""Ludwig's input files, read into a `Config`."""

import itertools
import warnings
from os import PathLike
from pathlib import Path
from typing import get_args

from ..config import Config, Relaxation
from ..errors import InputError, InputWarning
from .binary import read_binary, read_method
from .checks import check
from .colloids import read_colloids
from .fluid import read_initial_flow, read_open_ends, read_output, read_porous, read_walls
from .syntax import Input, decode, parse_real
from .vocabulary import is_off, refuse_lacking, warn_of_unread

__all__ = ["Input", "InputError", "InputWarning", "check", "configure", "load", "read_input"]

RELAXATIONS: tuple[Relaxation, ...] = get_args(Relaxation)
HALO_SCHEMES = [
    f"lb_halo_{name}" for name in ("full", "reduced", "target", "openmp_full", "openmp_reduced")
]
SHORT_NAMES = {"symmetric_a": "A", "symmetric_b": "B", "symmetric_kappa": "K"}
LARGEST_FILE = 1 << 24


def read_input(path: str | PathLike[str] = "input") -> Config:
    """Read a Ludwig input file.

    Raises `InputError`, with the file, line and key, for one that cannot be run, and issues an
    `InputWarning` for each line that has no effect.
    """
    text = load(path)
    config = configure(text)
    for warning in text.warnings:
        warnings.warn(warning, InputWarning, stacklevel=2)
    return config


def load(path: str | PathLike[str]) -> Input:
    """The entries of a file."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError.of(
            None, f"cannot read the input file: {error.strerror}", str(path)
        ) from None
    if len(data) > LARGEST_FILE:
        raise InputError.of(None, "this is too large to be an input file", str(path))
    return Input(decode(data), str(path))


def configure(text: Input) -> Config:
    """The checked Config that `text` describes. Its warnings are left in `text.warnings`."""
    read_method(text)  # another free energy is the first thing to say about a file
    refuse_lacking(text)
    config = _read(text)
    try:
        check(config)
    except InputError as error:
        short = SHORT_NAMES.get(error.key or "", "")
        raise text.error(short if short in text else error.key, error.reason) from None
    _warn_of_surprises(text, config)
    _warn_of_departures(text, config)
    warn_of_unread(text)
    return config


def _read(text: Input) -> Config:
    text.need("size", "N_cycles")
    size = text.triple("size")
    if min(size) < 1:
        raise text.error("size", "needs at least one site on each axis")
    # Only the populations that cross a face are ever sent, which gives every scheme's result.
    text.choice("lb_halo_scheme", HALO_SCHEMES, None)
    text.whole("random_seed")
    walls = read_walls(text)
    porous = read_porous(text)
    binary = read_binary(text, porous)
    return Config(
        size=size,
        steps=text.whole("N_cycles"),
        start=text.whole("N_start"),
        grid=text.triple("grid") if "grid" in text else None,
        periodic=text.triple("periodicity", (1, 1, 1)),
        viscosity=text.real("viscosity", Config.viscosity),
        viscosity_bulk=text.get("viscosity_bulk", parse_real, None),
        rho0=text.real("fluid_rho0", Config.rho0),
        relaxation=text.choice("lb_relaxation_scheme", RELAXATIONS, Config.relaxation),
        force=text.vector("force"),
        pulse_amplitude=text.vector("fpulse_amplitude"),
        pulse_frequency=text.real("fpulse_frequency"),
        initial=read_initial_flow(text),
        walls=walls,
        porous=porous,
        open_ends=read_open_ends(text),
        binary=binary,
        colloids=read_colloids(text, any(walls.axes)),
        output=read_output(text, bool(binary), bool(porous and porous.structure == "file")),
    )


def _warn_of_surprises(text: Input, config: Config) -> None:
    if config.viscosity_bulk not in (None, config.bulk_viscosity):
        text.warn("viscosity_bulk", "has no effect, as in Ludwig: bgk has one relaxation time")
    if any(config.pulse_amplitude) and not config.pulse_frequency:
        text.warn("fpulse_amplitude", "has no effect while fpulse_frequency is 0")
    binary, porous = config.binary, config.porous
    why = None
    if binary and binary.gradient != "3d_27pt_solid":
        why = "wetting needs the gradient 3d_27pt_solid"
    elif binary and porous and not porous.with_wetting:
        why = "beside a porous solid, symmetric_c and symmetric_h wet the colloids too"
    for name, letter in itertools.product(("one", "two", "three", "random"), "ch"):
        if why and config.colloids and not is_off(text.peek(f"colloid_{name}_{letter}") or "0"):
            text.warn(f"colloid_{name}_{letter}", f"has no effect, as in Ludwig: {why}")
    structure = config.porous.structure if config.porous else ""
    for axis, periodic, wall in zip("xyz", config.periodic, config.walls.axes, strict=True):
        closed = structure in ("file", f"wall_{axis}") or (axis != "z" and "_xy" in structure)
        if not (periodic or wall or closed or config.open_ends):
            text.warn("periodicity", f"{axis} is neither periodic nor walled, so mass leaks out")


def _warn_of_departures(text: Input, config: Config) -> None:
    """Name the combinations in which Ludwig goes wrong, and which we do not follow."""
    binary, colloids = config.binary, config.colloids

    def differs(key: str, ludwig: str) -> None:
        text.warn(key, f"the numbers will differ from those of Ludwig, which {ludwig}")

    if binary and binary.method == "symmetric_lb":
        if config.walls.slip:
            differs("free_energy", "loses φ through slip walls")
        if binary.gradient != "3d_27pt_solid" and (colloids or config.porous):
            differs("free_energy", "lets φ stream inside solids; use the gradient 3d_27pt_solid")
    elif binary and colloids and binary.force_method == "phi_gradmu":
        differs("fe_force_method", "takes μ from inside the colloids")
