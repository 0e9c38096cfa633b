"""The plan that moves fields from one partition of a grid to another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import seconds
from ..datatypes import Array, CompiledMove, Strided, op_code
from ..errors import Error
from ..geometry.box import Box
from ..geometry.holdings import Holding, Holdings, grown
from ..geometry.layout import FieldLayout
from ..geometry.partition import Partition
from ..plan.plan import Replayable
from ..runtime.collectives import total
from ..runtime.context import Context, borrowed, communicator
from ..runtime.mpi import MPI
from ..transport.choice import may_use_rounds, transport_name
from ..transport.link import Round, Step, Transfer
from .field import Field, transfers
from .field_lists import check_fields
from .mesh import MeshField
from .mesh_moves import mesh_round

WHAT = "Redistribution"

# Data that cannot be copied straight goes in rounds, which reuse their buffers.
ROUND_BYTES = 1 << 20
MOST_ROUNDS = 64
SMALLEST_PART = 16 << 10

Fields = Field | MeshField | Sequence[Field] | Sequence[MeshField] | None
Order = tuple[int, int, Box]  # a field's place in the list, a block of it, and some points


class Side(NamedTuple):
    """The sources or the targets, as every rank needs to know them."""

    partition: Partition
    periodic: tuple[bool, ...]
    layouts: list[FieldLayout]
    names: list[str]
    ranks: list[int]  # for each rank of their grid, its rank in the plan


class Redistribution(Replayable):
    """The move of fields to another partition of their grid, as a reusable plan. Collective.

    `sources` and `targets` are each a field, or a list of fields of one grid. The two grids may
    lie on different communicators: a rank that is not in one passes None for it, and `comm` holds
    the ranks of both. By default it is the larger of theirs.

    Where source blocks overlap they are taken to agree, and the nearest is copied. With `op`
    ("sum", "min", "max" or "prod") they are combined instead, and with "replace" the last wins.
    Points that no source holds are left alone. `ghosts` fills the targets' ghosts too, those
    beyond a wall from the sources' own.

    Fields of a mesh move to another mesh by their ids, all of which the sources must own.

    `bytes_moved` is what one exchange takes from one rank to another, summed over all ranks.
    """

    def __init__(
        self,
        sources: Fields,
        targets: Fields,
        *,
        comm: MPI.Comm | None = None,
        op: str | None = None,
        ghosts: bool = False,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        old, new = _listed(sources), _listed(targets)
        with borrowed(_spanning(comm, [*old, *new])) as context:
            with context.together(WHAT) as facts:
                facts["op"], facts["ghosts"] = op, bool(ghosts)
                facts["transport"] = transport = transport_name(transport)
                timeout, code = seconds(timeout), op_code("replace" if op is None else op, ())
            self._fields = [*old, *new]
            if context.maximum([any(isinstance(f, MeshField) for f in self._fields)], WHAT)[0]:
                route = [mesh_round(context, old, new, ghosts)]
                code = op_code("replace", ())  # an id has one owner, so there is nothing to combine
            else:
                most_rounds = MOST_ROUNDS if may_use_rounds(context, transport) else 1
                route = _grid_route(context, old, new, op, ghosts, most_rounds)
            # A grid on fewer ranks cannot close this plan, which needs all of them for that.
            parents = [field for field in self._fields if field.inner.context is context]
            super().__init__(
                context, [route], *parents, transport=transport, timeout=timeout, op=code
            )
        arriving = (t for round_ in route for t in round_.receives if t.rank != context.rank)
        self.bytes_moved: int = total(context.comm, sum(t.piece.nbytes for t in arriving))

    def exchange(self) -> None:
        """Move the data. Until that is over, leave the sources and the targets alone."""
        self._require_fields()
        super().exchange()

    def start(self) -> None:
        """Begin the move, without waiting for any other rank; `wait` ends it."""
        self._require_fields()
        super().start()

    def _require_fields(self) -> None:
        for field in self._fields:
            if field.closed:
                raise Error(f"field {field.name!r} of this {WHAT} is closed")

    def _free(self) -> None:
        super()._free()
        self._fields = []


Pieces = dict[int, list[tuple[Array, str]]]  # by rank: views, each with its label


def _grid_route(
    context: Context,
    old: Sequence[Field],
    new: Sequence[Field],
    op: str | None,
    ghosts: bool,
    most_rounds: int,
) -> list[Round]:
    """The rounds that move fields of grids. Collective."""
    with context.together(WHAT):
        mine = _side(context, old, "sources"), _side(context, new, "targets")
    source, target = _shared(context, mine)
    with context.together(WHAT):
        _check_side(context.rank, source, mine[0], "sources")
        _check_side(context.rank, target, mine[1], "targets")
        _check_pairs(source, target, old, new)
        op_code("replace" if op is None else op, {layout.dtype for layout in source.layouts})
        orders, incoming = _wanted(context, source, new, op, ghosts)
    outgoing = _ordered(context.sparse_exchange(orders, WHAT), old, target)
    reduces = op not in (None, "replace")
    first, *rest = _route(context, outgoing, incoming, reduces, most_rounds)
    return [first._replace(before=[_blanking(incoming, str(op))] if reduces else ()), *rest]


def _listed(fields: Any) -> list[Any]:
    return [] if fields is None else list(fields) if isinstance(fields, list | tuple) else [fields]


def _spanning(comm: MPI.Comm | None, fields: Sequence[Any]) -> MPI.Intracomm:
    comms = [
        f.inner.context.comm for f in fields if isinstance(f, Field | MeshField) and not f.closed
    ]
    if comm is None and comms:
        comm = max(comms, key=lambda other: other.size)
    return communicator(comm)


def _side(context: Context, fields: Sequence[Field], what: str) -> Side | None:
    check_fields(fields, WHAT, kind=Field)
    if not fields:
        return None
    grid = fields[0].grid
    theirs, ours = grid.inner.context.comm.Get_group(), context.comm.Get_group()
    ranks = theirs.Translate_ranks(None, ours)
    theirs.Free()
    ours.Free()
    if MPI.UNDEFINED in ranks:
        raise Error(f"the grid of the {what} has ranks outside comm, which must hold both grids'")
    layouts, names = [field.inner.layout for field in fields], [field.name for field in fields]
    return Side(grid.partition, grid.periodic, layouts, names, ranks)


def _shared(context: Context, mine: Sequence[Side | None]) -> Iterator[Side]:
    """Both sides, each from a rank that has it."""
    roots = context.maximum([context.rank if side else -1 for side in mine], WHAT)
    for what, side, root in zip(("sources", "targets"), mine, roots, strict=True):
        if root < 0:
            raise Error(f"no rank has given any {what}: comm must hold the ranks of both grids")
        yield context.comm.bcast(side, root)


def _check_side(rank: int, side: Side, mine: Side | None, what: str) -> None:
    if mine is None:
        if rank in side.ranks:
            raise Error(f"this rank is in the grid of the {what}, but gave none")
    elif (repr(mine.partition), *mine[1:]) != (repr(side.partition), *side[1:]):
        raise Error(
            f"ranks disagree on the {what}: this one has {mine.names} on {mine.partition}, "
            f"and another {side.names} on {side.partition}"
        )


def _check_pairs(source: Side, target: Side, old: Sequence[Field], new: Sequence[Field]) -> None:
    if len(source.names) != len(target.names):
        raise Error(f"there are {len(source.names)} sources for {len(target.names)} targets")
    if (shape := source.partition.shape) != target.partition.shape:
        raise Error(f"the sources' grid has shape {shape}, the targets' {target.partition.shape}")
    for k, (a, b) in enumerate(zip(source.layouts, target.layouts, strict=True)):
        for key in ("dtype", "components", "staggered"):
            if getattr(a, key) != getattr(b, key):
                raise Error(
                    f"source {source.names[k]!r} has {key} {getattr(a, key)}, "
                    f"but its target {target.names[k]!r} has {getattr(b, key)}"
                )
    for k, field in enumerate(new):
        if field in old or field in new[:k]:
            raise Error(f"field {field.name!r} is a target, so it cannot be listed again")


def _preference(context: Context, source: Side, op: str | None) -> Callable[[int], Any] | None:
    """The order in which overlapping blocks are asked for a point; None if all of them are."""
    if op is not None:
        return (lambda block: -block) if op == "replace" else None

    def distance(block: int) -> tuple[bool, int, int]:
        # Each rank begins with itself, which spreads the work among the copies.
        rank = source.ranks[source.partition.owner(block)]
        return rank not in context.node_ranks, (rank - context.rank) % context.size, block

    return distance


def _wanted(
    context: Context, source: Side, targets: Sequence[Field], op: str | None, ghosts: bool
) -> tuple[dict[int, list[Order]], Pieces]:
    """What this rank asks each other rank for, and the views that the answers fill."""
    orders: dict[int, list[Order]] = defaultdict(list)
    incoming: Pieces = defaultdict(list)
    known: dict[Any, list[Holding]] = {}
    nearest, none = _preference(context, source, op), ((0, 0),) * len(source.periodic)
    for k, field in enumerate(targets):
        beyond, widths = (source.layouts[k].halo, field.halo) if ghosts else (none, none)
        holdings = Holdings(source.partition, source.periodic, field.staggered, beyond)
        for block in field.blocks:
            key = (holdings, grown(block.box, field.staggered, widths))
            if key not in known:
                known[key] = list(holdings.patches(key[1], nearest))
            for patch in known[key]:
                rank = source.ranks[source.partition.owner(patch.block)]
                origin = zip(patch.points.lo, patch.wanted_at, block.box.lo, strict=True)
                spans = patch.points.within(a - b + c for a, b, c in origin)
                orders[rank].append((k, patch.block, patch.points))
                incoming[rank].append(
                    (block.data[field.inner.layout.index(spans)], field.inner.label)
                )
    return orders, incoming


def _ordered(orders: dict[int, list[Order]], sources: Sequence[Field], target: Side) -> Pieces:
    """The views that other ranks have asked for, with their axes in the targets' order."""
    blocks = [{block.index: block for block in field.blocks} for field in sources]
    outgoing: Pieces = defaultdict(list)
    for rank, wanted in orders.items():
        for k, index, points in wanted:
            field, block, theirs = sources[k], blocks[k][index], target.layouts[k]
            view = block.data[field.inner.layout.index(points.within(block.box.lo))]
            view = np.moveaxis(view, field.inner.layout.component_axes, theirs.component_axes)
            outgoing[rank].append((view, field.inner.label))
    return outgoing


def _nbytes(pieces: Sequence[tuple[Array, str]]) -> int:
    return sum(view.nbytes for view, _ in pieces)


def _route(
    context: Context, outgoing: Pieces, incoming: Pieces, reduces: bool, most_rounds: int
) -> list[Round]:
    """The transfers in rounds. Both ends of a link cut its data alike, into that many parts."""
    traffic = [
        sum(_nbytes(pieces) for rank, pieces in side.items() if rank != context.rank)
        for side in (outgoing, incoming)
    ]
    (most,) = context.maximum([max(traffic)], WHAT)
    count = max(1, min(-(-most // ROUND_BYTES), most_rounds))
    sends: list[list[Transfer]] = [[] for _ in range(count)]
    receives: list[list[Transfer]] = [[] for _ in range(count)]
    for rounds, side in (sends, outgoing), (receives, incoming):
        for rank, pieces in sorted(side.items()):
            share, done = max(-(-_nbytes(pieces) // count), SMALLEST_PART), 0
            for view, label in pieces:
                whole = rank == context.rank or view.nbytes <= share  # local copies need no buffer
                slabs = Box((0,) * view.ndim, view.shape).slabs(share // view.itemsize)
                for part in [...] if whole else (slab.slices for slab in slabs):
                    rounds[done // share] += transfers(rank, view[part], label)
                    done += view[part].nbytes
    return [
        Round(*lists, reduces=reduces, ordered=reduces, recycles=True)
        for lists in zip(sends, receives, strict=True)
    ]


def _blanking(incoming: Pieces, op: str) -> Step:
    """The step that prepares the targets for a reduction."""
    views = [view for pieces in incoming.values() for view, _ in pieces if view.size]
    blanks = [np.broadcast_to(np.array(_identity(op, v.dtype), v.dtype), v.shape) for v in views]
    pairs = zip(map(Strided.of, views), map(Strided.of, blanks), strict=True)
    return Step.copying(CompiledMove.between(*pair) for pair in pairs)


def _identity(op: str, dtype: np.dtype[Any]) -> Any:
    """The value that `op` leaves any other unchanged with."""
    if op == "prod":
        return 1
    if op == "sum":
        return -np.zeros((), dtype) if dtype.kind in "fc" else 0
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    return np.inf if op == "min" else -np.inf
