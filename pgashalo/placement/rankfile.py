"""Placements in the forms that launchers take."""

from __future__ import annotations

from numpy.typing import ArrayLike

from pgashalo.errors import Error

from ._checks import indices, ranks_within
from .machine import Machine

LAUNCHERS = {
    "mpich": "mpiexec -f {file} -n {tasks} PROGRAM",
    "openmpi": "mpiexec --map-by rankfile:file={file} -n {tasks} PROGRAM",
    "srun": "SLURM_HOSTFILE={file} srun --distribution=arbitrary -n {tasks} PROGRAM",
}


def rank_file(machine: Machine, ranks: ArrayLike, launcher: str = "mpich") -> str:
    """The text that makes `mpich`, `openmpi` or `srun` start task t on the node of `ranks[t]`."""
    if launcher not in LAUNCHERS:
        raise Error(f"unknown launcher {launcher!r}: choose from {', '.join(LAUNCHERS)}")
    if not machine.hosts:
        raise Error("a rank file needs the nodes' names: give the hosts, or a topology.conf")
    nodes = machine.node_of[indices(ranks, machine.ranks, "ranks")]
    hosts = [machine.hosts[node] for node in nodes]
    if launcher == "openmpi":
        slots = zip(hosts, ranks_within(nodes), strict=True)
        hosts = [f"rank {task}={host} slot={slot}" for task, (host, slot) in enumerate(slots)]
    return "\n".join(hosts) + "\n"
