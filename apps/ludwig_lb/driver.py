"""A whole run: starting from files, and the loop that steps, reports and writes."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from .config import Config
from .errors import FileError, blaming
from .files import lattice
from .files.colloids import read_colloids, starting_stem
from .files.layout import Bytes, Reals
from .files.paraview import write_paraview
from .progress import Progress
from .reading import read_input

if TYPE_CHECKING:
    from mpi4py import MPI

    from .simulation import Simulation

BATCH_SECONDS = 0.25  # between looks at signals and at the clock


@dataclass(frozen=True)
class Performance:
    """The speed of a run's time steps and changes of partition, without statistics and files."""

    steps: int
    seconds: float
    mlups: float  # million lattice site updates a second
    halo_share: float  # of the time, as a mean over the ranks


class RestartRequest:
    """Whether SIGUSR1 has asked this process for a restart set."""

    pending = False

    @classmethod
    def note(cls, *_: object) -> None:
        cls.pending = True

    @classmethod
    def take(cls) -> bool:
        if pending := cls.pending:
            cls.pending = False
        return pending

    @classmethod
    @contextmanager
    def listening(cls) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGUSR1, cls.note)
        try:
            yield
        finally:
            signal.signal(signal.SIGUSR1, previous or signal.SIG_DFL)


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
    from .simulation import Simulation  # this starts MPI

    if not isinstance(config, Config):
        config = read_input(config, match_ludwig=match_ludwig)
    ranks, step = comm or ph.world(), config.start
    folders = [Path(f) for f in ([folder] if isinstance(folder, str | PathLike) else folder)]

    def holding(stem: str) -> Path:
        found = (f for f in folders if ranks.rank == 0 and any(f.glob(f"{stem}.[0-9]*")))
        return Path(ranks.bcast(next(found, folders[0])))

    def porous(grid: ph.Grid) -> tuple[Bytes, Reals | None, Reals | None]:
        return lattice.read_map(grid, config, holding("map-000000000"))

    particles = None
    if config.colloids and config.colloids.spheres is None:
        with blaming("colloid_init"):
            particles = read_colloids(ranks, config, holding(starting_stem(step)))
    with blaming("porous_media_file"):
        simulation = Simulation(config, ranks, transport, match_ludwig, porous, colloids=particles)
    saved = lattice.restart_quantities(config)
    wanted = {name: "N_start" for name in saved if config.quantities[name].loaded}
    if not step:
        wanted = {k: v for physics in config.physics for k, v in physics.starting_files().items()}
    if wanted:
        first, key = next(iter(wanted.items()))
        try:
            with blaming(key):
                source = holding(f"{config.quantities[first].stem}-{step:09d}")
                lattice.read_quantities(simulation, source, list(wanted))
        except FileError:
            simulation.close()
            raise
    return simulation


def write_restart(simulation: Simulation, folder: str | PathLike[str] = ".") -> None:
    """Collective: write the files from which we, or Ludwig, can continue with `N_start`."""
    quantities = lattice.restart_quantities(simulation.config)
    quantities += ["colloids"] * bool(simulation.config.colloids)
    lattice.write_quantities(simulation, Path(folder), quantities)


def run(simulation: Simulation, folder: str | PathLike[str] = ".") -> Performance:
    """Collective: step to the Config's last step, as the command does.

    Rank 0 prints the statistics, and the files that `config.output` asks for go to `folder`.
    """
    with RestartRequest.listening():
        loop = Loop(simulation.config, Path(folder), simulation.time)
        loop.run(simulation)
        return loop.performance


class Loop:
    """The state of a run. In a `job`, it goes on with a new simulation after each change."""

    def __init__(self, config: Config, folder: Path, first: int, job: ph.Job | None = None) -> None:
        self.config, self.folder, self.first, self.job = config, folder, first, job
        self.last = config.start + config.steps
        self.progress = Progress(self.first, self.last, math.prod(config.size))
        self.steps, self.batch = 0, 1
        self.seconds = 0.0
        self.halo_seconds = 0.0
        names = lattice.restart_quantities(config)
        self.intervals = [(name, config.output.of(name).every) for name in names if name != "dist"]
        if config.colloids:
            self.intervals += [("colloids", every) for every in config.colloids.write_every]

    def say(self, text: str) -> None:
        if self.simulation.grid.comm.rank == 0:
            self.progress.clear()
            print(text, flush=True)

    def run(self, simulation: Simulation) -> None:
        """Step to the end, or until the job is due to change."""
        self.simulation, self.batch = simulation, 1
        if simulation.time == self.first:
            opening = simulation.statistics().strip()
            self.say("\n".join([*simulation.notices(), f"Initial conditions.\n\n{opening}\n"]))
            if self.config.output.paraview_every:
                write_paraview(simulation, self.folder)
            self.say("Starting time step loop.")
            if not self.config.steps and self.config.output.restart_at_end:
                self.write_restart()
        while not (self.job and self.job.due(simulation.time, self.last)):
            if simulation.time >= self.last:
                break
            requested = self.advance(self.next_stop() - simulation.time)
            for line in simulation.notices():
                self.say(line)
            self.report(requested)
            if simulation.grid.comm.rank == 0:
                self.progress.update(simulation.time)
        self.progress.clear()
        if simulation.time >= self.last and (calibration := simulation.calibration()):
            self.say(f"\n{calibration}")
        self.steps = simulation.time - self.first
        del self.simulation  # so that a change can free its arrays

    @property
    def performance(self) -> Performance:
        """The speed so far, on a rank that has taken all the steps."""
        if not self.steps:
            return Performance(0, 0.0, 0.0, 0.0)
        changes = self.job.changes if self.job else []
        seconds = self.seconds + sum(c.seconds for c in changes if c.step > self.first)
        mlups = self.steps * math.prod(self.config.size) / seconds / 1e6
        return Performance(self.steps, seconds, mlups, self.halo_seconds / seconds)

    def next_stop(self) -> int:
        """The next step at which something is due, or the batch ends."""
        output, now = self.config.output, self.simulation.time
        intervals = [output.statistics_every, output.restart_every, output.paraview_every]
        intervals += [interval for _, interval in self.intervals]
        due = [now + n - now % n for n in intervals if n > 0]
        due += [self.job.next_stop] if self.job else []
        return min(self.last, now + self.batch, *due)

    def advance(self, steps: int) -> bool:
        """Take some steps, and return whether any rank was asked for a restart set meanwhile."""
        simulation = self.simulation
        began, halo_before = time.perf_counter(), simulation.halo_seconds
        simulation.step(steps)
        seconds = time.perf_counter() - began
        asked = RestartRequest.take() | bool(self.job and self.job.relayed())
        mine = np.array([seconds, simulation.halo_seconds - halo_before, asked])
        if self.job:
            self.job.add_load(max(0.0, seconds - mine[1]))
        total = np.empty_like(mine)
        comm = simulation.grid.comm
        comm.Allreduce(mine, total)
        # The ranks finish within a step of each other, and the slowest sets the pace.
        self.seconds += time.perf_counter() - began
        self.halo_seconds += total[1] / comm.size
        self.batch = comm.bcast(max(1, min(8 * self.batch, int(BATCH_SECONDS * steps / seconds))))
        return bool(total[2])

    def write_restart(self) -> None:
        write_restart(self.simulation, self.folder)
        self.say(f"Wrote the restart set of step {self.simulation.time}.")

    def report(self, requested: bool) -> None:
        """Write and print what is due at this step."""
        simulation, output = self.simulation, self.config.output
        step = simulation.time

        def due(interval: int) -> bool:
            return interval > 0 and step % interval == 0

        ending = step == self.last
        restart = requested or due(output.restart_every) or (ending and output.restart_at_end)
        quantities = list({name: None for name, interval in self.intervals if due(interval)})
        # These raise on a NaN, even one that the last step has only just made.
        statistics = simulation.statistics() if restart or due(output.statistics_every) else ""
        if restart:
            self.write_restart()
        elif quantities:
            lattice.write_quantities(simulation, self.folder, quantities)
            self.say(f"Wrote {', '.join(quantities)} at step {step}.")
        if due(output.paraview_every):
            write_paraview(simulation, self.folder)
        if due(output.statistics_every):
            self.say(f"\n{statistics.strip()}\n\nCompleted cycle {step}")
