"""What tasks declare, and the checks of those declarations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..arrays.field import Field
from ..arrays.grid import Grid
from ..arrays.mesh import MeshField
from ..checks import one_of
from ..datatypes import Array
from ..errors import Error
from ..geometry.box import ghost_widths
from ..plan.plan import Replayable
from ..runtime.context import Context
from ..runtime.resource import Resource
from .data import Buffers, Reduction

Datum = Field | MeshField | Buffers | Reduction | Array


@dataclass(frozen=True, eq=False)
class Read:
    """An entry of `reads=` that says more than the data alone would.

    `ghosts`, given like `halo=`, is how many of a field's ghosts the task reads, and `stencil`
    is "star" if it needs no edges or corners. With `old`, the task reads what was there when the
    step began, and so runs before the writers.
    """

    data: Datum
    _: KW_ONLY
    ghosts: Any = 0
    stencil: str = "box"
    old: bool = False


class Task:
    """A task of a graph, to be named in `after=`. `name` appears in messages and traces."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<Task {self.name!r}>"


class Declaration:
    """What a task reads, writes and does. The program gets only its `handle`."""

    def __init__(self, name: str, reads: list[Read], writes: list[Datum], after: list[Declaration]):
        self.name, self.handle = name, Task(name)
        self.reads, self.writes, self.after = reads, writes, after
        # Once each, in the order of the function's arguments.
        self.data = list({id(d): d for d in [*(r.data for r in reads), *writes]}.values())
        # What the task does: it calls a function, replays a plan, or shifts buffers.
        self.function: Callable[..., Any] | None = None
        self.reduction: Reduction | None = None
        self.plan: Replayable | None = None
        self.shifted: Buffers | None = None
        self.ends: tuple[int | None, int | None] = (None, None)  # a shift's target and source

    @property
    def grid(self) -> Grid | None:
        """The grid on whose blocks the function runs; None if it runs once on each rank."""
        grids = [datum.grid for datum in self.data if isinstance(datum, Field)]
        return grids[0] if grids and self.function else None

    def set_function(self, function: Any) -> None:
        """Make this a task that calls `function`, if that can take the task's data."""
        if not callable(function):
            raise Error(f"a task needs a function, not {function!r}")
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise Error(
                f"task {self.name!r} is a generator or a coroutine: a call would not run it"
            )
        self.function = function
        fields = [datum for datum in self.data if isinstance(datum, Field)]
        for field in fields:
            if field.grid is not fields[0].grid:
                raise Error(f"fields {fields[0].name!r} and {field.name!r} are not of one grid")
        try:
            inspect.signature(function).bind(*self.data)
        except ValueError:  # a built-in function need not have a signature
            pass
        except TypeError as error:
            raise Error(
                f"task {self.name!r} is given {len(self.data)} arguments, one for each thing that "
                f"it reads or writes, but its function cannot take them: {error}"
            ) from None


class TaskList:
    """The tasks of one graph, in the order of their declaration."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.tasks: list[Declaration] = []
        self._names: dict[str, int] = {}  # for each, the first suffix that may be free
        self._known: dict[int, Declaration] = {}  # by the id of its handle or reduction
        self._numbers: dict[int, int] = {}  # of the data, by id, which ranks can compare

    def new(
        self, facts: dict[str, Any], name: str, reads: Any, writes: Any, after: Any
    ) -> Declaration:
        """A checked task, for `add`. `facts` gets what all ranks must agree on."""
        for other in as_list(after, "after"):
            if id(other) not in self._known:
                raise Error(f"after takes tasks and reductions of this graph, not {other!r}")
        task = Declaration(
            self._unused(str(name)),
            [checked_read(entry) for entry in as_list(reads, "reads")],
            [checked_datum(entry, "writes") for entry in as_list(writes, "writes")],
            [self._known[id(other)] for other in as_list(after, "after")],
        )
        tags = {}
        for k, datum in enumerate(task.data):
            self._check_use(task, datum)
            number = self._numbers.get(id(datum), len(self._numbers) + k)
            tags[id(datum)] = (
                f"field {datum.inner.number}" if isinstance(datum, Field) else f"data {number}"
            )
        facts["the task"] = task.name
        facts["reads"] = [(tags[id(r.data)], r.ghosts, r.stencil, bool(r.old)) for r in task.reads]
        facts["writes"] = [tags[id(datum)] for datum in task.writes]
        facts["after"] = [other.name for other in task.after]
        return task

    def _unused(self, name: str) -> str:
        if name not in self._names:
            return name
        while (numbered := f"{name} {self._names[name]}") in self._names:
            self._names[name] += 1
        return numbered

    def add(self, task: Declaration) -> None:
        """Keep `task`, once all ranks have accepted it."""
        self.tasks.append(task)
        self._names[task.name] = 2
        self._known[id(task.reduction or task.handle)] = task
        for datum in task.data:
            self._numbers.setdefault(id(datum), len(self._numbers))

    def require_mine(self, resource: Resource, what: str) -> None:
        """Refuse what is closed, or lies on another communicator."""
        resource.inner.require_open()
        if resource.inner.context is not self._context:
            raise Error(f"{what} is on another communicator than the graph: give Graph that one")

    def _check_use(self, task: Declaration, datum: Datum) -> None:
        reads = [read for read in task.reads if read.data is datum]
        writes = sum(other is datum for other in task.writes)
        if isinstance(datum, Field):
            self.require_mine(datum, f"field {datum.name!r}")
        elif isinstance(datum, Buffers) and datum.inner.owner is not self:
            raise Error(f"buffers {datum.name!r} belong to another graph")
        elif isinstance(datum, Reduction):
            if writes or id(datum) not in self._known:
                raise Error("a reduction can only be read, and only by tasks of its own graph")
            if reads[0].old and datum.inner.value is None:
                raise Error("to be read with old=True, a reduction needs initial=")
        if len(reads) > 1 or writes > 1:
            raise Error(f"task {task.name!r} lists {describe(datum, self.tasks)} twice")


def as_list(items: Any, what: str) -> list[Any]:
    """The entries of an argument that takes one thing or several."""
    if isinstance(items, Mapping | set | frozenset):
        raise Error(f"{what} must be a list, not a {type(items).__name__}")
    return list(items) if isinstance(items, list | tuple) else [items]


def checked_datum(datum: Any, what: str) -> Datum:
    """`datum`, if tasks can declare it."""
    if not isinstance(datum, Field | MeshField | Buffers | Reduction | np.ndarray):
        raise Error(
            f"{what} takes fields, NumPy arrays, buffers and reductions, not {type(datum).__name__}"
        )
    if isinstance(datum, Field | MeshField) and datum.closed:
        raise Error(f"field {datum.name!r} is closed")
    return datum


def checked_read(entry: Any) -> Read:
    """An entry of `reads=` as a `Read`, whose `ghosts` are pairs of widths, or None if unneeded."""
    read = entry if isinstance(entry, Read) else Read(entry)
    field = checked_datum(read.data, "reads")
    one_of(read.stencil, ("box", "star"), "stencil")
    if not isinstance(read.old, bool | np.bool_):
        raise Error(f"old must be True or False, not {read.old!r}")
    if not isinstance(field, Field):
        if np.any(read.ghosts):
            raise Error("only a grid's fields have ghosts=; for a mesh, pass a Halo to transfer()")
        return replace(read, ghosts=None)
    widths = ghost_widths(read.ghosts, len(field.halo), "ghosts")
    if np.any(np.greater(widths, field.halo)):
        raise Error(f"ghosts {widths} reach beyond the halo {field.halo} of field {field.name!r}")
    # The interior of a staggered field ends in a plane that the next block owns.
    return replace(read, ghosts=widths if np.any(widths) or any(field.staggered) else None)


def describe(datum: Datum, tasks: Sequence[Declaration]) -> str:
    """`datum` as messages name it."""
    if isinstance(datum, Field | MeshField):
        return f"field {datum.name!r}"
    if isinstance(datum, Buffers):
        return f"buffers {datum.name!r}"
    if isinstance(datum, Reduction):
        return f"the result of {next(t.name for t in tasks if t.reduction is datum)!r}"
    return f"an array of shape {datum.shape}"


def refuse_aliases(tasks: Sequence[Declaration]) -> None:
    """Data is told apart by identity, so two names for memory that is written would race."""
    users = {id(datum): (datum, task) for task in reversed(tasks) for datum in task.data}
    written = {id(datum) for task in tasks for datum in task.writes}
    views = [(*_bounds(v), key, v) for key, (datum, _) in users.items() for v in _views(datum)]
    # In the order of their addresses, each view meets only those whose bounds overlap its own.
    reaching: list[tuple[int, int, Array]] = []
    for low, high, key, view in sorted(views, key=lambda entry: entry[0]):
        reaching = [entry for entry in reaching if entry[0] > low]
        for _, other, theirs in reaching:
            if other != key and written & {key, other} and np.shares_memory(view, theirs):
                pair = (
                    f"{describe(d, tasks)} of {t.name!r}" for d, t in (users[other], users[key])
                )
                raise Error(
                    f"{' and '.join(pair)} share memory: declare the same object in both places"
                )
        reaching.append((high, key, view))


def _bounds(view: Array) -> tuple[int, int]:
    """The address of the first byte of `view`, and that after its last."""
    reach = [(n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True)]
    low = view.ctypes.data + sum(step for step in reach if step < 0)
    return low, low + sum(map(abs, reach)) + view.itemsize


def _views(datum: Datum) -> list[Array]:
    if isinstance(datum, Field):
        return [block.data for block in datum.blocks]
    if isinstance(datum, MeshField):
        return [datum.data]
    if isinstance(datum, Buffers):
        return datum.inner.arrays
    return [] if isinstance(datum, Reduction) else [datum]
