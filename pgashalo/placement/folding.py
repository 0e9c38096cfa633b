"""Stencils on machines: a brick of tasks for each node, and the bricks folded onto a lattice.

To fold, each stencil axis is factored into digits, one for each machine axis, and follows a
snake or a closed loop through them. The digits that share a machine axis interleave on it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgashalo.geometry.partition import divisors

from ._checks import Ints
from ._kernels import Allocation
from .networks import Lattice
from .recognition import Stencil

BRICKS = 6  # the brick shapes for which folds are tried
FOLDS = 1500  # the factorings tried for each

Shape = tuple[int, ...]


class Digit(NamedTuple):
    """`length` positions `stride` apart on a machine axis, whose ring has `period` nodes."""

    stride: int
    length: int
    period: float


def _products(shape: Sequence[int], most: int) -> Iterator[Shape]:
    """The bricks that tile `shape` and have at most `most` tasks."""
    if not shape:
        yield ()
        return
    for side in _divisors(shape[0]):
        if side <= most:
            yield from ((side, *rest) for rest in _products(shape[1:], most // side))


@functools.cache
def _divisors(n: int) -> list[int]:
    return divisors(n)[::-1]


def bricks(
    shape: Sequence[int], periodic: Sequence[bool], bytes: Sequence[float], slots: int, nodes: int
) -> list[Shape]:
    """The bricks of up to `slots` tasks of which `nodes` suffice, least traffic first."""

    def traffic(brick: Shape) -> float:
        return sum(
            size * (n // side - (not wraps)) / n
            for n, side, wraps, size in zip(shape, brick, periodic, bytes, strict=True)
            if side < n
        )

    enough = (b for b in _products(shape, slots) if math.prod(b) * nodes >= math.prod(shape))
    return sorted(enough, key=lambda brick: (traffic(brick), brick))


def _factorings(n: int, room: Shape) -> Iterator[Shape]:
    """The ways to write n as a product with a factor within each `room`."""
    if len(room) == 1:
        yield from [(n,)] * (n <= room[0])
        return
    for factor in _divisors(n):
        if factor <= room[0] and n // factor <= math.prod(room[1:]):
            yield from ((factor, *rest) for rest in _factorings(n // factor, room[1:]))


def _tables(shape: Shape, room: Shape, splits: int) -> Iterator[tuple[Shape, ...]]:
    """A factoring of each stencil axis, such that all fit and `splits` digits are extra."""
    if not shape:
        yield from [()] * (splits == 0)
        return
    for row in _factorings(shape[0], room):
        left = tuple(space // factor for space, factor in zip(room, row, strict=True))
        extra = max(sum(factor > 1 for factor in row) - 1, 0)
        if extra <= splits and math.prod(left) >= math.prod(shape[1:]):
            yield from ((row, *rest) for rest in _tables(shape[1:], left, splits - extra))


def _snake(counts: Sequence[int]) -> Ints:
    """A path through a grid in single steps, along the first axis fastest."""
    step, columns = np.arange(math.prod(counts)), []
    for count in counts:
        step, digit = np.divmod(step, count)
        columns.append(np.where(step % 2, count - 1 - digit, digit))
    return np.stack(columns, axis=1)


def _loops(counts: Sequence[int]) -> Iterator[Ints]:
    """Paths that end beside their start."""
    if len(counts) == 1:  # out on the even positions and back on the odd: no step is over 2
        yield np.r_[0 : counts[0] : 2, np.arange(1, counts[0], 2)[::-1]][:, None]
        return
    rest = _snake(counts[1:])
    for turned, (length, rows) in enumerate([(counts[0], len(rest)), (len(rest), counts[0])]):
        if rows % 2 == 0:  # a comb: snake through all but the first column, and return by that
            spine = np.stack([np.zeros(rows, np.int64), np.arange(rows)[::-1]], axis=1)
            comb = np.vstack([_snake([length - 1, rows]) + np.array([1, 0]), spine])
            yield np.column_stack([comb[:, turned], rest[comb[:, 1 - turned]]])


@functools.lru_cache(maxsize=4096)
def _curve(digits: tuple[Digit, ...], periodic: bool) -> tuple[int, Ints]:
    """The shortest way through some digits: its hops, and its offsets along each digit's axis."""
    counts, options = [digit.length for digit in digits], []
    for path in [_snake(counts), *(_loops(counts) if periodic else ())]:
        offsets: Ints = path * np.array([digit.stride for digit in digits])
        steps = abs(np.diff(offsets, axis=0, append=offsets[:1] if periodic else offsets[-1:]))
        hops = np.minimum(steps, [digit.period for digit in digits] - steps).sum(axis=1)
        options.append((int(hops.sum()), hops.max(), offsets))
    total, _, offsets = min(options, key=lambda option: option[:2])
    return total, offsets


def _fold(
    shape: Shape, stencil: Stencil, sizes: Sequence[float], room: Shape, periods: Sequence[float]
) -> list[Ints] | None:
    """For each axis of a grid of bricks, the offset in the machine of each of its positions."""
    axes = range(len(shape))
    traffic = [size / n for size, n in zip(sizes, shape, strict=True)]
    orders = list(itertools.islice(itertools.permutations(axes), 6))
    tables = (_tables(shape, room, splits) for splits in range(len(shape) * len(room)))
    best: tuple[float, list[tuple[list[int], Ints]]] = (math.inf, [])
    for table in itertools.islice(itertools.chain.from_iterable(tables), FOLDS):
        layouts = set()
        # On each machine axis the short strides go to the digits that step most, or by axis.
        for order in [None, *orders]:
            digits: list[list[tuple[Digit, int]]] = [[] for _ in axes]
            for j, period in enumerate(periods):
                stride = 1
                for i in order or sorted(axes, key=lambda i: -table[i][j] * traffic[i]):
                    if table[i][j] > 1:
                        digits[i].append((Digit(stride, table[i][j], period), j))
                        stride *= table[i][j]
            layouts.add(
                tuple(tuple(sorted(d, key=lambda x: (x[0].stride, -x[0].length))) for d in digits)
            )
        for layout in sorted(layouts):
            cost, curves = 0.0, []
            for i, placed in enumerate(layout):
                ring = stencil.periodic[i] and shape[i] > 2
                hops, offsets = _curve(tuple(d for d, _ in placed) or (Digit(0, 1, 1),), ring)
                cost += traffic[i] * hops * (2 if stencil.periodic[i] and not ring else 1)
                curves.append(([j for _, j in placed] or [0], offsets))
            best = min(best, (cost, curves), key=lambda option: option[0])
        steps = (n - (not wraps) for n, wraps in zip(shape, stencil.periodic, strict=True))
        least = sum(t * k for t, k, n in zip(traffic, steps, shape, strict=True) if n > 1)
        if best[0] <= least * (1 + 1e-9):
            break
    eye = np.eye(len(room), dtype=np.int64)
    return [offsets @ eye[onto] for onto, offsets in best[1]] or None


def fold(stencil: Stencil, allocation: Allocation) -> Iterator[Ints]:
    """Mappings of whole bricks onto a lattice, if the allocation is a box and they fit it."""
    network = allocation.network
    used, places = zip(
        *(np.unique(x, return_inverse=True) for x in allocation.place.T), strict=True
    )
    room = tuple(map(len, used))
    if not isinstance(network, Lattice) or math.prod(room) != len(allocation.nodes):
        return
    node_at = np.empty(room, np.int64)
    node_at[places] = np.arange(node_at.size)
    periods = [
        n if wraps else math.inf for n, wraps in zip(network.dims, network.wraps, strict=True)
    ]
    for brick in node_bricks(stencil, allocation)[:BRICKS]:
        shape = tuple(n // side for n, side in zip(stencil.shape, brick, strict=True))
        sizes = [size / side for size, side in zip(stencil.bytes, brick, strict=True)]
        if offsets := _fold(shape, stencil, sizes, room, periods):
            where = (stencil.coords // brick).T
            coords = np.sum([table[x] for table, x in zip(offsets, where, strict=True)], axis=0)
            yield node_at[tuple(coords.T)]


def node_bricks(stencil: Stencil, allocation: Allocation) -> list[Shape]:
    """The bricks that fit every node, the best first."""
    slots, nodes = int(allocation.slots.min()), len(allocation.nodes)
    return bricks(stencil.shape, stencil.periodic, stencil.bytes, slots, nodes)
