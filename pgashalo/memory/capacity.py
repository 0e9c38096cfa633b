"""How much memory a node has left, so that too large a request is refused and not killed."""

from __future__ import annotations

import os
from pathlib import Path

from ..checks import whole_number
from ..errors import Error, size_text
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI

SHARED_FOLDER = "/dev/shm"

# MPI keeps its own queues in the same folder, and touches their pages only when it needs them.
# Open MPI's are the largest.
RESERVE_PER_RANK = 16 << 20

# Requests below this are not worth reading the kernel's tables for.
TRIFLE = 16 << 20


def shared_room(ranks: int) -> int:
    """The bytes of shared memory that a node of `ranks` ranks can still give to windows."""
    try:
        stat = os.statvfs(SHARED_FOLDER)
    except OSError:
        return 0
    if not stat.f_blocks:  # mounted without a limit
        return available_memory()
    reserve = min(ranks * RESERVE_PER_RANK, stat.f_blocks * stat.f_frsize * 3 // 4)
    return max(0, stat.f_bavail * stat.f_frsize - reserve)


def _table(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _control_group_room() -> list[int]:
    """What is left under each limit that Slurm or a container has put on this process."""
    rooms = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in ("", "memory"):
            continue
        limit, usage, prefix = (
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
            if controller
            else ("memory.max", "memory.current", "")
        )
        path = Path(group.lstrip("/"))
        for level in (path, *path.parents):
            folder = Path("/sys/fs/cgroup", controller, level)
            try:
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = _table(folder / "memory.stat")
                rooms.append(room + stat[f"{prefix}inactive_file"] + stat[f"{prefix}active_file"])
            except (OSError, ValueError, KeyError):  # no such group here, or "max"
                continue
    return rooms


def available_memory() -> int:
    """The bytes that processes on this node can still allocate."""
    try:
        info = _table(Path("/proc/meminfo"))
        return min([1024 * (info["MemAvailable"] + info["SwapFree"]), *_control_group_room()])
    except (OSError, KeyError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require(context: Context, nbytes: int, what: str) -> None:
    """Raise on every rank unless each node has room for the sum of its ranks' `nbytes`."""
    total = sum(context.node.allgather(nbytes))  # absurd sizes overflow 64 bits
    with context.together("the memory check"):
        if total > TRIFLE and context.node.rank == 0 and total > (room := available_memory()):
            raise Error(
                f"{what} needs {size_text(total)} of memory on one node, which has only "
                f"{size_text(room)} free: use a smaller size or more nodes"
            )


def require_memory(comm: MPI.Comm | None, nbytes: int, what: str) -> None:
    """Raise `Error` on every rank, naming `what` and its size, if a node lacks the memory for it.

    Collective. `nbytes` is what this rank is about to allocate.
    """
    with borrowed(comm) as context:
        with context.together("require_memory"):
            nbytes = whole_number(nbytes, "nbytes")
        require(context, nbytes, what)
