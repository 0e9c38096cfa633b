"""The engines that a graph has made, kept apart from its tasks so that it can be dropped."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from ..plan.engine import Engine
from ..runtime.context import Context
from ..runtime.mpi import MPI
from ..transport.link import Round, Route

WHAT = "Graph"

# For each communicator with graphs, one of this rank alone. COMM_SELF would not do: threads that
# build graphs on communicators of their own would make collective calls on it at the same time.
_solitary: weakref.WeakKeyDictionary[Context, Context] = weakref.WeakKeyDictionary()


def _alone(context: Context) -> Context:
    """A context of this rank alone, held for the caller. No other rank takes part."""
    if context not in _solitary or _solitary[context].freed:
        everyone = context.comm.Get_group()
        group = everyone.Incl([context.rank])
        comm = MPI.Intracomm(context.comm.Create_group(group))
        try:
            _solitary[context] = Context(comm)
        finally:
            for handle in (comm, group, everyone):
                handle.Free()
    return _solitary[context].hold()


class Engines:
    """Makes engines, and frees them all."""

    def __init__(self, context: Context, transport: str) -> None:
        self._context, self._transport = context, transport
        self._alone: Context | None = None
        self._made: list[Engine] = []

    def new(self, routes: Sequence[Route]) -> Engine:
        """An engine between the ranks. Collective."""
        self._made.append(Engine(self._context, routes, self._transport, WHAT))
        return self._made[-1]

    def local(self, round_: Round) -> Engine:
        """An engine for copies within this rank, whose number in `round_` is 0."""
        self._alone = self._alone or _alone(self._context)
        self._made.append(Engine(self._alone, [[round_]], "shm", WHAT))
        return self._made[-1]

    def free(self) -> None:
        """Give the engines back, and drop what is in flight. Collective."""
        while self._made:
            self._made.pop().free()
        if self._alone:
            self._alone.release()
        self._alone = None
