"""Unstructured exchanges: ghosts found by their global ids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..checks import whole_number
from ..datatypes import Array, Strided, host_array, plain_dtype, solid_views
from ..errors import Error
from ..memory.shared import allocate_array
from ..runtime.context import Context, acquired, communicator
from ..runtime.mpi import MPI
from ..runtime.resource import Resource
from ..transport.link import Round, Transfer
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


class Mesh(Resource):
    """Entities with global ids, such as a mesh's vertices, divided among ranks. Collective.

    `owned` lists the ids that this rank owns, and `ghosts` those of which it holds copies. A
    field has a row for each, the owned first, in the order given.
    """

    def __init__(
        self, owned: ArrayLike, ghosts: ArrayLike, *, comm: MPI.Comm | None = None
    ) -> None:
        self.comm = communicator(comm)
        with acquired(self.comm) as context:
            with context.together("Mesh"):
                self.owned, self.ghosts = _ids(owned, "owned"), _ids(ghosts, "ghosts")
            owners, rows = _find_owners(context, self.owned, self.ghosts).T
        self.owned.flags.writeable = self.ghosts.flags.writeable = False
        wanted = dict(_groups(owners))
        self._ghost_rows = {rank: at + len(self.owned) for rank, at in wanted.items()}
        self._owned_rows = context.sparse_exchange(
            {r: rows[at] for r, at in wanted.items()}, "Mesh"
        )
        self._field_numbers = itertools.count()
        super().__init__(context)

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
            facts.update(components=row, mesh=f"number {self._serial}")
        shape = (len(self), *row)
        memory = allocate_array(self._context, math.prod(shape) * element.itemsize, "a mesh field")
        return MeshField(self, memory.view(element).reshape(shape), name)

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
            facts.update(dtype=view.dtype, components=view.shape[1:], mesh=f"number {self._serial}")
        return MeshField(self, view, name)

    def _update(self, fields: Sequence[MeshField]) -> Round:
        """The transfers that fill the ghosts of `fields`, by rising rank."""

        def listed(rows_by_rank: dict[int, Ids]) -> list[Transfer]:
            return [
                Transfer(rank, Strided.of(part, rows), f"field {field.name!r}")
                for rank, rows in rows_by_rank.items()
                for field in fields
                for part in solid_views(field.data)
                if part.size
            ]

        return Round(listed(self._owned_rows), listed(self._ghost_rows))

    def _free(self) -> None:
        self._context.release()


class MeshField(Resource):
    """An array with a row for each of a mesh's ids. `Mesh.field` and `Mesh.wrap` make one."""

    def __init__(self, mesh: Mesh, data: Array, name: str | None) -> None:
        super().__init__(mesh._context, mesh)
        number = next(mesh._field_numbers)
        self.mesh, self.name = mesh, f"field{number}" if name is None else str(name)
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
