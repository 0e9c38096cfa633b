"""Arrays in one file, which all ranks write or read together, each its own boxes.

An array is cut into slabs of a few megabytes that are contiguous in the file. The ranks whose boxes
meet a slab take turns to be the one that moves it, in one system call, and the others pass their
pieces by message. Every rank goes through its slabs in the file's order, so the blocking messages
cannot form a circle; a rank that fails keeps up its part of them, and all raise at the end.

MPI-IO would do the same, but it hangs when one rank's write fails, takes a colon in a path for a
file system's name, and aborts on MPICH 4.0.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ..checks import whole_number
from ..datatypes import Array
from ..errors import Error
from ..files import PathName, explained, read_at, write_at
from ..geometry.box import Box
from ..runtime.context import communicator, together
from ..runtime.mpi import MPI

SLAB_BYTES = 4 << 20

T = TypeVar("T")


class Piece(NamedTuple):
    """What a slab has of the box that is `number` in the list of the rank `owner`."""

    owner: int
    number: int
    box: Box


class Slab(NamedTuple):
    """A run of the file, the rank that moves it, and the pieces that are wanted."""

    box: Box
    offset: int
    mover: int
    pieces: list[Piece]
    turn: object  # equal for consecutive slabs whose movers differ, and so can work at once


def slabs_of(rank: int, shape: Sequence[int], record: int, boxes: list[list[Box]]) -> list[Slab]:
    """The slabs that meet the boxes of `rank`, in the file's order. `boxes` has every rank's."""
    most = SLAB_BYTES // record
    steps = [max(1, most // max(1, math.prod(shape[axis + 1 :]))) for axis in range(len(shape))]
    counts = [-(-n // step) for n, step in zip(shape, steps, strict=True)]
    listed = [
        Piece(owner, number, box)
        for owner, owned in enumerate(boxes)
        for number, box in enumerate(owned)
        if box.size
    ]
    lows, highs = (np.reshape([p.box[k] for p in listed], (-1, len(shape))) for k in (0, 1))
    places: set[tuple[int, ...]] = set()
    for box in (box for box in boxes[rank] if box.size):
        spans = (range(a // step, -(-b // step)) for a, b, step in zip(*box, steps, strict=True))
        places.update(itertools.product(*spans))
    slabs = []
    for place in sorted(places):
        lo = tuple(k * step for k, step in zip(place, steps, strict=True))
        slab = Box(lo, tuple(min(a + step, n) for a, step, n in zip(lo, steps, shape, strict=True)))
        meeting = np.flatnonzero(((lows < slab.hi) & (highs > slab.lo)).all(axis=1))
        pieces = [listed[k]._replace(box=slab.intersection(listed[k].box)) for k in meeting]
        ranks = sorted({piece.owner for piece in pieces})
        turn, mover = divmod(int(np.ravel_multi_index(place, counts)), len(ranks))
        offset = record * int(np.ravel_multi_index(lo, shape))
        slabs.append(Slab(slab, offset, ranks[mover], pieces, (turn, ranks)))
    return slabs


class SharedFile:
    """An existing file that all ranks of `comm` have open. Every call is collective.

    Use it in a `with` block. `FileSet.shared` gives a new one. Errors are raised on all ranks, and
    call the file `name` if that is given. If `durable`, closing waits for the disk.
    """

    def __init__(
        self,
        path: PathName,
        comm: MPI.Comm | None = None,
        *,
        writable: bool = False,
        durable: bool = False,
        name: PathName | None = None,
    ) -> None:
        self._comm, self._durable, self._descriptor = communicator(comm), durable, -1
        self._what = f"{name or path}: cannot {'write' if writable else 'read'} it"
        self._failure: Exception | None = None
        hint = " (all ranks must see its folder)" if writable and self._comm.rank else ""
        try:
            with together(self._comm), explained(self._what + hint):
                flags = os.O_NONBLOCK | (os.O_WRONLY if writable else os.O_RDONLY)
                self._descriptor = os.open(path, flags)
        except BaseException:
            self._close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self._close()
            return
        with together(self._comm), explained(self._what):
            try:
                if self._durable:
                    os.fsync(self._descriptor)
            finally:
                self._close()  # where a network file system reports a full disk

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def write_bytes(self, parts: dict[int, bytes]) -> None:
        """Write rank 0's `parts`, each at the offset that is its key."""
        with together(self._comm), explained(self._what):
            for offset, data in parts.items() if self._comm.rank == 0 else ():
                write_at(self._descriptor, data, offset)

    def write(
        self,
        offset: int,
        shape: Sequence[int],
        record: int,
        boxes: Sequence[Box],
        produce: Callable[[int, Box], Array],
    ) -> None:
        """Write my `boxes` of an array in C order, of `record`-byte elements, at byte `offset`.

        `produce(k, part)` is called for parts of `boxes[k]` of a few megabytes, in the file's
        order, and returns an array whose bytes are the part's. What no rank has becomes zeros.
        """

        def produced(piece: Piece) -> Array:
            _, number, box = piece
            data = self._attempt(lambda: _as_records(produce(number, box), box, record))
            return np.zeros((*box.shape, record), np.uint8) if data is None else data

        def gathered(comm: MPI.Comm, slab: Slab) -> Array:
            if [piece.box for piece in slab.pieces] == [slab.box]:
                return produced(slab.pieces[0])
            whole = np.zeros((*slab.box.shape, record), np.uint8)
            for piece in sorted(slab.pieces, key=lambda piece: piece.owner != comm.rank):
                if piece.owner == comm.rank:
                    data = produced(piece)
                else:
                    comm.Recv(data := np.empty((*piece.box.shape, record), np.uint8), piece.owner)
                whole[piece.box.within(slab.box.lo)] = data
            return whole

        with self._turns(shape, record, boxes) as (comm, turns):
            for turn in turns:
                mine = {}
                for slab in turn:
                    if slab.mover == comm.rank:
                        mine[slab.offset] = gathered(comm, slab)
                    else:
                        for piece in (p for p in slab.pieces if p.owner == comm.rank):
                            comm.Send(produced(piece), slab.mover)
                for start, whole in mine.items():
                    self._attempt(write_at, self._descriptor, whole.ravel().data, offset + start)

    def read(
        self,
        offset: int,
        shape: Sequence[int],
        record: int,
        boxes: Sequence[Box],
        consume: Callable[[int, Box, Array], object],
    ) -> None:
        """The reverse of `write`: `consume(k, part, data)` gets bytes, `record` on the last axis.

        The boxes may overlap. If it raises on any rank, all raise at the end.
        """
        with self._turns(shape, record, boxes) as (comm, turns):
            for turn in turns:
                whole = np.empty(0, np.uint8)
                for slab in turn:
                    if slab.mover == comm.rank:
                        whole, start = np.zeros((*slab.box.shape, record), np.uint8), slab.offset
                        self._attempt(read_at, self._descriptor, whole.ravel().data, offset + start)
                for slab in turn:
                    for owner, k, box in sorted(slab.pieces, key=lambda p: p.owner == slab.mover):
                        if slab.mover == comm.rank:
                            data = np.ascontiguousarray(whole[box.within(slab.box.lo)])
                            if owner != comm.rank:
                                comm.Send(data[: 0 if self._failure else None], owner)
                        elif owner == comm.rank:
                            data, status = np.empty((*box.shape, record), np.uint8), MPI.Status()
                            comm.Recv(data, slab.mover, status=status)
                            if not status.count:  # the mover has failed, and will say why
                                continue
                        if owner == comm.rank:
                            self._attempt(consume, k, box, data)

    def _attempt(self, call: Callable[..., T], *arguments: object) -> T | None:
        """Make a call that may fail on this rank alone, unless one already has."""
        if self._failure is None:
            try:
                return call(*arguments)
            except Exception as error:
                self._failure = error
        return None

    @contextmanager
    def _turns(
        self, shape: Sequence[int], record: int, boxes: Sequence[Box]
    ) -> Iterator[tuple[MPI.Intracomm, list[list[Slab]]]]:
        with together(self._comm):
            whole = Box((0,) * len(shape), tuple(shape))
            whole_number(record, "record", 1)
            for box in boxes:
                if box.size and whole.intersection(box) != box:
                    raise Error(f"{self._what}: {box} is not within the shape {whole.hi}")
        slabs = slabs_of(self._comm.rank, whole.hi, record, self._comm.allgather(list(boxes)))
        comm = self._comm.Dup()
        yield comm, [list(turn) for _, turn in itertools.groupby(slabs, lambda slab: slab.turn)]
        comm.Free()
        failure, self._failure = self._failure, None
        with together(self._comm), explained(self._what):
            if failure:
                raise failure


def _as_records(values: Array, box: Box, record: int) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(*box.shape, record)
