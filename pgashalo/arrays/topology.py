"""Where a running job meets `pgashalo.placement`: its machine, its traffic and its ranks' order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import Error
from ..geometry.partition import Partition
from ..placement import Graph, Machine
from ..placement.arrangement import arrange
from ..placement.machine import slurm_file
from ..plan.plan import Replayable
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI


def _nodes(context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Each node's first rank, and each rank's node. A node is ranks that can share memory."""
    firsts = np.empty(context.size, np.int32)
    context.comm.Allgather(np.array([min(context.node_ranks)], np.int32), firsts)
    return np.unique(firsts, return_inverse=True)


def detect_machine(
    comm: MPI.Comm | None = None,
    network: str | None = None,
    *,
    hosts: str | Iterable[str] | None = None,
    nodes: str | Iterable[int | str | Sequence[int]] | None = None,
) -> Machine:
    """The model of the machine that `comm` runs on, with each rank on its real node. Collective.

    MPI knows the nodes but not the `network`, which is a spec as for `Machine`, by default one
    switch. Nodes are found in it by name, if it has names or `hosts` gives them. Otherwise they
    are its first nodes, or those of `nodes`, in the order of their first ranks.
    """
    with borrowed(comm) as context:
        return _detect(context, network, hosts, nodes)


def _detect(context: Context, network: str | None, hosts: Any, nodes: Any) -> Machine:
    with context.together("detect_machine") as facts:
        facts["the network"] = network
    firsts, node_of = _nodes(context)
    leaders = context.comm.allgather(MPI.Get_processor_name() if context.rank in firsts else "")
    names = [leaders[rank] for rank in firsts]
    with context.together("detect_machine") as facts:
        spec = f"flat:{len(names)}" if network is None else network
        named = nodes is None and (hosts is not None or slurm_file(str(spec)))
        # Only the job's part of a cluster need hang together.
        model = Machine(spec, hosts=hosts, nodes=names[:1] if named else nodes)
        if named:
            model = model.with_ranks(names)
        elif model.ranks < len(names):
            raise Error(f"the job has {len(names)} nodes, but {spec} only {model.ranks}")
        machine = model.with_ranks(model.node_of[node_of])
        if network is None and not machine.hosts and len(set(names)) == len(names):
            machine.hosts = names
        facts["the machine"] = machine
    return machine


def communication_graph(*plans: Replayable) -> Graph:
    """The bytes that each rank sends to each in one exchange of each plan or halo. Collective."""
    if not plans or not all(isinstance(plan, Replayable) for plan in plans):
        raise Error("communication_graph takes one or more plans or halos")
    context = plans[0].inner.context
    with context.together("communication_graph"):
        if any(plan.inner.context is not context for plan in plans):
            raise Error("the plans of one graph must be on one communicator")
        mine = [(context.rank, link.rank, link.bytes_sent) for p in plans for link in p.links]
    rows = context.comm.allgather(np.array(mine, np.int64).reshape(-1, 3))
    return Graph(context.size, *np.concatenate(rows).T)


def arranged(
    context: Context,
    regular: Partition,
    blocks: Sequence[int] | None,
    periodic: Sequence[bool],
    machine: Machine | str | None,
) -> Partition:
    """A regular partition with its ranks in an order that suits the machine. Collective."""
    if machine is None:
        firsts, node_of = _nodes(context)
        machine = Machine(f"flat:{len(firsts)}").with_ranks(node_of)
    elif isinstance(machine, str):
        machine = _detect(context, machine, None, None)
    ranks, procs = None, regular.procs or ()
    with context.together("Grid"):
        if not isinstance(machine, Machine):
            raise Error(f"machine must be a placement.Machine or its spec, not {machine!r}")
        if machine.ranks != context.size:
            raise Error(f"the machine has {machine.ranks} ranks, but the grid {context.size}")
        if context.rank == 0:
            ranks = arrange(regular.shape, procs, periodic, machine)
    return Partition.regular(regular.shape, procs, blocks=blocks, ranks=context.comm.bcast(ranks))
