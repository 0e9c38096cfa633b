"""A thread that finishes posted work while the program computes or sits in an MPI call."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from ..runtime.mpi import MPI

INTERVAL = 1e-3  # seconds between rounds
IDLE_ROUNDS = 100  # before the thread ends; starting one for each post would cost too much


class Courier:
    """Calls `work` again and again while it returns true. Needs MPI_THREAD_MULTIPLE."""

    def __init__(self, work: Callable[[], bool]) -> None:
        self.available = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self.failure: Exception | None = None
        self._work = work
        self._thread: threading.Thread | None = None
        self._idle = 0
        self._lock = threading.Lock()
        self._bell = threading.Event()

    def engage(self) -> None:
        """See to it that a round follows soon."""
        with self._lock:
            self._idle = 0
            if self._thread is None and self.available:
                thread = threading.Thread(target=self._run, name="pgashalo", daemon=True)
                try:
                    thread.start()
                    self._thread = thread
                except RuntimeError:  # a limit on threads, or the interpreter is shutting down
                    self.available = False

    def hurry(self) -> None:
        """Have a round now. The thread may well need this one's core for it."""
        self.engage()
        self._bell.set()
        os.sched_yield()

    def dismiss(self) -> None:
        """End the thread, for good."""
        with self._lock:
            self.available, thread = False, self._thread
        self._bell.set()
        if thread:
            thread.join()

    def _run(self) -> None:
        while self.available:
            if self._bell.wait(INTERVAL):
                self._bell.clear()
            try:
                busy = self._work()
            except Exception as error:
                self.failure, self.available = error, False
                return
            with self._lock:
                self._idle = 0 if busy else self._idle + 1
                if self._idle > IDLE_ROUNDS:
                    self._thread = None
                    return
