"""The two exchanges of Ludwig's GASPI port, to stand in for the halo of ludwig-lb's populations.

Both go axis by axis, with a transfer for each plane and direction that holds the five populations
which cross it. Later planes carry the earlier ghosts, which fills the edges.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from ludwig_lb.fluid.d3q19 import Array, C
from ludwig_lb.fluid.populations import Populations
from mpi4py import MPI

import pgashalo as ph


class Plane(NamedTuple):
    rank: int
    tag: int
    populations: list[Array]


# Turns a round's sends and receives into a function that makes them.
Method = Callable[[MPI.Comm, list[Plane], list[Plane], ExitStack], Callable[[], None]]


def by_datatypes(
    comm: MPI.Comm, sends: list[Plane], receives: list[Plane], cleanup: ExitStack
) -> Callable[[], None]:
    """Persistent Send and Recv of derived datatypes, straight from and into the lattice."""

    def message(plane: Plane) -> list[object]:
        datatypes, view = [MPI.DOUBLE.Dup()], plane.populations[0]
        for count, stride in reversed(list(zip(view.shape, view.strides, strict=True))):
            inner = datatypes[-1]
            dense = stride == inner.extent == inner.size
            datatypes.append(
                inner.Create_contiguous(count) if dense else inner.Create_hvector(count, 1, stride)
            )
        starts = [view.ctypes.data for view in plane.populations]
        datatypes.append(datatypes[-1].Create_hindexed_block(1, starts).Commit())
        for datatype in datatypes:
            cleanup.callback(datatype.Free)
        return [MPI.BOTTOM, 1, datatypes[-1]]

    requests = [comm.Recv_init(message(plane), plane.rank, plane.tag) for plane in receives]
    requests += [comm.Send_init(message(plane), plane.rank, plane.tag) for plane in sends]
    for request in requests:
        cleanup.callback(request.Free)

    def transfer() -> None:
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)

    return transfer


def by_segments(
    comm: MPI.Comm, sends: list[Plane], receives: list[Plane], cleanup: ExitStack
) -> Callable[[], None]:
    """Pack into an RMA segment, transfer it one-sidedly with a notification, and unpack."""
    outgoing, incoming = (
        [(plane.rank, view, plane.tag) for plane in planes for view in plane.populations]
        for planes in (sends, receives)
    )
    plan = ph.Plan(outgoing, incoming, comm=comm, transport="rma")
    cleanup.callback(plan.close)
    return plan.exchange


class PlaneExchange:
    """What the populations of a periodic lattice ask of their `Halo`, done by a `Method`."""

    def __init__(self, f: Populations, method: Method, cleanup: ExitStack) -> None:
        grid = f.field.grid
        assert grid.procs and grid.coords
        places = {place: rank for rank, place in enumerate(grid.comm.allgather(grid.coords))}
        self.seconds = 0.0
        self._forward: list[Callable[[], None]] = []
        self._back: list[Callable[[], None]] = []
        for axis in range(f.exchanged_axes):
            edges, ghosts = [], []
            for side in (-1, 1):
                place = np.add(grid.coords, side * np.eye(3, dtype=int)[axis]) % grid.procs
                rank = places[tuple(place.tolist())]
                edge, ghost = (-2, -1) if side > 0 else (1, 0)
                edges.append(Plane(rank, 1 - side, _crossing(f, axis, edge, -side)))
                ghosts.append(Plane(rank, 1 + side, _crossing(f, axis, ghost, side)))
            self._forward.append(method(grid.comm, edges, ghosts, cleanup))
            self._back.insert(0, method(grid.comm, ghosts, edges, cleanup))

    def _run(self, rounds: list[Callable[[], None]]) -> None:
        began = time.perf_counter()
        for transfer in rounds:
            transfer()
        self.seconds += time.perf_counter() - began

    def exchange(self) -> None:
        self._run(self._forward)

    def accumulate(self, op: str) -> None:
        self._run(self._back)

    def wait(self) -> None:
        """Nothing is left to do, since the rounds cannot overlap work."""

    start, start_accumulate = exchange, accumulate


def _crossing(f: Populations, axis: int, layer: int, direction: int) -> list[Array]:
    """One layer, with the ghosts of earlier axes, of the populations that move in `direction`."""
    index = (*[slice(None)] * axis, layer, *[slice(1, -1)] * (2 - axis))
    return [f.sites.data[p][index] for p in np.flatnonzero(C[:, axis] == direction)]
