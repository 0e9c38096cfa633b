"""What a plan asks of a transport: links, each holding all that goes to and from one rank."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from .._native import ffi
from ..datatypes import CompiledMove, Strided
from ..memory.shared import Bytes, address_of, private_bytes, round_up

# Counters lie this far apart: two cache lines, which CPUs tend to fetch in pairs.
LINE = 128


class Transfer(NamedTuple):
    """Elements that go to `rank`, or come from it."""

    rank: int
    piece: Strided
    # These two name the data in a time-out's message.
    label: str = ""
    direction: tuple[int, ...] = ()


class Round(NamedTuple):
    """Transfers that are under way together. Between two ranks, sends fill receives in order."""

    sends: Sequence[Transfer]
    receives: Sequence[Transfer]
    reduces: bool = False  # what arrives may be combined with what is there
    ordered: bool = False  # receives may overlap, and are applied in the order of the list
    recycles: bool = False  # its buffers also serve the route's other rounds of this kind


# The rounds of one exchange; each begins when the last has ended.
Route = Sequence[Round]


class Channel(Protocol):
    """A link whose packed data MPI carries."""

    def poll(self, epoch: int) -> bool:
        """Begin or continue exchange number `epoch`, and say whether it is over."""


class Carrier(Protocol):
    """The MPI resources behind some links."""

    def free(self) -> None:
        """Give them back, also in mid-exchange. Collective."""


class Buffer(NamedTuple):
    """Where packed data lies. A double buffer has its second half `flip` bytes on."""

    address: int = 0
    flip: int = 0
    base: object = None


@dataclass
class Recycled:
    """What the flows of several rounds share, if they go the same way between the same ranks."""

    nbytes: int = 0  # of the largest
    private: Bytes | None = None


@dataclass
class Flow:
    """One direction of a link: the pieces at this end, and those at the other."""

    mine: list[Strided]
    theirs: list[Strided]  # their address is 0 unless this process can reach them
    incoming: bool
    direct: frozenset[int] = frozenset()  # pieces that go from array to array
    in_place: bool = False  # the one piece is contiguous, and is its own buffer
    buffer: Buffer = field(default_factory=Buffer)
    turn: int = 0  # the address of the counter for the direct pieces
    recycled: Recycled | None = None

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.mine)

    @property
    def staged_bytes(self) -> int:
        return self.nbytes - sum(self.mine[k].nbytes for k in self.direct)

    @property
    def room(self) -> int:
        """The size of a buffer for the staged pieces."""
        staged = self.staged_bytes
        return self.recycled.nbytes if self.recycled and staged else staged

    @property
    def paired(self) -> bool:
        """Whether both ends divide the data alike. Otherwise it is just a stream of bytes."""
        return len(self.mine) == len(self.theirs) and all(
            (a.shape, a.dtype.itemsize) == (b.shape, b.dtype.itemsize)
            for a, b in zip(self.mine, self.theirs, strict=True)
        )

    def move(self, k: int, other: Strided) -> CompiledMove:
        """The move between piece `k` of this end and `other`, in the flow's direction."""
        mine = self.mine[k]
        return (
            CompiledMove.between(mine, other)
            if self.incoming
            else CompiledMove.between(other, mine)
        )

    def direct_moves(self) -> list[CompiledMove]:
        return [self.move(k, self.theirs[k]) for k in sorted(self.direct)]

    def staged_moves(self) -> dict[int, CompiledMove]:
        """The moves between the buffer and each piece that passes through it."""
        moves, paired, address = {}, self.paired, self.buffer.address
        for k, piece in enumerate(self.mine):
            if k not in self.direct and not self.in_place:
                # Packing in the receiver's memory order keeps the runs long for Fortran arrays.
                receiver = piece if self.incoming or not paired else self.theirs[k]
                order = receiver.memory_order() if paired else None
                moves[k] = self.move(k, piece.packed(address, self.buffer.flip, order))
                address += piece.nbytes
        return moves

    def private_buffer(self, *, in_place: bool) -> Bytes:
        """Give the flow a buffer in this process: its own piece if allowed and contiguous."""
        moves = list(self.staged_moves().values()) if in_place and len(self.mine) == 1 else []
        if moves and moves[0].runs == 1 and self.mine[0].offsets is None:
            self.in_place = True
            pointer = ffi.cast("char *", self.mine[0].address)
            return np.frombuffer(ffi.buffer(pointer, self.nbytes), np.uint8)
        store = self.recycled or Recycled(self.nbytes)
        if store.private is None:
            nbytes = store.nbytes
            store.private = (
                private_bytes(nbytes) if nbytes > 1 << 16 else np.empty(nbytes, np.uint8)
            )
        self.buffer = Buffer(address_of(store.private), base=store.private)
        return store.private[: self.nbytes]


@dataclass
class Link:
    """All that one round of one route exchanges with one rank."""

    rank: int
    key: tuple[int, int]  # route and round
    round: Round
    send: Flow
    receive: Flow
    path: str = "local"
    channel: Channel | None = None
    # In a shared window: the addresses of the two counters of starts, and of the other's bell.
    counters: tuple[int, int, int] | None = None
    uncommitted: list[tuple[int, int]] = field(default_factory=list)  # (address, bytes)
    slot: Hashable = None  # links of one slot use the same double buffer


def recycle(links: Sequence[Link]) -> None:
    """Let each neighbour's recycling rounds take turns with two double buffers.

    A rank that has finished one round with a neighbour has seen it begin that round, so the
    neighbour is done with the buffer of the round before.
    """
    series: dict[tuple[int, int], list[Link]] = {}
    for link in links:
        if link.round.recycles:
            series.setdefault((link.rank, link.key[0]), []).append(link)
    for name, rounds in series.items():
        outgoing = Recycled(max(link.send.nbytes for link in rounds))
        incoming = Recycled(max(link.receive.nbytes for link in rounds))
        for k, link in enumerate(rounds):
            link.send.recycled, link.receive.recycled, link.slot = outgoing, incoming, (name, k % 2)


class Arena:
    """Hands out the regions of a window that is yet to be made."""

    def __init__(self, start: int = 0) -> None:
        self.size = start
        self._slots: dict[Hashable, int] = {}

    def take(self, nbytes: int, slot: Hashable = None) -> int:
        """The offset of a new region, or of the one that `slot` already has."""
        offset = self.size
        if slot is not None and nbytes:
            if slot in self._slots:
                return self._slots[slot]
            self._slots[slot] = offset
        self.size += round_up(nbytes, LINE)
        return offset
