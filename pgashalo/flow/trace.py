"""Traces in the JSON of Chrome's Trace Event Format, which Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..files import write_text

FORMAT_VERSION = 1
FIRST_TRANSFER_TRACK = 1000


class Event(NamedTuple):
    """A span of time in nanoseconds. Thread 0 is the caller's, and transfers have none."""

    name: str
    thread: int | None
    began: int
    ended: int
    block: int | None


def write(path: Path, ranks: Sequence[tuple[int, Sequence[Event]]]) -> None:
    """Write each rank's events, counting time from that rank's origin."""
    records = [r for rank, part in enumerate(ranks) for r in _records(rank, *part)]
    trace = {"otherData": {"pgashalo": FORMAT_VERSION}, "traceEvents": records}
    write_text(path, json.dumps(trace))


def _records(rank: int, origin: int, events: Sequence[Event]) -> Iterator[dict[str, Any]]:
    """A rank is a process. Spans on one track may not overlap, so each transfer gets its own."""
    tracks: dict[str, int] = {}
    free_from: dict[str, int] = {}
    for name, thread, began, ended, block in sorted(events, key=lambda event: event.began):
        track = name if thread is None else f"worker {thread}" if thread else "caller"
        while free_from.get(track, began) > began:
            track += "'"
        free_from[track] = ended
        number = FIRST_TRANSFER_TRACK + len(tracks) if thread is None else thread + 1
        yield {
            "ph": "X",
            "name": name,
            "cat": "transfer" if thread is None else "task",
            "pid": rank + 1,
            "tid": tracks.setdefault(track, number),
            "ts": (began - origin) / 1e3,
            "dur": (ended - began) / 1e3,
            "args": {} if block is None else {"block": block},
        }
    about = {"ph": "M", "pid": rank + 1}
    yield {**about, "name": "process_name", "args": {"name": f"rank {rank}"}}
    for track, number in tracks.items():
        yield {**about, "tid": number, "name": "thread_name", "args": {"name": track}}
