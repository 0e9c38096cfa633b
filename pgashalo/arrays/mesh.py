"""Unstructured exchanges: ghosts found by their global ids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..checks import is_sequence, whole_number
from ..datatypes import Array, Strided, host_array, plain_dtype, solid_views
from ..errors import Error
from ..memory.shared import allocate_array
from ..plan.plan import move_once
from ..runtime.context import borrowed, communicator
from ..runtime.mpi import MPI
from ..runtime.resource import Inner, Resource
from ..transport.link import Round, Transfer
from .arraylike import ActsAsArray, ArraysInner, Held
from .directory import Ids, checked_ids, matched_rows
from .field import refuse_rebinding, scattered, transfers


def row_transfers(rows_by_rank: Mapping[int, Ids], array: Array, label: str) -> list[Transfer]:
    """The transfers of some rows of `array` to or from each of some ranks."""
    return [
        Transfer(rank, Strided.of(part, rows), label)
        for rank, rows in rows_by_rank.items()
        for part in solid_views(array)
        if part.size and len(rows)
    ]


@dataclass
class MeshInner(Inner):
    """For each neighbour, the rows that it holds copies of, and the rows that are its own."""

    owned_rows: dict[int, Ids]
    ghost_rows: dict[int, Ids]


class Mesh(Resource):
    """Entities with global ids, such as a mesh's vertices, divided among ranks. Collective.

    `owned` lists the ids that this rank owns, and `ghosts` those of which it holds copies. A
    field has a row for each, the owned first, in the order given.
    """

    inner: MeshInner

    def __init__(
        self, owned: ArrayLike, ghosts: ArrayLike, *, comm: MPI.Comm | None = None
    ) -> None:
        self._comm = communicator(comm)
        with borrowed(self._comm) as context:
            with context.together("Mesh"):
                self.owned, self.ghosts = checked_ids(owned, "owned"), checked_ids(ghosts, "ghosts")
            sent, wanted = matched_rows(context, self.owned, self.ghosts, "Mesh")
            super().__init__(context)
        self.owned.flags.writeable = self.ghosts.flags.writeable = False
        received = {rank: at + len(self.owned) for rank, at in wanted.items()}
        self.inner = MeshInner(**vars(self.inner), owned_rows=sent, ghost_rows=received)
        self._field_numbers = itertools.count()

    @property
    def comm(self) -> MPI.Intracomm:
        """The communicator that was given or, once the program has freed that, a copy of it."""
        return self._context.comm if self._context.orphaned and not self.closed else self._comm

    def __len__(self) -> int:
        return len(self.owned) + len(self.ghosts)

    def field(
        self,
        *,
        dtype: DTypeLike = np.float64,
        components: int | Sequence[int] | None = None,
        name: str | None = None,
    ) -> MeshField:
        """A new field of zeros, whose rows have the length or shape `components`. Collective."""
        self._require_open()
        with self._context.together("Mesh.field") as facts:
            facts["dtype"] = element = plain_dtype(dtype)
            listed = () if components is None else components
            lengths: Any = listed if is_sequence(listed) else [listed]
            row = tuple(whole_number(n, "components", 1) for n in lengths)
            facts.update(components=row, mesh=self.inner.number)
        shape = (len(self), *row)
        memory = allocate_array(self._context, math.prod(shape) * element.itemsize, "a mesh field")
        return MeshField(self, memory.view(element).reshape(shape), self._name(name))

    def wrap(self, array: Any, *, name: str | None = None) -> MeshField:
        """A field on the caller's array, with a row for each id and any strides. Collective."""
        self._require_open()
        with self._context.together("Mesh.wrap") as facts:
            view = host_array(array, writable=True)
            if view.shape[:1] != (len(self),):
                raise Error(
                    f"the array has shape {view.shape}, but needs a row for each of "
                    f"{len(self.owned)} owned ids and {len(self.ghosts)} ghosts"
                )
            facts.update(dtype=view.dtype, components=view.shape[1:], mesh=self.inner.number)
        return MeshField(self, view, self._name(name))

    def _name(self, name: str | None) -> str:
        number = next(self._field_numbers)
        return f"field{number}" if name is None else str(name)


class MeshField(ActsAsArray):
    """An array with a row for each of a mesh's ids. `Mesh.field` and `Mesh.wrap` make one."""

    def __init__(self, mesh: Mesh, data: Array, name: str) -> None:
        super().__init__(mesh.inner.context, mesh)
        self.mesh, self.name = mesh, name
        self._dtype = data.dtype
        self.inner = ArraysInner(
            **vars(self.inner), label=f"field {name!r}", arrays=Held([data]), layout=None
        )
        self._views = (data, data[: len(mesh.owned)], data[len(mesh.owned) :])

    def __repr__(self) -> str:
        return f"<MeshField {self.name!r} of {self.dtype}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._dtype

    def _view(self, which: int) -> Array:
        self._require_open()
        return self._views[which]

    @property
    def data(self) -> Array:
        """All rows: the owned ones, then the ghosts."""
        return self._view(0)

    @data.setter
    def data(self, value: Array) -> None:
        refuse_rebinding(self, "data", value)

    @property
    def interior(self) -> Array:
        """The owned rows."""
        return self._view(1)

    @interior.setter
    def interior(self, value: Array) -> None:
        refuse_rebinding(self, "interior", value)

    @property
    def ghosts(self) -> Array:
        """The ghost rows."""
        return self._view(2)

    @ghosts.setter
    def ghosts(self, value: Array) -> None:
        refuse_rebinding(self, "ghosts", value)

    def copy(self, *, name: str | None = None) -> MeshField:
        """A new field with the same values, ghosts included. Collective."""
        twin = self.mesh.field(dtype=self.dtype, components=self.data.shape[1:], name=name)
        twin.data[...] = self.data
        return twin

    def _owned_views(self, other: Any) -> list[Array]:
        if not isinstance(other, MeshField) or other.mesh is not self.mesh:
            raise Error(f"{self!r} and {other!r} are not fields of one mesh")
        if other.data.shape != self.data.shape:
            raise Error(f"{self!r} and {other!r} differ in their components")
        return [other.interior]

    def _rows_on(self, root: int, what: str) -> tuple[dict[int, Ids], tuple[int, ...]]:
        """On `root`: where each rank's rows stand in the global array, and that array's shape."""
        self._require_open()
        with self._context.together(what) as facts:
            root = self._agree_on_root(facts, root)
        ids = self._context.comm.gather(self.mesh.owned, root) or []
        rising = np.sort(np.concatenate(ids)) if ids else np.empty(0, np.int64)
        rows = {rank: np.searchsorted(rising, theirs) for rank, theirs in enumerate(ids)}
        return rows, (len(rising), *self.data.shape[1:])

    def gather(self, root: int = 0) -> Array | None:
        """All owned rows, by rising id, on rank `root`, and None on the others. Collective."""
        (rows, shape), label = self._rows_on(root, "gather"), self.inner.label
        with self._context.together("gather"):
            whole = np.zeros(shape, self.dtype)
        sends = transfers(root, self.interior, label)
        move_once(self._context, Round(sends, row_transfers(rows, whole, label)), "gather")
        return whole if rows else None

    def scatter(self, array: ArrayLike | None, root: int = 0) -> None:
        """Fill the owned rows from `array`, by rising id. Only `root` need give it. Collective."""
        (rows, shape), label = self._rows_on(root, "scatter"), self.inner.label
        with self._context.together("scatter"):
            whole = scattered(array, shape, self.dtype) if rows else self.interior
        receives = transfers(root, self.interior, label)
        move_once(self._context, Round(row_transfers(rows, whole, label), receives), "scatter")

    def _free(self) -> None:
        del self._views
        self.inner.arrays = Held()
