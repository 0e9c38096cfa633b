"""A run's first state: from its Config, its starting files, or a restart set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pgashalo as ph

from .colloids.state import Particles
from .config import Config, FileOptions
from .errors import FileError, blaming, require
from .files import lattice, maps, sets
from .files.access import reporting
from .files.colloids import read_colloids, starting_stem
from .files.exact import exact_name, load_exact
from .files.layout import Bytes, Reals
from .reading import read_input

if TYPE_CHECKING:
    from mpi4py import MPI

    from .simulation import Simulation


def prepare(
    config: Config | str | PathLike[str] = "input",
    folder: str | PathLike[str] | Sequence[str | PathLike[str]] = ".",
    *,
    comm: MPI.Intracomm | None = None,
    transport: str | None = None,
    match_ludwig: bool = False,
) -> Simulation:
    """Collective: a Simulation of a Config or an input file, with the files that it starts from.

    Those are the porous map, the particles, initial fields, or the restart set of `N_start`. They
    are read from `folder`; of several folders, from the first that has them.
    """
    if not isinstance(config, Config):
        config = read_input(config, match_ludwig=match_ludwig)
    config = replace(config, match_ludwig=True) if match_ludwig else config
    folders = [Path(f) for f in ([folder] if isinstance(folder, str | PathLike) else folder)]
    return Start(config, folders, config.start).simulation(comm or ph.world(), transport)


def _reading_own(config: Config) -> Config:
    """The Config of a run that reads the sets which `config` writes."""

    def own(name: str) -> FileOptions:
        options = config.output.of(name)
        return replace(options, input_format=options.output_format, input_grid=options.output_grid)

    others = {name: own(name) for name in lattice.restart_quantities(config)}
    named: dict[str, Any] = {n: others.pop(n) for n in list(others) if hasattr(config.output, n)}
    colloids = config.colloids
    if colloids:
        colloids = replace(colloids, spheres=None, input_format=colloids.output_format)
    return replace(config, colloids=colloids, output=replace(config.output, others=others, **named))


@dataclass
class Start:
    """Where a run begins: at `step`, with files from the first of `folders` that has them."""

    config: Config
    folders: Sequence[Path]
    step: int
    resumed: bool = False
    exact: bool = False  # whether the set has the file of files/exact.py
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # that file's, once it is read

    @classmethod
    def resuming(cls, comm: MPI.Intracomm, config: Config, folders: Sequence[Path]) -> Start:
        """Collective: from the newest whole set in the first folder, or else as `config` says."""
        start = cls(config, folders, config.start)
        with reporting(comm, folders[0]):
            if comm.rank == 0:
                step, start.warnings = sets.newest_whole(config, folders[0])
                if step is not None:
                    start.config, start.step, start.resumed = _reading_own(config), step, True
                    start.exact = (folders[0] / exact_name(step)).exists()
                    if not start.exact:  # as with N_start
                        left = config.start + config.steps - step
                        start.config = replace(start.config, start=step, steps=left)
        found: Start = comm.bcast(start)
        return found

    @property
    def file_step(self) -> int:
        """The step in the names of the quantities' files."""
        return self.step or max((each.starting_step() for each in self.config.physics), default=0)

    def holding(self, comm: MPI.Intracomm, stem: str) -> Path:
        """Collective: the folder of the files that begin with `stem`."""
        return next((f for f in self.folders if self._has(comm, f, stem)), self.folders[0])

    @staticmethod
    def _has(comm: MPI.Intracomm, folder: Path, stem: str) -> bool:
        return bool(comm.bcast(comm.rank == 0 and any(folder.glob(f"{stem}.[0-9]*"))))

    def map_folder(self, comm: MPI.Intracomm) -> Path:
        return self.holding(comm, f"{maps.STEM}-{0:09d}")

    def particles(self, comm: MPI.Intracomm) -> Particles | None:
        """Collective: a share of the particles, if they come from a file."""
        colloids, stem = self.config.colloids, starting_stem(self.step)
        folder = self.holding(comm, stem)
        if colloids and colloids.spheres is None:
            form = colloids.input_format
        elif self.step and not self.config.match_ludwig and self._has(comm, folder, stem):
            # Ludwig would put the input's spheres, or none, into the saved fluid.
            reason = f"is none, but the set has particles, in {folder / stem}.*: use from_file"
            require(
                colloids, "colloid_init", f"{reason}, or delete that file if it is another run's"
            )
            assert colloids
            form = colloids.output_format
        else:
            return None
        with blaming("colloid_init"):
            return read_colloids(comm, folder, self.step, form)

    def quantities(self, comm: MPI.Intracomm) -> tuple[list[str], Path, str]:
        """Collective: the quantities that come from files, their folder, and the key that asks."""
        config = self.config
        key = "--resume" if self.resumed else "N_start"
        saved = lattice.restart_quantities(config)
        wanted = {name: key for name in saved if self.resumed or config.quantities[name].loaded}
        if not self.step:
            wanted = {k: v for each in config.physics for k, v in each.starting_files().items()}
        for first, key in wanted.items():
            stem = f"{config.quantities[first].stem}-{self.file_step:09d}"
            return list(wanted), self.holding(comm, stem), key
        return [], self.folders[0], key

    def simulation(self, comm: MPI.Intracomm, transport: str | None) -> Simulation:
        """Collective: the state at `step`."""
        from .simulation import Simulation  # this starts MPI

        def porous(grid: ph.Grid) -> tuple[Bytes, Reals | None, Reals | None]:
            return maps.read_map(grid, self.config, self.map_folder(comm))

        particles, time = self.particles(comm), self.step if self.exact else None
        with blaming("porous_media_file"):
            simulation = Simulation(
                self.config, comm, transport, porous=porous, colloids=particles, time=time
            )
        names, folder, key = self.quantities(comm)
        try:
            with blaming(key):
                lattice.read_quantities(simulation, folder, names, self.file_step)
                if self.exact:
                    self.notes = load_exact(simulation, folder)
        except FileError:
            simulation.close()
            raise
        return simulation
