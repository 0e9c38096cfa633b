"""Ludwig's colloid files: a count, then 32 integers and 48 reals for each particle.

Between two rebuilds, the last four reals, which are padding to Ludwig, hold the centre around which
the sites are solid and the step (our version 1). Text has 17 digits, so it too restarts exactly.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..colloids.config import Sphere
from ..colloids.state import (
    INTEGERS,
    LINKS,
    PARTICLE,
    REALS,
    SPHERE,
    STORED,
    SUBGRID,
    Particles,
    in_order,
    records,
)
from ..config import Config, Format
from ..errors import FileError
from .access import file_errors, output_folder, reporting
from .layout import Bytes
from .text import Numbers

if TYPE_CHECKING:
    from mpi4py import MPI

    from ..simulation import Simulation

NUMBERS = np.dtype([("integers", "i4", INTEGERS), ("reals", "f8", REALS)])  # STORED, without names
COUNT = np.dtype("i4")
ONE, THREE = "%24.16e\n", "%24.16e %24.16e %24.16e\n"
TEXT = "%24d\n" * INTEGERS + ONE * 2 + THREE * 5 + ONE * 4 + THREE + ONE * 24
WIDTH = INTEGERS + REALS
RECORD_BYTES = {"ascii": 25 * WIDTH, "binary": STORED.itemsize}
TEXT_RECORDS = 4096  # parsed at a time
OLD_ACTIVE, OLD_SUBGRID, OLD_JANUS = 1, 2, 3  # the types of files from before shapes
NOT_FINITE = "holds a number that is not finite"


def stem(step: int) -> str:
    return f"config.cds{step:08d}"


def starting_stem(step: int) -> str:
    return stem(step) if step else "config.cds.init"


def file_name(step: int) -> str:
    return f"{stem(step)}.001-001"


def file_bytes(config: Config, count: int) -> int:
    assert config.colloids
    form = config.colloids.output_format
    return len(_header(count, form)) + count * RECORD_BYTES[form]


def my_rows(comm: MPI.Intracomm, count: int) -> tuple[ph.Box, int]:
    """Collective: where my `count` items stand among all the ranks', and how many there are."""
    counts = comm.allgather(count)
    return ph.Box((0,), (count,)).shifted([sum(counts[: comm.rank])]), sum(counts)


def _header(count: int, form: Format) -> bytes:
    return f"{count:22d}\n".encode() if form == "ascii" else np.array(count, COUNT).tobytes()


def _encode(particles: Particles, form: Format) -> Bytes:
    stored = np.empty(len(particles), STORED)
    stored[...] = particles[list(STORED.names or ())]
    if form == "binary":
        return stored.view(np.uint8)
    numbers = stored.view(NUMBERS)
    pairs = zip(numbers["integers"].tolist(), numbers["reals"].tolist(), strict=True)
    return np.frombuffer("".join(TEXT % (*i, *r) for i, r in pairs).encode(), np.uint8)


def write_spheres(
    spheres: Sequence[Sphere], *, folder: str | Path = ".", form: Format = "ascii"
) -> Path:
    """Write the file from which `colloid_init from_file` starts. Call it on one rank."""
    path = Path(folder) / f"{starting_stem(0)}.001-001"
    with file_errors(), ph.io.writing(path) as file:
        file.write(_header(len(spheres), form) + _encode(records(spheres), form).tobytes())
    return path


def write_colloids(simulation: Simulation, files: ph.io.FileSet) -> None:
    """Collective: write the particles, in order of index."""
    assert simulation.config.colloids
    comm, form = files.comm, simulation.config.colloids.output_format
    particles = in_order(comm, simulation.local("colloids"))
    particles["rebuild"] = particles["mapped"] = 0
    adrift = (particles["anchor"] != particles["r"]).any(axis=1)
    particles["mapped"][adrift, :3] = particles["anchor"][adrift]
    particles["mapped"][adrift, 3] = simulation.time
    mine, total = my_rows(comm, len(particles))
    header, size = _header(total, form), RECORD_BYTES[form]

    def produce(_: int, rows: ph.Box) -> Bytes:
        return _encode(particles[rows.within(mine.lo)], form)

    with files.shared(file_name(simulation.time), len(header) + total * size) as file:
        file.write_bytes({0: header})
        file.write(len(header), (total,), size, [mine], produce)


def _paths(folder: Path, step: int) -> list[Path]:
    """The file of a step, or its several."""
    first = sorted(folder.glob(f"{starting_stem(step)}.001-[0-9][0-9][0-9]"))
    files = max(1, int(first[0].name[-3:])) if first else 1
    return [folder / f"{starting_stem(step)}.{n + 1:03d}-{files:03d}" for n in range(files)]


def check_whole(folder: Path, step: int, form: Format) -> None:
    """Refuse the files of a step if one is missing or cut short."""
    for path in _paths(folder, step):
        try:
            if form == "binary":
                _binary_count(path)
            else:
                text = _numbers(path)
                if _text_count(text) * WIDTH + 1 != text.total():
                    raise FileError(f"{path}: is truncated")
        except OSError as error:
            raise FileError(f"{path}: cannot read it: {error.strerror}") from None


def read_colloids(comm: MPI.Intracomm, folder: Path, step: int, form: Format) -> Particles:
    """Collective: a share of the particles of a step."""
    paths = []
    with reporting(comm, folder):
        if comm.rank == 0:
            output_folder(folder).recover()
            paths = _paths(folder, step)
    read = _read_text if form == "ascii" else _read_binary
    stored = np.concatenate([read(comm, path) for path in comm.bcast(paths)]).view(STORED)
    particles = np.zeros(len(stored), PARTICLE)
    particles[list(STORED.names or ())] = stored
    adrift = (particles["mapped"][:, 3:] == step) & (step > 0)
    particles["anchor"] = np.where(adrift, particles["mapped"][:, :3], particles["r"])
    old, kind = particles["shape"] == 0, particles["old_type"]
    particles["shape"][old] = SPHERE
    particles["bc"][old] = np.where(kind[old] == OLD_SUBGRID, SUBGRID, LINKS)
    particles["active"][old & (kind == OLD_ACTIVE)] = 1
    particles["attributes"][old & (kind == OLD_JANUS)] |= 1
    return particles


def _binary_count(path: Path) -> int:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        count = int(np.frombuffer(file.read(COUNT.itemsize).ljust(COUNT.itemsize), COUNT)[0])
    if size != COUNT.itemsize + count * NUMBERS.itemsize:
        raise FileError(
            f"{path}: has {size} bytes, which do not fit its count of {count} colloids; "
            "it is truncated, or not binary (see colloid_io_format_input)"
        )
    return count


def _read_binary(comm: MPI.Intracomm, path: Path) -> NDArray[Any]:
    with reporting(comm, f"{path}: cannot read it"):
        count = _binary_count(path)
        low, high = count * comm.rank // comm.size, count * (comm.rank + 1) // comm.size
        rows = np.fromfile(
            path, NUMBERS, high - low, offset=COUNT.itemsize + low * NUMBERS.itemsize
        )
        for row, _ in np.argwhere(~np.isfinite(rows["reals"]))[:1]:
            raise FileError(f"{path}: {NOT_FINITE}, in record {low + row + 1}")
    return rows


def _numbers(path: Path) -> Numbers:
    return Numbers(path, "if it is binary, set colloid_io_format_input")


def _text_count(text: Numbers) -> int:
    count = float(text.take(1).sum())
    if not (0 <= count < 2**31 and count.is_integer()):
        raise text.refusal(0, "must start with the number of colloids")
    return int(count)


def _text_rows(text: Numbers, count: int, wanted: int) -> NDArray[Any]:
    """The next `wanted` of a file's `count` records."""
    first, numbers, whole = text.count, text.take(wanted * WIDTH), 1 + count * WIDTH
    if not first or len(numbers) < wanted * WIDTH or (text.count == whole != text.total()):
        raise FileError(
            f"{text.path}: has {text.total()} numbers, but a count and {count} colloids take "
            f"{whole}; it is truncated, or in another format"
        )
    table = numbers.reshape(-1, WIDTH)
    if (bad := ~np.isfinite(table)).any():
        raise text.refusal(first + int(bad.argmax()), NOT_FINITE)
    integers, reals = np.hsplit(table, [INTEGERS])
    bad[:, :INTEGERS] = (integers != np.round(integers)) | (np.abs(integers) >= 2**31)
    if bad.any():
        reason = f"each colloid must start with {INTEGERS} whole numbers"
        raise text.refusal(first + int(bad.argmax()), reason)
    rows = np.empty(len(table), NUMBERS)
    rows["integers"], rows["reals"] = integers, reals
    return rows


def _read_text(comm: MPI.Intracomm, path: Path) -> NDArray[Any]:
    """The format is free, so rank 0 reads it, and deals the records out as it goes."""
    text, failure, count, mine = _numbers(path), f"{path}: cannot read it", 0, []
    with reporting(comm, failure):
        if comm.rank == 0:
            count = _text_count(text)
    count = comm.bcast(count)
    for done in range(0, max(1, count), TEXT_RECORDS):
        shares = None
        with reporting(comm, failure):
            if comm.rank == 0:
                rows = _text_rows(text, count, min(TEXT_RECORDS, count - done))
                shares = np.array_split(rows, comm.size)
        mine.append(comm.scatter(shares))
    return np.concatenate(mine)
