"""A whole run: its cycles, on ranks and partitions that may change, and its output."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

import pgashalo as ph

from . import report
from .files import check_writable, writing
from .options import Options
from .plot import plot_path, write_plot
from .results import History, Results, collect_results, measure_phase, region_sizes
from .simulation import Simulation
from .state import LANES, State, mesh_grid

if TYPE_CHECKING:
    from mpi4py import MPI


def open_job(options: Options, comm: MPI.Comm) -> ph.Job:
    """The job that follows the options' schedule, on the processes of `comm`. Collective."""
    return ph.Job(
        options.schedule,
        comm=comm,
        min_width=(1, 1, LANES),  # a shorter row would cost as much
        transport=options.transport,
        report=None if options.quiet else partial(print, flush=True),
    )


def run(options: Options, job: ph.Job) -> Results | None:
    """Do all that `options` ask, close the job, and return the results on rank 0. Collective."""
    try:
        results = _Run(options, job).solve()
    except (ph.RankLeft, ph.Timeout):
        raise
    except ph.Error:  # which every working rank has, so they can let the sleeping ones go
        job.close()
        raise
    job.close()
    return results


class _Run:
    def __init__(self, options: Options, job: ph.Job) -> None:
        # A spawned process has the same flags, but -s depends on the ranks that were launched.
        self._options: Options = job.lookup("options") if job.spawned else options
        self._job = job
        self._history = History()
        self._progress: report.Progress | None = None
        self._began = 0.0

    def solve(self) -> Results | None:
        options, job, results = self._options, self._job, None
        if not job.spawned:
            self._announce()
        divide = partial(mesh_grid, options.problem)
        for simulation in job.phases(self._start, divide=divide, move=self._move):
            if self._advance(simulation):
                results = self._finish(simulation.state)
        return results

    def _announce(self) -> None:
        options, comm = self._options, self._job.comm
        speaks = comm is not None and comm.rank == 0
        with ph.together(comm):
            if speaks:
                self._job.publish("options", options)
                if options.json:
                    check_writable(options.json)
                if options.plot_files:
                    check_writable(plot_path(options.last_cycle))
        if speaks and not options.quiet:
            print(report.header(options), flush=True)

    def _simulate(self, state: State) -> Simulation:
        options = self._options
        return Simulation(
            options.problem, state, kernels=options.kernels, transport=options.transport
        )

    def _start(self, comm: MPI.Comm) -> Simulation:
        problem = self._options.problem
        simulation = self._simulate(State.initial(problem, mesh_grid(problem, comm)))
        if comm.rank == 0:
            self._history.first_regions = region_sizes(problem, simulation.state).tolist()
            self._progress = report.Progress(self._options)
        comm.allreduce(0)  # so that the time includes nobody's set-up
        self._began = perf_counter()
        return simulation

    def _move(self, old: Simulation | None, move: ph.Move) -> Simulation | None:
        new = None
        with ph.together(move.comm):
            if move.grid:
                new = self._simulate(State.blank(move.grid, self._job.lookup("clock")))
        move.copy(old.state.fields if old else None, new.state.fields if new else None)
        return new

    def _advance(self, simulation: Simulation) -> bool:
        """Run cycles until a change is due or the run is over, and say whether it is over."""
        job, clock, last = self._job, simulation.state.clock, self._options.last_cycle
        first = clock.cycle
        while left := min(last - clock.cycle, clock.cycles_left):
            if job.due(clock.cycle, clock.cycle + left):
                break
            job.add_load(simulation.step())
            if self._progress:
                self._progress.update(clock)
        simulation.settle()
        job.publish("clock", clock)
        self._history.elapsed = perf_counter() - self._began
        if phase := measure_phase(simulation, first):
            self._history.phases.append(phase)
        return not left

    def _finish(self, state: State) -> Results | None:
        options = self._options
        self._history.changes = self._job.changes
        results = collect_results(options, state, self._history)
        with ph.together(state.grid.comm):
            if results and not options.quiet:
                print(report.summary(results), flush=True)
            if results and options.json:
                with writing(options.json) as file:
                    file.write(json.dumps(asdict(results), indent=1).encode() + b"\n")
        if options.plot_files:
            write_plot(state, options.plot_files)
        return results
