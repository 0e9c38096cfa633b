"""Checkpoints: fields in one file, which all ranks write at once and any number can load.

The file begins with `HEADER`. Each rank's chunks follow, from a page of their own: boxes of one
field's points, in C order, or rows of a mesh field, each after its id. Last comes the index, as
JSON. docs/files.md describes it.
"""

from __future__ import annotations

import json
import math
import os
import stat
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ..arrays.field import Block, Field
from ..arrays.field_lists import check_some_fields, context_of
from ..arrays.halo import Halo
from ..arrays.mesh import Mesh, MeshField
from ..datatypes import Array
from ..errors import Error
from ..files import Draft, PathName, explained, write_at
from ..geometry.box import Box
from ..geometry.holdings import grown
from ..geometry.layout import PAGE
from ..memory.shared import round_up
from ..runtime.collectives import total, total_before
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI
from .points import check_names, component_shape, holdings_of, owned, points
from .values import entries, restored

MAGIC, VERSION = b"pgashalo checkpt", 1
HEADER = struct.Struct("<16sIIQQ")  # magic, version, and the index's CRC-32, offset and length
CHUNK_BYTES = 2 << 20

Part = tuple[Box, Sequence[Array]]  # a chunk's place, and the columns that stand side by side in it


class Chunk(NamedTuple):
    """Points or rows of a field, and where in the file they are."""

    lo: Sequence[int]
    hi: Sequence[int]
    offset: int
    crc: int


@contextmanager
def _opened(path: PathName, flags: int, doing: str) -> Iterator[int]:
    with explained(f"cannot {doing}"):
        descriptor = os.open(path, flags | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _record(field: Field | MeshField) -> np.dtype[Any]:
    """What the file holds for one point or row."""
    if isinstance(field, Field):
        return np.dtype((field.dtype, component_shape(field)))
    return np.dtype([("id", "<i8"), ("row", field.dtype, field.data.shape[1:])])


def _parts(field: Field | MeshField) -> list[Part]:
    """This rank's chunks of a field. Collective."""
    most = CHUNK_BYTES // max(1, _record(field).itemsize)
    if isinstance(field, Field):
        boxes = ((b, part) for b, box in owned(field, field.halo) for part in box.slabs(most))
        return [(box, [points(field, block, box)]) for block, box in boxes]
    ids = field.mesh.owned
    first = total_before(field.inner.context.comm, len(ids))
    rows = Box((0,), (len(ids),)).slabs(most)
    return [(box.shifted([first]), [ids[box.slices], field.interior[box.slices]]) for box in rows]


def _description(field: Field | MeshField) -> dict[str, Any]:
    """What a field that loads must have in common with the one that was saved. Collective."""
    facts: dict[str, Any]
    if isinstance(field, Field):
        grid = field.grid
        facts = {"shape": grid.shape, "periodic": grid.periodic, "staggered": field.staggered}
        facts["components"] = field.components
    else:
        row = field.data.shape[1:]
        facts = {"ids": total(field.inner.context.comm, len(field.mesh.owned))}
        facts["components"] = row[0] if len(row) == 1 else row or None
    return dict(json.loads(json.dumps(facts | {"dtype": dtype_to_descr(field.dtype)})))


def _agree_on(facts: dict[str, Any], fields: Sequence[Any], what: str) -> None:
    check_some_fields(fields, what, one_domain=False)
    facts["the fields"] = [(field.name, type(field).__name__) for field in fields]


def save_checkpoint(
    path: PathName, *fields: Field | MeshField, values: Mapping[str, Any] | None = None
) -> None:
    """Write fields to `path`, under their names, with rank 0's `values`. Collective.

    `values` holds numbers, text, arrays, lists, tuples and dicts, which come back as such. Ghosts
    beyond a wall are saved too, since they often hold boundary conditions. The file takes the place
    of any earlier one only when it is complete and on disk.
    """
    what, doing = "save_checkpoint", f"write the checkpoint {path}"
    context, draft = context_of(fields, what), None
    comm = context.comm
    with ExitStack() as stack:
        with context.together(what) as facts, explained(f"cannot {doing}"):
            _agree_on(facts, fields, what)
            facts["the path"], names = path, check_names(fields, "a checkpoint")
            if context.rank == 0:
                index = entries(dict(values or {}))
                draft = stack.enter_context(Draft(path))
        described, parts = list(map(_description, fields)), list(map(_parts, fields))
        views = (view for listed in parts for _, columns in listed for view in columns)
        nbytes = round_up(sum(view.nbytes for view in views), PAGE)
        name: Path = comm.bcast(draft and draft.path)
        offset = PAGE + total_before(comm, nbytes)
        with context.together(what):
            shared = f"{doing} (all ranks must see its folder)"
            with _opened(name, os.O_WRONLY, doing if name.exists() else shared) as descriptor:
                rows = _write_chunks(descriptor, fields, parts, offset)
        tables = comm.gather((rows, nbytes))
        with context.together(what), explained(f"cannot {doing}"):
            if draft and tables:
                index["fields"] = {
                    names[k]: entry | {"chunks": [row for table, _ in tables for row in table[k]]}
                    for k, entry in enumerate(described)
                }
                _commit(draft, index, PAGE + sum(size for _, size in tables))


def _write_chunks(
    descriptor: int, fields: Sequence[Field | MeshField], parts: Sequence[list[Part]], offset: int
) -> list[list[Chunk]]:
    rows: list[list[Chunk]] = [[] for _ in parts]
    for table, field, listed in zip(rows, fields, parts, strict=True):
        for box, columns in listed:
            records = columns[0]
            if isinstance(field, MeshField):
                records = np.empty(box.size, _record(field))
                records["id"], records["row"] = columns
            data = np.ascontiguousarray(records).reshape(-1).view(np.uint8).data
            write_at(descriptor, data, offset)
            table.append(Chunk(*box, offset, zlib.crc32(data)))
            offset += len(data)
    os.fsync(descriptor)
    return rows


def _commit(draft: Draft, index: dict[str, Any], end: int) -> None:
    text = json.dumps(index, separators=(",", ":")).encode()
    write_at(draft.descriptor, text, end)
    write_at(draft.descriptor, HEADER.pack(MAGIC, VERSION, zlib.crc32(text), end, len(text)), 0)
    draft.commit()


def _read_index(descriptor: int, path: PathName) -> dict[str, Any]:
    status = os.fstat(descriptor)
    head = os.pread(descriptor, HEADER.size, 0) if stat.S_ISREG(status.st_mode) else b""
    if len(head) < HEADER.size or not head.startswith(MAGIC):
        raise Error(f"{path} is not a pgashalo checkpoint")
    _, version, crc, offset, length = HEADER.unpack(head)
    if version != VERSION:
        raise Error(f"{path} has format version {version}, but this pgashalo reads {VERSION}")
    if offset + length > status.st_size:
        raise Error(f"{path} is cut short: it has {status.st_size} of {offset + length} bytes")
    text = os.pread(descriptor, length, offset)
    if zlib.crc32(text) != crc or not length:
        raise Error(f"{path} is damaged: its index fails the checksum")
    return dict(json.loads(text))


def _shared_index(context: Context, path: PathName, what: str) -> dict[str, Any]:
    index = None
    with context.together(what) as facts:
        facts["the path"] = path
        if context.rank == 0:
            with _opened(path, os.O_RDONLY, f"read the checkpoint {path}") as descriptor:
                index = _read_index(descriptor, path)
    return dict(context.comm.bcast(index))


def inspect_checkpoint(path: PathName, comm: MPI.Comm | None = None) -> dict[str, Any]:
    """A checkpoint's "values", and under "fields" what is needed to make each. Collective.

    That is the grid's "shape" and "periodic", and the "dtype", "components" and "staggered".
    A mesh field has the number of "ids", the "dtype" and the "components".
    """
    with borrowed(comm) as context:
        index = _shared_index(context, path, "inspect_checkpoint")
    for entry in index["fields"].values():
        del entry["chunks"]
        entry["dtype"] = _dtype(entry["dtype"])
    return {"values": restored(index), "fields": index["fields"]}


def _dtype(description: Any) -> np.dtype[Any]:
    """The reverse of `dtype_to_descr`, after JSON has turned its tuples into lists."""

    def tupled(item: Any) -> Any:
        if isinstance(item, str):
            return item
        return [
            (name if isinstance(name, str) else tuple(name), tupled(kind), *map(tuple, shape))
            for name, kind, *shape in item
        ]

    return np.dtype(descr_to_dtype(tupled(description)))


def load_checkpoint(path: PathName, *fields: Field | MeshField) -> dict[str, Any]:
    """Fill fields, on any partition, from those of their names; return the values. Collective.

    Their ghosts are filled too. A damaged file is refused before any field is changed.
    """
    what, doing = "load_checkpoint", f"read the checkpoint {path}"
    context = context_of(fields, what)
    with context.together(what) as facts:
        _agree_on(facts, fields, what)
    index = _shared_index(context, path, what)
    described = list(map(_description, fields))
    on_grids = [k for k, field in enumerate(fields) if isinstance(field, Field)]
    with ExitStack() as stack:
        with context.together(what):
            # One descriptor serves both passes, so a newer checkpoint cannot come between them.
            descriptor = stack.enter_context(_opened(path, os.O_RDONLY, doing))
            saved = [
                _Saved(descriptor, path, field, _chunks(index, path, field, description))
                for field, description in zip(fields, described, strict=True)
            ]
            shares = {k: s.share() for k, s in enumerate(saved) if k not in on_grids}
            for k in on_grids:
                saved[k].fill(dry=True)
        rows = {k: saved[k].rows(shares.pop(k)) for k in list(shares)}
        with context.together(what):
            for k, field in enumerate(fields):
                if k in rows:
                    field.data[...] = rows[k]
                else:
                    saved[k].fill(dry=False)
    return restored(index)


def _chunks(
    index: dict[str, Any], path: PathName, field: Field | MeshField, description: dict[str, Any]
) -> list[Chunk]:
    if field.name not in index["fields"]:
        raise Error(f"{path} has no field {field.name!r}, only {list(index['fields'])}")
    entry = index["fields"][field.name]
    if ("ids" in entry) != ("ids" in description):
        raise Error(
            f"field {field.name!r} is of a {'Mesh' if 'ids' in entry else 'Grid'} in {path}"
        )
    for key, value in description.items():
        if entry[key] != value:
            raise Error(f"field {field.name!r} has {key} {value}, but {entry[key]} in {path}")
    return [Chunk(*row) for row in entry["chunks"]]


class _Saved(NamedTuple):
    """The chunks, in an open checkpoint, that a field is loaded from."""

    descriptor: int
    path: PathName
    field: Field | MeshField
    chunks: list[Chunk]

    def read(self, chunk: Chunk) -> Array:
        record, shape = _record(self.field), Box(tuple(chunk.lo), tuple(chunk.hi)).shape
        with explained(f"cannot read the checkpoint {self.path}"):
            data = os.pread(self.descriptor, math.prod(shape) * record.itemsize, chunk.offset)
        if zlib.crc32(data) != chunk.crc:
            raise Error(f"{self.path} is damaged: field {self.field.name!r} fails its checksum")
        return np.frombuffer(data, record.base).reshape(*shape, *record.shape)

    def fill(self, *, dry: bool) -> None:
        """Read and check the chunks that this rank needs, each once; unless `dry`, use them."""
        field, chunks = self.field, self.chunks
        assert isinstance(field, Field)
        lo, hi = (np.reshape([c[k] for c in chunks], (-1, len(field.halo))) for k in (0, 1))
        holdings = holdings_of(field, field.halo)
        uses: dict[int, list[tuple[Block, Box, Sequence[int]]]] = {}
        for block in field.blocks:
            for part, offset in holdings.images(grown(block.box, field.staggered, field.halo)):
                meet = (np.maximum(lo, part.lo) < np.minimum(hi, part.hi)).all(axis=1)
                for k in np.flatnonzero(meet):
                    uses.setdefault(int(k), []).append((block, part, offset))
        for number, wanted in sorted(uses.items()):
            chunk = chunks[number]
            box, saved = Box(tuple(chunk.lo), tuple(chunk.hi)), self.read(chunk)
            for block, part, shift in () if dry else wanted:
                common = part.intersection(box)
                points(field, block, common.shifted(shift))[...] = saved[common.within(box.lo)]

    def share(self) -> Array:
        """This rank's even share of a mesh field's records, whatever their ids."""
        context = self.field.inner.context
        mine = self.chunks[context.rank :: context.size]
        return np.concatenate([np.empty(0, _record(self.field)), *map(self.read, mine)])

    def rows(self, share: Array) -> Array:
        """The rows that the mesh field wants, as ghosts of the ranks' shares. Collective."""
        assert isinstance(self.field, MeshField)
        mesh = self.field.mesh
        try:
            both = Mesh(share["id"], np.concatenate([mesh.owned, mesh.ghosts]), comm=mesh.comm)
        except Error as error:
            name = self.field.name
            raise Error(f"field {name!r} has other ids than in {self.path}: {error}") from None
        with both:
            rows = np.zeros((len(both), *self.field.data.shape[1:]), self.field.dtype)
            rows[: len(share)] = share["row"]
            Halo(both.wrap(rows)).exchange()
        return rows[len(share) :]
