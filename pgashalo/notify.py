"""When: the one loop in which pgashalo waits.

It spins at first and sleeps later, keeps MPI and every exchange in flight moving, lets signals
through, and ends at a time-out. The counters that it waits for are in csrc/replay.c.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Protocol

from ._native import ffi, lib
from .errors import Error, Timeout

SPIN_SECONDS = 300e-6  # before the first look at anything but the awaited event
PATIENT_SECONDS = 20e-3  # before the first nap, if no other process wants the core
NAP_SHARE = 1 / 32  # of the time waited so far, which bounds what a nap can add to it
LONGEST_NAP = 5e-3
BURST = 24  # polls of MPI that are timed together
BUSY_RATIO = 2.0  # a burst that takes so many times as long as an idle one has moved data
DRIFT = 1.002  # by which each burst raises the idle time, so that one lucky burst is forgotten
STALL_SECONDS = 30.0
CORES = os.cpu_count() or 1


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name) or default
    try:
        return float(text)
    except ValueError:
        raise Error(f"{name} must be a number of seconds, not {text!r}") from None


def set_jitter(seconds: float) -> None:
    """Delay this process at random, by up to `seconds`, at each step of the protocols."""
    lib.ph_set_jitter(max(0, int(1e9 * seconds)), os.getpid() << 32)


set_jitter(_setting("PGASHALO_JITTER", 0))


class Advancing(Protocol):
    """An operation that any wait pushes along."""

    def advance(self) -> bool:
        """Do what can be done without blocking, and say whether the operation is complete."""


# From `start` to the end of `wait`. A dict, for its order and its atomic updates.
in_flight: dict[Advancing, None] = {}


def advance_all() -> None:
    """Push every operation in flight along."""
    for operation in tuple(in_flight):
        operation.advance()


def _cores_are_contended() -> bool:
    """Whether more processes want to run right now than the machine has cores."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as file:
            return int(file.read(128).split()[3].partition(b"/")[0]) > CORES
    except (OSError, IndexError, ValueError):
        return False


def _nap(nanoseconds: int) -> None:
    lib.ph_nap(ffi.NULL, nanoseconds)


class Waiter:
    """Waits on behalf of one communicator. `poll` drives MPI's progress."""

    def __init__(self, poll: Callable[[], object], *, crowded: bool) -> None:
        self.crowded = crowded
        self.poll = poll
        self._idle_burst = float("inf")
        self._stall = _setting("PGASHALO_STALL", STALL_SECONDS)

    def until(
        self,
        ready: Callable[[], object],
        explain: Callable[[], str] | None = None,
        *,
        timeout: float | None = None,
        check: Callable[[], object] | None = None,
        nap: Callable[[int], object] = _nap,
    ) -> None:
        """Return once `ready()` is true.

        `explain` says what is missing, for a time-out or a long stall; without it the wait is
        expected to be long, and stays silent. `check` may raise if the wait has become hopeless.
        `nap` sleeps for at most the given nanoseconds.
        """
        began = active = perf_counter()
        crowded, warned = self.crowded, timeout is not None or not self._stall > 0
        while not ready():
            if in_flight:
                advance_all()
            now = perf_counter()
            waited, idle = now - began, now - active
            if timeout is not None and waited >= timeout:
                self.poll()  # a program that polls with a time-out of zero gets no further
                if ready():
                    return
                if check:
                    check()
                raise Timeout(f"timed out after {timeout:g} s: {explain() if explain else ''}")
            if waited < SPIN_SECONDS:
                if not self.crowded:
                    continue
                self.poll()
            elif self._mpi_is_busy():
                active = perf_counter()
            if check:
                check()
            if explain and not warned and waited > self._stall:
                message = f"pgashalo: still waiting after {self._stall:g} s: {explain()}\n"
                sys.stderr.write(message)
                sys.stderr.flush()
                warned = True
                self._stall *= 2  # a program that is merely uneven is not told at every step
            if active > now or (idle < SPIN_SECONDS and not self.crowded):
                continue
            crowded = crowded or idle > PATIENT_SECONDS or _cores_are_contended()
            if crowded:
                nap(int(1e9 * min(idle * NAP_SHARE, LONGEST_NAP)) + 1)

    def _mpi_is_busy(self) -> bool:
        """Whether data is on the move, which a nap would hold up.

        MPI may move as little as 8 KiB in a poll, and the only sign is that the poll is slower.
        """
        for _ in range(2):  # after a nap, the first burst is slow from cold caches alone
            before = perf_counter()
            for _ in range(BURST):
                self.poll()
            took = perf_counter() - before
            self._idle_burst = min(took, DRIFT * self._idle_burst)
            if took < BUSY_RATIO * self._idle_burst:
                return False
        return True
