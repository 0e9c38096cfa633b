"""Which transport carries each link. Between nodes, `auto` measures."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import statistics
from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from .._native import ffi, lib
from ..checks import one_of
from ..datatypes import Strided
from ..errors import Error
from ..memory import capacity
from ..memory.shared import CURE, SharedWindow, warn_no_room
from ..memory.window import ANSWER_SECONDS
from ..runtime.context import Context
from ..runtime.mpi import MPI
from . import shm
from .link import Carrier, Flow, Link, Round
from .p2p import EAGER_BYTES, TwoSided
from .program import Program, Replay
from .rma import SHORT_FRAME, OneSided

TRANSPORTS = ("auto", "shm", "rma", "p2p")

TRIAL_BYTES = 4 << 20  # larger messages are taken to behave like this size
TRIAL_TURNS, TRIAL_WARMUP, TRIAL_SAMPLES = 2, 2, 5

# A difference within the noise goes to the simpler way. "eager" is p2p in parts, and "framed" is
# rma with long data in one trip too.
MARGINS = {"p2p": 1.0, "eager": 1.03, "rma": 1.1, "framed": 1.1}

Keys = Sequence[tuple[int, int]]


def transport_name(transport: Any) -> str:
    """The transport that an argument asks for, or else the environment."""
    if transport is None:
        return one_of(
            os.environ.get("PGASHALO_TRANSPORT") or "auto", TRANSPORTS, "PGASHALO_TRANSPORT"
        )
    return one_of(transport, TRANSPORTS, "transport")


def may_use_rounds(context: Context, transport: str) -> bool:
    """Whether a plan's later rounds would go on while the program sits in a collective.

    The helper thread sees to that, but may call MPI only under MPI_THREAD_MULTIPLE.
    """
    needs_mpi = transport in ("rma", "p2p") or context.node.size < context.size
    return not needs_mpi or context.thread_level >= MPI.THREAD_MULTIPLE


class Connection(NamedTuple):
    """What the links of a plan rest on."""

    window: SharedWindow | None
    carrier: Carrier | None


def connect(
    context: Context,
    links: Sequence[Link],
    keys: Keys,
    arrays: int | None,
    transport: str,
    what: str,
) -> Connection:
    """Give every link to another rank its path. Collective; raises on all ranks.

    `arrays` is the number that a call may bring, or None if it may not.
    """
    near = [link for link in links if link.rank in context.node_ranks]
    far = [link for link in links if link.rank not in context.node_ranks]
    if transport in ("rma", "p2p"):
        near, far = [], list(links)
    largest = max((max(link.send.nbytes, link.receive.nbytes) for link in far), default=-1)
    any_near, largest = context.maximum([bool(near), largest], what)
    if transport == "shm" and largest >= 0:
        with context.together(what):
            if far:
                raise Error(
                    f"transport 'shm' cannot reach rank {far[0].rank}, which is on another node: "
                    "use 'auto', 'rma' or 'p2p'"
                )

    window = shm.connect(context, near, arrays, what) if any_near else None
    if any_near and window is None:
        if transport == "shm":
            raise Error(f"transport 'shm' has no room in {capacity.SHARED_FOLDER}. {CURE}")
        warn_no_room(context, f"a buffer of this {what}")
        return Connection(None, TwoSided(context, links, keys))
    if largest < 0:
        return Connection(window, None)
    ways = _ways(context, transport, largest)
    way = ways[0] if len(ways) == 1 else _fastest(context, far, ways, largest, what)
    try:
        return Connection(window, _carrier(context, far, keys, way))
    except Error:
        if transport != "auto":
            raise
        return Connection(window, TwoSided(context, far, keys))  # no window is to be had


def _ways(context: Context, transport: str, largest: int) -> tuple[str, ...]:
    """The ways that `transport` allows and that differ at this size, the simplest first."""
    apart = context.node.size < context.size
    two_sided = ("p2p", "eager")[: 1 + (transport == "auto" and largest > EAGER_BYTES)]
    one_sided = ("rma", "framed")[: 1 + (apart and largest > SHORT_FRAME)]
    return {"p2p": two_sided, "rma": one_sided}.get(transport, two_sided + one_sided)


def _carrier(context: Context, links: Sequence[Link], keys: Keys, way: str) -> Carrier:
    if way in ("rma", "framed"):
        return OneSided(context, links, long_frames=way == "framed")
    return TwoSided(context, links, keys, eager=way == "eager")


def _fastest(
    context: Context, links: Sequence[Link], ways: Sequence[str], largest: int, what: str
) -> str:
    """The fastest of `ways` at about this size; the same on every rank."""
    key = (ways, min(largest, TRIAL_BYTES).bit_length())
    if key not in context.choices:
        sizes: dict[int, int] = {}
        for link in links:
            nbytes = min(max(link.send.nbytes, link.receive.nbytes), TRIAL_BYTES)
            sizes[link.rank] = max(nbytes, sizes.get(link.rank, 1))
        with contextlib.ExitStack() as cleanup:
            trials = {}
            for way in ways:
                with contextlib.suppress(Error):  # no window is to be had
                    trial = _Trial(context, sizes, way, what)
                    cleanup.callback(trial.free)
                    if trial.is_prompt or "p2p" not in ways:
                        trials[way] = trial
            # In turns, so that a passing disturbance does not decide.
            times = dict.fromkeys(trials, math.inf)
            for _, way in itertools.product(range(TRIAL_TURNS), trials):
                times[way] = min(times[way], trials[way].time() * MARGINS[way])
        context.choices[key] = min(times, key=times.__getitem__, default=ways[0])
    return str(context.choices[key])


class _Trial:
    """A plan that swaps scratch buffers of `sizes` with those ranks, in one way. Collective."""

    def __init__(self, context: Context, sizes: dict[int, int], way: str, what: str) -> None:
        def flow(nbytes: int, incoming: bool) -> Flow:
            pieces = [Strided.of(part) for part in np.array_split(np.ones(nbytes + 1, np.uint8), 2)]
            return Flow(pieces, pieces, incoming, joins=False)

        self._context, self._what = context, what
        key, round_ = (0, 0), Round((), ())
        links = [Link(r, key, round_, flow(n, False), flow(n, True)) for r, n in sizes.items()]
        self._carrier = carrier = _carrier(context, links, [key], way)
        self._window = carrier.window if isinstance(carrier, OneSided) else None
        self.is_prompt = not self._window or self._window.c.departure == lib.PH_AT_ONCE
        self._replay = Replay(context, links, what, ANSWER_SECONDS if self._window else None)
        pieces = {link: (link.send.mine, link.receive.mine) for link in links}
        self._program = Program(self._replay, [round_], pieces)
        self._call = ffi.new("ph_call *", [self._program.c])

    def time(self) -> float:
        """The slowest rank's median, or infinity if the windows turn out to be broken."""
        if self._window and self._window.failed:
            return math.inf
        times, failure = [], None
        try:
            for _ in range(TRIAL_WARMUP + TRIAL_SAMPLES):
                began = perf_counter_ns()
                self._replay.conclude(lib.ph_exchange(self._call))
                times.append(perf_counter_ns() - began)
        except Error as error:
            if not self._window:
                raise
            failure = error
        median = 0 if failure else statistics.median_high(times[TRIAL_WARMUP:])
        slowest, failed = self._context.maximum([median, failure is not None], self._what)
        if failed and self._window:
            self._window.give_up("makes windows, but transfers through them fail", self)
        return math.inf if failed else slowest

    def free(self) -> None:
        lib.ph_close(self._replay.c)
        self._carrier.free()
