"""What an operation on process sets comes to. Every process works it out alike, without MPI."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..checks import whole_number
from ..errors import Error
from .policy import choose_sizes

Processes = tuple[int, ...]


class NewSet(NamedTuple):
    """A set that is about to be made, and the sets whose dictionaries it starts from."""

    name: str
    processes: tuple[int, ...]
    heir_of: tuple[str, ...] = ()


class Attendance(NamedTuple):
    """What a process brings to a meeting."""

    request: Any  # None if it sleeps
    available: bool  # whether sets may take it in
    published: list[tuple[str, str]]  # sets and keys
    synced: list[tuple[str, str]]  # those that only the set's members have seen


class Outcome(NamedTuple):
    """The sets that an operation makes, and the names of those that it closes."""

    drafts: list[NewSet]
    closed: list[str]


def unused(entries: Sequence[Attendance], taken: Iterable[int], count: int) -> Processes:
    """`count` processes that are not `taken`; beyond the pool's size, they are to be spawned."""
    busy = set(taken)
    free = [k for k, entry in enumerate(entries) if entry.available and k not in busy][:count]
    return (*free, *range(len(entries), len(entries) + count - len(free)))


def _agreed(entries: Sequence[Attendance]) -> Any:
    requests = [(k, entry.request) for k, entry in enumerate(entries) if entry.request is not None]
    for _, (_, _, argument, _) in requests:
        if isinstance(argument, Error):
            raise argument
    first, request = requests[0]
    for k, other in requests:
        if other != request:
            raise Error(
                "processes disagree on the operation, its set, its argument or the new name: "
                f"process {first} has {request}, process {k} has {other}"
            )
    return request


def outcome_of(
    sets: Mapping[str, Processes],
    entries: Sequence[Attendance],
    require_room: Callable[[int], None],
) -> Outcome:
    """The result of the operation that the waking processes ask for."""
    operation, subject, argument, name = _agreed(entries)

    def more(count: Any) -> Processes:
        require_room(whole_number(count, "the number of processes"))
        return unused(entries, (k for members in sets.values() for k in members), int(count))

    if operation == "create":
        everyone = [k for k, entry in enumerate(entries) if entry.available]
        chosen = everyone if argument is None else argument
        members = _listed(chosen, entries) if isinstance(chosen, list) else more(chosen)
        return _checked(sets, entries, [NewSet(name, members)], [])
    if operation == "share":
        return _shared(sets, entries, **argument)
    if subject not in sets:
        raise Error("this ProcessSet is closed")
    if operation == "close":
        return Outcome([], [subject])
    members, heir_of = sets[subject], [subject]
    if operation == "split":
        return _checked(sets, entries, _parts(subject, members, argument), [])
    if operation == "union":
        if argument not in sets:
            raise Error("union needs an open ProcessSet of the same pool")
        members += sets[argument]
        heir_of.append(argument)
    elif operation == "add":
        members += _listed(argument, entries)
    elif operation == "grow":
        members += more(argument)
    elif operation == "sub":
        leaving = set(_listed(argument, entries))
        members = tuple(k for k in members if k not in leaving)
    else:
        members = members[
            : max(0, len(members) - whole_number(argument, "the number of processes"))
        ]
    draft = NewSet(subject if name is None else name, tuple(dict.fromkeys(members)), tuple(heir_of))
    return _checked(sets, entries, [draft], [subject] if name is None else [])


def _shared(
    sets: Mapping[str, Processes], entries: Sequence[Attendance], jobs: Any, steps: Any
) -> Outcome:
    if not jobs:
        raise Error("share needs a dict from the sets' names to their Scaling")
    if not isinstance(steps, int | float) or not steps >= 0:
        raise Error(f"steps must be a number of at least 0, not {steps!r}")
    jobs = dict(jobs)
    taken = {k for name, members in sets.items() if name not in jobs for k in members}
    free = {k: None for k, entry in enumerate(entries) if entry.available and k not in taken}
    present = {name: len(sets[name]) for name in jobs if name in sets}
    sizes = choose_sizes(jobs, len(free), present, steps)
    chosen: dict[str, list[int]] = {}
    for name in jobs:
        chosen[name] = [k for k in sets.get(name, ()) if k in free][: sizes[name]]
        for k in chosen[name]:
            del free[k]
    spare = iter(free)
    drafts = []
    for name, kept in chosen.items():
        members = (*kept, *itertools.islice(spare, sizes[name] - len(kept)))
        if members != sets.get(name):
            drafts.append(NewSet(name, members, (name,) if name in sets else ()))
    return _checked(sets, entries, drafts, [draft.name for draft in drafts if draft.heir_of])


def _listed(processes: Any, entries: Sequence[Attendance]) -> Processes:
    if not isinstance(processes, list):
        raise Error(f"expected a ProcessSet or a list of processes, not {processes!r}")
    if len(set(processes)) < len(processes) or max(processes, default=0) >= len(entries):
        raise Error(f"{processes} are not different processes of a pool of {len(entries)}")
    return tuple(processes)


def _parts(subject: str, members: Processes, sizes: Any) -> list[NewSet]:
    if not isinstance(sizes, list):
        raise Error("split needs a dict from the parts' names to their sizes")
    drafts, start = [], 0
    for name, size in sizes:
        stop = start + whole_number(size, f"the size of {name!r}", 1)
        drafts.append(NewSet(name, members[start:stop], (subject,)))
        start = stop
    if start != len(members):
        raise Error(f"the parts have {start} processes, but set {subject!r} has {len(members)}")
    return drafts


def _checked(
    sets: Mapping[str, Processes],
    entries: Sequence[Attendance],
    drafts: list[NewSet],
    closed: list[str],
) -> Outcome:
    for name, members, _ in drafts:
        if not isinstance(name, str) or not name:
            raise Error(f"a set's name must be some text, not {name!r}")
        if name in sets and name not in closed:
            raise Error(f"there is already a set named {name!r}")
        if not members:
            raise Error(f"set {name!r} would be empty")
        if gone := [k for k in members if k < len(entries) and not entries[k].available]:
            raise Error(f"set {name!r} cannot have process {gone[0]}, which has closed the pool")
    return Outcome(drafts, closed)
