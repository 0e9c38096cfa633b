"""A run's loop: it steps, reports, writes, and stops in time."""

from __future__ import annotations

import math
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import pgashalo as ph

from . import stopping
from .config import Config
from .errors import FileError
from .files import sets
from .files.access import output_folder, reporting
from .files.budget import Budget, budget
from .files.paraview import write_paraview
from .progress import Progress
from .steady import Steadiness, check_interval, sketches
from .stopping import Deadline

if TYPE_CHECKING:
    from mpi4py import MPI

    from .simulation import Simulation

BATCH_SECONDS = 0.1  # between looks at signals and at the clock


@dataclass(frozen=True)
class Performance:
    """The speed of a run's time steps and changes of partition, without statistics and files."""

    steps: int
    seconds: float
    mlups: float  # million lattice site updates a second
    halo_share: float  # of the time, as a mean over the ranks


@dataclass(frozen=True)
class Policy:
    """What the command line adds to an input. Only rank 0 needs the deadline."""

    resumable: bool = False  # whether every set is one to resume from exactly
    keep: int | None = None
    tolerance: float | None = None
    deadline: Deadline | None = None


class Verdict(NamedTuple):
    """What rank 0 decides after a batch of steps."""

    batch: int
    save: bool
    stop: str  # the reason, if the run must
    trial: bool  # whether to time a restart set


def run(simulation: Simulation, folder: str | PathLike[str] = ".") -> Performance:
    """Collective: step to the Config's last step, as the command does.

    Rank 0 prints the statistics, and the files that `config.output` asks for go to `folder`.
    SIGTERM, unless the program handles it, writes a restart set and exits with the status 75.
    """
    loop = Loop(simulation.config, Path(folder), simulation.time)
    with stopping.listening(), loop.held:
        loop.claim(simulation.grid.comm)
        loop.run(simulation)
    if loop.stopped:
        sys.exit(stopping.UNFINISHED)
    return loop.performance


class Loop:
    """The state of a run. In a `job`, it goes on with a new simulation after each change.

    Rank 0 is there throughout, so it alone keeps the history and takes the decisions.
    """

    def __init__(
        self,
        config: Config,
        folder: Path,
        first: int,
        job: ph.Job | None = None,
        policy: Policy = Policy(),
    ) -> None:
        self.config, self.folder, self.first = config, folder, first
        self.job, self.policy = job, policy
        self.last = config.start + config.steps
        self.progress = Progress(self.first, self.last, math.prod(config.size))
        self.steps, self.batch = 0, 1
        self.seconds = self.halo_seconds = 0.0
        self.intervals = sets.intervals(config)
        self.steadiness = Steadiness(policy.tolerance) if policy.tolerance else None
        self.held = ExitStack()  # the claim on the folder
        self.resumed = self.steady = False
        self.stopped = ""  # why the run ended unfinished, if it did

    @property
    def over(self) -> bool:
        return bool(self.stopped) or self.steady or self.first + self.steps >= self.last

    def say(self, text: str) -> None:
        if self.simulation.grid.comm.rank == 0:
            self.progress.clear()
            print(text, flush=True)

    def _budget(self, particles: int) -> Budget:
        return budget(self.config, self.first, particles, self.policy.keep, self.policy.resumable)

    def claim(self, comm: MPI.Intracomm) -> None:
        """Collective: if the run writes, keep other jobs out of its folder until `held` ends."""
        needs = self._budget(0)
        with reporting(comm, self.folder):
            if comm.rank == 0 and (needs.sets or needs.others):
                self.held.enter_context(output_folder(self.folder).claim())

    def resume(self, notes: dict[str, Any]) -> None:
        """Go on from a set, with the notes that it has on the run."""
        self.resumed = True
        if self.steadiness and (saved := notes.get("steadiness")):
            same = saved["tolerance"] == self.steadiness.tolerance
            saved |= {} if same else {"tolerance": self.steadiness.tolerance, "passes": 0}
            self.steadiness = Steadiness(**saved)
            self.steady = self.steadiness.steady

    def run(self, simulation: Simulation) -> None:
        """Step to the end, or until the job is due to change."""
        self.simulation, self.batch, comm = simulation, 1, simulation.grid.comm
        self.budget = self._budget(sum(comm.allgather(len(simulation.local("colloids")))))
        self.steps = simulation.time - self.first
        if not self.steps:
            self._open()
        while not self.over and not (self.job and self.job.due(simulation.time, self.last)):
            began = time.perf_counter()
            verdict = self._advance(self._next_stop() - simulation.time)
            self.steps = simulation.time - self.first
            for line in simulation.notices():
                self.say(line)
            self._report(verdict, began)
            if comm.rank == 0:
                self.progress.update(simulation.time)
        self.progress.clear()
        if self.over and not self.stopped and (calibration := simulation.calibration()):
            self.say(f"\n{calibration}")
        del self.simulation  # so that a change can free its arrays

    def _open(self) -> None:
        simulation, output = self.simulation, self.config.output
        if self.resumed and self.over:
            self.say(f"The run is complete: it ended at step {self.first}.")
            return
        self._check_room()
        opening = simulation.statistics().strip()
        self.say("\n".join([*simulation.notices(), f"Initial conditions.\n\n{opening}\n"]))
        if output.paraview_every and not self.resumed:
            write_paraview(simulation, self.folder)
        self.say("Starting time step loop.")
        if self.over and output.restart_at_end:
            self._write_restart()

    def _check_room(self) -> None:
        needs, comm, folder = self.budget, self.simulation.grid.comm, output_folder(self.folder)
        with reporting(comm, self.folder):
            if comm.rank == 0 and needs.sets:
                folder.require_room(needs.restart, "the restart set", needs.largest_file)
            if comm.rank == 0 and needs.total > (free := folder.free_bytes()):
                cure = "; --keep bounds the restart sets" * (needs.sets > 2)
                sys.stderr.write(
                    f"ludwig-lb: warning: the run writes {ph.io.size_text(needs.total)}, but the "
                    f"disk has {ph.io.size_text(free)} free, so it will stop early{cure}\n"
                )

    @property
    def performance(self) -> Performance:
        """The speed so far, on a rank that has taken all the steps."""
        if not self.steps:
            return Performance(0, 0.0, 0.0, 0.0)
        changes = self.job.changes if self.job else []
        seconds = self.seconds + sum(c.seconds for c in changes if c.step > self.first)
        mlups = self.steps * math.prod(self.config.size) / seconds / 1e6
        return Performance(self.steps, seconds, mlups, self.halo_seconds / seconds)

    def _next_stop(self) -> int:
        """The next step at which something is due, or the batch ends."""
        output, now = self.config.output, self.simulation.time
        intervals = [output.statistics_every, output.restart_every, output.paraview_every]
        intervals += [interval for _, interval in self.intervals]
        intervals += [check_interval(self.config)] if self.steadiness else []
        due = [now + n - now % n for n in intervals if n > 0]
        due += [self.job.next_stop] if self.job else []
        return min(self.last, now + self.batch, *due)

    def _advance(self, steps: int) -> Verdict:
        simulation, comm = self.simulation, self.simulation.grid.comm
        began, halo_before = time.perf_counter(), simulation.halo_seconds
        simulation.step(steps)
        seconds = time.perf_counter() - began
        caught = stopping.take_signals() | (self.job.relayed() if self.job else set())
        flags = [number in caught for number in stopping.SIGNALS]
        mine = np.array([simulation.halo_seconds - halo_before, *flags])
        if self.job:
            self.job.add_load(max(0.0, seconds - mine[0]))
        comm.Allreduce(mine, total := np.empty_like(mine))
        # The ranks finish within a step of each other, and the slowest sets the pace.
        self.seconds += time.perf_counter() - began
        self.halo_seconds += total[0] / comm.size
        caught = {
            number for number, count in zip(stopping.SIGNALS, total[1:], strict=True) if count
        }
        stop, trial = (
            next((number.name for number in stopping.STOPS if number in caught), ""),
            False,
        )
        if deadline := self.policy.deadline:
            deadline.note_round(seconds)
            stop = stop or "the time limit" * deadline.near
            trial = deadline.wants_trial(self.budget.restart)
        batch = max(1, min(8 * self.batch, int(BATCH_SECONDS * steps / seconds)))
        verdict: Verdict = comm.bcast(Verdict(batch, stopping.SAVE in caught, stop, trial))
        self.batch = verdict.batch
        return verdict

    def _report(self, verdict: Verdict, began: float) -> None:
        """Write and print what is due at this step."""
        simulation, output = self.simulation, self.config.output
        step, comm = simulation.time, simulation.grid.comm

        def due(interval: int) -> bool:
            return interval > 0 and step % interval == 0

        if self.steadiness and due(check_interval(self.config)):
            self.steadiness.add(sketches(simulation))
            self.steady = comm.bcast(self.steadiness.steady)
        ending = self.over
        self.stopped = "" if ending else verdict.stop
        restart = verdict.save or bool(self.stopped) or due(output.restart_every)
        restart |= ending and output.restart_at_end
        names = list({name: None for name, interval in self.intervals if due(interval)})
        frame, closing = due(output.paraview_every), due(output.statistics_every) or self.steady
        if self.budget.sets and (frame or (names and not restart)):
            self._leave_room()
        # These raise on a NaN, even one that the last step has only just made.
        statistics = simulation.statistics() if restart or closing or verdict.trial else ""
        if frame:  # before the set, since a run that resumes from that does not write it again
            write_paraview(simulation, self.folder)
        if names and not restart:
            sets.write_members(simulation, self.folder, names)
            self.say(f"Wrote {', '.join(names)} at step {step}.")
        if self.policy.deadline:
            self.policy.deadline.note_round(time.perf_counter() - began)
        if restart:
            self._write_restart()
        elif verdict.trial and not ending:
            self._write_restart(trial=True)
        if closing:
            self.say(f"\n{statistics.strip()}\n\nCompleted cycle {step}")

    def _leave_room(self) -> None:
        """Rather than let other output take the room of the restart set, write that and fail."""
        comm, needed = self.simulation.grid.comm, self.budget.restart + self.budget.others_a_step
        with reporting(comm, self.folder):
            free = output_folder(self.folder).free_bytes() if comm.rank == 0 else 0
        if comm.bcast(free < needed):
            self.simulation.statistics()
            self._write_restart()
            raise FileError(
                f"No space is left in {self.folder.resolve()} for more output: make room, and go "
                f"on from the restart set of step {self.simulation.time} with --resume"
            )

    def _write_restart(self, trial: bool = False) -> None:
        """Write a set. A `trial` is only timed, unless it shows that the run has to stop now."""
        simulation, deadline, keep = self.simulation, self.policy.deadline, self.policy.keep
        comm, step, began = simulation.grid.comm, simulation.time, time.perf_counter()

        def wanted() -> bool:
            if deadline:
                deadline.note_write(time.perf_counter() - began)
            if not self.over and comm.bcast(bool(deadline and deadline.near)):
                self.stopped = "the time limit"
            return not trial or bool(self.stopped)

        notes = None
        if self.policy.resumable or self.stopped or trial:
            notes = {"steadiness": self.steadiness and asdict(self.steadiness)}
        sets.write_members(simulation, self.folder, sets.members(self.config), notes, wanted)
        if not trial or self.stopped:
            self.say(f"Wrote the restart set of step {step}.")
            with reporting(comm, f"{self.folder}: cannot remove an old restart set"):
                if keep and comm.rank == 0:
                    sets.prune(self.config, self.folder, step, keep)
