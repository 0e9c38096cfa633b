"""Verify every transport on this job's nodes, or soak one with a million exchanges."""

from __future__ import annotations

import argparse
import resource
import time
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from ..errors import size_text

if TYPE_CHECKING:
    from ..datatypes import Array

TRANSPORTS = ("auto", "shm", "rma", "p2p")
TIMEOUT = 120.0
SOAK_REPORTS = 10
GROWTH_LIMIT = 2 << 20  # bytes of resident memory, after the soak's first tenth


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--transport", choices=TRANSPORTS, help="check this one alone")
    parser.add_argument(
        "--soak",
        nargs="?",
        type=int,
        const=1_000_000,
        metavar="N",
        help="do N checked exchanges (default: a million), and fail if memory grows",
    )


class Probe:
    """A field whose every element, ghosts included, has a known value at every step."""

    def __init__(self, field: ph.Field) -> None:
        self.field = field
        axes = [
            np.arange(part.start - low, part.stop + high)
            for part, (low, high) in zip(field.grid.slices, field.halo, strict=True)
        ]
        self._cells: Array = np.ravel_multi_index(np.ix_(*axes), field.shape, mode="wrap")
        self._owned = self._cells[field.regions(0)[0]]
        self._data, self._interior = field.data, field.interior

    def write(self, step: int) -> None:
        np.add(self._owned, step, out=self._interior)

    def wrong_cells(self, step: int) -> int:
        return int(np.count_nonzero(self._data - self._cells != step))


def _probes(grid: ph.Grid) -> list[Probe]:
    """One field in shared memory, and one in the program's own, with a wider halo."""
    own = np.zeros([n + 4 for n in grid.local_shape], np.int64, order="F")
    return [Probe(grid.field(halo=1, dtype=np.int64)), Probe(grid.wrap(own, halo=2))]


def _grid(edge: int) -> ph.Grid:
    procs = ph.Partition.regular((1 << 20,) * 3, ph.world().size).procs or ()
    return ph.Grid([edge * p + (p > 1) for p in procs], periodic=True)


def _exchange(halo: ph.Halo, probes: list[Probe], steps: range) -> int:
    """Exchange at each step, and count the wrong cells."""
    wrong = 0
    for step in steps:
        for probe in probes:
            probe.write(step)
        if step % 3:
            halo.exchange()
        else:
            halo.start()
            halo.test()
            halo.wait()
        for probe in probes:
            wrong += probe.wrong_cells(step)
    return wrong


def _accumulate(halo: ph.Halo, probes: list[Probe]) -> int:
    """Count the fields whose total is not kept when their ghosts are added to their owners."""
    for probe in probes:
        probe.field.data[...] = 1
    halo.accumulate()
    comm = ph.world()
    return sum(comm.allreduce(int(p.field.interior.sum()) - p.field.data.size) != 0 for p in probes)


def _check(transport: str) -> tuple[int, set[str]]:
    """The number of wrong cells, and the paths taken, with small blocks and with large."""
    wrong, paths = 0, set()
    for edge, steps in ((6, 30), (64, 4)):
        with _grid(edge) as grid:
            probes = _probes(grid)
            fields = [probe.field for probe in probes]
            for schedule in ("all", "planes"):
                halo = ph.Halo(*fields, transport=transport, schedule=schedule, timeout=TIMEOUT)
                wrong += _exchange(halo, probes, range(steps)) + _accumulate(halo, probes)
                paths |= {path for link in halo.links for path in link.path.split("+")}
    comm = ph.world()
    return comm.allreduce(wrong), comm.allreduce(paths, lambda a, b: a | b)


def _resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def _say(text: str) -> None:
    if ph.world().rank == 0:
        print(text, flush=True)


def _soak(count: int, transport: str | None) -> int:
    comm, began, baseline = ph.world(), time.perf_counter(), None
    with _grid(6) as grid:
        probes = _probes(grid)
        halo = ph.Halo(*(probe.field for probe in probes), transport=transport, timeout=TIMEOUT)
        for part in range(SOAK_REPORTS):
            steps = range(count * part // SOAK_REPORTS, count * (part + 1) // SOAK_REPORTS)
            wrong = comm.allreduce(_exchange(halo, probes, steps))
            baseline = baseline or _resident_bytes()
            growth = comm.allreduce(max(0, _resident_bytes() - baseline), max)
            _say(
                f"{steps.stop} exchanges in {time.perf_counter() - began:.1f} s: "
                f"{wrong} wrong cells, memory grew by {size_text(growth)}"
            )
            if wrong or growth > GROWTH_LIMIT:
                _say("FAILED")
                return 1
    _say("ok")
    return 0


def run(args: argparse.Namespace) -> int:
    from ..runtime.context import borrowed

    if args.soak is not None:
        if args.soak < SOAK_REPORTS:
            raise ph.Error(f"--soak needs at least {SOAK_REPORTS} exchanges")
        return _soak(args.soak, args.transport)
    with borrowed(None) as context:
        one_node = context.node.size == context.size
    if context.size == 1:
        _say("One rank has no links to check: run this under mpiexec, as your jobs are.")
    failed = False
    for transport in [args.transport] if args.transport else TRANSPORTS:
        if transport == "shm" and not one_node and not args.transport:
            _say("shm   skipped: it cannot cross nodes, and auto has used it within them")
            continue
        try:
            wrong, paths = _check(transport)
            problem = f"{wrong} wrong cells" if wrong else None
        except (ph.Timeout, ph.RankLeft):
            raise  # on this rank alone, so there is no going on together
        except ph.Error as error:
            problem = str(error)
        _say(
            f"{transport:5} "
            + (f"FAILED: {problem}" if problem else f"ok ({', '.join(sorted(paths))})")
        )
        failed |= problem is not None
    return int(failed)
