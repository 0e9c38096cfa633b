"""Compiles MPI's derived datatypes to strided boxes and index lists.

The elements of each basic type are kept apart, in the datatype's order. An array of structs thus
becomes a box for each member, where MPI's own order would need a list of every element. Two
datatypes of one signature still pair their elements as MPI would, since the n-th double of one
meets the n-th double of the other either way.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..datatypes import Array, Strided
from ..errors import Error
from ..runtime.mpi import MPI
from .typemap import NEST_COST, Nest, Offsets, joined, repeated

Dtype = np.dtype[Any]

PRIME, BASE = (1 << 127) - 1, 0x9E3779B97F4A7C15


class Signature(NamedTuple):
    """A sequence of basic types, as a polynomial hash, which repeats and joins at no cost."""

    length: int = 0
    digest: int = 0

    @classmethod
    @functools.cache
    def of(cls, dtype: Dtype) -> Signature:
        """One element of `dtype`."""
        name = repr(dtype.descr).encode()
        return cls(1, int.from_bytes(hashlib.blake2b(name, digest_size=15).digest()))

    def then(self, other: Signature) -> Signature:
        """This sequence, followed by `other`."""
        digest = self.digest * pow(BASE, other.length, PRIME) + other.digest
        return Signature(self.length + other.length, digest % PRIME)

    def times(self, count: int) -> Signature:
        """This sequence, `count` times over."""
        if count < 2:
            return self if count else Signature()
        doubled = self.then(self).times(count // 2)
        return doubled.then(self) if count % 2 else doubled


class Layout(NamedTuple):
    """Where the elements of a datatype lie, by basic type."""

    nests: dict[Dtype, Sequence[Nest]]
    signature: Signature

    @classmethod
    def join(cls, parts: Iterable[Layout]) -> Layout:
        """`parts`, one after the other."""
        lists: dict[Dtype, list[Sequence[Nest]]] = {}
        signature = Signature()
        for part in parts:
            signature = signature.then(part.signature)
            for dtype, nests in part.nests.items():
                lists.setdefault(dtype, []).append(nests)
        return cls({dtype: joined(nests) for dtype, nests in lists.items()}, signature)

    def at(self, places: Nest) -> Layout:
        """A copy of this layout at each of `places`."""
        count = places.row_count()
        nests = {dtype: repeated(nests, places) for dtype, nests in self.nests.items() if count}
        return Layout(nests, self.signature.times(count))

    def pieces(self, memory: Array, name: str) -> list[Strided]:
        """The elements within the bytes `memory`, which must hold them all."""
        base = Strided.of(memory).address
        pieces = []
        for dtype, nests in self.nests.items():
            for nest in nests:
                low, high = nest.bounds()
                if low < 0 or high + dtype.itemsize > len(memory):
                    raise Error(
                        f"the datatype of {name} reaches from byte {low} to byte "
                        f"{high + dtype.itemsize}, but its buffer has {len(memory)} bytes"
                    )
                loops = nest.loops if nest.table is None else ((len(nest.table), 0), *nest.loops)
                shape, strides = zip(*loops or [(1, dtype.itemsize)], strict=True)
                pieces.append(
                    Strided(base + nest.start, shape, strides, dtype, nest.table, base=memory)
                )
        return pieces


NOTHING = Layout({}, Signature())


def _element(dtype: Dtype, offset: int = 0) -> Layout:
    if dtype.fields:  # a pair type, such as MPI.DOUBLE_INT
        return Layout.join(_element(field[0], field[1]) for field in dtype.fields.values())
    if dtype.subdtype:
        member = _element(dtype.base, offset)
        return member.at(Nest.of(0, [(dtype.itemsize // dtype.base.itemsize, dtype.base.itemsize)]))
    return Layout({dtype: [Nest(offset)]}, Signature.of(dtype))


def _basic(datatype: MPI.Datatype) -> Layout:
    from mpi4py.util.dtlib import to_numpy_dtype

    if not datatype.size:
        return NOTHING
    try:
        dtype = to_numpy_dtype(datatype)
    except (ValueError, TypeError):
        dtype = None
    if dtype is not None and (dtype.fields or dtype.itemsize == datatype.size):
        return _element(dtype)
    if datatype.size != datatype.extent:
        raise Error(f"the MPI datatype {datatype.name} has no counterpart in NumPy")
    return _element(np.dtype(f"V{datatype.size}"))  # can be copied, though not reduced


def _blocks(child: Layout, extent: int, lengths: Any, places: Offsets) -> Layout:
    """Blocks of `lengths` copies of `child`, which begin at the bytes `places`."""
    lengths = np.broadcast_to(np.asarray(lengths, np.int64), places.shape)
    lengths, places = lengths[lengths > 0], places[lengths > 0]
    if not len(lengths):
        return NOTHING
    unit = int(np.gcd.reduce(lengths))
    units = lengths // unit
    if units.mean() > NEST_COST:
        blocks = zip(places.tolist(), lengths.tolist(), strict=True)
        return Layout.join(child.at(Nest.of(at, [(n, extent)])) for at, n in blocks)
    within = np.arange(units.sum()) - np.repeat(np.cumsum(units) - units, units)
    offsets = np.repeat(places, units) + within * unit * extent
    return child.at(Nest.listing(offsets, ((unit, extent),)))


def _array(
    child: Layout, extent: int, sizes: Any, order: int, axis_of: Callable[..., Layout]
) -> Layout:
    """Part of an array. `axis_of(layout, stride, axis)` repeats a layout along an axis."""
    axes = range(len(sizes))
    for axis in reversed(axes) if order == MPI.ORDER_C else axes:
        child = axis_of(child, extent, axis)
        extent *= sizes[axis]
    return child


def _darray(child: Layout, extent: int, given: dict[str, Any]) -> Layout:
    sizes, procs = given["gsizes"], given["psizes"]
    coords = np.unravel_index(given["rank"], procs)  # processes are in C order, whatever the array

    def along(layout: Layout, stride: int, axis: int) -> Layout:
        size, kind, block = sizes[axis], given["distribs"][axis], given["dargs"][axis]
        if kind == MPI.DISTRIBUTE_NONE:
            return layout.at(Nest.of(0, [(size, stride)]))
        if block == MPI.DISTRIBUTE_DFLT_DARG:
            block = 1 if kind == MPI.DISTRIBUTE_CYCLIC else -(-size // procs[axis])
        first, period = int(coords[axis]) * block, procs[axis] * block
        whole, rest = divmod(max(size - first, 0), period)
        if rest >= block:
            whole, rest = whole + 1, 0
        full = Nest.of(first * stride, [(whole, period * stride), (block, stride)])
        last = Nest.of((first + whole * period) * stride, [(rest, stride)])
        return Layout.join([layout.at(full), layout.at(last)])

    return _array(child, extent, sizes, given["order"], along)


def _struct(given: dict[str, Any]) -> Layout:
    """Neighbouring members of one type are compiled together, as an indexed type is."""
    types, lengths = given["datatypes"], given["blocklengths"]
    places = np.array(given["displacements"], np.int64)
    starts = [k for k in range(len(types)) if not k or types[k] != types[k - 1]]
    known: dict[int, Layout] = {}
    parts = []
    for start, end in zip(starts, [*starts[1:], len(types)], strict=False):
        member = types[start]
        if member.handle not in known:
            known[member.handle] = layout_of(member)
        parts.append(
            _blocks(known[member.handle], member.extent, lengths[start:end], places[start:end])
        )
    return Layout.join(parts)


def _combine(combiner: str, old: MPI.Datatype, given: dict[str, Any]) -> Layout:
    if combiner == "STRUCT":
        return _struct(given)
    child, extent = layout_of(old), old.extent
    unit = 1 if combiner.startswith("H") else extent  # of strides and displacements
    match combiner:
        case "DUP" | "RESIZED":  # only the extent differs, which MPI is asked for
            return child
        case "CONTIGUOUS":
            return child.at(Nest.of(0, [(given["count"], extent)]))
        case "VECTOR" | "HVECTOR":
            loops = [(given["count"], given["stride"] * unit), (given["blocklength"], extent)]
            return child.at(Nest.of(0, loops))
        case "INDEXED" | "HINDEXED" | "INDEXED_BLOCK" | "HINDEXED_BLOCK":
            lengths = given["blocklength" if combiner.endswith("BLOCK") else "blocklengths"]
            places = unit * np.array(given["displacements"], np.int64)
            return _blocks(child, extent, lengths, places)
        case "SUBARRAY":

            def along(layout: Layout, stride: int, axis: int) -> Layout:
                start, count = given["starts"][axis], given["subsizes"][axis]
                return layout.at(Nest.of(start * stride, [(count, stride)]))

            return _array(child, extent, given["sizes"], given["order"], along)
        case "DARRAY":
            return _darray(child, extent, given)
    raise Error(f"MPI datatypes of the kind {combiner} are not supported")


def layout_of(datatype: MPI.Datatype) -> Layout:
    """The elements of one `datatype` at offset 0. Nothing refers to the datatype afterwards."""
    if datatype.is_predefined:
        return _basic(datatype)
    old, combiner, given = datatype.decode()
    try:
        layout = _combine(combiner, old, given)
    finally:
        for part in given.get("datatypes", [old]):  # decoding made new handles
            if not part.is_predefined:
                part.Free()
    size = sum(
        dtype.itemsize * nest.row_count() for dtype, nests in layout.nests.items() for nest in nests
    )
    if size != datatype.size:
        raise Error(f"MPI describes a {combiner} datatype of {datatype.size} bytes as {size} bytes")
    return layout
