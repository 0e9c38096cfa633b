"""What pgashalo keeps for each communicator, and the collective steps of setting things up.

A collective call begins with `Context.together`, which waits politely and notices ranks that
have left. After it, all ranks are known to be in the call, so blocking MPI calls are safe.
"""

from __future__ import annotations

import hashlib
import itertools
import operator
import os
import secrets
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import numpy as np

from ..errors import Error, RankLeft
from ..notify import Waiter, new_site
from . import abort, shutdown
from .collectives import TREE_TAG, combined, every, least
from .departures import Departures, Note
from .entry_points import load_into_core
from .lifetime import Ledger, Lifetime
from .mpi import MPI, world

SPARSE_TAGS, NEIGHBOUR_TAG, FIRST_PLAN_TAG = (0, 1), 2, TREE_TAG + 1

# Each communicator and window takes one of MPICH's 2,048 context ids, and it can crash when they
# run out. We stop well short, and leave the rest to the program.
HANDLE_LIMIT = 1500
HANDLES_PER_CONTEXT = 3

Nap = Callable[[int], object]

live: list[Context] = []
_keyval: int | None = None
_lock = threading.Lock()

# Contexts whose communicator the program has freed. No call will come to them once all that was
# built on them is dropped, so they are freed in the collective calls of others.
_orphans: dict[int, Context] = {}


class Counted(Protocol):
    """A plan, as its context knows it."""

    @property
    def finished(self) -> int:
        """The number of exchanges completed."""

    @property
    def busy_ns(self) -> int:
        """The time spent in them, copying and waiting."""

    def disown(self) -> None:
        """In a forked child: refuse all exchanges from now on."""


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
    return _keyval is not None and not getattr(comm.Get_attr(_keyval), "idle", True)


def handles_in_use() -> int:
    """How many MPI communicators and windows pgashalo holds in this process."""
    return sum(HANDLES_PER_CONTEXT + context.windows for context in live)


def too_many_handles() -> Error:
    """The refusal at `HANDLE_LIMIT`."""
    return Error(
        f"pgashalo already holds about {HANDLE_LIMIT} MPI windows and communicators, and MPI may "
        "crash with more: close the halos, plans, segments and grids that are no longer needed"
    )


def _thread_may_call_mpi() -> bool:
    return (
        threading.current_thread() is threading.main_thread()
        or MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        or MPI.Is_thread_main()
    )


def may_call_mpi() -> bool:
    """Whether this process is a rank, and MPI's thread level lets this thread call it."""
    return not abort.forked and _thread_may_call_mpi()


def _refuse_other_threads(what: str) -> None:
    if not _thread_may_call_mpi():
        raise Error(f"{what} calls MPI, which was initialised for the main thread only")


def _key() -> int:
    """The key under which a communicator holds its context."""
    global _keyval

    def orphan(_comm: MPI.Comm, _key: int, context: Context) -> None:
        context.orphaned = True
        if not context.freed:
            _orphans[context.identity] = context

    with _lock:
        if _keyval is None:
            _keyval = MPI.Comm.Create_keyval(delete_fn=orphan)
            shutdown.install(live)
            os.register_at_fork(after_in_child=_disown_all)
    return _keyval


def _disown_all() -> None:
    for context in live:
        if context.size > 1:
            context.disown()


FORKED = "in a forked child, which is no rank of the job: it can only use its copy of the arrays"


class Context:
    """A private copy of one communicator, shared by all that is built on it.

    `comm` is that copy, and `node` its ranks on this node. `side` carries no message but notes of
    leaving, so probing it drives MPI's progress and matches nothing else.
    """

    @classmethod
    def acquire(cls, comm: MPI.Intracomm) -> Context:
        """The context of `comm`, which may be a context's own. Collective; `release` undoes it."""
        _refuse_other_threads("pgashalo")
        context = comm.Get_attr(_key())
        if not isinstance(context, Context) or context.freed:
            context = cls(comm)
            comm.Set_attr(_key(), context)
            if comm == MPI.COMM_WORLD:  # most programs come back to it
                context.hold()
        return context.hold()

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        if abort.forked and self.size > 1:
            raise Error(f"pgashalo was called {FORKED}")
        load_into_core()
        Waiter(new_site()).until(
            comm.Ibarrier().Test,
            lambda: f"rank {self.rank} waits for all {self.size} ranks to make their first call",
        )
        self.comm, self.node, self.side = _copies(comm)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        members = self.node.allgather((self.rank, cores, secrets.token_hex(8)))
        self.node_ranks = {rank: index for index, (rank, _, _) in enumerate(members)}
        self.token: str = members[0][2]  # unique to this context and node
        self.identity = least(self.comm, secrets.randbits(63))  # the same on all nodes
        self.thread_level = least(self.comm, MPI.Query_thread())
        usable = len(set().union(*(m[1] for m in members))) if cores else os.cpu_count() or 1
        site = new_site(self.side.handle, self.rank, self.size, crowded=len(members) > usable)
        self.waiter = Waiter(site, guard=self._refuse_in_child)
        self.departures, self.ledger = Departures(self.side, site), Ledger()
        self.plans: weakref.WeakValueDictionary[int, Counted] = weakref.WeakValueDictionary()
        self.steps = 0  # collective steps finished, which is the same on every rank
        self.windows = 0  # MPI's, now open
        self.window_numbers = itertools.count()  # for the names of shared windows
        self.choices: dict[Any, Any] = {}  # what trials of the transports have shown
        self.freed = False
        self.orphaned = False  # the program has freed the communicator that this is a copy of
        self.gone: str | None = None  # why this process may make no more calls on it
        self._holders = self._lifetimes = self._sparse_calls = 0
        self._tag = FIRST_PLAN_TAG
        self._tags_in_use: set[int] = set()
        self._broken: Error | None = None
        self._given_up: list[object] = []  # operations whose buffers MPI may still use
        self._orphans_offered: set[int] = set()
        self.comm.Set_attr(_key(), self)
        abort.has_company |= self.size > 1
        live.append(self)

    def hold(self) -> Context:
        """Keep this context until a matching `release`."""
        self._holders += 1
        return self

    def release(self) -> None:
        """Undo one `acquire` or `hold`. Collective."""
        self._holders -= 1
        self._free_if_unused()

    def begin(self, owner: object) -> Lifetime:
        """The lifetime of an object that all ranks have just made. It keeps this context."""
        lifetime = self.ledger.begin(owner, self.steps)
        lifetime.at_end(self._lose_lifetime, holds_mpi=False)
        self._lifetimes += 1
        return lifetime

    def _lose_lifetime(self) -> None:
        self._lifetimes -= 1
        self._free_if_unused()

    def _free_if_unused(self) -> None:
        if not (self._holders or self._lifetimes or self._broken or self.gone):
            self.freed = True
            live.remove(self)
            _orphans.pop(self.identity, None)
            self.waiter.site.comm = 0
            for comm in (self.side, self.node, self.comm):
                comm.Free()

    @property
    def idle(self) -> bool:
        """Whether this rank has closed or dropped all that was built on this context."""
        return not self._holders and not self._broken and self.ledger.all_dropped

    def leave(self) -> None:
        """Tell the neighbours that this rank is leaving, and refuse collective calls from now."""
        self.gone = (
            "too late: after MPI.Finalize, or in an exit handler that was registered before the "
            "first pgashalo call"
        )
        exchanges = {serial: plan.finished for serial, plan in self.plans.items()}
        self.departures.announce(Note(self.rank, self.steps, exchanges))

    def disown(self) -> None:
        """In a forked child: refuse all that would reach another rank."""
        self.gone = FORKED
        for plan in self.plans.values():
            plan.disown()

    def _refuse_in_child(self) -> None:
        if abort.forked and self.size > 1:
            raise Error(f"a wait for other ranks comes {FORKED}")

    def _step(self, ready: Callable[[], object], what: str, nap: Nap | None = None) -> None:
        """Wait for a collective operation that has been posted; in silence if given a `nap`."""

        def check() -> None:
            rank = self.departures.missing_from_step(self.steps)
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
            self._given_up.append(ready)
            raise
        self.steps += 1

    def maximum(self, values: list[int], what: str, nap: Nap | None = None) -> list[int]:
        """The largest of each value over all ranks."""
        if self._broken:
            raise self._broken
        if self.gone:
            raise Error(f"{what} comes {self.gone}")
        _refuse_other_threads(what)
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
        ledger, orphans = self.ledger, self._has_new_orphans()
        mine = [failure is not None, digest, -digest, ledger.has_news, not ledger.has_dropped]
        failed, high, low, news, some_have_none, any_orphans = self.maximum([*mine, orphans], what)
        if failed:
            raise self._shared_failure(failure) from failure
        if high != -low:
            raise self._disagreement(what, texts)
        if news and not some_have_none:
            everywhere: set[int] = combined(self.comm, ledger.dropped(), operator.and_)
            ledger.end(everywhere)
        if any_orphans:
            self._orphans_offered = _free_orphans(self.comm)

    def _has_new_orphans(self) -> bool:
        orphans = list(_orphans.values())
        return any(o.idle and o.identity not in self._orphans_offered for o in orphans)

    def _first(self, complaint: Any) -> tuple[int, Any]:
        """The lowest rank that has a complaint, and that complaint."""
        rank = least(self.comm, self.size if complaint is None else self.rank)
        return rank, self.comm.bcast(complaint, rank)

    def _shared_failure(self, failure: Exception | None) -> Error:
        mine = None
        if isinstance(failure, Error):
            mine = (type(failure), str(failure))
        elif failure is not None:
            mine = (Error, f"{type(failure).__name__}: {failure}")
        rank, (kind, text) = self._first(mine)
        if not every(self.comm, mine == (kind, text)):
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

    def last_barrier(self) -> MPI.Request:
        """Begin a barrier for freeing something, once all ranks are known to be at that.

        It also works at exit, when some may have left a collective call on `comm` unfinished.
        """
        return self.side.Ibarrier()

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


def _copies(comm: MPI.Intracomm) -> tuple[MPI.Intracomm, MPI.Intracomm, MPI.Intracomm]:
    """A context's communicators. Collective; if they run out, it raises on all ranks."""
    with ExitStack() as undo:

        def kept(copy: MPI.Comm) -> MPI.Intracomm:
            undo.callback(copy.Free)
            return MPI.Intracomm(copy)

        try:
            # Split, unlike Dup, leaves the caller's attributes and topology behind.
            private = kept(comm.Split(0, comm.rank))
            private.Set_errhandler(MPI.ERRORS_RETURN)
            if not every(private, not any(o.idle for o in list(_orphans.values()))):
                _free_orphans(private)
            if not every(private, handles_in_use() < HANDLE_LIMIT):
                raise too_many_handles()
            node = kept(private.Split_type(MPI.COMM_TYPE_SHARED, comm.rank))
            side = kept(private.Dup())
        except MPI.Exception as error:
            raise Error(
                "MPI cannot make another communicator, and pgashalo needs "
                f"{HANDLES_PER_CONTEXT} for each of yours: free those that the program no longer "
                f"needs, and close what was built on them. MPI said: {str(error).splitlines()[0]}"
            ) from error
        undo.pop_all()
    return private, node, side


def _free_orphans(comm: MPI.Intracomm) -> set[int]:
    """Free the orphans whose ranks are all in `comm`, and all idle. Collective.

    Returns those that are idle here, but not yet everywhere.
    """
    with _lock:  # they are this thread's for now
        idle = {k: o for k, o in list(_orphans.items()) if o.idle}
        for identity in idle:
            _orphans.pop(identity, None)
    ranks = combined(comm, Counter(idle.keys()), Counter.__add__)
    for identity in sorted(idle):
        if ranks[identity] == idle[identity].size:
            idle.pop(identity).ledger.end_all()
    _orphans.update(idle)
    return set(idle)


@contextmanager
def borrowed(comm: MPI.Comm | None) -> Iterator[Context]:
    """The context of `comm`, for the length of a collective call. What is made in it keeps it."""
    context = Context.acquire(communicator(comm))
    try:
        yield context
    except Error:  # raised on every rank, so all of them release
        context.release()
        raise
    context.release()


@contextmanager
def together(comm: MPI.Comm | None = None) -> Iterator[None]:
    """Run a block on every rank of `comm`; if it raises on any, `Error` is raised on all.

    It suits steps that can fail on one rank alone, such as opening a file. The block itself must
    make no collective call that a failing rank could skip.
    """
    with borrowed(comm) as context, context.together("together"):
        yield
