"""Restart sets: writing them, their size, and those that a folder holds."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config import Config
from ..errors import FileError
from . import colloids
from .access import file_errors, output_folder, reporting
from .exact import exact_bytes_a_site, exact_name, save_exact
from .lattice import files_of, restart_quantities, write_quantity
from .layout import check_shape, check_size, parts_found, parts_of, record_of

if TYPE_CHECKING:
    from ..simulation import Simulation

COLLOIDS = "colloids"
FIRST_FILE = re.compile(r"dist-([0-9]{9,})\.001-[0-9]+")


def members(config: Config) -> list[str]:
    """What a restart set holds."""
    return restart_quantities(config) + [COLLOIDS] * bool(config.colloids)


def intervals(config: Config) -> list[tuple[str, int]]:
    """The members that are also written on their own, and how often."""
    found = [(name, config.output.of(name).every) for name in restart_quantities(config)[1:]]
    found += [(COLLOIDS, n) for n in (config.colloids.write_every if config.colloids else ())]
    return [(name, every) for name, every in found if every > 0]


def sizes(config: Config, name: str, step: int, particles: int = 0) -> dict[str, int]:
    """The names and sizes of a member's files."""
    if name == COLLOIDS:
        return {colloids.file_name(step): colloids.file_bytes(config, particles)}
    return files_of(config, name, step)


def set_sizes(config: Config, particles: int, exact: bool) -> list[int]:
    """The sizes of a set's files."""
    found = [n for name in members(config) for n in sizes(config, name, 0, particles).values()]
    return found + [exact_bytes_a_site(config) * math.prod(config.size)] * exact


def write_members(
    simulation: Simulation,
    folder: Path,
    names: Sequence[str],
    notes: dict[str, Any] | None = None,
    wanted: Callable[[], bool] = lambda: True,
) -> None:
    """Collective: write some members, or all, at the current step.

    With `notes`, the set is one to resume from. It is dropped unless still `wanted` once written.
    """
    comm, whole = simulation.grid.comm, "dist" in names
    with file_errors(), output_folder(folder).files(comm, durable=whole) as files:
        for name in names:
            if name == COLLOIDS:
                colloids.write_colloids(simulation, files)
            else:
                write_quantity(simulation, files, name)
        if notes is not None:
            save_exact(simulation, files, notes)
        if not wanted():
            files.abandon()
        elif whole and notes is None:
            with reporting(comm, folder):
                if comm.rank == 0:  # an earlier run's does not belong to this set
                    (folder / exact_name(simulation.time)).unlink(missing_ok=True)


def write_restart(simulation: Simulation, folder: str | PathLike[str] = ".") -> None:
    """Collective: write the files from which we, or Ludwig, can continue with `N_start`."""
    write_members(simulation, Path(folder), members(simulation.config))


def steps_in(config: Config, folder: Path) -> list[int]:
    """The steps of the run, after its first, for which the folder has a set, whole or not."""
    found = (FIRST_FILE.fullmatch(path.name) for path in folder.glob("dist-*"))
    steps = {int(match[1]) for match in found if match}
    return sorted(step for step in steps if config.start < step <= config.start + config.steps)


def _check_whole(config: Config, folder: Path, step: int) -> None:
    for name in restart_quantities(config):
        quantity, options = config.quantities[name], config.output.of(name)
        record = record_of(quantity, options.output_format)
        for part in parts_found(folder, quantity.stem, config.size, options.output_grid):
            check_size(folder / part.name(quantity.stem, step), part, record)
    if config.colloids:
        colloids.check_whole(folder, step, config.colloids.output_format)


def newest_whole(config: Config, folder: Path) -> tuple[int | None, list[str]]:
    """The step of the run's newest whole set, if it has one, and why newer ones are not."""
    output_folder(folder).recover()
    faults = []
    for step in reversed(steps_in(config, folder)):
        try:
            _check_whole(config, folder, step)
        except FileError as error:
            faults.append(f"the restart set of step {step} is not whole: {error}")
        else:
            return step, faults
    if faults:  # to begin again would overwrite the sets of what seems another run
        first = parts_of(config.size, config.output.dist.output_grid)[0]
        check_shape(folder / first.metadata_name("dist"), config.size, first, always=True)
    return None, faults


def prune(config: Config, folder: Path, newest: int, keep: int) -> None:
    """Remove all but `keep` of the run's sets up to step `newest`. Output that was due stays."""
    for step in [step for step in steps_in(config, folder) if step <= newest][:-keep]:
        due = {name for name, every in intervals(config) if step % every == 0}
        names = [
            file
            for name in members(config)
            if name not in due
            for file in sizes(config, name, step)
        ]
        for name in [exact_name(step), *reversed(names)]:  # the first is how a set is found again
            with suppress(FileNotFoundError):
                (folder / name).unlink()
