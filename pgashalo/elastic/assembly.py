"""The inside of a `Pool`: its processes, their sets, and the meetings at which those change.

Every process knows every set. A change is a meeting of the whole pool, in which each process says
what it wants and all work out the same result. To sleep is to wait for the next meeting.
"""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ..checks import is_sequence, whole_number
from ..errors import Error, RankLeft
from ..runtime import spawned
from ..runtime.context import Context, borrowed, communicator
from ..runtime.mpi import MPI
from . import spawning
from .alarm import Alarm
from .communicators import free_retired, retire, retire_when_dropped, subset
from .operations import Attendance, NewSet, Outcome, outcome_of
from .relay import Relay

CHANGE = "a change of the process sets"


class Roster:
    """One set, as this process knows it. The dictionary's values are pickled."""

    def __init__(self, draft: NewSet, values: dict[str, bytes]) -> None:
        self.name, self.processes, self.values = draft.name, draft.processes, values
        self.comm: MPI.Intracomm | None = None
        self.unsent: set[str] = set()
        self.synced: set[str] = set()  # known to the members, but not yet to the others
        self.closed = False
        self._disown: Callable[[], object] | None = None  # if the communicator is its own

    def own(self, comm: MPI.Intracomm, *, spans_jobs: bool) -> None:
        """Take a communicator that was made for this set."""
        # One that joins spawned processes counts in MPI_Finalize, so all must free it alike.
        self.comm, self._disown = comm, (lambda: None) if spans_jobs else retire_when_dropped(comm)

    def sync(self, comm: MPI.Intracomm) -> None:
        """Let the members see what each has published. Collective over them, on their `comm`."""
        with borrowed(comm) as context:
            with context.together("ProcessSet.sync"):
                mine = {key: self.values[key] for key in self.unsent}
            news = sorted(zip(self.processes, context.comm.allgather(mine), strict=True))
        for _, values in reversed(news):
            self.values.update(values)
        self.unsent.clear()
        if context.rank == 0:
            self.synced.update(key for _, values in news for key in values)

    def close(self) -> None:
        """Give up the communicator."""
        if self.comm is not None and self._disown:
            self._disown()
            retire(self.comm)
        self.comm, self.closed = None, True


class Assembly:
    """The processes of `comm`, and any spawned later. Collective."""

    context: Context

    def __init__(self, comm: MPI.Comm | None) -> None:
        self.sets: dict[str, Roster] = {}
        self.relay, self._over = Relay(), False
        self.comm = given = communicator(comm)
        whole = given != MPI.COMM_SELF and given.Compare(MPI.COMM_WORLD) != MPI.UNEQUAL
        merged = spawned.attach() if whole else None
        self.spawned = self._has_grown = merged is not None
        free_retired()
        self._settle_on(given if merged is None else merged)
        if merged is None:
            self.limit = spawning.limit(self.context, whole)
            if given not in (MPI.COMM_WORLD, MPI.COMM_SELF):  # the program may free its own
                with self.context.together("Pool"):
                    self.comm = MPI.Intracomm(given.Dup())
                    retire_when_dropped(self.comm)
            return
        self.limit, known, outcome = self.context.comm.bcast(None)
        self.sets = {draft.name: Roster(draft, values) for draft, values in known}
        self._carry_out(outcome)

    def _settle_on(self, comm: MPI.Intracomm) -> None:
        with borrowed(comm) as context:
            with context.together("Pool"):
                pass
            self._alarm, tag = Alarm(context), context.take_tag()
            self.comm, self.context, self._lifetime = comm, context, context.begin(self)
        self._lifetime.at_end(partial(context.return_tag, tag), holds_mpi=False)
        self.relay.move_to(context.comm, tag)

    def rest(self, *, available: bool) -> Roster | None:
        """Sleep until a new set takes this process in, or else until no process is awake."""
        while entries := self._meet(None, available):
            with contextlib.suppress(Error):  # those that are awake raise it
                for made in self._settle(entries):
                    if made.comm is not None:
                        return made
        return None

    def operate(
        self, operation: str, subject: str | None, argument: Any, name: Any
    ) -> list[Roster]:
        """Do what all the waking processes ask for, and return the new sets."""
        if self._over:
            raise Error("this Pool is closed")
        try:
            if is_sequence(argument) and operation != "split":
                if len(argument) > self.context.size:
                    raise Error(f"{len(argument)} processes are more than the pool has")
                argument = [whole_number(process, "each process") for process in argument]
            request = pickle.loads(pickle.dumps((operation, subject, argument, name)))
        except Exception as error:
            request = (operation, subject, Error(f"on process {self.context.rank}: {error}"), None)
        return self._settle(self._meet(request, True))

    def _nap(self, nanoseconds: int) -> None:
        self.relay.pass_on()
        self._alarm.nap(nanoseconds)

    def _meet(self, request: Any, available: bool) -> list[Attendance]:
        """Every process's entry, once all have come. None at all, if the pool is at its end."""
        if self._over:
            return []
        asleep = request is None
        try:
            self._alarm.ring()
            (awake,) = self.context.maximum([not asleep], CHANGE, self._nap if asleep else None)
        except RankLeft:
            if not asleep:
                raise
            self._over = True  # those that were awake have ended without a word
            return []
        self.relay.settle()
        if not awake:
            self._over = True
            self._replace(list(self.sets), [])
            self.relay.move_to(MPI.COMM_NULL, 0)
            self._lifetime.end()
            return []
        sets = self.sets.items()
        published = [(name, key) for name, known in sets for key in sorted(known.unsent)]
        synced = [(name, key) for name, known in sets for key in sorted(known.synced)]
        mine = Attendance(request, available, published, synced)
        entries: list[Attendance] = self.context.comm.allgather(mine)
        self._spread(entries)
        return entries

    def _spread(self, entries: Sequence[Attendance]) -> None:
        """Bring all dictionaries up to date. What was published since a `sync` is the newer."""
        backwards = list(enumerate(entries))[::-1]
        authors = {item: k for k, entry in backwards for item in entry.synced}
        authors |= {item: k for k, entry in backwards for item in entry.published}
        for author in sorted(set(authors.values())):
            items = [item for item, rank in authors.items() if rank == author]
            mine = [self.sets[name].values.get(key) for name, key in items]
            values = self.context.comm.bcast(mine if author == self.context.rank else None, author)
            for (name, key), value in zip(items, values, strict=True):
                self.sets[name].values[key] = value
        for known in self.sets.values():
            known.unsent.clear()
            known.synced.clear()

    def _settle(self, entries: Sequence[Attendance]) -> list[Roster]:
        members = {name: known.processes for name, known in self.sets.items()}
        outcome = outcome_of(members, entries, self._require_room)
        self._enlarge(outcome)
        return self._carry_out(outcome)

    def _carry_out(self, outcome: Outcome) -> list[Roster]:
        with self.context.together(CHANGE):
            made = list(map(self._make, outcome.drafts))
        self._replace(outcome.closed, made)
        return made

    def _enlarge(self, outcome: Outcome) -> None:
        """Spawn the processes that `outcome` needs, and tell them of it. Collective."""
        needed = max((max(draft.processes) + 1 for draft in outcome.drafts), default=0)
        if needed <= self.context.size:
            return
        self._require_room(needed)
        merged = spawning.spawn(self.context, needed - self.context.size)
        self._lifetime.end()
        self._has_grown = True
        self._settle_on(merged)
        known = [(NewSet(s.name, s.processes), s.values) for s in self.sets.values()]
        self.context.comm.bcast((self.limit, known, outcome))

    def _require_room(self, processes: int) -> None:
        if processes > self.limit.processes:
            raise Error(f"{processes} processes are too many: {self.limit.reason}")

    def _make(self, draft: NewSet) -> Roster:
        """Collective over the set's members."""
        inherited = (self.sets[name].values for name in reversed(draft.heir_of))
        made = Roster(draft, {key: value for old in inherited for key, value in old.items()})
        if draft.processes == tuple(range(self.context.size)):
            made.comm = self.comm
        elif self.context.rank in draft.processes:
            made.own(subset(self.context.comm, draft.processes), spans_jobs=self._has_grown)
        return made

    def _replace(self, closed: Iterable[str], made: Iterable[Roster]) -> None:
        for name in closed:
            self.sets.pop(name).close()
        self.sets.update({new.name: new for new in made})
        free_retired()
