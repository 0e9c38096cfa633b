"""Ludwig's input files, read into a `Config`."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import webencodings

from .config import Config, Relaxation
from .errors import EXCUSED, InputError, InputWarning
from .inputs.checks import check, leaking_axes
from .inputs.colloids import read_colloids
from .inputs.fluid import (
    read_file_options,
    read_initial_flow,
    read_open_ends,
    read_output,
    read_porous,
    read_walls,
)
from .inputs.syntax import MOST_MISTAKES, Input, parse_real, parse_switch
from .inputs.vocabulary import (
    NOT_IN_USE,
    is_off,
    refuse_retired,
    warn_of_unread,
)
from .models.table import TABLE

FREE_ENERGIES = ("none", *(name for reader in TABLE for name in reader.free_energies))
RELAXATIONS: tuple[Relaxation, ...] = get_args(Relaxation)
HALO_SCHEMES = [
    f"lb_halo_{name}" for name in ("full", "reduced", "target", "openmp_full", "openmp_reduced")
]
LARGEST_FILE = 1 << 24


def read_input(path: str | PathLike[str] = "input", *, match_ludwig: bool = False) -> Config:
    """Read a Ludwig input file.

    Raises `InputError`, with the file, line and key of each mistake, if it cannot be run. Issues
    an `InputWarning` for each line that has no effect.
    """
    text = load(path)
    config = configure(text, match_ludwig)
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
    return Input(webencodings.decode(data, "utf-8")[0], str(path))  # which obeys a byte-order mark


def configure(text: Input, match_ludwig: bool = False) -> Config:
    """The checked Config that `text` describes. Its warnings are left in `text.warnings`."""
    excusing = EXCUSED.set(text.set_aside)
    try:
        while len(text.set_aside) < MOST_MISTAKES:
            try:
                config, idle = _configure(text, match_ludwig)
            except InputError as error:
                if (error.key or "") in text.set_aside:
                    break
                text.note(error if error.place else text.error(error.key, error.reason))
            except (ArithmeticError, LookupError, ValueError):
                if text.mistakes:  # a value that stands in for a bad one has led nowhere
                    break
                raise
            else:
                if text.mistakes:
                    break
                _warn_of_surprises(text, config)
                warn_of_unread(text, idle)
                return config
    finally:
        EXCUSED.reset(excusing)
    raise text.refusal()


def _configure(text: Input, match_ludwig: bool) -> tuple[Config, dict[str, str]]:
    """The Config, and for each key of the models the reason why it may have had no effect."""
    energy = text.choice("free_energy", FREE_ENERGIES, "none")
    refuse_retired(text)
    config = _read(text, match_ludwig)
    idle: dict[str, str] = {}
    in_use: dict[str, str] = {}
    for reader in TABLE:
        if energy in reader.free_energies or not reader.free_energies:
            config = reader.read(text, config)
        if energy in reader.free_energies:
            in_use |= dict.fromkeys(reader.keys, NOT_IN_USE)
        reasons = dict.fromkeys(reader.keys, reader.idle)
        idle = reasons | idle if reader.free_energies else idle | reasons
    exclusive = {key: reason for reader in TABLE for key, reason in reader.exclusive.items()}
    for entry in text.unread():
        if entry.key in exclusive and not is_off(entry.value):
            raise text.error(entry.key, exclusive[entry.key])
    config = _with_files(text, config)
    check(config)
    return config, idle | in_use


def _with_files(text: Input, config: Config) -> Config:
    """The Config with the `_io_` keys of its models' quantities."""
    others = {
        quantity.name: read_file_options(
            text, quantity.keys or quantity.name, inherits=quantity.inherits
        )
        for physics in config.physics
        for quantity in physics.quantities()
        if quantity.restart
    }
    named: dict[str, Any] = {n: others.pop(n) for n in list(others) if hasattr(config.output, n)}
    return replace(config, output=replace(config.output, others=others, **named))


def _read(text: Input, match_ludwig: bool) -> Config:
    text.need("size", "N_cycles")
    size = text.triple("size")
    if min(size) < 1:
        raise text.error("size", "needs at least one site on each axis")
    # Only the populations that cross a face are ever sent, which gives every scheme's result.
    text.choice("lb_halo_scheme", HALO_SCHEMES, None)
    text.whole("random_seed")
    walls = read_walls(text, match_ludwig)
    porous = read_porous(text)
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
        hydrodynamics=text.get("hydrodynamics", parse_switch, True),
        colloids=read_colloids(text, any(walls.axes), match_ludwig),
        match_ludwig=match_ludwig,
        output=read_output(text, bool(porous and porous.structure == "file")),
    )


def _warn_of_surprises(text: Input, config: Config) -> None:
    if config.viscosity_bulk not in (None, config.bulk_viscosity):
        text.warn("viscosity_bulk", "has no effect, as in Ludwig: bgk has one relaxation time")
    if any(config.pulse_amplitude) and not config.pulse_frequency:
        text.warn("fpulse_amplitude", "has no effect while fpulse_frequency is 0")
    for axis in leaking_axes(config) if config.match_ludwig else ():
        text.warn("periodicity", f"{'xyz'[axis]} is neither periodic nor walled, so mass leaks out")
