"""The exact inverse of the 7-point Laplacian, for any box and any partition.

Sines and cosines diagonalise the second difference along a periodic axis, and the cosines of the
DCT-II do so along a closed one, whose ghosts copy the edge. Both transforms are real and keep the
shape, so they work in place. An axis is transformed where each rank holds whole lines along it,
and a `Redistribution` leads from one such partition to the next. The order is always z, y, x, so
the result is the same to the last bit on any ranks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fftpack  # scipy.fft has no transform from reals to as many reals

import pgashalo as ph
from ludwig_lb.fluid.d3q19 import Array

CACHED_SITES = 1 << 15  # a piece this large stays in the cache from one transform to the next
UNEVEN = 1.3  # a worse balance than this costs more than another change of partition
CACHE_LINE = 8  # doubles


@dataclass(frozen=True)
class Pass:
    """Some axes to transform, and a rank's values in pieces that are whole along them."""

    axes: tuple[int, ...]
    pieces: list[tuple[Array, tuple[slice, ...]]]  # each with its place in the lattice
    moves: tuple[ph.Redistribution, ph.Redistribution] | None  # to these pieces, and back


class InverseLaplacian:
    """Solves ∇²χ = f − mean(f) for the χ with no mean, in place in a field from `Block.shared`.

    The field has one component. Building it, `solve` and `close` are collective.
    """

    def __init__(self, field: ph.Field, transport: str | None = None) -> None:
        grid = field.grid
        self._shape, self._periodic = grid.shape, grid.periodic
        self._grids: list[ph.Grid] = []
        self._moves: list[ph.Redistribution] = []
        self._passes: list[Pass] = []

        left = [axis for axis in (2, 1, 0) if grid.shape[axis] > 1]
        while True:
            moves = None
            if not (axes := _uncut(field.grid, left)) and left:
                source, field = field, self._regrouped(field, left)
                there = ph.Redistribution(source, field, transport=transport)
                moves = there, ph.Redistribution(field, source, transport=transport)
                self._moves += moves
                axes = _uncut(field.grid, left)
            self._passes.append(Pass(axes, list(_pieces(field, axes)), moves))
            if not (left := left[len(axes) :]):
                break
        self._factors = [self._inverse_eigenvalues(place) for _, place in self._passes[-1].pieces]

    def _regrouped(self, like: ph.Field, axes: Sequence[int]) -> ph.Field:
        """A field on a partition that leaves the first of `axes` uncut, and if it can the next."""
        shape, comm = self._shape, like.grid.comm
        largest, procs = _evenest(shape, comm.size, axes[:2])
        if largest > UNEVEN * math.prod(shape) / comm.size:
            procs = _evenest(shape, comm.size, axes[:1])[1]
        self._grids.append(ph.Grid(shape, comm=comm, partition=ph.Partition.regular(shape, procs)))
        # Lines that are a power of two apart would all fall into one set of the cache.
        rows, length = (-(-n // p) for n, p in zip(shape[1:], procs[1:], strict=True))
        padding = (0, 0, int(rows % CACHE_LINE == 0), CACHE_LINE * (length % (2 * CACHE_LINE) == 0))
        return self._grids[-1].field(components=1, component_axis=1, padding=padding, name="modes")

    def _inverse_eigenvalues(self, place: Sequence[slice]) -> Array:
        """What takes f's modes to χ's, with the scale that the inverse DCT leaves out."""
        terms, scale = [], 1.0
        for n, periodic, span in zip(self._shape, self._periodic, place, strict=True):
            mode = np.arange(span.start, span.stop)
            half_wave = np.pi * ((mode + 1) // 2 / n if periodic else mode / (2 * n))
            terms.append(-4.0 * np.sin(half_wave) ** 2)
            scale *= 1.0 if periodic or n == 1 else 0.5 / n
        x, y, z = np.ix_(*terms)
        eigenvalues = x + y + z
        eigenvalues[eigenvalues == 0.0] = np.inf  # the mean
        return np.asarray(scale / eigenvalues)

    def solve(self) -> None:
        """Replace f by χ at the owned sites."""
        last = self._passes[-1]
        for step in self._passes:
            if step.moves:
                step.moves[0].exchange()
            for number, (values, _) in enumerate(step.pieces):
                self._transform(values, step.axes, fftpack.rfft, fftpack.dct)
                if step is last:
                    values *= self._factors[number]
                    self._transform(values, step.axes[::-1], fftpack.irfft, fftpack.idct)
        for step in reversed(self._passes):
            for values, _ in () if step is last else reversed(step.pieces):
                self._transform(values, step.axes[::-1], fftpack.irfft, fftpack.idct)
            if step.moves:
                step.moves[1].exchange()

    def _transform(self, values: Array, axes: Sequence[int], periodic: Any, closed: Any) -> None:
        for axis in axes:
            transform = periodic if self._periodic[axis] else closed
            result = transform(values, axis=axis, overwrite_x=True)
            if not np.may_share_memory(result, values):
                values[...] = result

    def close(self) -> None:
        for made in (*self._moves, *self._grids):
            made.close()


def _uncut(grid: ph.Grid, axes: Sequence[int]) -> tuple[int, ...]:
    """The first of `axes`, two at most, along which every rank has whole lines. Collective."""
    local = grid.local_shape
    cut = [0 not in local and local[axis] < grid.shape[axis] for axis in axes[:2]]
    count = grid.comm.allreduce([*cut, True].index(True), min)
    return tuple(axes[:count])


def _evenest(shape: Sequence[int], ranks: int, whole: Sequence[int]) -> tuple[int, list[int]]:
    """The sites of the largest block, and the ranks on each axis, if the axes `whole` are uncut."""
    outer, inner = ([axis for axis in range(3) if axis not in whole] + [-1])[:2]
    choices = []
    for count in range(min(ranks, shape[outer]), 0, -1):  # long rows win a tie
        procs = [1, 1, 1]
        procs[outer] = count
        if inner >= 0:
            procs[inner] = min(ranks // count, shape[inner])
        choices.append((math.prod(-(-n // p) for n, p in zip(shape, procs, strict=True)), procs))
    return min(choices, key=lambda choice: choice[0])


def _pieces(field: ph.Field, axes: Sequence[int]) -> Iterator[tuple[Array, tuple[slice, ...]]]:
    """A rank's values, cut along the outermost axis that is not among `axes`."""
    values, place = field.interior[:, 0], field.grid.slices
    across = min(set(range(3)) - set(axes))
    if values.size:
        count, first = values.shape[across], place[across].start
        thickness = max(1, CACHED_SITES * count // values.size)
        for low in range(0, count, thickness):
            high = min(low + thickness, count)
            piece = values[(slice(None),) * across + (slice(low, high),)]
            yield piece, (*place[:across], slice(first + low, first + high), *place[across + 1 :])
