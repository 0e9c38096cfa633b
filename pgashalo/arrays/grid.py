"""Grids: a partition on a communicator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..checks import flags_per_axis, is_sequence, per_axis, whole_number
from ..datatypes import host_array, plain_dtype
from ..errors import Error
from ..geometry.box import Box, Index
from ..geometry.layout import FieldLayout, Storage
from ..geometry.partition import Partition, grid_shape
from ..memory.shared import allocate_array
from ..runtime.context import borrowed, communicator
from ..runtime.mpi import MPI
from ..runtime.resource import Inner, Resource
from .arguments import blocks_of
from .exchanges import Exchanges
from .field import Field
from .grid_pattern import Division

if TYPE_CHECKING:
    from ..placement import Machine

Flags = bool | Sequence[bool]
HaloWidths = int | Sequence[int | Sequence[int]]


def _completed(procs: Any, size: int, ndim: int) -> Any:
    """`procs`, with its zeros replaced so that it makes `size` ranks."""
    if procs is None:
        return None
    counts = [whole_number(n, "each entry of procs") for n in procs]
    if all(counts) or len(counts) != ndim:
        return counts
    if size % (fixed := math.prod(filter(None, counts))):
        raise Error(f"procs {tuple(counts)} fixes {fixed} ranks, which do not divide {size}")
    return MPI.Compute_dims(size, counts)


@dataclass
class GridInner(Inner):
    """A grid as this rank sees it."""

    division: Division


class Grid(Resource):
    """A global array of cells, divided among the ranks of `comm`. Collective.

    By default each rank gets one block, cut for the least surface, and each node a compact brick
    of them; `machine`, a `placement.Machine` or its spec, also keeps neighbours close in the
    network. `procs` instead sets the ranks along each axis, in the order of `MPI_Cart_create`;
    zeros are filled in as by `MPI_Dims_create`. `blocks` cuts each rank's part further.
    `partition` gives any other division. `periodic` is False unless given. A Cartesian `comm`
    supplies its own dimensions and periods as the defaults.
    """

    inner: GridInner

    def __init__(
        self,
        shape: int | Sequence[int],
        periodic: Flags | None = None,
        *,
        comm: MPI.Comm | None = None,
        procs: Sequence[int] | None = None,
        blocks: Sequence[int] | None = None,
        partition: Partition | None = None,
        machine: Machine | str | None = None,
    ) -> None:
        self._comm = communicator(comm)
        with borrowed(self._comm) as context:
            with context.together("Grid") as facts:
                facts["shape"] = self.shape = grid_shape(shape)
                ndim = len(self.shape)
                if (
                    self._comm.topology == MPI.CART
                    and (cart := MPI.Cartcomm(self._comm)).dim == ndim
                ):
                    periodic = [bool(p) for p in cart.periods] if periodic is None else periodic
                    procs = cart.dims if procs is None and partition is None else procs
                self.periodic = flags_per_axis(
                    False if periodic is None else periodic, ndim, "periodic"
                )
                self.partition = self._choose_partition(procs, blocks, partition)
                facts["periodic"], facts["procs"] = self.periodic, self.procs
                facts["the partition"] = self.partition
                ordered = procs is not None or partition is not None
                facts["the machine"], facts["whether procs is given"] = machine, ordered
                if ordered and machine is not None:
                    raise Error("machine cannot reorder ranks that procs or a partition has fixed")
            if not ordered and (machine is not None or len(context.node_ranks) < context.size):
                from .topology import arranged

                self.partition = arranged(context, self.partition, blocks, self.periodic, machine)
            super().__init__(context)
        # A rank without cells keeps one empty block, so that it has arrays like the others.
        boxes = {
            block: self.partition.box(block) for block in self.partition.blocks_of(context.rank)
        }
        nothing = list(boxes.items())[:1] or [(-1, Box((0,) * ndim, (0,) * ndim))]
        self._boxes = {block: box for block, box in boxes.items() if box.size} or dict(nothing)
        division = Division(self.partition, self.periodic, context.rank, self._boxes)
        self.inner = GridInner(**vars(self.inner), division=division)
        self._field_numbers = itertools.count()
        self._exchanges: Exchanges | None = None

    def _choose_partition(self, procs: Any, blocks: Any, partition: Any) -> Partition:
        size = self._comm.size
        if partition is None:
            if procs is not None and not is_sequence(procs):
                procs = (procs,)
            procs = _completed(procs, size, len(self.shape))
            regular = Partition.regular(self.shape, size if procs is None else procs, blocks=blocks)
            if regular.rank_count != size:
                raise Error(
                    f"procs {regular.procs} makes {regular.rank_count} ranks, "
                    f"but the communicator has {size}"
                )
            return regular
        if not isinstance(partition, Partition):
            raise Error(f"partition must be a Partition, not {partition!r}")
        if procs is not None or blocks is not None:
            raise Error("give either partition, or procs and blocks, but not both")
        if partition.shape != self.shape:
            raise Error(f"the partition has shape {partition.shape}, but the grid {self.shape}")
        if partition.rank_count > size:
            raise Error(
                f"the partition needs {partition.rank_count} ranks, but the communicator has {size}"
            )
        return partition

    @classmethod
    def from_cart(cls, comm: MPI.Cartcomm, local_shape: Sequence[int]) -> Grid:
        """The grid that a program already has, from its Cartesian communicator. Collective.

        `local_shape` is the number of cells that this rank owns along each axis, without ghosts.
        """
        with borrowed(comm) as context:
            with context.together("Grid.from_cart"):
                if comm is None or comm.topology != MPI.CART:
                    raise Error("from_cart needs a communicator made by Create_cart")
                dims, periods, coords = MPI.Cartcomm(comm).Get_topo()
                if not is_sequence(local_shape) or len(local_shape) != len(dims):
                    raise Error(f"local_shape must have {len(dims)} entries, not {local_shape!r}")
                mine = tuple(whole_number(n, "each entry of local_shape") for n in local_shape)
            starts = list(itertools.accumulate(dims, initial=0))
            lengths = [0] * starts[-1]
            for start, coord, length in zip(starts, coords, mine, strict=False):
                lengths[start + coord] = length
            lengths = context.maximum(lengths, "Grid.from_cart")
            with context.together("Grid.from_cart"):
                expected = tuple(lengths[s + c] for s, c in zip(starts, coords, strict=False))
                if mine != expected:
                    raise Error(
                        f"local_shape is {mine}, but the ranks in the same rows have {expected}; "
                        "describe such a division with Partition(shape, boxes, owners)"
                    )
                partition = Partition.from_cuts(
                    [
                        [0, *itertools.accumulate(lengths[a:b])]
                        for a, b in itertools.pairwise(starts)
                    ]
                )
            return cls(partition.shape, [bool(p) for p in periods], comm=comm, partition=partition)

    def __repr__(self) -> str:
        return f"<Grid {self.shape}, periodic {self.periodic}, {len(self.partition)} blocks>"

    @property
    def comm(self) -> MPI.Intracomm:
        """The communicator that was given or, once the program has freed that, a copy of it."""
        return self._context.comm if self._context.orphaned and not self.closed else self._comm

    @property
    def procs(self) -> Index | None:
        """The number of ranks along each axis, if the partition is Cartesian."""
        return self.partition.procs

    @property
    def coords(self) -> Index | None:
        """This rank's position in `procs`, if it has one."""
        return self.partition.coords(self._context.rank)

    def _my_box(self) -> Box:
        boxes = list(self._boxes.values())
        if (whole := Box.around(boxes)).size != sum(box.size for box in boxes):
            raise Error(
                f"this rank's {len(boxes)} blocks do not form one box: use a field's .blocks"
            )
        return whole

    @property
    def local_shape(self) -> Index:
        """The number of cells that this rank owns along each axis."""
        return self._my_box().shape

    @property
    def slices(self) -> tuple[slice, ...]:
        """This rank's cells, as an index into a global array of the grid's shape."""
        return self._my_box().slices

    def exchange(
        self,
        *arrays: Any,
        halo: HaloWidths | None = None,
        staggered: Flags = False,
        stencil: str = "box",
        boundary: Any = None,
        component_axis: int | Sequence[int] = 0,
    ) -> None:
        """Fill the ghosts of the caller's arrays, in place. Collective.

        The ghosts are what an array's shape adds to `local_shape`, half on each side unless `halo`
        says otherwise. Further axes hold components. The options are those of `field` and `Halo`.
        The plan is kept for the next call with such shapes and options, whatever the strides.
        """
        if self._exchanges is None:
            self._require_open()
            with self._context.together("the first Grid.exchange") as facts:
                facts["the grid"] = self.inner.number
            self._exchanges = Exchanges(self._context, self.inner.division)
            self._exchanges.inner.lifetime.end_with(self._lifetime)
        self._exchanges.exchange(arrays, (halo, staggered, component_axis, stencil, boundary))

    def coarsen(self, factor: int | Sequence[int] = 2) -> Grid:
        """The grid whose cells are `factor` of these wide, on all axes or on each. Collective.

        Coarse cell j lies on the rank that has fine cell j * factor, so restriction and
        prolongation need only a halo. Ranks may be left without cells. A last coarse cell may be
        only partly covered, but not on a periodic axis of more than one cell.
        """
        self._require_open()
        with self._context.together("Grid.coarsen") as facts:
            facts["grid"], partition = self.inner.number, self.partition.coarsened(factor)
            steps = per_axis(factor, len(self.shape), "factor")
            for axis, (n, step) in enumerate(zip(self.shape, steps, strict=True)):
                if self.periodic[axis] and n > 1 and n % step:
                    raise Error(
                        f"factor {step} does not divide the {n} cells of periodic axis {axis}"
                    )
        return Grid(partition.shape, self.periodic, comm=self.comm, partition=partition)

    def field(
        self,
        halo: HaloWidths = 0,
        *,
        dtype: DTypeLike = np.float64,
        components: int | Sequence[int] | None = None,
        component_axis: int | Sequence[int] = 0,
        staggered: Flags = False,
        name: str | None = None,
        align: int | None = None,
        padding: int | Sequence[int] = 0,
        order: str = "C",
    ) -> Field:
        """A new field of zeros, in memory that the node's ranks share. Collective.

        `halo` is a width, a width for each axis, or a `(low, high)` pair for each axis. Along a
        `staggered` axis a block of n cells has n + 1 points, and shares the last with the next
        block, which owns it. `name` appears in messages.

        `components` is the length of one more axis, or a shape such as `(3, 3)`. `component_axis`
        says how many of the grid's axes come before those (-1 for all), or gives each one's
        position. `order` is "C" or "F", as in NumPy. `align` pads the rows so that each one's
        first owned element lies on a multiple of so many bytes; `padding` adds unused elements
        to each array axis.
        """
        self._require_open()
        with self._context.together("Grid.field") as facts:
            layout = FieldLayout.parse(
                len(self.shape), plain_dtype(dtype), halo, staggered, components, component_axis
            )
            facts.update(layout.facts(), grid=self.inner.number)
            storage = Storage(layout, list(self._boxes.values()), align, padding, order)
        name, storing = self._name(name), {"align": align, "padding": padding, "order": order}
        what = f"field {name!r} of shape {layout.array_shape(self.shape, ghosts=False)}"
        memory = allocate_array(self._context, storage.nbytes, what)
        return Field(self, layout, storage.arrays(memory), name, storing)

    def wrap(
        self,
        array: Any,
        halo: HaloWidths = 0,
        *,
        components: int | Sequence[int] | None = None,
        component_axis: int | Sequence[int] = 0,
        staggered: Flags = False,
        name: str | None = None,
    ) -> Field:
        """A field on the caller's array, ghosts included, which is never copied. Collective.

        The array may have any strides. Axes beyond the grid's hold the components. A
        rank with several blocks passes a list of arrays.
        """
        self._require_open()
        ndim = len(self.shape)
        with self._context.together("Grid.wrap") as facts:
            arrays = [host_array(a, writable=True) for a in blocks_of(array, len(self._boxes))]
            first, axis = arrays[0], component_axis
            if components is None:
                layout = FieldLayout.of(first, ndim, halo, staggered, axis)
            else:
                layout = FieldLayout.parse(ndim, first.dtype, halo, staggered, components, axis)
            for view, box in zip(arrays, self._boxes.values(), strict=True):
                if view.dtype != layout.dtype:
                    raise Error(f"the arrays differ in dtype: {layout.dtype} and {view.dtype}")
                if view.shape != (shape := layout.array_shape(box.shape)):
                    hint = f" and component_axis={axis}" if layout.components else ""
                    raise Error(
                        f"the array has shape {view.shape}, but {box.shape} owned cells with "
                        f"halo {layout.halo}{hint} need shape {shape}"
                    )
            facts.update(layout.facts(), grid=self.inner.number)
        storing = {"order": "F" if np.isfortran(first) else "C"}
        return Field(self, layout, arrays, self._name(name), storing)

    def _name(self, name: str | None) -> str:
        number = next(self._field_numbers)
        return f"field{number}" if name is None else str(name)

    def _free(self) -> None:
        self._exchanges = None
