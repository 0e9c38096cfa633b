"""Fields as a time series that ParaView and h5py open.

A step's file has a name of its own and is on the disk before the index that lists it replaces the
last one. Only then are files removed. So a kill leaves the index and all its steps whole.
"""

from __future__ import annotations

import bisect
import math
import os
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.field import Block, Field
from ..arrays.field_lists import check_some_fields, context_of
from ..checks import per_axis, whole_number
from ..datatypes import Array
from ..errors import Error
from ..files import Draft, PathName, explained, locked, write_at, writing
from ..geometry.box import Box
from . import vtkhdf
from .points import check_names, component_shape, owned, points
from .shared import SharedFile
from .vtkhdf import Entry, Index

SAME_TIME = 4  # times within so many units in the last place are one


def _entries(fields: Sequence[Any], what: str) -> list[Entry]:
    check_some_fields(fields, what, one_domain=False)
    for field in fields:
        if not isinstance(field, Field):
            raise Error(f"{what} takes fields of a Grid: save a mesh's with save_checkpoint")
        if field.grid.shape != fields[0].grid.shape:
            raise Error(f"fields {fields[0].name!r} and {field.name!r} are not of one grid")
        if field.dtype.kind not in "biufc" or field.dtype.char in "gG":
            raise Error(f"VTK has no type for field {field.name!r}, of {field.dtype}")
        if "\0" in field.name or field.name.encode(errors="replace").decode() != field.name:
            raise Error(f"the name {field.name!r} is not text that a file can hold")
    if (axes := len(fields[0].grid.shape)) > 3:
        raise Error(f"{what} takes grids of up to 3 axes, not {axes}; save_checkpoint takes any")
    return [Entry(f.name, f.dtype.name, component_shape(f), f.staggered) for f in fields]


def _real(value: Any, what: str, above: float = -math.inf) -> float:
    number = np.asarray(value)
    if number.shape or number.dtype.kind not in "iuf" or not above < number < math.inf:
        raise Error(
            f"{what} must be a {'positive' if above == 0 else 'finite'} number, not {value!r}"
        )
    return float(number)


def write(
    path: PathName,
    *fields: Field,
    time: float | None = None,
    origin: float | Sequence[float] = 0.0,
    spacing: float | Sequence[float] = 1.0,
) -> None:
    """Add the fields' interiors as a step to the VTKHDF file `path`, by their names. Collective.

    The default `time` is one more than the last. A time that is already there replaces that step
    and the later ones. `origin` and `spacing` place the grid, for each of its axes. The steps
    are files in a folder beside `path`, whose suffix is `.steps`. A kill or a full disk leaves the
    earlier steps as they were.
    """
    what, failure = "ph.io.write", f"cannot write {path}"
    context, plan = context_of(fields, what), None
    with ExitStack() as stack:
        with context.together(what) as facts, explained(failure):
            facts["the path"], facts["the fields"] = path, (entries := _entries(fields, what))
            if len({entry.link for entry in entries}) < len(names := check_names(fields, "a step")):
                raise Error(f"the fields of a step need different names, not {names}")
            cells = fields[0].grid.shape
            corner = [_real(x, "origin") for x in per_axis(origin, len(cells), "origin")]
            sizes = [_real(x, "spacing", 0) for x in per_axis(spacing, len(cells), "spacing")]
            time = None if time is None else _real(time, "time")
            if context.rank == 0:
                new = Index(secrets.token_hex(4), cells, entries, corner, sizes, [], [])
                addition = _Addition(stack, path, new, time)
                plan = addition.draft.path, addition.starts
        draft, starts = context.comm.bcast(plan)
        with SharedFile(draft, fields[0].grid.comm, writable=True, durable=True, name=path) as file:
            for field, entry in zip(fields, entries, strict=True):
                _write_field(file, starts[entry.name], field, entry)
        with context.together(what), explained(failure):
            if context.rank == 0:
                addition.commit()
            stack.close()


class _Addition:
    """Rank 0's side of adding a step to the series at `path`, or of beginning the series `new`."""

    def __init__(self, stack: ExitStack, path: PathName, new: Index, time: float | None) -> None:
        vtkhdf.library()
        self._index_draft = stack.enter_context(Draft(path))
        target = self._index_draft.target
        self._folder = target.with_suffix(".steps")
        if self._folder == target:
            raise Error(f"cannot write {path}: .steps is the suffix of the steps' own folder")
        if not self._folder.is_dir():
            self._folder.mkdir(exist_ok=True)
            stack.callback(_remove_if_empty, self._folder)
        stack.enter_context(locked(self._folder / ".lock"))
        old = vtkhdf.read_index(target) if target.exists() and target.stat().st_size else new
        new.series, new.times, new.files = old.series, old.times, old.files
        time = (new.times[-1] + 1 if new.times else 0.0) if time is None else time
        slack = SAME_TIME * math.ulp(time)
        step = bisect.bisect_left(new.times, time - slack)
        if new.times[step:] and new.times[step] <= time + slack:
            del new.times[step:], new.files[step:]
        if new.times and (old.cells, sorted(old.entries)) != (new.cells, sorted(new.entries)):
            raise Error(
                f"the steps of {path} hold {_listed(old)}, but this one {_listed(new)}: write to "
                "another name, or begin again with the first step's time"
            )
        was, now = ([*about.origin, *about.spacing] for about in (old, new))
        if new.times and not np.allclose(was, now, rtol=1e-12, atol=0):
            raise Error(
                f"the steps of {path} have origin {old.origin} and spacing {old.spacing}, but this "
                f"one {new.origin} and {new.spacing}: a series has one place for all its steps"
            )
        name = f"{self._folder.name}/{new.series}-{step:06d}-{secrets.token_hex(4)}.h5"
        new.times.insert(step, time)
        new.files.insert(step, name)
        self._index, self.draft = new, stack.enter_context(Draft(target.parent / name))
        size, parts, starts = vtkhdf.step_layout(new)
        self.starts = {entry.name: at for entry, at in zip(new.entries, starts, strict=True)}
        for offset, data in parts.items():
            write_at(self.draft.descriptor, data, offset)
        os.ftruncate(self.draft.descriptor, size)

    def commit(self) -> None:
        index, home = self._index, self._folder.parent
        write_at(self._index_draft.descriptor, vtkhdf.index_bytes(index), 0)
        os.fsync(self._index_draft.descriptor)
        for name, members in (spans := index.spans()).items():
            if not (home / name).exists():
                with writing(home / name) as file:
                    file.write(vtkhdf.span_bytes(index, name, members))
        self.draft.commit()
        self._index_draft.commit()
        listed = {*index.files, *spans}
        for name in os.listdir(self._folder):
            # Other series' files stay: their index may have been renamed, to keep it.
            if name.startswith(f"{index.series}-") and f"{self._folder.name}/{name}" not in listed:
                with suppress(OSError):
                    (self._folder / name).unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _described(entry: Entry) -> str:
    components = f", components {entry.components}" * bool(entry.components)
    return f"{entry.dtype}{components}{f', staggered {entry.staggered}' * any(entry.staggered)}"


def _listed(index: Index) -> str:
    fields = ", ".join(f"{entry.name!r} ({_described(entry)})" for entry in index.entries)
    return f"{fields} on a grid of {index.cells}"


def _write_field(file: SharedFile, start: int, field: Field, entry: Entry) -> None:
    grid = field.grid
    shape = entry.points(grid.shape)
    # On a periodic axis, a staggered field's last plane is its first one again.
    images = list(Box((0,) * len(shape), shape).images(grid.shape, grid.periodic))
    mine: list[tuple[Box, Block, Sequence[int]]] = [
        (box.intersection(part).shifted(offset), block, offset)
        for block, box in owned(field, ((0, 0),) * len(shape))
        for part, offset in images
    ]
    wide = np.result_type(entry.stored, field.dtype)  # complex numbers stay pairs

    def produce(number: int, box: Box) -> Array:
        _, block, offset = mine[number]
        return np.asarray(points(field, block, box.shifted(-a for a in offset)), wide)

    record = entry.values * entry.stored.itemsize
    file.write(start, shape, record, [box for box, _, _ in mine], produce)


def read(path: PathName, *fields: Field, step: int = -1) -> float:
    """Fill interiors from a step that `write` wrote, by name, and return its time. Collective.

    The grid may have other ranks and another partition. Negative steps count from the end.
    """
    what = "ph.io.read"
    context, plan = context_of(fields, what), None
    with context.together(what) as facts:
        facts["the path"], facts["the fields"] = path, (entries := _entries(fields, what))
        facts["step"] = step = whole_number(step, "step", None)
        if context.rank == 0:
            plan = _locate(path, entries, fields[0].grid.shape, step)
    source, time, starts = context.comm.bcast(plan)
    with SharedFile(source, fields[0].grid.comm) as file:
        for field, entry, start in zip(fields, entries, starts, strict=True):
            _read_field(file, start, field, entry)
    return float(time)


def _locate(
    path: PathName, entries: Sequence[Entry], cells: tuple[int, ...], step: int
) -> tuple[Path, float, list[int]]:
    """A step's file, its time, and where the fields start."""
    index = vtkhdf.read_index(Path(path))
    if not -len(index.times) <= step < len(index.times):
        raise Error(f"{path} has no step {step}, only 0 to {len(index.times) - 1}")
    if cells != index.cells:
        raise Error(f"the grid has shape {cells}, but {index.cells} in {path}")
    saved = {entry.name: entry for entry in index.entries}
    for entry in entries:
        if entry.name not in saved:
            raise Error(f"{path} has no field {entry.name!r}, only {list(saved)}")
        if entry != (theirs := saved[entry.name]):
            raise Error(
                f"field {entry.name!r} is {_described(entry)}, but {_described(theirs)} in {path}"
            )
    source = Path(path).resolve().parent / index.files[step]
    return source, index.times[step], [vtkhdf.offset_in(source, e, cells) for e in entries]


def _read_field(file: SharedFile, start: int, field: Field, entry: Entry) -> None:
    blocks, wide = field.blocks, np.result_type(entry.stored, field.dtype)
    boxes = [block.box.grown([(0, int(more)) for more in field.staggered]) for block in blocks]

    def consume(number: int, box: Box, data: Array) -> None:
        view = points(field, blocks[number], box)
        view[...] = data.view(wide).reshape(view.shape)

    record = entry.values * entry.stored.itemsize
    file.read(start, entry.points(field.grid.shape), record, boxes, consume)
