"""The transfers of a `Plan` as the caller gives them: views, or mpi4py's buffer specifications."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..checks import whole_number
from ..datatypes import Strided, contiguous_bytes, host_array, solid_views
from ..errors import Error
from ..runtime.context import Context
from ..runtime.mpi import MPI
from ..transport.link import Transfer
from .derived import Signature, layout_of
from .typemap import Nest


class Message(NamedTuple):
    """One entry of a plan's sends or receives."""

    rank: int
    tag: int
    name: str
    pieces: list[Strided]
    signature: Signature


def parse(context: Context, entries: Iterable[Any], what: str) -> list[Message]:
    """Check and compile `entries`, which are the "sends" or the "receives"."""
    if not isinstance(entries, Iterable):
        raise Error(f"{what} must be a list of (rank, buffer) pairs, not {entries!r}")
    messages = []
    for k, entry in enumerate(entries):
        name = f"{what}[{k}]"
        if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
            raise Error(f"{name} must be (rank, buffer) or (rank, buffer, tag)")
        rank = whole_number(entry[0], f"the rank of {name}", None)
        if rank == MPI.PROC_NULL:
            continue
        if not 0 <= rank < context.size:
            raise Error(
                f"{name} names rank {rank}, but the communicator has {context.size} ranks"
                + ", and a plan has no MPI.ANY_SOURCE" * (rank == MPI.ANY_SOURCE)
            )
        tag = whole_number(entry[2], f"the tag of {name}") if len(entry) == 3 else 0
        compiler = _specified if isinstance(entry[1], tuple | list) else _viewed
        messages.append(Message(rank, tag, name, *compiler(entry[1], name, what == "receives")))
    return messages


def _viewed(array: Any, name: str, writable: bool) -> tuple[list[Strided], Signature]:
    views = [view for view in solid_views(host_array(array, writable=writable)) if view.size]
    runs = (Signature.of(view.dtype).times(view.size) for view in views)
    return [Strided.of(view) for view in views], functools.reduce(Signature.then, runs, Signature())


def _terms(spec: Sequence[Any], name: str) -> tuple[Any, Any, Any]:
    """The count, displacement and datatype of a buffer specification, as mpi4py reads them."""
    match spec[1:]:
        case [MPI.Datatype() | str() as datatype]:
            return None, None, datatype
        case [[count, displacement], *rest] if len(rest) < 2:
            return count, displacement, rest[0] if rest else None
        case [count, *rest] if len(rest) < 2:
            return count, None, rest[0] if rest else None
        case [count, displacement, datatype]:
            return count, displacement, datatype
    raise Error(f"the buffer of {name} must be an array, or like [array, count, datatype]")


def _datatype(given: Any, array: Any, name: str) -> MPI.Datatype:
    if given is None or isinstance(given, str):
        code = host_array(array, writable=False).dtype.str[1:] if given is None else given
        try:
            return MPI.Datatype.fromcode(code)
        except ValueError:
            raise Error(f"{name} needs an MPI datatype, since none has the code {code!r}") from None
    if not isinstance(given, MPI.Datatype):
        raise Error(f"the datatype of {name} must be an MPI.Datatype, not {given!r}")
    if given == MPI.DATATYPE_NULL:
        raise Error(f"the datatype of {name} is null, or has been freed")
    return given


def _specified(spec: Sequence[Any], name: str, writable: bool) -> tuple[list[Strided], Signature]:
    count, displacement, datatype = _terms(spec, name)
    if spec[0] is MPI.BOTTOM:
        raise Error(f"{name} uses MPI.BOTTOM, which cannot be checked: list each array by itself")
    array = bytearray() if spec[0] is None else spec[0]
    memory = contiguous_bytes(array, writable=writable)
    datatype = _datatype(datatype, array, name)
    extent = datatype.extent
    start = extent * whole_number(displacement or 0, f"the displacement of {name}")
    if count is None:
        count, rest = divmod(len(memory) - start, extent) if extent > 0 else (0, len(memory))
        if rest or count < 0:
            raise Error(
                f"{name} needs a count: the {len(memory) - start} bytes of its buffer are no "
                f"multiple of the datatype's extent, {extent}"
            )
    count = whole_number(count, f"the count of {name}")
    # An absurd count is refused before an index is built for it. `pieces` checks exactly.
    if datatype.size and count > 1 and abs((count - 1) * extent) >= len(memory):
        raise Error(
            f"{name} has {count} items of extent {extent}, but its buffer has {len(memory)} bytes"
        )
    if datatype.size and count and datatype.true_extent > len(memory):
        raise Error(
            f"the datatype of {name} reaches over {datatype.true_extent} bytes, "
            f"but its buffer has {len(memory)} bytes"
        )
    layout = layout_of(datatype).at(Nest.of(start, [(count, extent)]))
    return layout.pieces(memory, name), layout.signature


def match(context: Context, sends: Sequence[Message], receives: Sequence[Message]) -> None:
    """Raise on every rank unless, tag by tag, what is sent is what is expected. Collective."""
    offers = context.sparse_exchange(_summaries(sends), "Plan")
    wanted = _summaries(receives)
    absent = (Signature(), "nothing")
    with context.together("Plan"):
        for rank in sorted(offers.keys() | wanted.keys()):
            theirs, mine = offers.get(rank, {}), wanted.get(rank, {})
            for tag in sorted(theirs.keys() | mine.keys()):
                (sent, sent_text), (expected, text) = theirs.get(tag, absent), mine.get(tag, absent)
                if sent != expected:
                    tagged = f" with tag {tag}" if any(theirs) or any(mine) else ""
                    raise Error(
                        f"rank {rank} sends {sent_text}{tagged} to rank {context.rank}, which "
                        f"expects {'them in another order' if text == sent_text else text}"
                    )


def _summaries(messages: Sequence[Message]) -> dict[int, dict[int, tuple[Signature, str]]]:
    """The signature of each stream, and its contents in words, by rank and tag."""
    streams: dict[tuple[int, int], list[Message]] = defaultdict(list)
    for message in messages:
        streams[message.rank, message.tag].append(message)
    summaries: dict[int, dict[int, tuple[Signature, str]]] = defaultdict(dict)
    for (rank, tag), stream in streams.items():
        counts: Counter[str] = Counter()
        for piece in (piece for message in stream for piece in message.pieces):
            counts[str(piece.dtype)] += piece.nbytes // piece.dtype.itemsize
        text = ", ".join(f"{count} × {dtype}" for dtype, count in sorted(counts.items()))
        signature = functools.reduce(Signature.then, (message.signature for message in stream))
        summaries[rank][tag] = (signature, text or "nothing")
    return summaries


def transfers(messages: Sequence[Message]) -> list[Transfer]:
    """The pieces by tag, then by dtype, then as listed: the order on which both ends agree."""
    pieces = [(message, piece) for message in messages for piece in message.pieces]
    pieces.sort(key=lambda item: (item[0].tag, Signature.of(item[1].dtype)))
    return [Transfer(message.rank, piece, message.name) for message, piece in pieces]
