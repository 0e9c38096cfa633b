"""What `pgashalo check` tries. Each trial is collective, and raises `Error` on all ranks if it
finds a wrong value."""

from __future__ import annotations

import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..arrays.field import Field
from ..arrays.grid import Grid
from ..arrays.halo import Halo
from ..datatypes import Array
from ..errors import Error, size_text
from ..files import explained
from ..geometry.partition import Partition
from ..io.checkpoint import load_checkpoint, save_checkpoint
from ..runtime.context import together
from ..runtime.mpi import world
from ..segments import Segment

GROWTH_LIMIT = 2 << 20  # bytes of resident memory, after a soak's first part
SOAK_TIMEOUT = 120.0
TICKETS = 20  # that each rank draws from a counter


class Probe:
    """A field whose every element, ghosts included, has a known value at every step."""

    def __init__(self, field: Field) -> None:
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


def _probes(grid: Grid) -> list[Probe]:
    """One field in shared memory, and one in the program's own, with a wider halo."""
    own = np.zeros([n + 4 for n in grid.local_shape], np.int64, order="F")
    return [Probe(grid.field(halo=1, dtype=np.int64)), Probe(grid.wrap(own, halo=2))]


def _grid(edge: int) -> Grid:
    procs = Partition.regular((1 << 20,) * 3, world().size).procs or ()
    return Grid([edge * p + (p > 1) for p in procs], periodic=True)


def _exchange(halo: Halo, probes: list[Probe], steps: range) -> int:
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


def _accumulate(halo: Halo, probes: list[Probe]) -> int:
    """Count the fields whose total is not kept when their ghosts are added to their owners."""
    for probe in probes:
        probe.field.data[...] = 1
    halo.accumulate()
    comm = world()
    return sum(comm.allreduce(int(p.field.interior.sum()) - p.field.data.size) != 0 for p in probes)


def _refuse(wrong: int, what: str) -> None:
    if total := world().allreduce(wrong):
        raise Error(f"{total} wrong {what}")


def halos(transport: str) -> str:
    """Exchange and accumulate small blocks and large. Gives the paths that were taken."""
    wrong, paths = 0, set()
    for edge, steps in ((6, 30), (64, 4)):
        with _grid(edge) as grid:
            probes = _probes(grid)
            fields = [probe.field for probe in probes]
            for schedule in ("all", "planes"):
                halo = Halo(*fields, transport=transport, schedule=schedule)
                wrong += _exchange(halo, probes, range(steps)) + _accumulate(halo, probes)
                paths |= {path for link in halo.links for path in link.path.split("+")}
    _refuse(wrong, "cells")
    return ", ".join(sorted(world().allreduce(paths, lambda a, b: a | b)))


def segments(transport: str) -> str:
    """Notified writes round a ring, short and long, each of them read back."""
    comm, wrong, lengths = world(), 0, [1, 500, 100_000] * 3
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    with Segment(8 * max(lengths), slots=1, transport=transport) as segment:
        for step, length in enumerate(lengths):
            values, echo = comm.size * (step + np.arange(length)), np.empty(length, np.int64)
            outbox = values + comm.rank
            segment.write_notify(right, 0, outbox, 0)
            segment.waitsome(0)
            segment.reset(0)
            wrong += (segment.data[: 8 * length].view(np.int64) != values + left).sum()
            segment.wait()
            segment.read(right, 0, echo)
            segment.wait()
            wrong += (echo != outbox).sum()
            comm.Barrier()
        path = segment.transport
    _refuse(int(wrong), "words")
    return path


def atomics(transport: str) -> str:
    """All ranks draw tickets from one counter, and try to swap one word. One alone may win."""
    comm = world()
    with Segment(16, slots=1, transport=transport) as segment:
        tickets = [segment.fetch_add(0, 0) for _ in range(TICKETS)]
        won = segment.compare_swap(0, 8, 0, comm.rank + 1) == 0
        path = segment.transport
    drawn = np.sort(comm.allgather(tickets), axis=None)
    if (drawn != np.arange(drawn.size)).any():
        raise Error("fetch_add gave a number twice, or lost one")
    if (winners := comm.allreduce(int(won))) != 1:
        raise Error(f"compare_swap had {winners} winners")
    return path


def files(folder: str) -> str:
    """All ranks write one file in `folder`, and read it back on another partition."""
    comm = world()
    with ExitStack() as cleanup:
        with together(), explained(f"cannot write in {folder}"):
            scratch = None
            if comm.rank == 0:
                scratch = cleanup.enter_context(tempfile.TemporaryDirectory("-check", dir=folder))
        path, shape = Path(comm.bcast(scratch), "trial"), (comm.size + 1, comm.size + 2)
        grids = [Grid(shape, procs=procs) for procs in ((comm.size, 1), (1, comm.size))]
        written, read = (
            Probe(cleanup.enter_context(grid).field(halo=0, dtype=np.int64, name="u"))
            for grid in grids
        )
        written.write(1)
        save_checkpoint(path, written.field)
        load_checkpoint(path, read.field)
        _refuse(read.wrong_cells(1), "cells")
    return str(Path(folder).resolve())


def _resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def soak(count: int, parts: int, transport: str | None) -> Iterator[tuple[str, bool]]:
    """Do `count` checked exchanges. After each part: a report, and whether all is well."""
    comm, began, baseline = world(), time.perf_counter(), None
    with _grid(6) as grid:
        probes = _probes(grid)
        halo = Halo(*(probe.field for probe in probes), transport=transport, timeout=SOAK_TIMEOUT)
        for part in range(parts):
            steps = range(count * part // parts, count * (part + 1) // parts)
            wrong = comm.allreduce(_exchange(halo, probes, steps))
            baseline = baseline or _resident_bytes()
            growth = comm.allreduce(max(0, _resident_bytes() - baseline), max)
            report = (
                f"{steps.stop} exchanges in {time.perf_counter() - began:.1f} s: "
                f"{wrong} wrong cells, memory grew by {size_text(growth)}"
            )
            yield report, not wrong and growth <= GROWTH_LIMIT
