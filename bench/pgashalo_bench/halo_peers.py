"""The halo update as other libraries do it: mpi4py in six ways, PETSc, GHEX and mpiarray."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from .halo_case import AXES, OFFSETS, SIDES, Block, Box, Exchanger, Offset


@dataclass(frozen=True)
class Shift:
    """Send one box to `dest` and receive the opposite box from `source`."""

    send: Box
    dest: int
    recv: Box
    source: int


def shift(block: Block, offset: Offset, whole_axes: int = 0) -> Shift:
    back = tuple(-o for o in offset)
    return Shift(
        send=block.box(offset, ghost=False, whole_axes=whole_axes),
        dest=block.neighbour(offset),
        recv=block.box(back, ghost=True, whole_axes=whole_axes),
        source=block.neighbour(back),
    )


def one_round(block: Block) -> list[list[Shift]]:
    """All 26 neighbours at once."""
    return [[shift(block, offset) for offset in OFFSETS]]


def axis_rounds(block: Block) -> list[list[Shift]]:
    """Axis by axis; later faces carry the earlier ghosts, which fills the corners."""
    return [
        [shift(block, tuple(side * (a == axis) for a in AXES), axis) for side in SIDES]
        for axis in AXES
    ]


def subarray(block: Block, box: Box, cleanup: ExitStack) -> MPI.Datatype:
    sizes, starts = [s.stop - s.start for s in box], [s.start for s in box]
    datatype = MPI.DOUBLE.Create_subarray(block.shape, sizes, starts).Commit()
    cleanup.callback(datatype.Free)
    return datatype


def sendrecv(block: Block, cleanup: ExitStack, *, local_wrap: bool) -> Exchanger:
    """Slices copied through kept buffers; `local_wrap` bypasses MPI on unsplit axes."""
    u, comm = np.empty(block.shape), block.comm
    steps = [
        (u[s.send], u[s.send].copy(), s.dest, u[s.recv], u[s.recv].copy(), s.source)
        for s in itertools.chain(*axis_rounds(block))
    ]
    bypass = comm.rank if local_wrap else None

    def update() -> None:
        for boundary, outbox, dest, ghosts, inbox, source in steps:
            if dest == bypass:
                ghosts[...] = boundary
            else:
                outbox[...] = boundary
                comm.Sendrecv(outbox, dest, 0, inbox, source, 0)
                ghosts[...] = inbox

    return u, update


def persistent(
    block: Block, cleanup: ExitStack, *, schedule: Callable[[Block], list[list[Shift]]]
) -> Exchanger:
    """Persistent requests on subarray datatypes."""
    u, comm = np.empty(block.shape), block.comm
    rounds = [
        [
            comm.Recv_init([u, 1, subarray(block, s.recv, cleanup)], s.source, t)
            for t, s in enumerate(shifts)
        ]
        + [
            comm.Send_init([u, 1, subarray(block, s.send, cleanup)], s.dest, t)
            for t, s in enumerate(shifts)
        ]
        for shifts in schedule(block)
    ]
    for request in itertools.chain(*rounds):
        cleanup.callback(request.Free)

    def update() -> None:
        for requests in rounds:
            MPI.Prequest.Startall(requests)
            MPI.Request.Waitall(requests)

    return u, update


def neighbor_alltoallw(block: Block, cleanup: ExitStack, *, init: bool) -> Exchanger:
    """One neighbourhood collective on a 26-edge graph; `init` makes it persistent."""
    u = np.empty(block.shape)
    (shifts,) = one_round(block)
    # Open MPI 5.0.11 takes a graph built on a Cartesian communicator for Cartesian, then crashes.
    plain = MPI.Intracomm(block.comm.Split(0, block.comm.rank))
    cleanup.callback(plain.Free)
    graph = plain.Create_dist_graph_adjacent([s.source for s in shifts], [s.dest for s in shifts])
    cleanup.callback(graph.Free)
    layout = ([1] * len(shifts), [0] * len(shifts))
    send = [u, layout, [subarray(block, s.send, cleanup) for s in shifts]]
    recv = [u, layout, [subarray(block, s.recv, cleanup) for s in shifts]]
    if not init:
        return u, partial(graph.Neighbor_alltoallw, send, recv)
    request = graph.Neighbor_alltoallw_init(send, recv)
    cleanup.callback(request.Free)

    def update() -> None:
        request.Start()
        request.Wait()

    return u, update


def petsc_dmda(block: Block, cleanup: ExitStack) -> Exchanger:
    """DMDA's in-place ghost update. PETSc counts its axes fastest first."""
    from petsc4py import PETSc

    grid = block.comm.dims[::-1]
    da = PETSc.DMDA().create(
        sizes=[p * block.edge for p in grid],
        proc_sizes=grid,
        dof=block.components,
        boundary_type=["periodic"] * 3,
        stencil_type="box",
        stencil_width=1,
        comm=block.comm,
    )
    cleanup.callback(da.destroy)
    vec = da.createLocalVec()
    cleanup.callback(vec.destroy)
    return vec.array.reshape(block.shape), partial(da.localToLocal, vec, vec)


def petsc_sf(block: Block, cleanup: ExitStack) -> Exchanger:
    """A star forest built by hand whose leaves are the ghost cells only."""
    from petsc4py import PETSc

    u = np.empty(block.shape)
    cells = Block(block.comm, block.edge, 1)
    index = np.arange(math.prod(cells.shape), dtype=PETSc.IntType).reshape(cells.shape)
    (shifts,) = one_round(cells)
    leaves = np.concatenate([index[s.recv].ravel() for s in shifts])
    roots = np.concatenate([index[s.send].ravel() for s in shifts])
    ranks = np.concatenate([np.full_like(index[s.send], s.source).ravel() for s in shifts])
    forest = PETSc.SF().create(block.comm)
    forest.setFromOptions()
    forest.setGraph(index.size, leaves, np.column_stack([ranks, roots]))
    unit = MPI.DOUBLE
    if block.components > 1:
        unit = unit.Create_contiguous(block.components).Commit()
        cleanup.callback(unit.Free)
    cleanup.callback(forest.destroy)

    def update() -> None:
        forest.bcastBegin(unit, u, u, MPI.REPLACE)
        forest.bcastEnd(unit, u, u, MPI.REPLACE)

    return u, update


def ghex_regular(block: Block, cleanup: ExitStack) -> Exchanger:
    """GHEX's structured pattern on a context without thread safety."""
    from ghex.context import make_context
    from ghex.structured import regular
    from ghex.structured.cartesian_sets import ProductSet, UnitRange

    u = np.empty(block.shape)
    context = make_context(block.comm, thread_safe=False)
    whole = ProductSet(*(UnitRange(0, n) for n in block.global_shape))
    mine = ProductSet(
        *(UnitRange(o, o + n) for o, n in zip(block.origin, block.owned, strict=True))
    )
    domain = regular.DomainDescriptor(block.comm.rank, mine)
    halos = regular.HaloGenerator(whole, block.widths, (True,) * 3)
    pattern = regular.make_pattern(context, halos, [domain])
    field = regular.make_field_descriptor(domain, u, block.widths, block.shape)
    bound = pattern(field)
    exchanger = regular.make_communication_object(context)
    cleanup.callback(lambda: (field, pattern, context))  # C++ refers to these until the end
    return u, lambda: exchanger.exchange(bound).wait()


def mpiarray_halos(block: Block, cleanup: ExitStack, *, at_once: bool) -> Exchanger:
    """mpiarray axis by axis, or with `at_once` its split-phase 26-message form."""
    import mpiarray

    a: Any = mpiarray.zeros(
        block.global_shape,
        halo=block.widths,
        periodic=True,
        comm=block.comm,
        process_grid=block.comm.dims,
    )
    if at_once:
        return a.local_with_halos, lambda: a.update_halos(wait=False).wait()
    return a.local_with_halos, a.update_halos


# name: (package it needs, set-up)
PEERS: dict[str, tuple[str, Callable[[Block, ExitStack], Exchanger]]] = {
    "sendrecv": ("mpi4py", partial(sendrecv, local_wrap=False)),
    "sendrecv-wrap": ("mpi4py", partial(sendrecv, local_wrap=True)),
    "persistent-26": ("mpi4py", partial(persistent, schedule=one_round)),
    "persistent-axes": ("mpi4py", partial(persistent, schedule=axis_rounds)),
    "alltoallw": ("mpi4py", partial(neighbor_alltoallw, init=False)),
    "alltoallw-init": ("mpi4py", partial(neighbor_alltoallw, init=True)),
    "petsc-dmda": ("petsc4py", petsc_dmda),
    "petsc-sf": ("petsc4py", petsc_sf),
    "ghex": ("ghex", ghex_regular),
    "mpiarray-axes": ("mpiarray", partial(mpiarray_halos, at_once=False)),
    "mpiarray-26": ("mpiarray", partial(mpiarray_halos, at_once=True)),
}
