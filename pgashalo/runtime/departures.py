"""Which ranks have left the program, and how far each had got.

A rank that ends tells its neighbours, so that any that need more from it raise and do not wait.
The notes are received by whichever wait polls first, in C, so they travel as plain integers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._native import ffi, lib
from .mpi import MPI


class Note(NamedTuple):
    """How far a rank had got when it left."""

    rank: int
    steps: int  # collective steps finished
    exchanges: dict[int, int]  # exchanges finished, by the plan's serial number

    def words(self) -> list[int]:
        """The note as `ph_note` holds it."""
        return [self.rank, self.steps, *(n for pair in self.exchanges.items() for n in pair)]


class Departures:
    """The notes of one communicator's ranks. No other message travels on `comm`."""

    def __init__(self, comm: MPI.Intracomm, site: Any) -> None:
        self._comm, self._site = comm, site
        self._left: dict[int, Note] = {}
        # The next rank is told as well, and passes the word on if it meets a collective call.
        self._next = (comm.rank + 1) % comm.size
        self.neighbours = {self._next}
        self._sends: list[MPI.Request] = []
        self._barrier: MPI.Request | None = None

    @property
    def left(self) -> dict[int, Note]:
        """The notes heard so far, by rank, in the order of their arrival."""
        if len(self._left) != self._site.heard:
            notes, heard = {}, self._site.notes
            while heard:
                rank, steps, *plans = ffi.unpack(heard.word, heard.count)
                notes[rank] = Note(rank, steps, dict(zip(plans[::2], plans[1::2], strict=True)))
                heard = heard.next
            self._left = notes  # a new dict, since another thread may be reading the old
        return self._left

    def _tell(self, rank: int, note: Note) -> None:
        words = np.array(note.words(), np.int64)
        self._sends.append(self._comm.Issend([words, MPI.BYTE], rank))

    def missing_from_step(self, finished: int) -> int | None:
        """The first rank heard of that left with no more than `finished` collective steps done."""
        for note in self.left.values():
            if note.steps <= finished:
                self._tell(self._next, note)
                return note.rank
        return None

    def announce(self, note: Note) -> None:
        """Tell the neighbours that this rank is leaving."""
        # The first note heard goes ahead of this one, so that errors name the rank that began it.
        notes = [*list(self.left.values())[:1], note]
        for rank in self.neighbours - {note.rank}:
            for passed in notes:
                if passed.rank != rank:
                    self._tell(rank, passed)

    def all_have_left(self) -> bool:
        """Whether every rank is leaving, and every note has been received."""
        lib.ph_poll(self._site)
        if self._barrier is None and MPI.Request.Testall(self._sends):
            self._barrier = self._comm.Ibarrier()
        return self._barrier is not None and self._barrier.Test()
