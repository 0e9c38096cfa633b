"""Process sets, and the pool of processes that they are drawn from."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import Error
from ..runtime.mpi import MPI
from ..runtime.resource import Closing
from .assembly import Assembly, Roster
from .policy import Scaling

MISSING = object()


class ProcessSet:
    """A named, ordered set of a `Pool`'s processes, with a dictionary.

    `processes` holds their ranks in the pool. `comm` is their communicator, in that order, and
    None on other processes. The operations are collective over all the pool's processes that are
    not asleep, members or not. Each returns a new set with a copy of the dictionary. Given no
    `name`, it takes this set's name and place, and this one is closed.
    """

    def __init__(self, pool: Pool, roster: Roster) -> None:
        self.pool, self.name, self.processes = pool, roster.name, roster.processes
        self.inner = roster

    @property
    def comm(self) -> MPI.Intracomm | None:
        """The members' communicator; None on other processes, and once the set is closed."""
        return self.inner.comm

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
        if not self.inner.closed:
            self._operate("close", None, None)

    def publish(self, key: str, value: Any) -> None:
        """Put a copy of `value` in the dictionary, on this process alone and at once.

        The others see it after `sync` or the pool's next operation. If several have published
        under one key by then, the lowest in the pool prevails.
        """
        if self.inner.closed or not isinstance(key, str):
            raise Error(f"{self} is closed" if self.inner.closed else f"a key is text, not {key!r}")
        try:
            self.inner.values[key] = pickle.dumps(value)
        except Exception as error:
            raise Error(
                f"the value for {key!r} cannot be sent to other processes: {error}"
            ) from error
        self.inner.unsent.add(key)

    def lookup(self, key: str, default: Any = MISSING) -> Any:
        """A copy of the value under `key`; failing that `default`, if one is given."""
        if key in self.inner.values:
            return pickle.loads(self.inner.values[key])
        if default is MISSING:
            raise Error(f"set {self.name!r} has no key {key!r}, only {sorted(self.inner.values)}")
        return default

    def sync(self) -> None:
        """Let the members see what each has published. Collective over the members alone."""
        if self.comm is None:
            raise Error(f"this process is not in {self}, or that is closed")
        self.inner.sync(self.comm)

    def _operate(self, operation: str, argument: Any, name: str | None) -> list[ProcessSet]:
        if isinstance(argument, ProcessSet):
            usable = argument.pool is self.pool and not argument.inner.closed
            argument = (
                (argument.name if usable else None) if operation == "union" else argument.processes
            )
        elif operation == "union":
            argument = None
        subject = None if self.inner.closed else self.name
        made = self.pool.inner.operate(operation, subject, argument, name)
        return [self.pool[roster.name] for roster in made]


class Pool(Closing, Mapping[str, ProcessSet]):
    """The processes of `comm`, and any spawned later, with their sets by name. Collective.

    A spawned process runs the program again from its start. Its `Pool` joins the existing one,
    has `spawned` true, and already holds the sets.
    """

    def __init__(self, comm: MPI.Comm | None = None) -> None:
        self.inner = Assembly(comm)
        self.spawned = self.inner.spawned
        self._handles: dict[Roster, ProcessSet] = {}

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> ProcessSet:
        if (roster := self.inner.sets[name]) not in self._handles:
            self._handles = {old: kept for old, kept in self._handles.items() if not old.closed}
            self._handles[roster] = ProcessSet(self, roster)
        return self._handles[roster]

    def __iter__(self) -> Iterator[str]:
        return iter(self.inner.sets)

    def __len__(self) -> int:
        return len(self.inner.sets)

    @property
    def comm(self) -> MPI.Intracomm:
        """All the processes, sleeping or not. Spawning replaces it."""
        return self.inner.comm

    @property
    def rank(self) -> int:
        """This process's number, which never changes."""
        return self.inner.context.rank

    @property
    def size(self) -> int:
        """The number of processes, sleeping or not."""
        return self.inner.context.size

    def create(self, name: str, processes: int | Sequence[int] | None = None) -> ProcessSet:
        """A set of these processes, of so many as `grow` would find, or else of all. Collective."""
        return self[self.inner.operate("create", None, processes, name)[0].name]

    def share(self, jobs: Mapping[str, Scaling], steps: float = 100) -> dict[str, ProcessSet]:
        """Divide the processes among sets of these names, by their descriptions. Collective.

        The slowest set gets the next process, and processes that no set wants stay outside. Sets
        that exist keep their dictionaries and as many members as they can, and change only if
        that pays within so many `steps`. Processes of other sets are left alone.
        """
        described = list(jobs.items()) if isinstance(jobs, Mapping) else None
        self.inner.operate("share", None, {"jobs": described, "steps": steps}, None)
        return {name: self[name] for name in jobs}

    def sleep(self) -> ProcessSet | None:
        """Sleep until a new set takes this process in, and return that set.

        It returns None, and the pool is closed, once no process is awake.
        """
        woken = self.inner.rest(available=True)
        return None if woken is None else self[woken.name]

    def close(self) -> None:
        """Wait until no process is awake, then close all sets. A second call does nothing."""
        self.inner.rest(available=False)
