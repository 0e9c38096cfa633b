"""Who owns which box. Pure geometry: nothing here needs MPI."""

from __future__ import annotations

import bisect
import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np

from ..checks import is_sequence, per_axis, whole_number
from ..errors import Error
from .box import Box, Index

Intervals = Sequence[tuple[int, int]]

MAX_AXES = 6
MOST_RANKS = 2**24
MOST_BLOCKS_A_RANK = 2**20


def grid_shape(shape: Any) -> Index:
    """`shape` as a tuple, if it can be the shape of a grid."""
    sizes = tuple(shape) if is_sequence(shape) else (shape,)
    if not 1 <= len(sizes) <= MAX_AXES:
        raise Error(f"shape must have 1 to {MAX_AXES} axes, not {shape!r}")
    result = tuple(whole_number(n, f"each entry of shape {shape!r}", 1) for n in sizes)
    if max(result) >= 2**62:
        raise Error(f"shape {result} is too large for any memory")
    return result


def rank_total(ranks: Any, what: str) -> int:
    """`ranks` as an int, if a job can have so many."""
    if whole_number(ranks, what, 1) > MOST_RANKS:
        raise Error(f"{what} makes {ranks} ranks, but the limit is {MOST_RANKS}")
    return int(ranks)


def _check_blocks(blocks: int) -> None:
    if blocks > MOST_BLOCKS_A_RANK:
        raise Error(f"a rank would have {blocks} blocks, but the limit is {MOST_BLOCKS_A_RANK}")


def _counts(values: Any, ndim: int, what: str) -> Index:
    if not is_sequence(values) and ndim > 1:
        raise Error(f"{what} must have one entry for each of the {ndim} axes, not {values!r}")
    return tuple(whole_number(n, f"each entry of {what}", 1) for n in per_axis(values, ndim, what))


def _factors(factors: Any, ndim: int) -> Index:
    return _counts(per_axis(factors, ndim, "factor"), ndim, "factor")


class Partition:
    """Boxes of a grid, called blocks, each with the rank that owns it.

    `boxes` holds `(lo, hi)` pairs of cell indices. A rank may own several blocks, or none. Boxes
    may overlap or leave gaps, though a `Halo` needs them not to overlap.
    """

    procs: Index | None = None
    """The number of ranks along each axis, if they form a Cartesian grid."""

    def __init__(self, shape: Sequence[int], boxes: Sequence[Any], owners: Sequence[int]) -> None:
        self.shape = grid_shape(shape)
        if isinstance(owners, Sized) and isinstance(boxes, Sized) and len(owners) > len(boxes):
            raise Error(f"owners must hold one rank for each of the {len(boxes)} boxes")
        try:
            corners, ranks = np.asarray(boxes), np.asarray(owners)
        except ValueError:
            corners = ranks = np.empty(0)
        ndim = len(self.shape)
        if corners.dtype.kind not in "iu" or corners.shape[1:] != (2, ndim):
            raise Error(f"boxes must be (lo, hi) pairs, with {ndim} integers in each corner")
        if ranks.dtype.kind not in "iu" or ranks.shape != corners.shape[:1] or ranks.min() < 0:
            raise Error(f"owners must hold one rank for each of the {len(corners)} boxes")
        rank_total(int(ranks.max()) + 1, "owners")
        if len(ranks) > MOST_BLOCKS_A_RANK:
            _check_blocks(int(np.bincount(ranks.astype(np.int64)).max()))
        self._lo, self._hi = corners.astype(np.int64).transpose(1, 0, 2)
        self._owners = ranks.astype(np.int64)
        wrong = ((self._lo < 0) | (self._lo > self._hi) | (self._hi > self.shape)).any(axis=1)
        if wrong.any():
            box = self.box(int(wrong.argmax()))
            raise Error(f"the box from {box.lo} to {box.hi} does not lie in shape {self.shape}")

    @staticmethod
    def regular(
        shape: Sequence[int],
        procs: int | Sequence[int],
        *,
        blocks: Sequence[int] | None = None,
        ranks: Sequence[int] | None = None,
    ) -> Partition:
        """Even cuts, with the larger parts first.

        `procs` is the number of ranks along each axis, or their total, which is then laid out
        for the least surface. `blocks` cuts each rank's part further. `ranks` lists the owners
        in C order of their positions, if that is not 0, 1, 2 and so on.
        """
        shape = grid_shape(shape)
        if not is_sequence(procs):
            procs = least_surface(shape, rank_total(procs, "procs"))
        procs = _counts(procs, len(shape), "procs")
        split = (1,) * len(shape) if blocks is None else _counts(blocks, len(shape), "blocks")
        rank_total(math.prod(procs), "procs")
        _check_blocks(math.prod(split))
        cuts = [EvenCuts(*axis) for axis in zip(shape, procs, split, strict=True)]
        return Cartesian(cuts, procs, ranks)

    @staticmethod
    def from_cuts(
        cuts: Sequence[Sequence[int]], *, ranks: Sequence[int] | None = None
    ) -> Partition:
        """One block a rank, from each axis's cuts, which rise from 0 to the number of cells."""
        cuts = list(cuts)
        sizes = (len(axis) - 1 for axis in cuts if isinstance(axis, Sized))
        rank_total(math.prod(max(size, 1) for size in sizes), "cuts")
        axes = [tuple(whole_number(cut, "each cut") for cut in axis) for axis in cuts]
        for axis in axes:
            if len(axis) < 2 or axis[0] != 0 or list(axis) != sorted(axis):
                raise Error(f"the cuts of an axis must rise from 0 to its length, not {axis}")
        return Cartesian(axes, tuple(len(axis) - 1 for axis in axes), ranks)

    @staticmethod
    def block_cyclic(
        shape: Sequence[int], procs: Sequence[int], block: int | Sequence[int]
    ) -> Partition:
        """Blocks of `block` cells, dealt out in turn along each axis to `procs` ranks."""
        shape = grid_shape(shape)
        sizes = _counts(per_axis(block, len(shape), "block"), len(shape), "block")
        procs = _counts(procs, len(shape), "procs")
        rank_total(math.prod(procs), "procs")
        _check_blocks(
            math.prod(-(-n // (s * p)) for n, s, p in zip(shape, sizes, procs, strict=True))
        )
        return Cyclic(list(map(StepCuts, shape, sizes)), procs, None)

    @staticmethod
    def single(shape: Sequence[int], rank: int = 0) -> Partition:
        """The whole grid on one rank."""
        return Partition.regular(shape, 1, ranks=[whole_number(rank, "rank")])

    @staticmethod
    def replicated(shape: Sequence[int], ranks: int) -> Partition:
        """The whole grid on each of the first `ranks` ranks."""
        shape, ranks = grid_shape(shape), rank_total(ranks, "ranks")
        boxes: Any = np.broadcast_to([(0,) * len(shape), shape], (ranks, 2, len(shape)))
        owners: Any = np.arange(ranks)
        return Partition(shape, boxes, owners)

    def __len__(self) -> int:
        return len(self._owners)

    def __repr__(self) -> str:
        return f"<Partition of {self.shape} into {len(self)} blocks, {self._fingerprint()}>"

    def _fingerprint(self) -> str:
        return _digest(self._lo, self._hi, self._owners)

    @property
    def rank_count(self) -> int:
        """The size of the smallest communicator that holds every owner."""
        return int(self._owners.max()) + 1

    def box(self, block: int) -> Box:
        """The cells of a block."""
        return Box(tuple(self._lo[block].tolist()), tuple(self._hi[block].tolist()))

    def owner(self, block: int) -> int:
        """The rank that owns a block."""
        return int(self._owners[block])

    def blocks_of(self, rank: int) -> list[int]:
        """The blocks that `rank` owns, in rising order, empty ones included."""
        return [int(block) for block in np.flatnonzero(self._owners == rank)]

    def coords(self, rank: int) -> Index | None:
        """The position of `rank` in `procs`, if it has one."""
        return None

    def overlapping(self, box: Any, periodic: Sequence[bool] | None = None) -> list[int]:
        """The blocks that have a cell in `box`, which wraps round the periodic axes."""
        wraps = periodic or (False,) * len(self.shape)
        axes = zip(box[0], box[1], self.shape, wraps, strict=True)
        return self._touching([_wrapped(*axis) for axis in axes])

    def coarsened(self, factors: int | Sequence[int]) -> Partition:
        """The partition of cells that are `factors` wide. Each goes with the first cell in it."""
        steps = _factors(factors, len(self.shape))
        corners = np.stack([-(-self._lo // steps), -(-self._hi // steps)], 1)
        shape = [-(-n // step) for n, step in zip(self.shape, steps, strict=True)]
        return Partition(shape, list(corners), self._owners.tolist())

    def _touching(self, axes: Sequence[Intervals]) -> list[int]:
        found = np.ones(len(self), bool)
        for lo, hi, intervals in zip(self._lo.T, self._hi.T, axes, strict=True):
            along = np.zeros(len(self), bool)
            for a, b in intervals:
                along |= np.maximum(lo, a) < np.minimum(hi, b)
            found &= along
        return [int(block) for block in np.flatnonzero(found)]


def _digest(*arrays: Any) -> str:
    data = b"|".join(np.asarray(array, np.int64).tobytes() for array in arrays)
    return f"digest {hashlib.blake2b(data, digest_size=6).hexdigest()}"


def _wrapped(lo: int, hi: int, length: int, periodic: bool) -> Intervals:
    """The parts of an axis that the range from `lo` to `hi` covers."""
    if not periodic:
        parts = [(max(lo, 0), min(hi, length))]
    else:
        start = lo % length
        stop = start + min(hi - lo, length)
        parts = [(start, min(stop, length)), (0, stop - length)]
    return [(a, b) for a, b in parts if a < b]


class EvenCuts(Sequence[int]):
    """The cuts of an axis into `parts`, and of each part into `split`, computed on demand."""

    def __init__(self, length: int, parts: int, split: int) -> None:
        self._length, self._parts, self._split = length, parts, split

    def __len__(self) -> int:
        return self._parts * self._split + 1

    def __getitem__(self, index: Any) -> Any:
        def cut(length: int, parts: int, k: int) -> int:
            return k * (length // parts) + min(k, length % parts)

        part, k = divmod(range(len(self))[index], self._split)
        start, stop = (cut(self._length, self._parts, p) for p in (part, part + 1))
        return start + cut(stop - start, self._split, k)


class StepCuts(Sequence[int]):
    """The cuts of an axis after every `step` cells and at its end, computed on demand."""

    def __init__(self, length: int, step: int) -> None:
        self._length, self._planes = length, range(0, length + step, step)

    def __len__(self) -> int:
        return len(self._planes)

    def __getitem__(self, index: Any) -> Any:
        return min(self._planes[index], self._length)


class Cartesian(Partition):
    """A product of cuts. No query visits more blocks than it returns.

    `split` is the number of a rank's blocks along each axis.
    """

    procs: Index

    def __init__(
        self, cuts: Sequence[Sequence[int]], procs: Index, ranks: Sequence[int] | None
    ) -> None:
        self.shape = grid_shape([axis[-1] for axis in cuts])
        self.procs, self._cuts = procs, cuts
        self._counts = tuple(len(axis) - 1 for axis in cuts)
        self.split = tuple(n // p for n, p in zip(self._counts, procs, strict=True))
        if isinstance(ranks, Sized) and len(ranks) > math.prod(procs):
            ranks = ()  # refused below, without being listed
        self._ranks = None if ranks is None else np.array(ranks).ravel()
        if self._ranks is not None and not (
            self._ranks.dtype.kind in "iu"
            and len(np.unique(self._ranks)) == len(self._ranks) == math.prod(procs)
            and self._ranks.min() >= 0
        ):
            raise Error(f"ranks must list {math.prod(procs)} different ranks, for procs {procs}")

    def __len__(self) -> int:
        return math.prod(self._counts)

    def _fingerprint(self) -> str:
        uneven = [axis for axis in self._cuts if not isinstance(axis, EvenCuts)]
        details = [*uneven, *([] if self._ranks is None else [self._ranks])]
        return f"procs {self.procs} by {self.split}" + (f", {_digest(*details)}" if details else "")

    @property
    def rank_count(self) -> int:
        return math.prod(self.procs) if self._ranks is None else int(self._ranks.max()) + 1

    def box(self, block: int) -> Box:
        at = list(zip(self._cuts, _unravel(range(len(self))[block], self._counts), strict=True))
        return Box(tuple(cuts[k] for cuts, k in at), tuple(cuts[k + 1] for cuts, k in at))

    def owner(self, block: int) -> int:
        at = _unravel(range(len(self))[block], self._counts)
        position = _ravel([k // s for k, s in zip(at, self.split, strict=True)], self.procs)
        return position if self._ranks is None else int(self._ranks[position])

    def coords(self, rank: int) -> Index | None:
        if self._ranks is not None:
            found = np.flatnonzero(self._ranks == rank)
            return _unravel(int(found[0]), self.procs) if len(found) else None
        return _unravel(rank, self.procs) if 0 <= rank < math.prod(self.procs) else None

    def blocks_of(self, rank: int) -> list[int]:
        coords = self.coords(rank)
        if coords is None:
            return []
        return self._product(
            [range(c * s, c * s + s) for c, s in zip(coords, self.split, strict=True)]
        )

    def coarsened(self, factors: int | Sequence[int]) -> Partition:
        steps = _factors(factors, len(self.shape))
        cuts = [
            [-(-cut // step) for cut in axis] for axis, step in zip(self._cuts, steps, strict=True)
        ]
        return type(self)(cuts, self.procs, None if self._ranks is None else self._ranks.tolist())

    def _product(self, axes: Sequence[Sequence[int]]) -> list[int]:
        return [_ravel(at, self._counts) for at in itertools.product(*axes)]

    def _touching(self, axes: Sequence[Intervals]) -> list[int]:
        def along(cuts: Sequence[int], intervals: Intervals) -> Iterator[int]:
            for at, stop in intervals:
                while at < stop:
                    k = bisect.bisect_right(cuts, at) - 1
                    yield k
                    at = cuts[k + 1]

        return self._product(
            [sorted(set(along(*axis))) for axis in zip(self._cuts, axes, strict=True)]
        )


class Cyclic(Cartesian):
    """A product of cuts whose slabs go to the ranks of each axis in turn."""

    def _fingerprint(self) -> str:
        return f"cyclic over procs {self.procs}, blocks of {tuple(axis[1] for axis in self._cuts)}"

    def owner(self, block: int) -> int:
        at = _unravel(range(len(self))[block], self._counts)
        return _ravel([k % p for k, p in zip(at, self.procs, strict=True)], self.procs)

    def blocks_of(self, rank: int) -> list[int]:
        coords = self.coords(rank)
        if coords is None:
            return []
        return self._product(list(map(range, coords, self._counts, self.procs)))


def _ravel(at: Sequence[int], counts: Index) -> int:
    flat = 0
    for k, n in zip(at, counts, strict=True):
        flat = flat * n + k
    return flat


def _unravel(flat: int, counts: Index) -> Index:
    at = []
    for n in reversed(counts):
        flat, k = divmod(flat, n)
        at.append(k)
    return tuple(reversed(at))


def divisors(number: int) -> list[int]:
    """The divisors of `number`, rising."""
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})


def least_surface(shape: Index, ranks: int) -> Index:
    """The ranks along each axis that give all of them cells, and the least area to the cuts.

    Among equals, the last axis is cut least: it is contiguous, so its faces are slow to copy.
    """
    cells, factors = math.prod(shape), divisors(ranks)

    @functools.cache
    def best(axes: int, left: int) -> tuple[int, int, Index]:
        """For `left` ranks on the first `axes`: minus those with cells, the area, and procs."""
        if not axes:
            return -1, 0, ()
        n, options = shape[axes - 1], []
        for p in [left] if axes == 1 else (p for p in factors if left % p == 0):
            used, area, procs = best(axes - 1, left // p)
            options.append((used * min(p, n), area + (min(p, n) - 1) * (cells // n), (*procs, p)))
        return min(options, key=lambda option: option[:2])

    return best(len(shape), ranks)[2]
