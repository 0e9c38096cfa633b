"""The HDF5 files of a time series. No MPI.

The index is VTKHDF's ImageData. Its arrays are virtual, and map each step to that step's own file,
where the arrays are contiguous. HDF5 only lays files out here, in memory: we write the bytes
ourselves, so it needs no locks and no parallel build, and never meets a full disk.

Each full run of `SPAN` steps has a virtual file of its own, so that the index, which is written
anew with every step, has few mappings.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import Error
from ..files import explained

VERSION = 1  # of what we add to VTKHDF, in the group OURS
OURS, SPAN = "pgashalo", 64


def library() -> Any:
    """h5py."""
    try:
        import h5py
    except ImportError:
        raise Error("ph.io.write and ph.io.read need h5py: pip install 'pgashalo[io]'") from None
    return h5py


class Entry(NamedTuple):
    """One field of a series."""

    name: str
    dtype: str
    components: tuple[int, ...]
    staggered: tuple[bool, ...]

    @property
    def link(self) -> str:
        """Its name in HDF5, where a slash would make groups and a point alone is the group."""
        return (
            self.name.replace("/", "\N{DIVISION SLASH}")
            if self.name.strip(".")
            else "_" + self.name
        )

    @property
    def stored(self) -> np.dtype[Any]:
        """The type in the file, which VTK must know. It holds every value exactly."""
        dtype = np.dtype(self.dtype).newbyteorder("=")
        return np.dtype({"?": "u1", "e": "f4", "F": "f4", "D": "f8"}.get(dtype.char, dtype))

    @property
    def values(self) -> int:
        """The numbers for each point. A complex one counts twice."""
        return math.prod(self.components) * (1 + (np.dtype(self.dtype).kind == "c"))

    def points(self, cells: Sequence[int]) -> tuple[int, ...]:
        return tuple(n + more for n, more in zip(cells, self.staggered, strict=True))

    def shape(self, cells: Sequence[int]) -> tuple[int, ...]:
        """The shape of one step. VTK has one axis for all the components."""
        return (*self.points(cells), *[self.values] * (self.values > 1 or bool(self.components)))


@dataclass
class Index:
    """A series. `files` names each step's, from the index's folder; all begin with `series`."""

    series: str
    cells: tuple[int, ...]
    entries: list[Entry]
    origin: list[float]
    spacing: list[float]
    times: list[float]
    files: list[str]

    def spans(self) -> dict[str, list[str]]:
        """The file of each full run of steps, which is named after them, and their files."""
        spans = {}
        for first in range(0, len(self.files) - SPAN + 1, SPAN):
            members = self.files[first : first + SPAN]
            digest = hashlib.blake2b("\n".join(members).encode(), digest_size=6).hexdigest()
            spans[f"{posixpath.dirname(members[-1])}/{self.series}-span-{digest}.h5"] = members
        return spans


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with explained(f"cannot read {path}"), path.open("rb") as raw:
        try:
            with library().File(raw, "r") as file:
                yield file
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise Error(f"{path} is damaged, or not from ph.io.write: {error}") from None


def read_index(path: Path) -> Index:
    """The series at `path`."""
    with _opened(path) as file:
        about = json.loads(file[f"{OURS}/about"][()])
        if (version := about.pop("version")) != VERSION:
            raise Error(f"{path} has format version {version}, but this pgashalo reads {VERSION}")
        entries = [Entry(a, b, tuple(c), tuple(d)) for a, b, c, d in about.pop("entries")]
        about["cells"] = tuple(about["cells"])
        return Index(entries=entries, times=file["VTKHDF/Steps/Values"][()].tolist(), **about)


def offset_in(path: Path, entry: Entry, cells: Sequence[int]) -> int:
    """Where a field's bytes start in the file of a step."""
    with _opened(path) as file:
        array = file[entry.link]
        offset = array.id.get_offset()
        if offset is None or (array.shape, array.dtype) != ((1, *entry.shape(cells)), entry.stored):
            raise ValueError(f"the array {entry.name!r} has been changed")
        return int(offset)


class _Sparse(io.RawIOBase):
    """A file in memory that keeps only what is written, by offset."""

    def __init__(self) -> None:
        self.parts: dict[int, bytes] = {}
        self.size = self._at = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def truncate(self, size: int | None = None) -> int:
        self.size = self._at if size is None else size
        return self.size

    def write(self, data: Any) -> int:
        self.parts.pop(self._at, None)  # so that the order of the parts is that of the writes
        self.parts[self._at] = data = bytes(data)
        self._at += len(data)
        self.size = max(self.size, self._at)
        return len(data)


def step_layout(index: Index) -> tuple[int, dict[int, bytes], list[int]]:
    """A step's file: its size, all its bytes but the arrays', by offset, and where those start."""
    h5py, memory, starts = library(), _Sparse(), []
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    settings.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(memory, "w") as file:
        for entry in index.entries:
            space = h5py.h5s.create_simple((1, *entry.shape(index.cells)))
            array = h5py.h5d.create(
                file.id, None, h5py.h5t.py_create(entry.stored), space, settings
            )
            file[entry.link] = h5py.Dataset(array)
            starts.append(array.get_offset())
    return memory.size, memory.parts, starts


def _virtual(
    group: Any,
    link: str,
    entry: Entry,
    whole: tuple[int, ...],
    sources: Sequence[tuple[str, int]],
    part: Sequence[int] = (),
) -> None:
    """Add an array of the steps in `sources`, each a file and a count, or of a `part` of each."""
    h5py, first = library(), 0
    shape = (*part, *whole[len(part) :])
    layout = h5py.VirtualLayout((sum(count for _, count in sources), *shape), entry.stored)
    for name, count in sources:
        names = (text.replace("%", "%%") for text in (name, entry.link))  # HDF5 reads patterns
        source = h5py.VirtualSource(*names, (count, *whole))
        layout[first : first + count] = source[(slice(None), *map(slice, part))] if part else source
        first += count
    missing = np.nan if entry.stored.kind == "f" else 0  # what a lost step reads as
    group.create_virtual_dataset(link, layout, np.array(missing, entry.stored))


def span_bytes(index: Index, name: str, members: Sequence[str]) -> bytes:
    """The file `name`, for a run of steps."""
    sources = [(posixpath.relpath(member, posixpath.dirname(name)), 1) for member in members]
    with library().File(memory := io.BytesIO(), "w") as file:
        for entry in index.entries:
            _virtual(file, entry.link, entry, entry.shape(index.cells), sources)
    return memory.getvalue()


def index_bytes(index: Index) -> bytes:
    """The index's file. VTK's x runs fastest, so it is the grid's last axis."""
    spans = [(name, SPAN) for name in index.spans()]
    sources = [*spans, *((name, 1) for name in index.files[SPAN * len(spans) :])]

    def xyz(values: Sequence[float], rest: float) -> list[float]:
        return [*values[::-1], *[rest] * (3 - len(values))]

    with library().File(memory := io.BytesIO(), "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(
            Version=[2, 0],
            Type=np.bytes_("ImageData"),
            WholeExtent=[end for n in xyz(index.cells, 0) for end in (0, n)],
            Origin=xyz(index.origin, 0.0),
            Spacing=xyz(index.spacing, 1.0),
            Direction=np.eye(3).ravel(),
        )
        steps = root.create_group("Steps")
        steps.attrs["NSteps"], steps["Values"] = len(index.times), np.array(index.times)
        cells, nodes = root.create_group("CellData"), root.create_group("PointData")
        for entry in index.entries:
            whole = entry.shape(index.cells)
            if all(entry.staggered) or not any(entry.staggered):
                _virtual(
                    nodes if any(entry.staggered) else cells, entry.link, entry, whole, sources
                )
            else:  # an image has no place for faces or edges, so each cell shows its lowest
                _virtual(file.require_group("Staggered"), entry.link, entry, whole, sources)
                _virtual(cells, f"{entry.link} (low side)", entry, whole, sources, index.cells)
        about = {key: value for key, value in vars(index).items() if key != "times"}
        file[f"{OURS}/about"] = json.dumps({"version": VERSION, **about})
    return memory.getvalue()
