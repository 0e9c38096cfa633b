"""Starting more processes, which run this program again from its first line.

A spawn that goes wrong often takes the whole job with it, so it is tried only where it is known
to work.
"""

from __future__ import annotations

import contextlib
import os
import signal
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
# What each MPI's own mpiexec sets on every host, and srun does not.
LAUNCHER_MARKS = {"MPICH": "MPI_LOCALNRANKS", "Open MPI": "OMPI_COMMAND"}
# What a batch system may send to a whole job, and is fatal to a process without a handler.
NOTICES = ("HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "TERM", "XCPU")
LONGEST_COMMAND, PIECE = 30_000, 200
UNWRAP = "import os,sys;a=bytes.fromhex(''.join(sys.argv[1:])).split(bytes(1));os.execv(a[0],a)"


class Limit(NamedTuple):
    """The most processes that a pool can have, and why."""

    processes: int
    reason: str


def limit(context: Context, whole_world: bool) -> Limit:
    """How far the ranks of `context` can grow. Collective."""
    on_this_node = set().union(*context.node.allgather(_usable_cores()))
    cores = total(context.comm, 0 if context.node.rank else len(on_this_node))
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


def _usable_cores() -> set[int]:
    """The cores that new processes may get: the launcher's, which may have bound this to fewer."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0)
    if any(mark in os.environ for mark in LAUNCHER_MARKS.values()):
        with contextlib.suppress(OSError):
            cores |= os.sched_getaffinity(os.getppid())
    return cores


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
    launcher = LAUNCHER_MARKS.get(vendor)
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


def _command() -> list[str]:
    """This program's command line, wrapped to carry it past two dangers.

    The launcher passes signals on to an interpreter that has yet to install its handlers, so a
    shell ignores those that this process survives. And MPICH's launcher drops backslashes, and
    dies of a word that is long or has a newline, so the line travels in short pieces of hex.
    """
    words = [sys.executable, "-X", spawned.OPTION, *sys.orig_argv[1:]]
    line = b"\0".join(map(os.fsencode, words)).hex()
    if len(line) > 2 * LONGEST_COMMAND:
        raise Error(f"a command line of over {LONGEST_COMMAND} bytes cannot be started again")
    pieces = [line[at : at + PIECE] for at in range(0, len(line), PIECE)]
    fatal = (signal.SIG_DFL, signal.default_int_handler)
    survived = [n for n in NOTICES if signal.getsignal(signal.Signals[f"SIG{n}"]) not in fatal]
    shell = ["/bin/sh", "-c", f"trap '' {' '.join(survived)}; exec \"$@\"", "sh"]
    return [*shell * bool(survived), sys.executable, "-I", "-S", "-c", UNWRAP, *pieces]


def spawn(context: Context, count: int) -> MPI.Intracomm:
    """The ranks of `context`, followed by `count` new processes. Collective; raises on all."""
    what = f"spawning {count} more"
    with context.together(what):
        program, *arguments = _command()
        if context.rank == 0:
            _check_room(count)
    info = MPI.Info.Create(
        {"map_by": "slot:OVERSUBSCRIBE", "bind_to": "none", "wdir": spawned.first_folder}
    )
    with context.together(what):
        try:
            children = context.comm.Spawn(program, arguments, count, info)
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
    for path in (spawned.first_folder, sys.executable):
        if {"\n", "\\"} & set(path) or len(os.fsencode(path)) >= MPI.MAX_INFO_VAL:
            raise Error(f"MPI cannot pass the path {path!r} on to new processes")
    if min(count, PROCESSES_PER_CORE * len(_usable_cores())) * PROCESS_BYTES > (
        room := available_memory()
    ):
        raise Error(f"{count} more processes do not fit in the {size_text(room)} of free memory")
