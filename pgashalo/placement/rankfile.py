"""Placements in the forms that launchers take."""

from __future__ import annotations

import itertools
import os
import shlex
from pathlib import Path

from numpy.typing import ArrayLike

from pgashalo.errors import Error

from ._checks import indices, ranks_within, write_text
from .machine import Machine

LAUNCHERS = {
    "mpich": "mpiexec -f {file}",
    "openmpi": "mpiexec --rankfile {file}",
    "impi": "mpiexec -machinefile {file}",
    "srun": "SLURM_HOSTFILE={file} srun --distribution=arbitrary",
}


def write_rank_file(
    machine: Machine, ranks: ArrayLike, file: str | os.PathLike[str], launcher: str = "mpich"
) -> str:
    """Write the file that starts task t on the node of `ranks[t]`; return the command to use it.

    `launcher` is `mpich`, `openmpi`, `impi` or `srun`. MPICH may need `FILE.rankmap` as well.
    """
    if launcher not in LAUNCHERS:
        raise Error(f"unknown launcher {launcher!r}: choose from {', '.join(LAUNCHERS)}")
    if not machine.hosts:
        raise Error("a rank file needs the nodes' names: give the hosts, or a topology.conf")
    nodes = machine.node_of[indices(ranks, machine.ranks, "ranks")].ravel()
    lines = [machine.hosts[node] for node in nodes]
    if launcher == "openmpi":
        slots = zip(lines, ranks_within(nodes), strict=True)
        lines = [f"rank {task}={host} slot={slot}" for task, (host, slot) in enumerate(slots)]
    write_text(Path(file), "\n".join(lines) + "\n")
    command = LAUNCHERS[launcher].format(file=shlex.quote(os.fspath(file)))
    if launcher == "mpich" and (numbers := _rank_map(lines)):
        write_text(path := Path(f"{os.fspath(file)}.rankmap"), ",".join(map(str, numbers)) + "\n")
        command += f" -rankmap $(cat {shlex.quote(str(path))})"
    return f"{command} -n {len(nodes)}"


def _rank_map(hosts: list[str]) -> list[int] | None:
    """For each rank, the first run of lines that names its host; None if each host has one run.

    MPICH takes every run for a node of its own, and then shares no memory between them.
    """
    runs = [host for host, _ in itertools.groupby(hosts)]
    first = {host: number for number, host in reversed(list(enumerate(runs)))}
    return [first[host] for host in hosts] if len(first) < len(runs) else None
