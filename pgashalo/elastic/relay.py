"""Signals that reach a sleeping process, on their way to rank 0."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import Error
from ..runtime.collectives import total
from ..runtime.mpi import MPI


def catchable(signals: Any) -> tuple[signal.Signals, ...]:
    """`signals`, if they list signals that a handler can catch."""
    try:
        listed = {signal.Signals(number) for number in signals}
    except (TypeError, ValueError):
        listed = {signal.SIGKILL}
    if listed & {signal.SIGKILL, signal.SIGSTOP}:
        raise Error(f"relay must list signals that can be caught, not be {signals!r}")
    return tuple(sorted(listed))


class Relay:
    """One process's end. It follows its pool from one communicator to the next."""

    def __init__(self) -> None:
        self._comm: MPI.Comm = MPI.COMM_NULL
        self._tag = self._received = 0
        self._caught: set[int] = set()
        self._heard: set[signal.Signals] = set()
        self._sends: list[MPI.Request] = []

    def move_to(self, comm: MPI.Comm, tag: int) -> None:
        """Send under `tag` of `comm` from now on. All must have been settled."""
        self._comm, self._tag = comm, tag

    @contextmanager
    def catching(self, signals: Iterable[signal.Signals]) -> Iterator[None]:
        """Stand in for the program's handlers. They get what comes too late to be passed on."""
        main = threading.current_thread() is threading.main_thread()
        ours = [number for number in signals if main and signal.getsignal(number) is not None]
        previous = {n: signal.signal(n, lambda n, _: self._caught.add(n)) for n in ours}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        while self._caught:
            signal.raise_signal(self._caught.pop())

    def pass_on(self) -> None:
        """Send what has been caught."""
        while self._caught:
            self._sends.append(self._comm.isend(self._caught.pop(), 0, self._tag))

    def take(self) -> set[signal.Signals]:
        """On rank 0: the signals that have arrived since the last call."""
        while self._comm and self._comm.Iprobe(MPI.ANY_SOURCE, self._tag):
            self._receive()
        heard, self._heard = self._heard, set()
        return heard

    def _receive(self) -> None:
        self._heard.add(signal.Signals(self._comm.recv(None, MPI.ANY_SOURCE, self._tag)))
        self._received += 1

    def settle(self) -> None:
        """Deliver all that has been sent. All ranks must be here."""
        sent = total(self._comm, len(self._sends))
        while self._comm.rank == 0 and self._received < sent:
            self._receive()
        MPI.Request.Waitall(self._sends)
        self._sends, self._received = [], 0
