"""Which transport carries each link. Between nodes, `auto` measures."""

from __future__ import annotations

import contextlib
import os
import statistics
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..checks import one_of
from ..datatypes import Strided
from ..errors import Error
from ..memory import capacity
from ..memory.shared import CURE, SharedWindow, warn_no_room
from ..runtime.context import Context
from . import shm
from .link import Carrier, Flow, Link, Round
from .p2p import EAGER_BYTES, TwoSided
from .rma import OneSided

TRANSPORTS = ("auto", "shm", "rma", "p2p")

TRIAL_BYTES = 4 << 20  # larger messages are taken to behave like this size
TRIAL_WARMUP, TRIAL_SAMPLES = 2, 7
MARGIN = 0.95  # a difference within the noise goes to the simpler way

Keys = Sequence[tuple[int, int]]


def transport_name(transport: Any) -> str:
    """The transport that an argument asks for, or else the environment."""
    if transport is None:
        return one_of(
            os.environ.get("PGASHALO_TRANSPORT") or "auto", TRANSPORTS, "PGASHALO_TRANSPORT"
        )
    return one_of(transport, TRANSPORTS, "transport")


class Connection(NamedTuple):
    """What the links of a plan rest on."""

    window: SharedWindow | None
    carrier: Carrier | None


def connect(
    context: Context, links: Sequence[Link], keys: Keys, transport: str, what: str
) -> Connection:
    """Give every link to another rank its path. Collective; raises on all ranks."""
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

    window = shm.connect(context, near, what) if any_near else None
    if any_near and window is None:
        if transport == "shm":
            raise Error(f"transport 'shm' has no room in {capacity.SHARED_FOLDER}. {CURE}")
        warn_no_room(context, f"a buffer of this {what}")
        return Connection(None, TwoSided(context, links, keys))
    if largest < 0:
        return Connection(window, None)
    if transport == "auto":
        transport = _faster(context, far, largest, what)
        if transport == "rma":
            try:
                return Connection(window, OneSided(context, far))
            except Error:  # no window is to be had
                transport = "p2p"
    return Connection(window, _carrier(context, far, keys, transport))


def _carrier(context: Context, links: Sequence[Link], keys: Keys, way: str) -> Carrier:
    if way == "rma":
        return OneSided(context, links)
    return TwoSided(context, links, keys, eager=way == "eager")


def _faster(context: Context, links: Sequence[Link], largest: int, what: str) -> str:
    """The fastest of p2p, eager p2p and rma at about this size; the same on every rank."""
    can_cut = largest > EAGER_BYTES
    size_class = min(largest, TRIAL_BYTES).bit_length() // 2 + can_cut
    if size_class not in context.choices:
        sizes: dict[int, int] = {}
        for link in links:
            nbytes = min(max(link.send.nbytes, link.receive.nbytes), TRIAL_BYTES)
            sizes[link.rank] = max(nbytes, sizes.get(link.rank, 1))
        times = {"p2p": MARGIN * _trial(context, sizes, "p2p", what)}
        if can_cut:
            times["eager"] = _trial(context, sizes, "eager", what)
        with contextlib.suppress(Error):  # no window is to be had
            times["rma"] = _trial(context, sizes, "rma", what)
        context.choices[size_class] = min(times, key=times.__getitem__)
    return context.choices[size_class]


def _trial(context: Context, sizes: dict[int, int], way: str, what: str) -> float:
    """The slowest rank's median time to swap scratch buffers of `sizes` with those ranks."""

    def flow(nbytes: int, incoming: bool) -> Flow:
        pieces = [Strided.of(np.ones(nbytes, np.uint8))]
        return Flow(pieces, pieces, incoming)

    key = (0, 0)
    links = [Link(r, key, Round((), ()), flow(n, False), flow(n, True)) for r, n in sizes.items()]
    carrier = _carrier(context, links, [key], way)
    times = []
    for epoch in range(1, TRIAL_WARMUP + TRIAL_SAMPLES + 1):
        pending = [link.channel for link in links if link.channel]

        def over(pending: list[Any] = pending, epoch: int = epoch) -> bool:
            pending[:] = [channel for channel in pending if not channel.poll(epoch)]
            return not pending

        began = perf_counter()
        context.waiter.until(over)
        times.append(perf_counter() - began)
    (slowest,) = context.maximum([int(1e9 * statistics.median(times[TRIAL_WARMUP:]))], what)
    carrier.free()
    return slowest
