"""Which directions of an exchange in flight have all their data, for `wait_any`."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from .._native import ffi, lib
from ..transport.link import Link, Route

Source = tuple[int, ...] | int  # a direction, or the rank that sends what has none
Need = tuple[int, Link | None]  # the exchange has come to a round, and has that link's data in it


class Arrivals:
    """Reports each source of one route once in each exchange of `plan`, as soon as it can."""

    def __init__(self, plan: Any, number: int, route: Route, links: Sequence[Link]) -> None:
        self._plan, self._exchange = plan, 0
        remote = {(x.rank, x.key): x for x in links if x.path != "local"}
        needs: dict[Source, set[Need]] = defaultdict(set)
        for k, round_ in enumerate(route):
            for t in round_.receives:
                need = (k + 1, None) if round_.ordered else (k, remote.get((t.rank, (number, k))))
                needs[t.direction or t.rank].add(need)
            for direction in round_.fills:
                needs[direction].add((k + 1, None))
        self._groups: dict[frozenset[Need], list[Source]] = defaultdict(list)
        for source, needed in needs.items():
            self._groups[frozenset(needed)].append(source)
        self._awaited: list[frozenset[Need]] = []
        self._ready: deque[Source] = deque()

    @property
    def all_reported(self) -> bool:
        return not (self._awaited or self._ready)

    def next(self) -> Source | None:
        """A source that is complete and has not been reported, if there is one."""
        if self._exchange != self._plan.starts:
            self._exchange = self._plan.starts
            self._awaited, self._ready = list(self._groups), deque()
        if not self._ready:
            complete = [needs for needs in self._awaited if all(map(self._is_met, needs))]
            self._ready.extend(source for needs in complete for source in self._groups[needs])
            self._awaited = [needs for needs in self._awaited if needs not in complete]
        return self._ready.popleft() if self._ready else None

    def _is_met(self, need: Need) -> bool:
        round_, link = need
        return bool(lib.ph_has_arrived(self._plan, round_, link.c if link else ffi.NULL))
