"""When: Python's side of waiting.

Exchanges and segments wait in C, which comes back every few milliseconds so that signals get
through. What only Python can see, such as a collective's end, is waited for here, by the same
rules for spinning and sleeping. They are in csrc/wait.c.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

from ._native import ffi, lib
from .errors import Error, RankLeft, Timeout

NAP_SHARE = 1 / 32  # of the time waited so far, which bounds what a nap can add to it
STALL_SECONDS = 30.0
CHECK_SECONDS = 300e-6  # before the first look at anything but the awaited event
FOREVER = -1
LONGEST_NS = 1 << 61

# Not failures, but things to act on.
_OUTCOMES = (lib.PH_DONE, lib.PH_ARRIVED)
_ERRORS: dict[int, type[Error]] = {lib.PH_TIMED_OUT: Timeout, lib.PH_LEFT: RankLeft}

in_flight: Callable[[], int] = lib.ph_in_flight  # how many operations any wait pushes along


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name) or default
    try:
        return float(text)
    except ValueError:
        raise Error(f"{name} must be a number of seconds, not {text!r}") from None


def nanoseconds(seconds: float | None) -> int:
    """A time-out as C takes it."""
    return FOREVER if seconds is None else round(min(1e9 * seconds, LONGEST_NS))


def set_jitter(seconds: float) -> None:
    """Delay this process at random, by up to `seconds`, at each step of the protocols."""
    lib.ph_set_jitter(max(0, int(1e9 * seconds)), os.getpid() << 32)


set_jitter(_setting("PGASHALO_JITTER", 0))


def new_site(comm: int = 0, rank: int = 0, ranks: int = 1, *, crowded: bool = False) -> Any:
    """What the waits on one communicator share, `ph_site`. `comm` is the handle to probe."""
    stall = _setting("PGASHALO_STALL", STALL_SECONDS)
    fields = {"comm": comm, "rank": rank, "ranks": ranks, "crowded": crowded}
    site = ffi.new("ph_site *", fields | {"stall_ns": nanoseconds(stall) if stall > 0 else 0})
    return ffi.gc(site, lib.ph_forget_notes)


def text_from(explain: Callable[..., None], subject: Any, status: int) -> str:
    """The message that one of the core's functions has for a status."""
    text = ffi.new("char[]", 1 << 14)
    explain(subject, status, text, len(text))
    return str(ffi.string(text).decode(errors="replace"))


def _warn(message: str) -> None:
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def conclude(status: int, resume: Callable[[], int], explain: Callable[[int], str]) -> int:
    """Go on with a wait in C that has come to `status`, and raise if it fails."""
    while status not in _OUTCOMES:
        if status == lib.PH_STALLED:
            _warn(explain(status))
        elif status != lib.PH_RUNNING:
            raise _ERRORS.get(status, Error)(explain(status))
        status = resume()
    return status


def _nap(duration_ns: int) -> None:
    lib.ph_nap(ffi.NULL, duration_ns)


class Waiter:
    """Waits on behalf of one communicator. `guard` raises if this process must not wait."""

    def __init__(
        self, site: Any, *, guard: Callable[[], object] = lambda: None, crowded: bool = False
    ) -> None:
        self.site, self._guard = site, guard
        self.crowded: bool = crowded or site.crowded

    def polite(self) -> Waiter:
        """One like this that sleeps at once, and leaves the cores to others."""
        return Waiter(self.site, guard=self._guard, crowded=True)

    def poll(self) -> None:
        """Drive MPI's progress, and hear of ranks that have left, if this thread may."""
        self._guard()
        lib.ph_poll(self.site)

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
        if ready():
            return
        self._guard()
        site, patience, began = self.site, ffi.new("ph_patience *"), perf_counter()
        lib.ph_begin_wait(site, patience, FOREVER)
        patience.crowded = self.crowded
        stall = site.stall_ns / 1e9 if timeout is None else 0
        while not ready():
            lib.ph_advance_all()
            waited = perf_counter() - began
            if timeout is not None and waited >= timeout:
                self.poll()  # a program that polls with a time-out of zero gets no further
                if ready():
                    return
                if check:
                    check()
                raise Timeout(f"timed out after {timeout:g} s: {explain() if explain else ''}")
            if explain and 0 < stall < waited:
                _warn(f"pgashalo: still waiting after {stall:g} s: {explain()}")
                site.stall_ns, stall = nanoseconds(2 * stall), 0
            duration_ns = lib.ph_idle(site, patience)
            if check and (duration_ns or site.heard or waited > CHECK_SECONDS):
                check()
            if duration_ns:
                nap(duration_ns)
