"""When things end: at `close`, with what they were made from, or once every rank has dropped them.

The garbage collector runs at other times on other ranks, so a finaliser only makes a note. The
notes are compared in the communicator's next collective call, which ends what all have dropped.
Until then each rank keeps every `Lifetime`, so all ranks take the same steps in the same order.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

Action = Callable[[], object]


class Lifetime:
    """The span of one object that all ranks made together. It never keeps that object alive."""

    def __init__(self, ledger: Ledger, serial: int, owner: object) -> None:
        self.serial = serial  # the same on every rank
        self.over = self.holds_mpi = False
        self.owner = weakref.ref(owner, lambda _: ledger.note_dropped(serial))
        self._ledger = ledger
        self._parents: list[Lifetime] = []
        self._actions: list[Callable[[], Action | None]] = []
        self.children: dict[int, Lifetime] = {}

    def end_with(self, parent: Lifetime) -> None:
        """End when `parent` does, and before it. The owner must keep the parent's owner alive."""
        if self.serial not in parent.children:
            parent.children[self.serial] = self
            self._parents.append(parent)

    def dependants(self) -> list[Any]:
        """The objects that end with this one, and that this rank has not dropped."""
        return [o for life in list(self.children.values()) if (o := life.owner()) is not None]

    def at_end(self, action: Action, *, holds_mpi: bool = True) -> None:
        """Call `action` at the end, on all ranks at once. The last one given is called first.

        It must not refer to the owner, which could then never be dropped. What `holds_mpi` is
        also ended when the program is.
        """
        self.holds_mpi |= holds_mpi
        self._actions.append(lambda: action)

    def at_end_if_alive(self, method: Action) -> None:
        """The same for a method that calls no MPI, and is not needed once its object has gone."""
        assert isinstance(method, MethodType)
        self._actions.append(weakref.WeakMethod(method))

    def end(self) -> None:
        """End this and its children, newest first. All ranks must be known to be here."""
        if self.over:
            return
        for _, child in sorted(self.children.items(), reverse=True):
            child.end()
        self.over = True
        self._ledger.strike(self.serial)
        while self._parents:
            del self._parents.pop().children[self.serial]
        while self._actions:
            if action := self._actions.pop()():
                action()


class Ledger:
    """The lifetimes of one communicator that have not ended."""

    def __init__(self) -> None:
        self._open: dict[int, Lifetime] = {}
        self._dropped: set[int] = set()
        self._last = 0
        self.has_news = False  # something was dropped since the ranks last compared notes

    def begin(self, owner: object, step: int) -> Lifetime:
        """The lifetime of `owner`, which was made in the collective `step`."""
        self._last = serial = max(self._last + 1, step)
        self._open[serial] = lifetime = Lifetime(self, serial, owner)
        return lifetime

    def note_dropped(self, serial: int) -> None:
        """Called by the garbage collector, in any thread and between any two statements."""
        if serial in self._open:
            self._dropped.add(serial)
            self.has_news = True

    def strike(self, serial: int) -> None:
        """Forget a lifetime that has ended."""
        del self._open[serial]
        self._dropped.discard(serial)

    @property
    def has_dropped(self) -> bool:
        """Whether this rank has dropped anything that has not ended."""
        return bool(self._dropped)

    @property
    def all_dropped(self) -> bool:
        """Whether this rank has dropped all that has not ended."""
        return len(self._dropped) >= len(self._open)

    def dropped(self) -> set[int]:
        """The serial numbers of what this rank has dropped, which are then no longer news."""
        self.has_news = False
        return self._dropped.copy()

    def owners(self) -> list[Any]:
        """The objects that are open and alive."""
        return [o for life in list(self._open.values()) if (o := life.owner()) is not None]

    def end(self, serials: Iterable[int]) -> None:
        """End these, newest first. Collective."""
        for serial in sorted(serials, reverse=True):
            if serial in self._open:
                self._open[serial].end()

    def end_all(self) -> None:
        """End everything. Collective."""
        self.end(list(self._open))

    def end_those_that_hold_mpi(self) -> None:
        """End what must not outlive MPI. Fields stay, for exit handlers to read. Collective."""
        self.end([serial for serial, life in self._open.items() if life.holds_mpi])
