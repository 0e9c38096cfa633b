"""One layer of a lattice file, ours or Ludwig's. No MPI."""

import re
from pathlib import Path

import numpy as np

from ..config import Format, Triple
from ..errors import FileError
from .layout import Reals, Record, check_size, parts_found, read_metadata

COMPONENTS = {"rho": 1, "vel": 3, "phi": 1, "q": 5, "p": 3}
NAME = re.compile(f"({'|'.join(COMPONENTS)})" + r"-([0-9]{9,})\.[0-9]{3}-([0-9]{3})")
AXES = "xyz"


def describe(path: Path, size: Triple | None) -> tuple[str, int, Triple, Triple]:
    """The quantity, step, lattice size and I/O grid of a file."""
    if not (match := NAME.fullmatch(path.name)):
        kinds = ", ".join(COMPONENTS)
        raise FileError(f"{path}: expected a file of {kinds}, such as phi-000001000.001-001")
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


def read_slice(path: Path, size: Triple | None, axis: int, layer: int) -> Reals:
    """The values on one layer, counted from 1, as (first axis, second axis, component)."""
    quantity, step, size, files = describe(path, size)
    if not 1 <= layer <= size[axis]:
        raise FileError(f"--at {layer}: the layers along {AXES[axis]} are 1 to {size[axis]}")
    others = [a for a in range(3) if a != axis]
    components = COMPONENTS[quantity]
    stored = sum(file.stat().st_size for file in path.parent.glob(f"{path.stem}.[0-9]*-[0-9]*"))
    if size[others[0]] * size[others[1]] > stored:  # before memory is taken for so large a layer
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
