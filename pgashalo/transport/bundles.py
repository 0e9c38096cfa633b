"""How a flow's pieces lie in its buffer.

Pieces that adjoin at the receiver, as a face does with its edges and corners, are packed as one
box. The receiver then has one move for them all, or none if the box is contiguous and MPI can
deliver straight into it. Both ends work this out from the receiver's pieces, and so agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..datatypes import CompiledMove, Strided


class Bundle(NamedTuple):
    """A `box` at the receiver, and its image `packed` in a buffer that begins at address 0."""

    box: Strided
    packed: Strided
    corners: dict[int, tuple[int, ...]]  # of each piece in the box, by its number

    def image(self, address: int, flip: int) -> Strided:
        """The packed box, in the buffer at `address`."""
        packed = self.packed
        return Strided(address + packed.address, *packed[1:4], None, flip)

    def images(
        self, address: int, flip: int, pieces: Sequence[Strided]
    ) -> Iterator[tuple[int, Strided]]:
        """The same for each of its pieces."""
        start, _, strides, dtype = self.packed[:4]
        for k, corner in self.corners.items():
            offset = start + sum(map(int.__mul__, corner, strides))
            yield k, Strided(address + offset, pieces[k].shape, strides, dtype, None, flip)


def lies_packed(piece: Strided, packed: Strided) -> bool:
    """Whether `piece` already lies as it would in a buffer."""
    return piece.offsets is None and CompiledMove.between(piece, packed).runs == 1


Group = tuple[Strided, dict[int, tuple[int, ...]]]


def _joined(groups: list[Group], axis: int) -> list[Group]:
    """`groups`, with those that follow one another along `axis` made one."""
    result: list[Group] = []
    ends: dict[object, int] = {}
    for box, corners in sorted(groups, key=lambda group: group[0].address):
        # Only in a call's arrays does the sender know where the receiver's pieces lie.
        if box.slot and box.offsets is None and axis < len(box.shape) and box.strides[axis] > 0:
            kind = (box.slot, box.strides, box.shape[:axis], box.shape[axis + 1 :], box.dtype)
            at = ends.pop((kind, box.address), len(result))
            ends[kind, box.address + box.shape[axis] * box.strides[axis]] = at
            if at < len(result):
                first, earlier = result[at]
                length = first.shape[axis]
                for k, corner in corners.items():
                    earlier[k] = _with(corner, axis, corner[axis] + length)
                shape = _with(box.shape, axis, length + box.shape[axis])
                result[at] = first._replace(shape=shape), earlier
                continue
        result.append((box, corners))
    return result


def _with(index: tuple[int, ...], axis: int, value: int) -> tuple[int, ...]:
    return (*index[:axis], value, *index[axis + 1 :])


def bundled(pieces: Mapping[int, Strided], *, paired: bool, join: bool) -> list[Bundle]:
    """The receiver's `pieces`, by their numbers, in the order of the buffer.

    Unless the sender's are `paired` with them, the buffer is a stream of elements in C order.
    """
    groups = [(piece, {k: (0,) * len(piece.shape)}) for k, piece in pieces.items()]
    if paired and join and len(groups) > 1:
        for axis in reversed(range(max(len(piece.shape) for piece in pieces.values()))):
            groups = _joined(groups, axis)
        groups.sort(key=lambda group: min(group[1]))
    bundles, start = [], 0
    for box, corners in groups:
        # Packing in the receiver's memory order keeps the runs long for Fortran arrays.
        packed = box.packed(start, 0, box.memory_order() if paired else None)
        bundles.append(Bundle(box, packed, corners))
        start += box.nbytes
    return bundles
