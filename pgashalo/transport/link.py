"""What a plan asks of a transport: links, each holding all that goes to and from one rank."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._native import ffi, lib
from ..datatypes import Array, CompiledMove, Moves, Strided
from ..memory.shared import Bytes, address_of, private_bytes, round_up
from .bundles import Bundle, bundled, lies_packed

# Counters lie this far apart: two cache lines, which CPUs tend to fetch in pairs.
LINE = 128

# MPI counts are C ints, so longer transfers go in parts.
LARGEST_MESSAGE = 1 << 30

Place = tuple[int, int, int]  # a `ph_place`


class Transfer(NamedTuple):
    """Elements that go to `rank`, or come from it."""

    rank: int
    piece: Strided
    # These two name the data, in a time-out's message and for `wait_any`.
    label: str = ""
    direction: tuple[int, ...] = ()
    array: int | None = None  # which of the call's arrays `piece` is a view of, if any


class Step(NamedTuple):
    """Local work in C: `function(data, arrays)`, with the first elements of the call's arrays."""

    function: Any
    data: Any
    keep: object = None

    @classmethod
    def copying(cls, moves: Iterable[CompiledMove]) -> Step:
        """The step that does `moves`, in order."""
        compiled = Moves(moves, ordered=True)
        return cls(ffi.addressof(lib, "ph_copy_step"), compiled.c, compiled)


class Round(NamedTuple):
    """Transfers that are under way together. Between two ranks, sends fill receives in order."""

    sends: Sequence[Transfer]
    receives: Sequence[Transfer]
    reduces: bool = False  # what arrives may be combined with what is there
    ordered: bool = False  # receives may overlap, and are applied in the order of the list
    recycles: bool = False  # its buffers also serve the route's other rounds of this kind
    sized: bool = False  # each link has one buffer each way, of which `ph_link.sized` says more
    before: Sequence[Step] = ()
    after: Sequence[Step] = ()  # once all its transfers are over
    fills: Sequence[tuple[int, ...]] = ()  # directions that are complete only at its end


# The rounds of one exchange; each begins when the last has ended.
Route = Sequence[Round]


class Arrays(NamedTuple):
    """The arrays that a call may replace, and how to get the same routes on others."""

    own: Sequence[Array]
    routes_on: Callable[[Sequence[Array]], Sequence[Route]]


class Carrier(Protocol):
    """The MPI resources behind some links."""

    def free(self) -> None:
        """Give them back, also in mid-exchange. Collective."""


class Buffer(NamedTuple):
    """Where packed data lies. A double buffer has its second half `flip` bytes on."""

    address: int = 0
    flip: int = 0
    base: object = None

    @property
    def place(self) -> Place:
        """This as a `ph_place`."""
        return 0, self.address, self.flip


@dataclass
class Recycled:
    """What the flows of several rounds share, if they go the same way between the same ranks."""

    nbytes: int = 0  # of the largest
    private: Bytes | None = None


@dataclass
class Flow:
    """One direction of a link: the pieces of the plan's own arrays at this end and at the other.

    Methods that take `pieces` want those that stand for `mine`, in arrays of any strides.
    """

    mine: list[Strided]
    theirs: list[Strided]  # they have no base unless this process can reach them
    incoming: bool
    direct: frozenset[int] = frozenset()  # pieces that go from array to array
    buffer: Buffer = field(default_factory=Buffer)  # for the other pieces
    spare: Buffer = field(default_factory=Buffer)  # for the direct ones, if an array is private
    recycled: Recycled | None = None
    joins: bool = True  # pieces that adjoin may be treated as one
    cuts: list[int] = field(default_factory=list)  # where MPI's parts begin, and the last one ends

    def __post_init__(self) -> None:
        self.nbytes = sum(piece.nbytes for piece in self.mine)
        # Whether both ends divide the data alike. Otherwise it is just a stream of bytes.
        self.paired = len(self.mine) == len(self.theirs) and all(
            (a.shape, a.dtype.itemsize) == (b.shape, b.dtype.itemsize)
            for a, b in zip(self.mine, self.theirs, strict=True)
        )

    @property
    def staged_bytes(self) -> int:
        return self.nbytes - sum(self.mine[k].nbytes for k in self.direct)

    @property
    def room(self) -> int:
        """The size of a buffer for the staged pieces."""
        staged = self.staged_bytes
        return self.recycled.nbytes if self.recycled and staged else staged

    def move(self, mine: Strided, other: Strided) -> CompiledMove:
        """The move between a piece of this end and `other`, in the flow's direction."""
        return CompiledMove.between(*((mine, other) if self.incoming else (other, mine)))

    def direct_moves(self, pieces: Sequence[Strided]) -> list[CompiledMove]:
        return [self.move(pieces[k], self.theirs[k]) for k in sorted(self.direct)]

    def spare_moves(self, pieces: Sequence[Strided]) -> list[CompiledMove]:
        bundles = self._bundles(sorted(self.direct), join=False)
        return list(self._packing(pieces, bundles, self.spare).values())

    def staged_moves(self, pieces: Sequence[Strided]) -> dict[int, CompiledMove]:
        """The moves between the buffer and the pieces that pass through it, by their numbers."""
        return self._packing(pieces, self.staged, self.buffer)

    @functools.cached_property
    def staged(self) -> list[Bundle]:
        """What the buffer holds. The direct pieces must be known by now."""
        chosen = (k for k in range(len(self.mine)) if k not in self.direct)
        return self._bundles(chosen, join=self.joins)

    def _bundles(self, chosen: Iterable[int], *, join: bool) -> list[Bundle]:
        pieces = self.theirs if self.paired and not self.incoming else self.mine
        return bundled({k: pieces[k] for k in chosen}, paired=self.paired, join=join)

    def _whole(self, pieces: Sequence[Strided], bundle: Bundle) -> Strided | None:
        """All of a bundle at this end as one piece, if it is that."""
        if self.incoming and pieces is self.mine:
            return bundle.box
        return pieces[min(bundle.corners)] if len(bundle.corners) == 1 else None

    def _packing(
        self, pieces: Sequence[Strided], bundles: Iterable[Bundle], buffer: Buffer
    ) -> dict[int, CompiledMove]:
        moves, where = {}, (buffer.address, buffer.flip)
        for bundle in bundles:
            if whole := self._whole(pieces, bundle):
                moves[min(bundle.corners)] = self.move(whole, bundle.image(*where))
            else:
                for k, image in bundle.images(*where, pieces):
                    moves[k] = self.move(pieces[k], image)
        return dict(sorted(moves.items()))

    def cut(self, longest: int, worth: int) -> None:
        """Divide the data into parts for MPI, of at most `longest` bytes. Both ends do so alike.

        What the receiver can take in place gets parts of its own, if it has `worth` bytes.
        """
        ends = {0, self.nbytes}
        for box, packed, _ in self.staged if self.paired and self.joins else ():
            if box.nbytes >= worth and lies_packed(box, packed):
                ends |= {packed.address, packed.address + box.nbytes}
        self.cuts = [0]
        for start, stop in itertools.pairwise(sorted(ends) if self.nbytes else (0, 0)):
            count = max(1, -(-(stop - start) // longest))
            self.cuts += [start + (stop - start) * k // count for k in range(1, count + 1)]

    def parts(
        self, pieces: Sequence[Strided], *, in_place: bool
    ) -> tuple[list[tuple[Place, int]], dict[int, CompiledMove]]:
        """Where each part for MPI lies, with its length; and the moves of those in the buffer."""
        cuts, buffered = self.cuts or [0, self.nbytes], []
        places: dict[int, Place] = {}
        for bundle in self.staged:
            start, stop = bundle.packed.address, bundle.packed.address + bundle.box.nbytes
            whole = in_place and start in cuts and stop in cuts and self._whole(pieces, bundle)
            if whole and lies_packed(whole, bundle.packed):
                inside = (at for at in cuts if start <= at < stop)
                places.update((at, (whole.slot, whole.address + at - start, 0)) for at in inside)
            else:
                buffered.append(bundle)
        if buffered:
            self.use_private_buffer()
        address, flip, _ = self.buffer
        parts = [
            (places.get(a, (0, address + a, flip)), b - a) for a, b in itertools.pairwise(cuts)
        ]
        return parts, self._packing(pieces, buffered, self.buffer)

    def use_private_buffer(self) -> None:
        """Give the flow a buffer in this process, unless it has one."""
        if self.buffer.address:
            return
        store = self.recycled or Recycled(self.nbytes)
        if store.private is None:
            small = store.nbytes <= 1 << 16
            store.private = (
                np.empty(store.nbytes, np.uint8) if small else private_bytes(store.nbytes)
            )
        self.buffer = Buffer(address_of(store.private), base=store.private)


@dataclass(eq=False)
class Link:
    """All that one round of one route exchanges with one rank. `c` is its `ph_link`."""

    rank: int
    key: tuple[int, int]  # route and round
    round: Round
    send: Flow
    receive: Flow
    their_arrays: Sequence[int] = ()  # the addresses here of that rank's own, where known
    path: str = "local"
    uncommitted: list[tuple[int, int]] = field(default_factory=list)  # (address, bytes)
    slot: Hashable = None  # links of one slot use the same double buffer

    def __post_init__(self) -> None:
        self.c = ffi.new(
            "ph_link *",
            {"rank": self.rank, "sized": self.round.sized, "send_bytes": self.send.nbytes},
        )
        self._kept: list[Any] = []

    def new(self, declaration: str, initial: Any) -> Any:
        """C memory that lasts as long as this link."""
        self._kept.append(ffi.new(declaration, initial))
        return self._kept[-1]

    @property
    def uses_mpi(self) -> bool:
        return self.path in ("p2p", "rma")


def worth_a_part(near: bool) -> int:
    """The bytes whose unpacking takes as long as one more transfer by MPI does."""
    return 2 << 10 if near else 32 << 10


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
