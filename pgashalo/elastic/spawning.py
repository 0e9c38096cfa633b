"""Starting more processes, which run this program again from its first line.

A spawn that goes wrong often takes the whole job with it, so it is tried only where it is known
to work.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

from ..errors import Error, size_text
from ..memory.capacity import available_memory
from ..runtime import spawned
from ..runtime.collectives import total
from ..runtime.context import Context
from ..runtime.mpi import MPI, library_name

PROCESSES_PER_CORE = 4  # a request for more is taken for a slip of the finger
PROCESS_BYTES = 100 << 20  # an interpreter with NumPy and MPI


class Limit(NamedTuple):
    """The most processes that a pool can have, and why."""

    processes: int
    reason: str


def limit(context: Context, whole_world: bool) -> Limit:
    """How far the ranks of `context` can grow. Collective."""
    cores = total(context.comm, 0 if context.node.rank else os.cpu_count() or 1)
    found = None
    if context.rank == 0:
        launched = f"the job was launched with {context.size}"
        if obstacle := _obstacle(whole_world):
            found = Limit(context.size, f"{launched}, and cannot spawn more: {obstacle}")
        else:
            slots = MPI.COMM_WORLD.Get_attr(MPI.UNIVERSE_SIZE) or 0
            most = max(context.size, slots, PROCESSES_PER_CORE * cores)
            found = Limit(most, f"{launched}, and spawns up to {most} on its {cores} cores")
    return Limit(*context.comm.bcast(found))


def _obstacle(whole_world: bool) -> str | None:
    setting = os.environ.get("PGASHALO_SPAWN")
    if setting == "0":
        return "PGASHALO_SPAWN is 0"
    if not whole_world:
        return "it runs on a part of MPI_COMM_WORLD"
    if sys.argv[0] in ("", "-") or hasattr(sys, "ps1"):
        return "an interactive program, or one from standard input, cannot be started again"
    if setting == "1":
        return None
    vendor = MPI.get_vendor()[0]
    launcher = {"MPICH": "HYDI_CONTROL_FD", "Open MPI": "OMPI_COMMAND"}.get(vendor)
    if launcher is None:
        return f"spawning is not known to work with {library_name()} (PGASHALO_SPAWN=1 tries it)"
    if launcher not in os.environ:
        return f"it was not started by the mpiexec of {library_name()}"
    return _open_mpi_obstacle() if vendor == "Open MPI" else None


def _open_mpi_obstacle() -> str | None:
    """Open MPI's shared memory does not reach a spawned process, so it needs a network."""
    btl, pml = (os.environ.get(f"OMPI_MCA_{name}", "") for name in ("btl", "pml"))
    names = btl.lstrip("^").split(",")
    if pml in ("ucx", "cm"):
        return None
    if btl and ("tcp" in names) == btl.startswith("^"):
        return f"Open MPI reaches new processes by tcp, which OMPI_MCA_btl={btl} leaves out"
    routes = Path("/proc/net/route")  # a heading, and no line for the loopback
    offline = routes.exists() and len(routes.read_text().splitlines()) < 2
    if offline and "OMPI_MCA_btl_tcp_if_include" not in os.environ:
        return "this host has no network, so Open MPI needs OMPI_MCA_btl_tcp_if_include=lo"
    return None


def spawn(context: Context, count: int) -> MPI.Intracomm:
    """The ranks of `context`, followed by `count` new processes. Collective; raises on all."""
    what = f"spawning {count} more"
    with context.together(what):
        if context.rank == 0:
            _check_room(count)
    info = MPI.Info.Create(
        {"map_by": "slot:OVERSUBSCRIBE", "bind_to": "none", "wdir": spawned.first_folder}
    )
    arguments = ["-X", spawned.OPTION, *sys.orig_argv[1:]]
    with context.together(what):
        try:
            children = context.comm.Spawn(sys.executable, arguments, count, info)
        except MPI.Exception as error:
            raise Error(f"{library_name()} could not spawn: {error}") from error
        finally:
            info.Free()
    arrived = True
    if context.rank == 0:
        for child in range(count):
            context.waiter.until(
                lambda child=child: children.iprobe(child),  # type: ignore[misc]
                lambda: "the spawned processes have not yet made their Job or Pool",
            )
            arrived &= children.recv(source=child)
        for child in range(count):
            children.send(arrived, child)
    if context.maximum([not arrived], what)[0]:
        children.Disconnect()
        raise Error("a spawned process ended before it came to its Job or Pool")
    return spawned.merged(children, high=False)


def _program() -> dict[str, int | None]:
    """When the interpreter and the script were last written, or None for one that is gone."""
    paths = filter(None, (sys.executable, getattr(sys.modules["__main__"], "__file__", None)))
    return {path: os.stat(path).st_mtime_ns if os.path.exists(path) else None for path in paths}


_started_from = _program()


def _check_room(count: int) -> None:
    for path, written in _program().items():
        if written is None or written != _started_from.get(path):
            raise Error(f"{path} has changed since the job began, so it cannot be started again")
    if not os.path.isdir(spawned.first_folder):
        raise Error("the folder that the job began in is gone, so it cannot be started again")
    if min(count, PROCESSES_PER_CORE * (os.cpu_count() or 1)) * PROCESS_BYTES > (
        room := available_memory()
    ):
        raise Error(f"{count} more processes do not fit in the {size_text(room)} of free memory")
