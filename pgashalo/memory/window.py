"""MPI RMA windows, held open for passive access from creation to release.

Windows are where MPIs most often fail, so each step here that needs the network has a deadline.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._native import ffi, lib
from ..checks import one_of
from ..errors import Error
from ..runtime.context import HANDLE_LIMIT, Context, handles_in_use, too_many_handles
from ..runtime.mpi import MPI
from . import capacity, quirks
from .shared import Bytes, address_of, private_bytes, round_up

WHAT = "the RMA window"
LARGEST_CLAIM = 2 << 30
ALIGNMENT = 128

ANSWER_SECONDS = 5.0  # without any answer, after which the windows count as broken
FEWEST_TURNS = 20  # of a collective, in which every rank has driven MPI, before a deadline counts

# The key in `Context.choices` of the reason why there can be no more windows.
BROKEN = "broken windows"
CURE = "Use transport 'auto' or 'p2p'; `pgashalo check` says more"

_making = threading.Lock()

# Windows whose freeing might hang, and the memory that MPI may still write to.
given_up: list[object] = []


def _is_allowed() -> bool:
    return one_of(os.environ.get("PGASHALO_RMA") or "1", ("0", "1"), "PGASHALO_RMA") == "1"


def everywhere(context: Context, missing: Callable[[], int], seconds: float) -> bool:
    """Whether `missing()` falls to zero on all ranks, and never rests for `seconds`. Collective."""
    before, since = -1, time.monotonic()
    for turn in itertools.count():
        if (count := missing()) != before:
            before, since = count, time.monotonic()
        late = count and turn >= FEWEST_TURNS and time.monotonic() - since > seconds
        any_missing, any_late = context.maximum([count, late], WHAT)
        if any_late or not any_missing:
            break
    return not any_late


@contextlib.contextmanager
def _one_at_a_time(context: Context) -> Iterator[None]:
    """Open MPI crashes if two threads make windows at once. Collective.

    Ranks may see those threads in either order, so none waits for the lock while it holds it.
    """
    while True:
        with contextlib.ExitStack() as held:
            if mine := _making.acquire(blocking=False):
                held.callback(_making.release)
            if not context.maximum([not mine], WHAT)[0]:
                yield
                return
        time.sleep(random.SystemRandom().random() / 200)


class RmaWindow:
    """A window over a context's ranks, with `memory` on this one. Made and freed collectively.

    `memory` is not zeroed, and must not be touched after `free` unless the caller supplied it.
    `c` is its `ph_window`.
    """

    def __init__(self, context: Context, nbytes: int, memory: Bytes | None = None) -> None:
        self._context, self.failed = context, False
        # MPI's own memory is faster within a node, and needs no help from the target there. But
        # it lies in /dev/shm, so all of it must be claimed at once, or touching it may be SIGBUS.
        node = context.node
        total = sum(node.allgather(nbytes))
        cramped = node.size > 1 and total > min(capacity.shared_room(node.size), LARGEST_CLAIM)
        with context.together(WHAT):
            if not _is_allowed():
                raise Error("RMA needs an MPI window, which PGASHALO_RMA=0 forbids")
            if BROKEN in context.choices:
                raise Error(context.choices[BROKEN])
            if handles_in_use() >= HANDLE_LIMIT:
                raise too_many_handles()
        (own_memory,) = context.maximum([cramped or memory is not None], WHAT)
        if own_memory or not self._make(nbytes, None):
            with context.together(WHAT):
                memory = private_bytes(nbytes) if memory is None else memory
            self._make(nbytes, memory)
        self.address = address_of(self.memory)
        context.windows += 1
        risky = node.size < context.size and quirks.may_hang_when_freed(self.win)
        self.is_for_good = bool(context.maximum([risky], WHAT)[0])
        forgetful = not quirks.keeps_records(node.size)
        self.c = ffi.new(
            "ph_window *", {"win": self.win.handle, "rank": context.rank, "forgetful": forgetful}
        )

    def _make(self, nbytes: int, memory: Bytes | None) -> bool:
        """Make the window, on MPI's memory unless given some. False if MPI's cannot be backed."""
        context, problem, backed = self._context, None, True
        with _one_at_a_time(context):
            try:
                if memory is None:
                    self.win = MPI.Win.Allocate(round_up(nbytes, ALIGNMENT), 1, comm=context.comm)
                    self.memory = np.asarray(self.win.tomemory(), np.uint8)[:nbytes]
                    backed = context.node.size == 1 or lib.ph_populate(
                        address_of(self.memory), nbytes
                    )
                else:
                    self.memory, self.win = memory, MPI.Win.Create(memory, 1, comm=context.comm)
                if self.win.model != MPI.WIN_UNIFIED:
                    problem = "its windows lack the unified memory model"
                self.win.Lock_all(MPI.MODE_NOCHECK)
            except MPI.Exception as error:
                problem = str(error).splitlines()[0]
        failed, unbacked = context.maximum([problem is not None, not backed], WHAT)
        if failed:
            raise self.give_up(
                f"cannot make an RMA window here: {problem or 'another rank failed'}"
            )
        if unbacked:
            self.win.Unlock_all()
            self.win.Free()
        return not unbacked

    def give_up(self, why: str, *kept: object) -> Error:
        """Leave this window to MPI for good, with what is `kept` for it. All ranks call this."""
        self.failed = True
        given_up.append((self, kept))
        self._context.choices[BROKEN] = message = f"this MPI {why}. {CURE}"
        return Error(message)

    def connect(self, ranks: Iterable[int]) -> None:
        """Publish what was stored so far, and reach each of `ranks` once. Collective.

        Open MPI's first access to a rank blocks until that rank calls MPI; later ones do not.
        """
        self.win.Sync()
        self._context.maximum([0], WHAT)
        requests, refused = [], False
        try:
            for rank in ranks:
                requests.append(self.win.Rget(np.empty(1, np.uint8), rank, (0, 1, MPI.BYTE)))
        except MPI.Exception:
            refused = True

        def unanswered() -> int:
            nonlocal refused
            try:
                requests[:] = [request for request in requests if not request.Test()]
            except MPI.Exception:
                refused = True
            return len(requests) + refused

        if not everywhere(self._context, unanswered, ANSWER_SECONDS):
            raise self.give_up("makes windows, but gets no answer through them", requests)

    def free(self) -> None:
        """Complete what is under way, and give the window back. Collective."""
        if not self.failed:
            self.win.Unlock_all()
            if self.is_for_good:
                given_up.append(self)
            else:
                self.win.Free()
            self._context.windows -= 1
