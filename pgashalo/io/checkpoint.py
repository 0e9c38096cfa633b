"""Checkpoints: fields in one file, which all ranks write at once and any number can load.

The file begins with `HEADER`. Each rank's chunks follow, from a page of their own: boxes of one
field's points, in C order. Last comes the index, as JSON. docs/elastic.md describes it.
"""

from __future__ import annotations

import json
import os
import secrets
import stat
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ..arrays.field import Block, Field
from ..arrays.redistribution import check_fields
from ..datatypes import Array
from ..errors import Error
from ..geometry.box import Box
from ..geometry.holdings import Holdings, grown
from ..geometry.layout import PAGE
from ..memory.shared import round_up
from ..runtime.collectives import total_before
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI

MAGIC, VERSION = b"pgashalo checkpt", 1
HEADER = struct.Struct("<16sIIQQ")  # magic, version, and the index's CRC-32, offset and length
CHUNK_BYTES = 2 << 20

PathName = str | os.PathLike[str]


class Chunk(NamedTuple):
    """Points of a field, and where in the file they are."""

    lo: Sequence[int]
    hi: Sequence[int]
    offset: int
    crc: int


@contextmanager
def _opened(path: Path, flags: int, doing: str) -> Iterator[int]:
    try:
        descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Error(f"cannot {doing}: {error.strerror}") from error


def _write(descriptor: int, data: Any, offset: int) -> None:
    left = memoryview(data)
    while left:
        written = os.pwrite(descriptor, left, offset)
        left, offset = left[written:], offset + written


def _context_of(fields: Sequence[Any]) -> Context:
    for field in fields:
        if isinstance(field, Field) and not field.grid.closed:
            return field.inner.context
    check_fields(fields, "what a checkpoint holds")
    raise Error("a checkpoint needs at least one field")


def _points(field: Field, block: Block, box: Box) -> Array:
    """Some of a block's points, with any components last."""
    view = block.data[field.inner.layout.index(box.within(block.box.lo))]
    return view if field.component_axis is None else np.moveaxis(view, field.component_axis, -1)


def _holdings(field: Field) -> Holdings:
    return Holdings(field.grid.partition, field.grid.periodic, field.staggered, field.halo)


def _chunks(field: Field) -> Iterator[tuple[Box, Array]]:
    """This rank's points of a field. Where blocks overlap the last one counts, as in `gather`."""
    holdings = _holdings(field)
    most = CHUNK_BYTES // (field.dtype.itemsize * (field.components or 1))
    for block in field.blocks:
        for box in holdings.unique(block.index, holdings.held(block.index), lambda k: -k):
            for points in box.slabs(most):
                yield points, _points(field, block, points)


def _description(field: Field) -> dict[str, Any]:
    """What a field that loads must have in common with the one that was saved."""
    facts = {
        "shape": field.grid.shape,
        "periodic": field.grid.periodic,
        "dtype": dtype_to_descr(field.dtype),
        "components": field.components,
        "staggered": field.staggered,
    }
    return dict(json.loads(json.dumps(facts)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return value.tolist()
    raise Error(f"a checkpoint's values must be such as JSON holds, not {type(value).__name__}")


def save_checkpoint(
    path: PathName, *fields: Field, values: Mapping[str, Any] | None = None
) -> None:
    """Write fields of one grid to `path`, under their names, with rank 0's `values`. Collective.

    `values` holds numbers, text, lists and dicts. Ghosts beyond a wall are saved too, since they
    often hold boundary conditions. The file takes the place of any earlier one only when it is
    complete and on disk.
    """
    context, what = _context_of(fields), "save_checkpoint"
    comm, first, draft = context.comm, context.rank == 0, None
    try:
        with context.together(what) as facts:
            check_fields(fields, "what a checkpoint holds")
            facts["the path"], facts["the fields"] = path, (names := [f.name for f in fields])
            if len(set(names)) < len(names):
                raise Error(f"the fields of a checkpoint need different names, not {names}")
            notes = json.loads(json.dumps(dict(values or {}) if first else {}, default=_plain))
            chunks = [list(_chunks(field)) for field in fields]
            doing, target = f"write the checkpoint {path}", Path(path).resolve()
            if first:
                if target.exists() and not target.is_file():
                    raise Error(f"cannot {doing}: it is not a regular file")
                name = target.with_name(f".pgashalo-{secrets.token_hex(6)}.part")
                with _opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, doing):
                    draft = name
        nbytes = round_up(sum(view.nbytes for listed in chunks for _, view in listed), PAGE)
        name, offset = comm.bcast(draft), PAGE + total_before(comm, nbytes)
        with context.together(what):
            shared = f"{doing} (all ranks must see its folder)"
            with _opened(name, os.O_WRONLY, doing if name.exists() else shared) as descriptor:
                rows = _write_chunks(descriptor, chunks, offset)
        tables = comm.gather((rows, nbytes))
        with context.together(what):
            if tables:
                index = {"values": notes, "fields": {}}
                for k, field in enumerate(fields):
                    listed = [row for table, _ in tables for row in table[k]]
                    index["fields"][field.name] = _description(field) | {"chunks": listed}
                _commit(name, target, index, PAGE + sum(size for _, size in tables), doing)
    finally:
        if draft:
            draft.unlink(missing_ok=True)


def _write_chunks(
    descriptor: int, chunks: Sequence[Sequence[tuple[Box, Array]]], offset: int
) -> list[list[Chunk]]:
    rows: list[list[Chunk]] = [[] for _ in chunks]
    for table, listed in zip(rows, chunks, strict=True):
        for box, view in listed:
            data = np.ascontiguousarray(view).reshape(-1).view(np.uint8)
            _write(descriptor, data, offset)
            table.append(Chunk(*box, offset, zlib.crc32(data.data)))
            offset += len(data)
    os.fsync(descriptor)
    return rows


def _commit(draft: Path, target: Path, index: dict[str, Any], end: int, doing: str) -> None:
    text = json.dumps(index, separators=(",", ":")).encode()
    with _opened(draft, os.O_WRONLY, doing) as descriptor:
        _write(descriptor, text, end)
        _write(descriptor, HEADER.pack(MAGIC, VERSION, zlib.crc32(text), end, len(text)), 0)
        if target.exists():
            os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
        os.fsync(descriptor)
        draft.replace(target)
    try:  # the new name should outlast a power cut too, but not every file system can say so
        with _opened(target.parent, os.O_RDONLY, doing) as descriptor:
            os.fsync(descriptor)
    except Error:
        pass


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
            with _opened(Path(path), os.O_RDONLY, f"read the checkpoint {path}") as descriptor:
                index = _read_index(descriptor, path)
    return dict(context.comm.bcast(index))


def inspect_checkpoint(path: PathName, comm: MPI.Comm | None = None) -> dict[str, Any]:
    """A checkpoint's "values", and under "fields" what is needed to make each. Collective.

    That is the grid's "shape" and "periodic", and the "dtype", "components" and "staggered".
    """
    with borrowed(comm) as context:
        index = _shared_index(context, path, "inspect_checkpoint")
    for entry in index["fields"].values():
        del entry["chunks"]
        entry["dtype"] = _dtype(entry["dtype"])
    return index


def _dtype(description: Any) -> np.dtype[Any]:
    """The reverse of `dtype_to_descr`, after JSON has turned its tuples into lists."""

    def restored(item: Any) -> Any:
        if isinstance(item, str):
            return item
        return [
            (name if isinstance(name, str) else tuple(name), restored(kind), *map(tuple, shape))
            for name, kind, *shape in item
        ]

    return np.dtype(descr_to_dtype(restored(description)))


def load_checkpoint(path: PathName, *fields: Field) -> dict[str, Any]:
    """Fill fields, on any partition, from those of their names; return the values. Collective.

    Their ghosts are filled too. A damaged file is refused before any field is changed.
    """
    context, what = _context_of(fields), "load_checkpoint"
    index = _shared_index(context, path, what)
    for fill in (False, True):
        with context.together(what):
            check_fields(fields, "what a checkpoint holds")
            with _opened(Path(path), os.O_RDONLY, f"read the checkpoint {path}") as descriptor:
                for field in fields:
                    _load(descriptor, path, field, _saved(index, path, field), fill)
    return dict(index["values"])


def _saved(index: dict[str, Any], path: PathName, field: Field) -> list[Chunk]:
    if field.name not in index["fields"]:
        raise Error(f"{path} has no field {field.name!r}, only {list(index['fields'])}")
    entry = index["fields"][field.name]
    for key, value in _description(field).items():
        if entry[key] != value:
            raise Error(f"field {field.name!r} has {key} {value}, but {entry[key]} in {path}")
    return [Chunk(*row) for row in entry["chunks"]]


def _load(descriptor: int, path: PathName, field: Field, chunks: list[Chunk], fill: bool) -> None:
    """Read and check the chunks that this rank needs, each once; with `fill`, use them."""
    lo, hi = (np.reshape([chunk[k] for chunk in chunks], (-1, len(field.halo))) for k in (0, 1))
    holdings = _holdings(field)
    uses: dict[int, list[tuple[Block, Box, Sequence[int]]]] = {}
    for block in field.blocks:
        for part, offset in holdings.images(grown(block.box, field.staggered, field.halo)):
            for k in np.flatnonzero(
                (np.maximum(lo, part.lo) < np.minimum(hi, part.hi)).all(axis=1)
            ):
                uses.setdefault(int(k), []).append((block, part, offset))
    for number, wanted in sorted(uses.items()):
        chunk = chunks[number]
        box, last = (
            Box(tuple(chunk.lo), tuple(chunk.hi)),
            [field.components] if field.components else [],
        )
        data = os.pread(
            descriptor, box.size * (field.components or 1) * field.dtype.itemsize, chunk.offset
        )
        if zlib.crc32(data) != chunk.crc:
            raise Error(f"{path} is damaged: field {field.name!r} fails its checksum")
        saved = np.frombuffer(data, field.dtype).reshape(*box.shape, *last)
        for block, part, shift in wanted if fill else ():
            if (points := part.intersection(box)).size:
                _points(field, block, points.shifted(shift))[...] = saved[points.within(box.lo)]
