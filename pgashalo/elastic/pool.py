"""Process sets, and the pool of processes that they are drawn from.

Every process knows every set. A change is a meeting of the whole pool, in which each process says
what it wants and all work out the same result. To sleep is to wait for the next meeting.
"""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..checks import is_sequence, whole_number
from ..errors import Error, RankLeft
from ..runtime import spawned
from ..runtime.context import Context, borrowed, communicator, in_use
from ..runtime.mpi import MPI
from ..runtime.resource import Closing
from . import spawning
from .alarm import Alarm
from .operations import Draft, Entry, Outcome, outcome_of
from .policy import Scaling

MISSING = object()

# Communicators of closed sets. Each is freed once nothing of pgashalo's is built on it.
_retired: list[MPI.Intracomm] = []


def free_retired() -> None:
    """Free the communicators of closed sets, but for those that grids or plans still lie on."""
    for comm in [comm for comm in _retired if not in_use(comm)]:
        _retired.remove(comm)
        comm.Free()


class ProcessSet:
    """A named, ordered set of a `Pool`'s processes, with a dictionary.

    `processes` holds their ranks in the pool. `comm` is their communicator, in that order, and
    None on other processes. The operations are collective over all the pool's processes that are
    not asleep, members or not. Each returns a new set with a copy of the dictionary. Given no
    `name`, it takes this set's name and place, and this one is closed.
    """

    def __init__(self, pool: Pool, draft: Draft, values: dict[str, bytes]) -> None:
        self.pool, self.name, self.processes = pool, draft.name, draft.processes
        self.comm: MPI.Intracomm | None = None
        self._values = values
        self._unsent: set[str] = set()
        self._synced: set[str] = set()  # known to the members, but not yet to the others
        self._closed = self._owns_comm = False

    def __len__(self) -> int:
        return len(self.processes)

    def __repr__(self) -> str:
        return f"<ProcessSet {self.name!r} of {len(self)} processes>"

    def add(self, processes: ProcessSet | Sequence[int], name: str | None = None) -> ProcessSet:
        """This set, followed by those of `processes` that it lacks."""
        return self._operate("add", processes, name)[0]

    def sub(self, processes: ProcessSet | Sequence[int], name: str | None = None) -> ProcessSet:
        """This set without `processes`."""
        return self._operate("sub", processes, name)[0]

    def grow(self, count: int, name: str | None = None) -> ProcessSet:
        """This set and `count` more: first processes that are in no set, then spawned ones."""
        return self._operate("grow", count, name)[0]

    def shrink(self, count: int, name: str | None = None) -> ProcessSet:
        """This set without its last `count` processes."""
        return self._operate("shrink", count, name)[0]

    def union(self, other: ProcessSet, name: str | None = None) -> ProcessSet:
        """The processes and the dictionaries of both sets. This one's come first, and prevail."""
        return self._operate("union", other, name)[0]

    def split(self, sizes: Mapping[str, int]) -> list[ProcessSet]:
        """Consecutive parts, with these names and sizes. This set stays open."""
        return self._operate(
            "split", list(sizes.items()) if isinstance(sizes, Mapping) else 0, None
        )

    def close(self) -> None:
        """Dissolve the set. Collective, like the operations; a second call does nothing."""
        if not self._closed:
            self._operate("close", None, None)

    def publish(self, key: str, value: Any) -> None:
        """Put a copy of `value` in the dictionary, on this process alone and at once.

        The others see it after `sync` or the pool's next operation. If several have published
        under one key by then, the lowest in the pool prevails.
        """
        if self._closed or not isinstance(key, str):
            raise Error(f"{self} is closed" if self._closed else f"a key is text, not {key!r}")
        try:
            self._values[key] = pickle.dumps(value)
        except Exception as error:
            raise Error(
                f"the value for {key!r} cannot be sent to other processes: {error}"
            ) from error
        self._unsent.add(key)

    def lookup(self, key: str, default: Any = MISSING) -> Any:
        """A copy of the value under `key`; failing that `default`, if one is given."""
        if key in self._values:
            return pickle.loads(self._values[key])
        if default is MISSING:
            raise Error(f"set {self.name!r} has no key {key!r}, only {sorted(self._values)}")
        return default

    def sync(self) -> None:
        """Let the members see what each has published. Collective over the members alone."""
        if self.comm is None:
            raise Error(f"this process is not in {self}, or that is closed")
        with borrowed(self.comm) as context:
            with context.together("ProcessSet.sync"):
                mine = {key: self._values[key] for key in self._unsent}
            news = sorted(zip(self.processes, context.comm.allgather(mine), strict=True))
        for _, values in reversed(news):
            self._values.update(values)
        self._unsent.clear()
        if context.rank == 0:
            self._synced.update(key for _, values in news for key in values)

    def _operate(self, operation: str, argument: Any, name: str | None) -> list[ProcessSet]:
        if isinstance(argument, ProcessSet):
            usable = argument.pool is self.pool and not argument._closed
            argument = (
                (argument.name if usable else None) if operation == "union" else argument.processes
            )
        elif operation == "union":
            argument = None
        return self.pool._operate(operation, None if self._closed else self.name, argument, name)

    def _open(self) -> None:
        """Make the communicator. Collective over the members."""
        pool = self.pool
        if self.processes == tuple(range(pool.size)):
            self.comm = pool._comm
        elif pool.rank in self.processes:
            everyone = pool._context.comm.Get_group()
            group = everyone.Incl(self.processes)
            self.comm = MPI.Intracomm(pool._context.comm.Create_group(group))
            self._owns_comm = True
            group.Free()
            everyone.Free()

    def _release(self) -> None:
        if self.comm is not None and self._owns_comm:
            _retired.append(self.comm)
        self.comm, self._closed = None, True
        free_retired()


class Pool(Closing, Mapping[str, ProcessSet]):
    """The processes of `comm`, and any spawned later, with their sets by name. Collective.

    A spawned process runs the program again from its start. Its `Pool` joins the existing one,
    has `spawned` true, and already holds the sets.
    """

    def __init__(self, comm: MPI.Comm | None = None) -> None:
        self._sets: dict[str, ProcessSet] = {}
        self._over = False
        self._comm = communicator(comm)
        merged = spawned.attach() if self._comm == MPI.COMM_WORLD else None
        self.spawned = merged is not None
        if merged is None:
            self._context = Context.acquire(self._comm)
            self._alarm = Alarm(self._context)
            whole = self._comm.Compare(MPI.COMM_WORLD) != MPI.UNEQUAL
            self._limit = spawning.limit(self._context, whole)
            return
        self._comm, self._context = merged, Context.acquire(merged)
        self._alarm = Alarm(self._context)
        self._limit, known, outcome = self._context.comm.bcast(None)
        for draft, values in known:
            self._sets[draft.name] = ProcessSet(self, draft, values)
        self._carry_out(outcome)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> ProcessSet:
        return self._sets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sets)

    def __len__(self) -> int:
        return len(self._sets)

    @property
    def comm(self) -> MPI.Intracomm:
        """All the processes, sleeping or not. Spawning replaces it."""
        return self._comm

    @property
    def rank(self) -> int:
        """This process's number, which never changes."""
        return self._context.rank

    @property
    def size(self) -> int:
        """The number of processes, sleeping or not."""
        return self._context.size

    def create(self, name: str, processes: int | Sequence[int] | None = None) -> ProcessSet:
        """A set of these processes, of so many as `grow` would find, or else of all. Collective."""
        return self._operate("create", None, processes, name)[0]

    def share(self, jobs: Mapping[str, Scaling], steps: float = 100) -> dict[str, ProcessSet]:
        """Divide the processes among sets of these names, by their descriptions. Collective.

        The slowest set gets the next process, and processes that no set wants stay outside. Sets
        that exist keep their dictionaries and as many members as they can, and change only if
        that pays within so many `steps`. Processes of other sets are left alone.
        """
        described = list(jobs.items()) if isinstance(jobs, Mapping) else None
        self._operate("share", None, {"jobs": described, "steps": steps}, None)
        return {name: self._sets[name] for name in jobs}

    def sleep(self) -> ProcessSet | None:
        """Sleep until a new set takes this process in, and return that set.

        It returns None, and the pool is closed, once no process is awake.
        """
        return self._rest(available=True)

    def close(self) -> None:
        """Wait until no process is awake, then close all sets. A second call does nothing."""
        self._rest(available=False)

    def _rest(self, *, available: bool) -> ProcessSet | None:
        while entries := self._meet(None, available):
            with contextlib.suppress(Error):  # those that are awake raise it
                for made in self._settle(entries):
                    if made.comm is not None:
                        return made
        return None

    def _operate(
        self, operation: str, subject: str | None, argument: Any, name: Any
    ) -> list[ProcessSet]:
        if self._over:
            raise Error("this Pool is closed")
        try:
            if is_sequence(argument) and operation != "split":
                argument = [whole_number(process, "each process") for process in argument]
            request = pickle.loads(pickle.dumps((operation, subject, argument, name)))
        except Exception as error:
            request = (operation, subject, Error(f"on process {self.rank}: {error}"), None)
        return self._settle(self._meet(request, True))

    def _meet(self, request: Any, available: bool) -> list[Entry]:
        """Every process's entry, once all have come. None at all, if the pool is at its end."""
        if self._over:
            return []
        asleep, comm = request is None, self._context.comm
        try:
            self._alarm.ring()
            nap = self._alarm.nap if asleep else None
            (awake,) = self._context.maximum([not asleep], "a change of the process sets", nap)
        except RankLeft:
            if not asleep:
                raise
            self._over = True  # those that were awake have ended without a word
            return []
        if not awake:
            self._over = True
            self._replace(list(self._sets), [])
            self._context.release()
            return []
        sets = self._sets.items()
        published = [(name, key) for name, known in sets for key in sorted(known._unsent)]
        synced = [(name, key) for name, known in sets for key in sorted(known._synced)]
        entries: list[Entry] = comm.allgather(Entry(request, available, published, synced))
        self._spread(entries)
        return entries

    def _spread(self, entries: Sequence[Entry]) -> None:
        """Bring all dictionaries up to date. What was published since a `sync` is the newer."""
        backwards = list(enumerate(entries))[::-1]
        authors = {item: k for k, entry in backwards for item in entry.synced}
        authors |= {item: k for k, entry in backwards for item in entry.published}
        for author in sorted(set(authors.values())):
            items = [item for item, rank in authors.items() if rank == author]
            mine = [self._sets[name]._values.get(key) for name, key in items]
            values = self._context.comm.bcast(mine if author == self.rank else None, author)
            for (name, key), value in zip(items, values, strict=True):
                self._sets[name]._values[key] = value
        for known in self._sets.values():
            known._unsent.clear()
            known._synced.clear()

    def _settle(self, entries: Sequence[Entry]) -> list[ProcessSet]:
        outcome = outcome_of(
            {s.name: s.processes for s in self._sets.values()}, entries, self._require_room
        )
        self._enlarge(outcome)
        return self._carry_out(outcome)

    def _carry_out(self, outcome: Outcome) -> list[ProcessSet]:
        made = self._make(outcome.drafts)
        self._replace(outcome.closed, made)
        return made

    def _enlarge(self, outcome: Outcome) -> None:
        """Spawn the processes that `outcome` needs, and tell them of it. Collective."""
        needed = max((max(draft.processes) + 1 for draft in outcome.drafts), default=0)
        if needed <= self.size:
            return
        self._require_room(needed)
        merged = spawning.spawn(self._context, needed - self.size)
        previous, self._comm, self._context = self._context, merged, Context.acquire(merged)
        previous.release()
        self._alarm = Alarm(self._context)
        known = [(Draft(s.name, s.processes), s._values) for s in self._sets.values()]
        self._context.comm.bcast((self._limit, known, outcome))

    def _require_room(self, processes: int) -> None:
        if processes > self._limit.processes:
            raise Error(f"{processes} processes are too many: {self._limit.reason}")

    def _make(self, drafts: Iterable[Draft]) -> list[ProcessSet]:
        made = []
        for draft in drafts:
            inherited = (self._sets[name]._values for name in reversed(draft.heir_of))
            made.append(
                ProcessSet(self, draft, {k: v for old in inherited for k, v in old.items()})
            )
            made[-1]._open()
        return made

    def _replace(self, closed: Iterable[str], made: Iterable[ProcessSet]) -> None:
        for name in closed:
            self._sets.pop(name)._release()
        self._sets.update({new.name: new for new in made})
