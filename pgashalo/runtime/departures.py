"""Which ranks have left the program, and how far each had got.

A rank that ends tells its neighbours, so that any that need more from it raise and do not wait.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

from .mpi import MPI


class Note(NamedTuple):
    """How far a rank had got when it left."""

    rank: int
    steps: int  # collective steps finished
    exchanges: dict[int, int]  # exchanges finished, by the plan's serial number


class Departures:
    """The notes of one communicator's ranks. No other message travels on `comm`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self.left: dict[int, Note] = {}
        # The next rank is told as well, and passes the word on if it meets a collective call.
        self._next = (comm.rank + 1) % comm.size
        self.neighbours = {self._next}
        self._sends: list[MPI.Request] = []
        self._barrier: MPI.Request | None = None
        self._lock = threading.Lock()

    def listen(self) -> None:
        """Receive any notes."""
        while message := self._comm.improbe():
            note = message.recv()
            with self._lock:  # a new dict, since another thread may be reading the old
                self.left = {**self.left, note.rank: note}

    def missing_from_step(self, finished: int) -> int | None:
        """The first rank heard of that left with no more than `finished` collective steps done."""
        for note in self.left.values():
            if note.steps <= finished:
                self._sends.append(self._comm.issend(note, self._next))
                return note.rank
        return None

    def never_finishes(self, rank: int, serial: int, finished: int) -> bool:
        """Whether `rank` left before it had finished more than `finished` of a plan's exchanges."""
        return rank in self.left and self.left[rank].exchanges.get(serial, 0) <= finished

    def announce(self, note: Note) -> None:
        """Tell the neighbours that this rank is leaving."""
        # The first note heard goes ahead of this one, so that errors name the rank that began it.
        notes = [*list(self.left.values())[:1], note]
        for rank in self.neighbours - {note.rank}:
            self._sends += [self._comm.issend(n, rank) for n in notes if n.rank != rank]

    def all_have_left(self) -> bool:
        """Whether every rank is leaving, and every note has been received."""
        self.listen()
        if self._barrier is None and MPI.Request.Testall(self._sends):
            self._barrier = self._comm.Ibarrier()
        return self._barrier is not None and self._barrier.Test()
