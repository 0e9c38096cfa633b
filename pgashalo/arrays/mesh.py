"""Unstructured exchanges: ghosts found by their global ids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..checks import whole_number
from ..datatypes import Array, Strided, host_array, plain_dtype, solid_views
from ..errors import Error
from ..memory.shared import allocate_array
from ..runtime.context import Context, borrowed, communicator
from ..runtime.mpi import MPI
from ..runtime.resource import Inner, Resource
from ..transport.link import Round, Transfer
from .arraylike import ActsAsArray
from .field import refuse_rebinding

Ids = NDArray[np.int64]

# Ids share a directory rank in runs of this many, so that a rank talks to few others.
DIRECTORY_RUN_BITS = 10


def _ids(values: ArrayLike, what: str) -> Ids:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error(f"{what} must be a one-dimensional array of integer ids")
    if array.size and array.max() > np.iinfo(np.int64).max:
        raise Error(f"{what} holds the id {array.max()}, which does not fit in 64 signed bits")
    return array.astype(np.int64)


def _groups(keys: Ids) -> Iterator[tuple[int, Ids]]:
    """Each distinct key, with the positions at which it stands."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def _directory_rank(ids: Ids, size: int, bits: int) -> Ids:
    """The rank that knows the owner of each id. Hashing spreads ids of any pattern evenly."""
    mixed = (ids >> bits).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(33)) % np.uint64(size)).astype(np.int64)


def _find_owners(context: Context, owned: Ids, ghosts: Ids) -> Ids:
    """For each ghost, its owner and its row there. No rank sees more than its share of the ids."""
    (most,) = context.maximum([len(owned)], "Mesh")
    bits = min(DIRECTORY_RUN_BITS, (most // 32).bit_length())
    entries = dict(_groups(_directory_rank(owned, context.size, bits)))
    queries = dict(_groups(_directory_rank(ghosts, context.size, bits)))
    none = np.empty(0, np.int64)
    letters = {
        rank: (owned[rows := entries.get(rank, none)], rows, ghosts[queries.get(rank, none)])
        for rank in entries.keys() | queries.keys()
    }
    received = context.sparse_exchange(letters, "Mesh")

    answers = {}
    with context.together("Mesh"):
        ids = np.concatenate([none, *(letter[0] for letter in received.values())])
        rows = np.concatenate([none, *(letter[1] for letter in received.values())])
        owners = np.repeat(list(received), [len(letter[0]) for letter in received.values()])
        order = np.argsort(ids, kind="stable")
        ids, places = ids[order], np.column_stack([owners, rows]).astype(np.int64)[order]
        for k in np.flatnonzero(ids[1:] == ids[:-1])[:1]:
            raise Error(
                f"id {ids[k]} is owned twice: by rank {places[k, 0]} and rank {places[k + 1, 0]}"
            )
        for rank, (_, _, wanted) in received.items():
            for orphan in wanted[~np.isin(wanted, ids)][:1]:
                raise Error(f"rank {rank} has a ghost with id {orphan}, which no rank owns")
            if len(wanted):
                answers[rank] = places[np.searchsorted(ids, wanted)]

    found = np.empty((len(ghosts), 2), np.int64)
    for rank, answer in context.sparse_exchange(answers, "Mesh").items():
        found[queries[rank]] = answer
    return found


@dataclass
class MeshInner(Inner):
    """For each neighbour, the rows that it holds copies of, and the rows that are its own."""

    owned_rows: dict[int, Ids]
    ghost_rows: dict[int, Ids]

    def update(self, fields: Sequence[MeshField]) -> Round:
        """The transfers that fill the ghosts of `fields`, by rising rank."""

        def listed(rows_by_rank: dict[int, Ids]) -> list[Transfer]:
            return [
                Transfer(rank, Strided.of(part, rows), f"field {field.name!r}")
                for rank, rows in rows_by_rank.items()
                for field in fields
                for part in solid_views(field.data)
                if part.size
            ]

        return Round(listed(self.owned_rows), listed(self.ghost_rows))


class Mesh(Resource):
    """Entities with global ids, such as a mesh's vertices, divided among ranks. Collective.

    `owned` lists the ids that this rank owns, and `ghosts` those of which it holds copies. A
    field has a row for each, the owned first, in the order given.
    """

    inner: MeshInner

    def __init__(
        self, owned: ArrayLike, ghosts: ArrayLike, *, comm: MPI.Comm | None = None
    ) -> None:
        self.comm = communicator(comm)
        with borrowed(self.comm) as context:
            with context.together("Mesh"):
                self.owned, self.ghosts = _ids(owned, "owned"), _ids(ghosts, "ghosts")
            owners, rows = _find_owners(context, self.owned, self.ghosts).T
            wanted = dict(_groups(owners))
            sent = context.sparse_exchange({r: rows[at] for r, at in wanted.items()}, "Mesh")
            super().__init__(context)
        self.owned.flags.writeable = self.ghosts.flags.writeable = False
        received = {rank: at + len(self.owned) for rank, at in wanted.items()}
        self.inner = MeshInner(**vars(self.inner), owned_rows=sent, ghost_rows=received)
        self._field_numbers = itertools.count()

    def __len__(self) -> int:
        return len(self.owned) + len(self.ghosts)

    def field(
        self,
        *,
        dtype: DTypeLike = np.float64,
        components: int | None = None,
        name: str | None = None,
    ) -> MeshField:
        """A new field of zeros, with `components` columns if given. Collective."""
        self._require_open()
        with self._context.together("Mesh.field") as facts:
            facts["dtype"] = element = plain_dtype(dtype)
            row = () if components is None else (whole_number(components, "components", 1),)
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
        self.dtype: np.dtype[Any] = data.dtype
        self._views = (data, data[: len(mesh.owned)], data[len(mesh.owned) :])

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

    def _free(self) -> None:
        del self._views
