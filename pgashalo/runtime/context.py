"""What pgashalo keeps for each communicator, and the collective steps of setting things up.

A collective call begins with `Context.together`, which waits politely and notices ranks that
have left. After it, all ranks are known to be in the call, so blocking MPI calls are safe.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import Error, RankLeft
from ..notify import Waiter
from . import farewell
from .mpi import MPI, world

SPARSE_TAGS, NEIGHBOUR_TAG, FIRST_PLAN_TAG = (0, 1), 2, 3

# Each communicator and window takes one of MPICH's 2,048 context ids, and it can crash when they
# run out. We stop well short, and leave the rest to the program.
HANDLE_LIMIT = 1500
HANDLES_PER_CONTEXT = 3

Nap = Callable[[int], object]

live: list[Context] = []
_keyval: int | None = None


def communicator(comm: Any) -> MPI.Intracomm:
    """`comm` if it is a usable communicator, or the world for None."""
    everyone = world()
    if comm is None:
        return everyone
    if not isinstance(comm, MPI.Comm) or comm == MPI.COMM_NULL or comm.Is_inter():
        raise Error(f"comm must be an MPI intracommunicator that this rank is in, not {comm!r}")
    return comm if isinstance(comm, MPI.Intracomm) else MPI.Intracomm(comm)


def in_use(comm: MPI.Comm) -> bool:
    """Whether anything that is open was built on `comm`."""
    return _keyval is not None and bool(getattr(comm.Get_attr(_keyval), "_users", 0))


def handles_in_use() -> int:
    """How many MPI communicators and windows pgashalo holds in this process."""
    return sum(HANDLES_PER_CONTEXT + context.windows for context in live)


def too_many_handles() -> Error:
    """The refusal at `HANDLE_LIMIT`."""
    return Error(
        f"pgashalo already holds about {HANDLE_LIMIT} MPI windows and communicators, and MPI may "
        "crash with more: close the halos, plans, segments and grids that are no longer needed"
    )


def may_call_mpi() -> bool:
    """Whether MPI's thread level lets this thread call it."""
    return (
        threading.current_thread() is threading.main_thread()
        or MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        or MPI.Is_thread_main()
    )


class Context:
    """A private copy of one communicator, shared by all that is built on it."""

    @classmethod
    def acquire(cls, comm: MPI.Intracomm) -> Context:
        """The context of `comm`. Collective; pair it with `release`."""
        global _keyval
        if _keyval is None:
            _keyval = MPI.Comm.Create_keyval()
            farewell.install(live)
        context = comm.Get_attr(_keyval)
        if not isinstance(context, Context) or not context._users:
            context = cls(comm)
            comm.Set_attr(_keyval, context)
            # The world's context is kept, since most programs come back to it.
            context._users += comm == MPI.COMM_WORLD
        context._users += 1
        return context

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        Waiter(comm.Iprobe, crowded=False).until(
            comm.Ibarrier().Test,
            lambda: f"rank {self.rank} waits for all {self.size} ranks to make their first call",
        )
        # Split, unlike Dup, leaves the caller's attributes and topology behind.
        self.comm = MPI.Intracomm(comm.Split(0, self.rank))
        self.comm.Set_errhandler(MPI.ERRORS_RETURN)
        if self.comm.allreduce(handles_in_use() >= HANDLE_LIMIT, MPI.LOR):
            self.comm.Free()
            raise too_many_handles()
        self.node = MPI.Intracomm(self.comm.Split_type(MPI.COMM_TYPE_SHARED, self.rank))
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        members = self.node.allgather((self.rank, cores, secrets.token_hex(8)))
        self.node_ranks = {rank: index for index, (rank, _, _) in enumerate(members)}
        self.token: str = members[0][2]  # unique to this context and node
        usable = len(set().union(*(m[1] for m in members))) if cores else os.cpu_count() or 1
        self.farewell = farewell.Farewell(self.comm.Dup())
        self._any_thread = MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        self.waiter = Waiter(self._poll, crowded=len(members) > usable)
        self.windows = 0  # MPI's, now open
        self.window_numbers = itertools.count()  # for the names of shared windows
        self.choices: dict[Any, str] = {}  # the transports measured to be faster between nodes
        self._users = self._sparse_calls = 0
        self._tag = FIRST_PLAN_TAG
        self._tags_in_use: set[int] = set()
        self._broken: Error | None = None
        live.append(self)

    def release(self) -> None:
        """Undo one `acquire`. Collective."""
        self._users -= 1
        if not self._users and self._broken is None:
            live.remove(self)
            for comm in (self.farewell.comm, self.node, self.comm):
                comm.Free()

    @property
    def serial(self) -> int:
        """A number that grows with each collective step, and is the same on every rank."""
        return self.farewell.steps

    def _poll(self) -> None:
        if (self._any_thread or may_call_mpi()) and self.farewell.comm.Iprobe():
            self.farewell.listen()

    def _step(self, ready: Callable[[], object], what: str, nap: Nap | None = None) -> None:
        """Wait for a collective operation that has been posted; in silence if given a `nap`."""

        def check() -> None:
            rank = self.farewell.missing_from_step()
            if rank is not None:
                raise RankLeft(f"{what} needs all ranks, but rank {rank} has left the program")

        def explain() -> str:
            return f"rank {self.rank} is in {what}, which all {self.size} ranks must call"

        try:
            if nap:
                self.waiter.until(ready, check=check, nap=nap)
            else:
                self.waiter.until(ready, explain, check=check)
        except BaseException as error:
            # MPI cannot withdraw a collective, so later ones would pair up wrongly.
            interrupted = Error(f"an earlier {what} on this communicator was interrupted")
            self._broken = error if isinstance(error, RankLeft) else interrupted
            self.farewell.keep(ready)
            raise
        self.farewell.steps += 1

    def maximum(self, values: list[int], what: str, nap: Nap | None = None) -> list[int]:
        """The largest of each value over all ranks."""
        if self._broken:
            raise self._broken
        if self.farewell.said:
            raise Error(
                f"{what} comes too late: after MPI.Finalize, or in an exit handler that was "
                "registered before the first pgashalo call"
            )
        data = np.array(values, np.int64)
        request = self.comm.Iallreduce(MPI.IN_PLACE, data, MPI.MAX)
        self._step(request.Test, what, nap)
        return [int(value) for value in data]

    @contextmanager
    def together(self, what: str) -> Iterator[dict[str, Any]]:
        """Run a block on every rank, and raise on all if it raised on any.

        The ranks must also agree on `what`, and on the facts that the block puts in the dict.
        """
        facts: dict[str, Any] = {}
        failure = None
        try:
            yield facts
        except Exception as error:
            failure = error
        texts = {"which call comes next": what} | {k: str(v) for k, v in facts.items()}
        digest = int.from_bytes(hashlib.blake2b(repr(texts).encode(), digest_size=7).digest())
        failed, high, low = self.maximum([failure is not None, digest, -digest], what)
        if failed:
            raise self._shared_failure(failure) from failure
        if high != -low:
            raise self._disagreement(what, texts)

    def _first(self, complaint: Any) -> tuple[int, Any]:
        """The lowest rank that has a complaint, and that complaint."""
        rank = self.comm.allreduce(self.size if complaint is None else self.rank, MPI.MIN)
        return rank, self.comm.bcast(complaint, rank)

    def _shared_failure(self, failure: Exception | None) -> Error:
        mine = None
        if isinstance(failure, Error):
            mine = (type(failure), str(failure))
        elif failure is not None:
            mine = (Error, f"{type(failure).__name__}: {failure}")
        rank, (kind, text) = self._first(mine)
        if not self.comm.allreduce(mine == (kind, text), MPI.LAND):
            text = f"on rank {rank}: {text}"
        # A subclass may have a constructor of its own, so it is bypassed.
        error: Error = kind.__new__(kind)
        error.args = (text,)
        return error

    def _disagreement(self, what: str, texts: dict[str, str]) -> Error:
        theirs = self.comm.bcast(texts, 0)
        key = next((key for key in theirs | texts if theirs.get(key) != texts.get(key)), None)
        rank, (key, text) = self._first(None if key is None else (key, texts.get(key)))
        where = "" if key == "which call comes next" else f" in {what}"
        return Error(
            f"ranks disagree on {key}{where}: rank 0 has {theirs.get(key)}, rank {rank} has {text}"
        )

    def sparse_exchange(self, outgoing: Mapping[int, Any], what: str) -> dict[int, Any]:
        """Send an object to each of a few ranks, and return those sent here, by sender.

        No rank knows its senders beforehand, and none handles a table of all ranks: each joins
        a barrier once its own messages have been received, and receives until the barrier ends.
        """
        # A rank may begin the next call while another is finishing this one, but not the third.
        tag = SPARSE_TAGS[self._sparse_calls % 2]
        self._sparse_calls += 1
        sends = [self.comm.issend(item, rank, tag) for rank, item in outgoing.items()]
        incoming: dict[int, Any] = {}
        barrier: list[MPI.Request] = []
        status = MPI.Status()

        def ready() -> bool:
            while message := self.comm.improbe(MPI.ANY_SOURCE, tag, status):
                incoming[status.source] = message.recv()
            if not barrier and MPI.Request.Testall(sends):
                barrier.append(self.comm.Ibarrier())
            return bool(barrier) and barrier[0].Test()

        self._step(ready, what)
        return dict(sorted(incoming.items()))

    def neighbour_exchange(self, outgoing: Mapping[int, Any]) -> dict[int, Any]:
        """Swap objects with ranks that do the same with this one."""
        sends = [self.comm.isend(item, rank, NEIGHBOUR_TAG) for rank, item in outgoing.items()]
        incoming = {rank: self.comm.recv(None, rank, NEIGHBOUR_TAG) for rank in outgoing}
        MPI.Request.Waitall(sends)
        return incoming

    def take_tag(self) -> int:
        """A message tag that nothing else uses. All ranks take and return tags in step."""
        highest = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        while True:
            self._tag = FIRST_PLAN_TAG if self._tag == highest else self._tag + 1
            if self._tag not in self._tags_in_use:
                self._tags_in_use.add(self._tag)
                return self._tag

    def return_tag(self, tag: int) -> None:
        """Make a tag from `take_tag` available again."""
        self._tags_in_use.discard(tag)


@contextmanager
def acquired(comm: MPI.Intracomm) -> Iterator[Context]:
    """The context of `comm`, which the caller keeps, to release later, unless the block fails."""
    context = Context.acquire(comm)
    try:
        yield context
    except Error:  # raised on every rank, so all of them release
        context.release()
        raise


@contextmanager
def borrowed(comm: MPI.Comm | None) -> Iterator[Context]:
    """The context of `comm`, for the length of one collective call."""
    with acquired(communicator(comm)) as context:
        yield context
    context.release()


@contextmanager
def together(comm: MPI.Comm | None = None) -> Iterator[None]:
    """Run a block on every rank of `comm`; if it raises on any, `Error` is raised on all.

    It suits steps that can fail on one rank alone, such as opening a file. The block itself must
    make no collective call that a failing rank could skip.
    """
    with borrowed(comm) as context, context.together("together"):
        yield
