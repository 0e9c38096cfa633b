"""One file shared by all ranks, through MPI-IO. Each rank moves its own box, a slab at a time."""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

import pgashalo as ph

from ..errors import FileError, without_rank_0
from .layout import Box, Bytes

if TYPE_CHECKING:
    from mpi4py import MPI

SLAB_BYTES = 1 << 22


@contextmanager
def reporting(comm: MPI.Intracomm, what: str) -> Iterator[None]:
    """Collective: turn any rank's I/O error into a FileError that starts with `what`, on all."""
    from mpi4py import MPI

    try:
        with ph.together(comm):
            try:
                yield
            except OSError as error:
                raise FileError(f"{what}: {error.strerror or error}") from None
            except MPI.Exception as error:
                raise FileError(f"{what}: {' '.join(str(error).split())}") from None
    except FileError as error:
        raise FileError(without_rank_0(error)) from None


def reserve(path: Path, size: int) -> None:
    """Create a file with its blocks allocated.

    A full disk then shows here, and not inside a collective write, where the ranks that did not
    see the error can wait for ever.
    """
    with path.open("wb") as file:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
        file.truncate(size)


class SharedFile:
    """A file opened for reading or, given a size, created. Every method is collective."""

    def __init__(
        self, comm: MPI.Intracomm, path: Path, size: int | None = None, name: object = None
    ) -> None:
        from mpi4py import MPI

        self.comm = comm
        self._failure = f"{name or path}: cannot {'read' if size is None else 'write'} it"
        if size is not None:
            with reporting(comm, self._failure):
                if comm.rank == 0:
                    reserve(path, size)
        mode = MPI.MODE_RDONLY if size is None else MPI.MODE_RDWR | MPI.MODE_CREATE
        with reporting(comm, self._failure):
            # MPI takes what precedes a colon for a file system's name, so keep the path short.
            self._file = MPI.File.Open(comm, os.path.relpath(path), mode)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, FileError):  # those are raised on every rank
            with reporting(self.comm, self._failure):
                self._file.Close()

    def sync(self) -> None:
        with reporting(self.comm, self._failure):
            self._file.Sync()

    def write_bytes(self, offset: int, data: bytes) -> None:
        """Write rank 0's `data`."""
        mine = (slice(0, len(data) if self.comm.rank == 0 else 0),)
        array = np.frombuffer(data, np.uint8)
        self.write(offset, (len(data),), 1, mine, lambda rows: array[rows])

    def write(
        self,
        offset: int,
        shape: Sequence[int],
        record: int,
        box: Box,
        produce: Callable[[slice], Bytes],
        slab_bytes: int = SLAB_BYTES,
    ) -> None:
        """Write my `box` of a C-ordered array of `record`-byte elements that starts at `offset`.

        `produce(rows)` returns the bytes of some rows of the box, counted from its first.
        """
        for rows, _ in self._slabs(offset, shape, record, box, slab_bytes):
            with reporting(self.comm, self._failure):
                data = produce(rows) if rows else np.empty(0, np.uint8)
            self._move(self._file.Write_all, data)

    def read(
        self,
        offset: int,
        shape: Sequence[int],
        record: int,
        box: Box,
        consume: Callable[[slice, Bytes], None],
    ) -> None:
        """The reverse of `write`: `consume(rows, data)` gets each slab."""
        for rows, size in self._slabs(offset, shape, record, box, SLAB_BYTES):
            data = np.empty(size, np.uint8)
            self._move(self._file.Read_all, data)
            with reporting(self.comm, self._failure):
                if rows:
                    consume(rows, data)

    def _move(self, call: Callable[[Bytes, MPI.Status], object], data: Bytes) -> None:
        from mpi4py import MPI

        status = MPI.Status()
        with reporting(self.comm, self._failure):
            call(data, status)
            if data.size and status.Get_count(MPI.BYTE) != data.size:
                raise OSError(errno.EIO, "only part of the data was transferred")

    def _slabs(
        self, offset: int, shape: Sequence[int], record: int, box: Box, slab_bytes: int
    ) -> Iterator[tuple[slice | None, int]]:
        """View my box, then yield its slabs and their bytes: None once only others have more."""
        from mpi4py import MPI

        extent = [s.stop - s.start for s in box]
        row_bytes = record * math.prod(extent[1:])
        rows = extent[0] if row_bytes else 0
        element = MPI.BYTE.Create_contiguous(record).Commit()
        starts = [s.start for s in box]
        view = element.Create_subarray(shape, extent, starts) if rows else element.Dup()
        try:
            with reporting(self.comm, self._failure):
                self._file.Set_view(offset, MPI.BYTE, view.Commit())
        finally:
            view.Free()
            element.Free()
        thickness = max(1, slab_bytes // max(1, row_bytes))
        for slab in range(self.comm.allreduce(-(-rows // thickness), MPI.MAX)):
            low, high = slab * thickness, min(rows, (slab + 1) * thickness)
            yield (slice(low, high), (high - low) * row_bytes) if low < high else (None, 0)
