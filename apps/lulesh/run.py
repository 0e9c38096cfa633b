"""A whole run: its cycles, on ranks and partitions that may change, and its output."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

import pgashalo as ph

from . import report
from .options import Options
from .plot import check_room, write_plot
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


def run(options: Options, job: ph.Job, console: ph.Console | None = None) -> Results | None:
    """Do all that `options` ask, and return the results on rank 0. Collective.

    `console` is kept told of the ranks at work, which are those that would share an error.
    """
    return _Run(options, job, console).solve()


class _Run:
    def __init__(self, options: Options, job: ph.Job, console: ph.Console | None) -> None:
        # A spawned process has the same flags, but -s depends on the ranks that were launched.
        self._options: Options = job.lookup("options") if job.spawned else options
        self._job, self._console = job, console
        self._history = History()
        self._progress: report.Progress | None = None
        self._began = 0.0

    def solve(self) -> Results | None:
        options, job, results = self._options, self._job, None
        if not job.spawned:
            self._announce()
        divide = partial(mesh_grid, options.problem)
        for fields in job.phases(self._start, divide=divide):
            state = State(fields[0].grid, job.lookup("clock"), *fields)
            self._enter(state.grid.comm)
            if self._advance(state):
                results = self._finish(state)
        return results

    def _announce(self) -> None:
        options, comm = self._options, self._job.comm
        speaks = comm is not None and comm.rank == 0
        with ph.together(comm):
            if speaks:
                self._job.publish("options", options)
                if options.json:
                    ph.io.check_writable(options.json)
                if options.plot_files:
                    check_room(options)
        if speaks and not options.quiet:
            print(report.header(options), flush=True)

    def _enter(self, comm: MPI.Comm) -> None:
        if self._console:
            self._console.among(comm)

    def _start(self, comm: MPI.Comm) -> Sequence[ph.Field]:
        self._enter(comm)
        problem = self._options.problem
        state = State.initial(problem, mesh_grid(problem, comm))
        self._job.publish("clock", state.clock)
        if comm.rank == 0:
            self._history.first_regions = region_sizes(problem, state).tolist()
        return state.fields

    def _advance(self, state: State) -> bool:
        """Run cycles until a change is due or the run is over, and say whether it is over."""
        options, job, clock, comm = self._options, self._job, state.clock, state.grid.comm
        simulation = Simulation(
            options.problem, state, kernels=options.kernels, transport=options.transport
        )
        if not (first := clock.cycle):
            comm.Barrier()  # so that the time includes nobody's set-up
            self._began = perf_counter()
            self._progress = report.Progress(options) if comm.rank == 0 else None
        while left := min(options.last_cycle - clock.cycle, clock.cycles_left):
            if job.due(clock.cycle, clock.cycle + left):
                break
            job.add_load(simulation.step())
            if self._progress:
                self._progress.update(clock)
        simulation.settle()
        job.step = clock.cycle
        job.publish("clock", clock)
        self._history.elapsed = perf_counter() - self._began
        if phase := measure_phase(comm, simulation.timings, clock.cycle - first):
            self._history.phases.append(phase)
        simulation.close()  # the next partition's state then fits in the room of this scratch
        return not left

    def _finish(self, state: State) -> Results | None:
        options = self._options
        self._history.changes = self._job.changes
        results = collect_results(options, state, self._history)
        with ph.together(state.grid.comm):
            if results and not options.quiet:
                print(report.summary(results), flush=True)
            if results and options.json:
                ph.io.write_text(options.json, json.dumps(asdict(results), indent=1) + "\n")
        if options.plot_files:
            write_plot(state, options.plot_files)
        return results
