"""The communicators that pools hand out. Each is freed once nothing of pgashalo's lies on it."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence

from ..runtime.context import in_use
from ..runtime.mpi import MPI

_retired: list[MPI.Intracomm] = []


def subset(comm: MPI.Intracomm, ranks: Sequence[int]) -> MPI.Intracomm:
    """A communicator of `ranks`, in that order. Collective over them."""
    everyone = comm.Get_group()
    group = everyone.Incl(ranks)
    try:
        return MPI.Intracomm(comm.Create_group(group))
    finally:
        group.Free()
        everyone.Free()


def retire(comm: MPI.Intracomm) -> None:
    """Have `free_retired` free `comm`. This calls no MPI."""
    _retired.append(comm)


def retire_when_dropped(comm: MPI.Intracomm) -> Callable[[], object]:
    """Retire `comm` once nothing refers to it. Calling the result cancels that."""
    alias, reference = MPI.Intracomm(comm), weakref.finalize(comm, lambda: retire(alias))
    reference.atexit = False
    return reference.detach


def free_retired() -> None:
    """Free the retired communicators, but for those that grids or plans still lie on."""
    for _ in range(len(_retired)):
        with contextlib.suppress(IndexError):  # another thread has taken the last
            if (comm := _retired.pop(0)) and in_use(comm):
                retire(comm)
            elif comm:
                comm.Free()
