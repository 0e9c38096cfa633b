"""Ludwig's colloid files: a count, then 32 integers and 48 reals for each particle.

Each rank reads and writes a share of the file. Between two rebuilds, the last four reals, which are
padding to Ludwig, hold the centre around which the sites are solid and the step (our version 1).
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..colloids.config import Sphere
from ..colloids.state import (
    INTEGERS,
    LINKS,
    PARTICLE,
    REALS,
    SPHERE,
    STORED,
    Particles,
    in_order,
    records,
    redistribute,
)
from ..config import Config, Format
from ..errors import FileError
from .layout import Bytes, printable
from .parallel import reporting
from .staging import Staging, finish_renaming

if TYPE_CHECKING:
    from mpi4py import MPI

    from ..simulation import Simulation

NUMBERS = np.dtype([("integers", "i4", INTEGERS), ("reals", "f8", REALS)])  # STORED, without names
COUNT = np.dtype("i4")
ONE, THREE = "%24.15e\n", "%24.15e %24.15e %24.15e\n"
TEXT = "%24d\n" * INTEGERS + ONE * 2 + THREE * 5 + ONE * 4 + THREE + ONE * 24
TEXT_BYTES = 25 * (INTEGERS + REALS)
LONGEST_WORD = 256
OLD_ACTIVE, OLD_SUBGRID, OLD_JANUS = 1, 2, 3  # the types of files from before shapes


def stem(step: int) -> str:
    return f"config.cds{step:08d}"


def starting_stem(step: int) -> str:
    return stem(step) if step else "config.cds.init"


def my_rows(comm: MPI.Intracomm, count: int) -> tuple[slice, int]:
    """Collective: where my `count` items stand among all the ranks', and how many there are."""
    counts = comm.allgather(count)
    return slice(sum(counts[: comm.rank]), sum(counts[: comm.rank + 1])), sum(counts)


def _header(count: int, form: Format) -> bytes:
    return f"{count:22d}\n".encode() if form == "ascii" else np.array(count, COUNT).tobytes()


def _encode(particles: Particles, form: Format) -> Bytes:
    stored = np.empty(len(particles), STORED)
    stored[...] = particles[list(STORED.names or ())]
    if form == "binary":
        return stored.view(np.uint8)
    numbers = stored.view(NUMBERS)
    pairs = zip(numbers["integers"].tolist(), printable(numbers["reals"]).tolist(), strict=True)
    return np.frombuffer("".join(TEXT % (*i, *r) for i, r in pairs).encode(), np.uint8)


def write_spheres(
    spheres: Sequence[Sphere], *, folder: str | Path = ".", form: Format = "ascii"
) -> Path:
    """Write the file from which `colloid_init from_file` starts. Call it on one rank."""
    path = Path(folder) / f"{starting_stem(0)}.001-001"
    path.write_bytes(_header(len(spheres), form) + _encode(records(spheres), form).tobytes())
    return path


def write_colloids(simulation: Simulation, staging: Staging) -> None:
    """Collective: write the particles, in order of index."""
    assert simulation.config.colloids
    comm, form = staging.comm, simulation.config.colloids.output_format
    particles = in_order(comm, simulation.local("colloids"))
    particles["rebuild"] = particles["mapped"] = 0
    adrift = (particles["anchor"] != particles["r"]).any(axis=1)
    particles["mapped"][adrift, :3] = particles["anchor"][adrift]
    particles["mapped"][adrift, 3] = simulation.time
    mine, total = my_rows(comm, len(particles))
    header, size = _header(total, form), TEXT_BYTES if form == "ascii" else STORED.itemsize
    with staging.shared(f"{stem(simulation.time)}.001-001", len(header) + total * size) as file:
        file.write_bytes(0, header)
        file.write(
            len(header), (total,), size, (mine,), lambda rows: _encode(particles[rows], form)
        )


def read_colloids(comm: MPI.Intracomm, config: Config, folder: Path) -> Particles:
    """Collective: a share of the particles of the step `config.start`, from one file or several."""
    assert config.colloids
    paths = [folder / f"{starting_stem(config.start)}.001-001"]
    with reporting(comm, str(folder)):
        if comm.rank == 0:
            finish_renaming(folder)
            first = sorted(folder.glob(f"{starting_stem(config.start)}.001-[0-9][0-9][0-9]"))
            files = max(1, int(first[0].name[-3:])) if first else 1
            paths = [paths[0].with_suffix(f".{n + 1:03d}-{files:03d}") for n in range(files)]
    read = _read_text if config.colloids.input_format == "ascii" else _read_binary
    stored = np.concatenate([read(comm, path) for path in comm.bcast(paths)]).view(STORED)
    particles = np.zeros(len(stored), PARTICLE)
    particles[list(STORED.names or ())] = stored
    adrift = (particles["mapped"][:, 3:] == config.start) & (config.start > 0)
    particles["anchor"] = np.where(adrift, particles["mapped"][:, :3], particles["r"])
    old, kind = particles["shape"] == 0, particles["old_type"]
    particles["shape"][old] = SPHERE
    particles["bc"][old & (kind != OLD_SUBGRID)] = LINKS
    particles["active"][old & (kind == OLD_ACTIVE)] = 1
    particles["attributes"][old & (kind == OLD_JANUS)] |= 1
    return particles


def _share(comm: MPI.Intracomm, count: int) -> tuple[int, int]:
    return count * comm.rank // comm.size, count * (comm.rank + 1) // comm.size


def _read_binary(comm: MPI.Intracomm, path: Path) -> NDArray[Any]:
    with reporting(comm, f"{path}: cannot read it"), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        count = int(np.frombuffer(file.read(COUNT.itemsize).ljust(COUNT.itemsize), COUNT)[0])
        if size != COUNT.itemsize + count * NUMBERS.itemsize:
            raise FileError(
                f"{path}: has {size} bytes, which do not fit its count of {count} colloids; "
                "it is truncated, or not binary (see colloid_io_format_input)"
            )
        low, high = _share(comm, count)
        return np.fromfile(file, NUMBERS, high - low, offset=low * NUMBERS.itemsize)


def _words(file: BinaryIO, low: int, high: int) -> list[bytes]:
    """The words of a file that start in the bytes from `low` to `high`."""
    file.seek(max(0, low - 1))
    before = file.read(min(1, low))
    data, after = file.read(high - low), file.read(LONGEST_WORD)
    if data[-1:].strip():
        data += re.split(rb"\s", after)[0]
    words = data.split()
    return words[1:] if before.strip() and data[:1].strip() else words


def _read_text(comm: MPI.Intracomm, path: Path) -> NDArray[Any]:
    """The format is free, so each rank parses a share of the bytes, then whole records are made."""
    with reporting(comm, f"{path}: cannot read it"), path.open("rb") as file:
        words = _words(file, *_share(comm, os.fstat(file.fileno()).st_size))
        try:
            numbers = np.array([float(word.removeprefix(b"\xef\xbb\xbf")) for word in words])
        except ValueError:
            reason = (
                "holds something other than numbers; if it is binary, set colloid_io_format_input"
            )
            raise FileError(f"{path}: {reason}") from None
    mine, total = my_rows(comm, len(numbers))
    starts = mine.start == 0 and len(numbers) > 0
    count, width = comm.allreduce(numbers[0] if starts else 0), INTEGERS + REALS
    if total != 1 + count * width or count != int(count):
        raise FileError(
            f"{path}: has {total} numbers, but a count and {count:.0f} colloids take "
            f"{1 + count * width:.0f}; it is truncated, or in another format"
        )
    record = (np.arange(mine.start + starts, mine.stop) - 1) // width
    table = redistribute(comm, numbers[int(starts) :], record * comm.size // max(1, int(count)))
    integers, reals = np.hsplit(table.reshape(-1, width), [INTEGERS])
    with reporting(comm, str(path)):
        if not ((integers == np.round(integers)) & (np.abs(integers) < 2**31)).all():
            raise FileError(f"{path}: each colloid must start with {INTEGERS} whole numbers")
    rows = np.empty(len(reals), NUMBERS)
    rows["integers"], rows["reals"] = integers, reals
    return rows
