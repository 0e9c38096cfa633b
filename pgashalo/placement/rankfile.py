"""Placements in the forms that launchers take."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from numpy.typing import ArrayLike

from pgashalo.errors import Error
from pgashalo.files import explained, writing

from ._checks import indices, ranks_within
from .machine import Machine

LAUNCHERS = {
    "mpich": "mpiexec -f {file}",
    "openmpi": "mpiexec --rankfile {file}",
    "impi": "mpiexec -machinefile {file}",
    "srun": "SLURM_HOSTFILE={file} srun --distribution=arbitrary",
}


def host_names(machine: Machine, nodes: Iterable[int]) -> list[str]:
    """The names of some nodes, if they can mean nothing else to a launcher. None has quoting."""
    if not machine.hosts:
        raise Error(
            "a rank file needs the nodes' names: give --hosts (hosts=), or Slurm's topology"
        )
    names = [machine.hosts[node] for node in nodes]
    for name in dict.fromkeys(names):
        if not (isinstance(name, str) and re.fullmatch(r"\w[-.\w]*", name, re.ASCII)):
            raise Error(
                f"the host name {name!r} cannot stand in a rank file, which takes only letters, "
                "digits and '_', and after the first of those also '-' and '.'"
            )
    return names


def write_rank_file(
    machine: Machine, ranks: ArrayLike, file: str | os.PathLike[str], launcher: str = "mpich"
) -> str:
    """Write the file that starts task t on the node of `ranks[t]`; return the command to use it.

    `launcher` is `mpich`, `openmpi`, `impi` or `srun`. MPICH may need `FILE.rankmap` as well.
    """
    if launcher not in LAUNCHERS:
        raise Error(f"unknown launcher {launcher!r}: choose from {', '.join(LAUNCHERS)}")
    nodes = machine.node_of[indices(ranks, machine.ranks, "ranks")].ravel()
    lines = host_names(machine, nodes)
    if launcher == "openmpi":
        slots = zip(lines, ranks_within(nodes), strict=True)
        lines = [f"rank {task}={host} slot={slot}" for task, (host, slot) in enumerate(slots)]
    command = LAUNCHERS[launcher].format(file=_word(file))
    texts, rank_map = {Path(file): "\n".join(lines)}, Path(f"{os.fspath(file)}.rankmap")
    if launcher == "mpich" and (numbers := _rank_map(lines)):
        texts[rank_map] = ",".join(map(str, numbers))
        command += f" -rankmap $(cat {_word(rank_map)})"
    with ExitStack() as drafts:  # neither takes its place until both are written
        for path, text in texts.items():
            draft = drafts.enter_context(writing(path))
            draft.write(f"{text}\n".encode())
            draft.flush()
    if rank_map not in texts and os.path.isfile(rank_map):  # it would scramble the new placement
        with explained(f"cannot remove the outdated {rank_map}"):
            rank_map.unlink()
    return f"{command} -n {len(nodes)}"


def _word(file: str | os.PathLike[str]) -> str:
    """A file's name as a word of a shell command, which is not taken for an option."""
    name = os.fspath(file)
    return shlex.quote(f"./{name}" if name.startswith("-") else name)


def _rank_map(hosts: list[str]) -> list[int] | None:
    """For each rank, the first run of lines that names its host; None if each host has one run.

    MPICH takes every run for a node of its own, and then shares no memory between them.
    """
    runs = [host for host, _ in itertools.groupby(hosts)]
    first = {host: number for number, host in reversed(list(enumerate(runs)))}
    return [first[host] for host in hosts] if len(first) < len(runs) else None
