"""Taking a job's state from the old grid to the new one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..arrays.field import Field
from ..arrays.field_lists import check_fields
from ..arrays.grid import Grid
from ..arrays.redistribution import Fields, Redistribution
from ..errors import Error
from ..geometry.box import Index
from ..geometry.holdings import is_tiling
from ..geometry.partition import Cartesian, Cyclic, Partition
from ..runtime.context import together
from ..runtime.mpi import MPI


class Move:
    """A change in progress, as the `move` function of `Job.phases` sees it.

    `grid` is the new grid, or None on a rank that is leaving. `comm` holds the old ranks and the
    new, each under the number that it has in its grid. `bytes_moved` counts what `copy` has sent
    between ranks; add to it, on rank 0, what goes by other means.
    """

    def __init__(self, grid: Grid | None, comm: MPI.Intracomm, transport: str | None) -> None:
        self.grid, self.comm, self._transport = grid, comm, transport
        self.bytes_moved = 0

    def copy(self, sources: Fields, targets: Fields, *, ghosts: bool = True) -> None:
        """Run a `Redistribution` once. Collective over `comm`."""
        with Redistribution(
            sources, targets, comm=self.comm, ghosts=ghosts, transport=self._transport
        ) as plan:
            plan.exchange()
            self.bytes_moved += plan.bytes_moved


class Blueprint(NamedTuple):
    """What a rank that joins needs in order to make the grid and its fields."""

    shape: Index
    periodic: tuple[bool, ...]
    blocks: Index | None
    partition: Partition | None  # None leaves it to `Grid`
    fields: list[dict[str, Any]]
    single: bool  # the state is one field, and not a list

    @classmethod
    def of(
        cls, state: Any, grid: Grid, ranks: int, partition: Partition | None, *, own_move: bool
    ) -> Blueprint:
        """The successor of `grid` on so many `ranks`, with `partition` if one is given."""
        old, blocks = grid.partition, None
        if isinstance(old, Cartesian) and not isinstance(old, Cyclic):
            blocks = old.split
        elif partition is None and (len(old) > grid.inner.context.size or not is_tiling(old)):
            from .balance import dealt_out

            partition = dealt_out(old, grid.periodic, ranks)
        fields = [
            f.inner.arguments() | {"name": f.name} for f in ([] if own_move else fields_of(state))
        ]
        return cls(grid.shape, grid.periodic, blocks, partition, fields, isinstance(state, Field))

    def grid(self, comm: MPI.Intracomm, divide: Callable[[MPI.Intracomm], Grid] | None) -> Grid:
        """The new grid. Collective."""
        if self.partition is not None:
            return Grid(self.shape, self.periodic, comm=comm, partition=self.partition)
        if divide:
            return divide(comm)
        return Grid(self.shape, self.periodic, comm=comm, blocks=self.blocks)

    def move_fields(self, state: Any, move: Move) -> Any:
        """The usual move: new fields like the old, with the same values."""
        new = None
        with together(move.comm):
            if move.grid:
                new = [move.grid.field(**arguments) for arguments in self.fields]
        move.copy(state, new)
        return new[0] if new and self.single else new


def fields_of(state: Any) -> Sequence[Field]:
    """The fields of a state that is a field, or a list of them."""
    fields = state if isinstance(state, list | tuple) else [state]
    check_fields(fields, "without a move function, a job", kind=Field)
    if not fields:
        raise Error("a job's state needs at least one field")
    return fields


def grid_of(state: Any, *, own_move: bool) -> Grid:
    """The grid that a state lies on."""
    first = state[0] if isinstance(state, list | tuple) and state else state
    grid = getattr(first if own_move else fields_of(state)[0], "grid", None)
    if not isinstance(grid, Grid) or grid.closed:
        raise Error(f"a job's state must have an open Grid as its .grid, which {state!r} has not")
    return grid
