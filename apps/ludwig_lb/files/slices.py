"""One layer of a lattice file, ours or Ludwig's. No MPI."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..config import Format, Triple
from ..errors import FileError
from .layout import NUMBER_WIDTH, Reals, Record, check_size, parts_found, read_metadata

NAME = re.compile(r"(\w+)-([0-9]{9,})\.[0-9]{3}-([0-9]{3})")
AXES = "xyz"


def describe(path: Path, size: Triple | None) -> tuple[str, int, Triple, Triple]:
    """The quantity, step, lattice size and I/O grid of a file."""
    if not (match := NAME.fullmatch(path.name)):
        raise FileError(f"{path}: expected a lattice file, such as vel-000001000.001-001")
    if not path.is_file():
        raise FileError(f"{path}: no such file")
    quantity, step = match[1], int(match[2])
    if size and match[3] == "001":
        return quantity, step, size, (1, 1, 1)
    beside = path.with_name(f"{quantity}-metadata{path.suffix}")
    try:
        found = read_metadata(beside)
        x, y, z = found["coords"]["options"]["System size (total)"]
        i, j, k = found["io_subfile"]["Topology"]
    except (OSError, ValueError, KeyError, TypeError):
        raise FileError(f"{beside}: is missing or unreadable; give the lattice's --size") from None
    return quantity, step, (x, y, z), (i, j, k)


def _components(path: Path, quantity: str, usual: int | None) -> int:
    beside = path.with_name(f"{quantity}-metadata{path.suffix}")
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = read_metadata(beside)
        width = 1 if found["io_options"]["Record format"] == "binary" else NUMBER_WIDTH
        if (count := int(found["io_element"]["Count"]) // width) > 0:
            return count
    if usual is None:
        raise FileError(f"{beside}: is missing or unreadable, and must say what a site holds")
    return usual


def read_slice(
    path: Path, size: Triple | None, axis: int, layer: int, usual: int | None = None
) -> Reals:
    """The values on one layer, counted from 1, as (first axis, second axis, component).

    A file without metadata is taken to have the `usual` number of components.
    """
    quantity, step, size, files = describe(path, size)
    if not 1 <= layer <= size[axis]:
        raise FileError(f"--at {layer}: the layers along {AXES[axis]} are 1 to {size[axis]}")
    others = [a for a in range(3) if a != axis]
    components = _components(path, quantity, usual)
    stored = sum(file.stat().st_size for file in path.parent.glob(f"{path.stem}.[0-9]*-[0-9]*"))
    if components * size[others[0]] * size[others[1]] > stored:  # before memory is taken for it
        raise FileError(f"{path}: is far too small for {'×'.join(map(str, size))} sites")
    values = np.empty([*(size[a] for a in others), components])
    for part in parts_found(path.parent, quantity, size, files):
        if not 0 <= (row := layer - 1 - part.offset[axis]) < part.shape[axis]:
            continue
        source = path.with_name(part.name(quantity, step))
        text = source.is_file() and source.stat().st_size > 8 * values.shape[2] * np.prod(
            part.shape
        )
        form: Format = "ascii" if text else "binary"
        record = Record(form, values.shape[2])
        check_size(source, part, record)
        data = np.memmap(source, np.uint8, "r", shape=(*part.shape, record.size))
        target = values[
            tuple(slice(part.offset[a], part.offset[a] + part.shape[a]) for a in others)
        ]
        try:
            layer_bytes = np.array(data[(slice(None),) * axis + (row,)])
            target[...] = record.decode(layer_bytes).reshape(target.shape)
        except ValueError as error:
            raise FileError(f"{source}: is damaged: {error}") from None
    return values
