"""A spawned process's side of joining its job. Importing this does not start MPI."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .mpi import MPI

# Python's -X option that marks a spawned process, until it has joined those that wait for it.
OPTION = "pgashalo-spawned"
unattached = OPTION in vars(sys)["_xoptions"] and not os.environ.get("PGASHALO_SPAWNED")
if unattached:
    os.environ["PGASHALO_SPAWNED"] = "1"  # Python hands its options on to helper processes

first_folder = ""  # where a spawned process has to begin, for relative paths to mean the same
with contextlib.suppress(OSError):
    first_folder = os.getcwd()


def merged(others: MPI.Intercomm, *, high: bool) -> MPI.Intracomm:
    """Both sides of `others` in one communicator, which takes its place."""
    both = others.Merge(high)
    others.Free()
    return both


def attach(*, willing: bool = True) -> MPI.Intracomm | None:
    """In a spawned process, the first time: the job's ranks, followed by the spawned ones.

    If any of the spawned ones is not `willing`, they all end here, and the job goes on.
    """
    global unattached
    if not unattached:
        return None
    from .mpi import MPI

    unattached = False
    parents = MPI.Comm.Get_parent()
    parents.send(willing, 0)
    if parents.recv(source=0):
        return merged(parents, high=True)
    # The job goes on without these processes, so their status must not count against it.
    parents.Disconnect()
    MPI.Finalize()
    sys.stdout.flush()
    ctypes.CDLL(None).exit(0)  # unlike os._exit, it lets MPICH take leave of its launcher
    return None
