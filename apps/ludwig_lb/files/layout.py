"""The bytes of Ludwig's lattice files: names, records and metadata. No MPI."""

from __future__ import annotations

import itertools
import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..config import Format, Triple
from ..errors import FileError
from ..inputs.checks import MOST_FILES
from ..physics import Quantity

Bytes = NDArray[np.uint8]
Reals = NDArray[np.float64]

NUMBER_WIDTH = 23  # a blank and %22.15e
STATUS_WIDTH = 3
METADATA_VERSION = 3
TEXT_BYTES = b"0123456789+-.eE \t\r\n"


def printable(values: Reals) -> Reals:
    """`values` with every exponent kept to two digits, so that all numbers print equally wide."""
    return np.where(np.abs(values) < 1e-99, 0.0, np.clip(values, -9e99, 9e99))


@dataclass(frozen=True)
class Record:
    """One site in a file: `lines` × `columns` doubles, after a status byte if it is a map.

    In memory and in binary files a site's values run column by column, so symmetric_lb's two sets
    of populations follow one another. In ASCII they stand side by side.
    """

    form: Format
    columns: int
    lines: int = 1
    status: bool = False
    dtype: str = "float64"

    @property
    def values(self) -> int:
        return self.status + self.lines * self.columns

    @property
    def size(self) -> int:
        if self.form == "binary":
            return self.status + np.dtype(self.dtype).itemsize * self.lines * self.columns
        return self.lines * (STATUS_WIDTH * self.status + NUMBER_WIDTH * self.columns + 1)

    def _dtype(self) -> np.dtype[Any]:
        if self.form == "binary":
            parts = [
                ("status", "u1", self.status),
                ("numbers", self.dtype, self.lines * self.columns),
            ]
        else:
            parts = [
                ("status", f"S{STATUS_WIDTH}", self.status),
                ("numbers", f"S{NUMBER_WIDTH}", self.columns),
                ("end", "S1", 1),
            ]
        return np.dtype([(name, kind, (int(count),)) for name, kind, count in parts])

    def encode(self, values: NDArray[Any]) -> Bytes:
        """The records of an array with `self.values` numbers for each site."""
        sites = np.ascontiguousarray(values, self.dtype).reshape(-1, self.values)
        if self.form == "ascii":
            line = f"%{STATUS_WIDTH}d" * self.status + " %22.15e" * self.columns + "\n"
            rows = printable(sites).reshape(len(sites), self.values // self.lines, self.lines)
            text = line * (len(sites) * self.lines) % tuple(rows.swapaxes(1, 2).ravel().tolist())
            return np.frombuffer(text.encode(), np.uint8)
        if self.status:
            records = np.empty(len(sites), self._dtype())
            records["status"], records["numbers"] = sites[:, :1], sites[:, 1:]
            return records.view(np.uint8)
        return sites.reshape(-1).view(np.uint8)

    def decode(self, data: Bytes) -> Reals:
        """The (sites, values) array that some records hold. Raises ValueError for bad text."""
        records = data.reshape(-1).view(self._dtype())
        numbers: Reals = records["numbers"].astype(self.dtype, copy=False)
        if self.form == "ascii":
            if (records["end"] != b"\n").any():
                raise ValueError("its lines are not of Ludwig's fixed width")
            if (data == ord("_")).any():  # which Python would skip
                raise ValueError("it holds something other than numbers")
            shape = len(records) // self.lines, self.lines * self.columns
            numbers = self.in_memory_order(numbers.reshape(shape))
        if self.status:
            return np.hstack([records["status"].astype(np.float64), numbers])
        return numbers

    def in_memory_order(self, table: Reals) -> Reals:
        """The rows of `table`, each a site's numbers as they follow one another in text."""
        return (
            table.reshape(len(table), self.lines, table.shape[1] // self.lines)
            .swapaxes(1, 2)
            .reshape(table.shape)
        )


def record_of(quantity: Quantity, form: Format) -> Record:
    form = form if quantity.dtype == "float64" else "binary"
    return Record(form, quantity.components // quantity.lines, quantity.lines, dtype=quantity.dtype)


@dataclass(frozen=True)
class Part:
    """One of the files that an I/O grid cuts the lattice into."""

    index: int
    grid: Triple
    coordinates: tuple[int, ...]
    offset: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def suffix(self) -> str:
        return f"{self.index + 1:03d}-{math.prod(self.grid):03d}"

    def name(self, quantity: str, step: int) -> str:
        return f"{quantity}-{step:09d}.{self.suffix}"

    def metadata_name(self, quantity: str) -> str:
        return f"{quantity}-metadata.{self.suffix}"

    @property
    def box(self) -> ph.Box:
        """Its sites in the lattice."""
        return ph.Box((0, 0, 0), self.shape).shifted(self.offset)


def _lengths(sites: int, pieces: int) -> list[int]:
    """Ludwig's split of an axis: spare sites go to evenly spaced pieces, from the second on."""
    length, spare = divmod(sites, pieces)
    longer = {1 + n * (pieces // spare) for n in range(spare)}
    return [length + (piece in longer) for piece in range(pieces)]


def parts_of(size: Triple, grid: Triple) -> list[Part]:
    """The files of a lattice, numbered with x fastest."""
    if math.prod(grid) > MOST_FILES:
        raise FileError(f"an io_grid may have {MOST_FILES} files, not {math.prod(grid)}")
    lengths = [_lengths(n, pieces) for n, pieces in zip(size, grid, strict=True)]
    parts = []
    for index, backwards in enumerate(itertools.product(*map(range, reversed(grid)))):
        at = backwards[::-1]
        offset = tuple(sum(axis[:i]) for axis, i in zip(lengths, at, strict=True))
        shape = tuple(axis[i] for axis, i in zip(lengths, at, strict=True))
        parts.append(Part(index, grid, at, offset, shape))
    return parts


def parts_found(folder: Path, quantity: str, size: Triple, grid: Triple) -> list[Part]:
    """The files of a lattice as their metadata describes them, if it does.

    Where Ludwig cuts an axis that the ranks do not divide depends on the ranks that it had.
    """
    assumed = parts_of(size, grid)
    check_shape(folder / assumed[0].metadata_name(quantity), size, assumed[0])
    try:
        found = []
        for part in assumed:
            described = read_metadata(folder / part.metadata_name(quantity))["io_subfile"]
            offset, shape = described["File offset (sites)"], described["File size (sites)"]
            found.append(Part(part.index, grid, part.coordinates, tuple(offset), tuple(shape)))
        ends = tuple(map(sum, zip(found[-1].offset, found[-1].shape, strict=True)))
        whole = sum(math.prod(part.shape) for part in found) == math.prod(size)
    except (OSError, ValueError, KeyError, TypeError):
        return assumed
    return found if whole and ends == tuple(size) else assumed


def check_shape(path: Path, size: Triple, part: Part, always: bool = False) -> None:
    """Refuse files whose metadata, `path`, shows that their bytes would be misread.

    With another number of sites, the files' own sizes tell whether they fit, since the metadata may
    be a later run's. That is refused only with `always`.
    """
    try:
        described = read_metadata(path)
        theirs = tuple(described["coords"]["options"]["System size (total)"])
        grid = tuple(described["io_subfile"]["Topology"])
        order = described["io_element"]["Endianness"].lower().removesuffix("_endian")
        binary = described["io_options"]["Record format"] == "binary"
        if math.prod(theirs) != math.prod(size) and not always:
            return
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return
    for key, found, wanted in ("size", theirs, size), ("io_grid", grid, part.grid):
        if found != tuple(wanted):
            raise FileError(
                f"{path}: says that the files have the {key} {'_'.join(map(str, found))}, not "
                f"{'_'.join(map(str, wanted))}; if it describes other files, delete it"
            )
    if binary and order in ("big", "little") and order != sys.byteorder:
        raise FileError(f"{path}: says that the files are {order}-endian, unlike this machine")


def check_size(path: Path, part: Part, record: Record, free_format: bool = False) -> bool:
    """Refuse a file that is missing, truncated or of another lattice.

    With `free_format`, text of another size passes, and the result is false.
    """
    try:
        actual = path.stat().st_size
    except OSError as error:
        raise FileError(f"{path}: cannot read it: {error.strerror}") from None
    sites = math.prod(part.shape)
    if actual == sites * record.size:
        return True
    other: Format = "ascii" if record.form == "binary" else "binary"
    with path.open("rb") as file:
        text = not file.read(256).translate(None, TEXT_BYTES)
    if actual == sites * replace(record, form=other).size and text == (other == "ascii"):
        hint = f"it has the size of the {other} format: set default_io_format {other}"
    elif free_format and record.form == "ascii":
        return False
    elif text and actual and record.form == "binary":
        hint = "it looks like text: set default_io_format ascii"
    else:
        hint = "it is truncated, or belongs to another size or model"
    lattice = "×".join(map(str, part.shape))
    raise FileError(
        f"{path}: has {actual} bytes, but {lattice} sites in {record.form} take "
        f"{sites * record.size}; {hint}"
    )


def read_metadata(path: Path) -> Any:
    return json.loads(path.read_bytes())


def metadata(size: Triple, periodic: Triple, part: Part, record: Record, **coords: Any) -> str:
    """The text of a `<quantity>-metadata` file, which Ludwig's post-processing tools read."""
    binary = record.form == "binary"
    doubles = binary and not record.status
    return _json(
        {
            "coords": {
                "options": {
                    "System size (total)": size,
                    "Periodic boundaries": periodic,
                    "Left-end limit Lmin": [0.5] * 3,
                },
                "lees_edwards": {"Number of planes": 0},
                **coords,
            },
            "io_options": {
                "Mode": "mpiio",
                "Record format": record.form,
                "Metadata version": METADATA_VERSION,
                "Report": False,
                "Asynchronous": False,
                "Compression level": 0,
                "I/O grid": part.grid,
            },
            "io_element": {
                "MPI_Datatype": "MPI_DOUBLE" if doubles else "MPI_CHAR",
                "Size (bytes)": 8 if doubles else 1,
                "Count": record.values if doubles else record.size,
                "Endianness": f"{sys.byteorder.upper()}_ENDIAN",
            },
            "io_subfile": {
                "Number of files": math.prod(part.grid),
                "File index": part.index,
                "Topology": part.grid,
                "Coordinate": part.coordinates,
                "Data ndims": 3,
                "File size (sites)": part.shape,
                "File offset (sites)": part.offset,
            },
        }
    )


def _json(value: object, depth: int = 0) -> str:
    """JSON laid out as in Ludwig's files: tabs, and each list on one line."""
    if isinstance(value, Mapping):
        tabs = "\t" * depth
        items = ",\n".join(f'{tabs}\t"{k}":\t{_json(v, depth + 1)}' for k, v in value.items())
        return f"{{\n{items}\n{tabs}}}"
    if isinstance(value, tuple):
        value = [int(part) for part in value]
    return json.dumps(value)
