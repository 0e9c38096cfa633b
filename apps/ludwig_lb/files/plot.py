"""`ludwig-lb plot`: a slice through one of Ludwig's lattice files, as a PNG. It needs no MPI."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..config import Format, Triple
from ..errors import FileError
from ..inputs.syntax import parse_list, parse_whole
from .layout import Reals, Record, check_size, parts_found, read_metadata

NAME = re.compile(r"(rho|vel|phi)-([0-9]{9})\.[0-9]{3}-([0-9]{3})")
AXES = "xyz"


def lattice_size(word: str) -> Triple:
    x, y, z = parse_list(word, 3, parse_whole)
    if min(x, y, z) < 1:
        raise ValueError(word)
    return x, y, z


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ludwig-lb plot", description="Plot a slice of a rho, vel or phi file to PNG."
    )
    parser.add_argument("file", type=Path, help="such as phi-000001000.001-001")
    parser.add_argument("-o", "--output", type=Path, help="default: the file's name, with .png")
    parser.add_argument("--axis", choices=list(AXES), help="the normal (default: the shortest)")
    parser.add_argument("--at", type=int, help="the layer, from 1 (default: the middle one)")
    parser.add_argument("--component", choices=list(AXES), help="of vel (default: the speed)")
    parser.add_argument("--size", type=lattice_size, help="such as 64_64_32, without metadata")
    return parser


def describe(path: Path, size: Triple | None) -> tuple[str, int, Triple, Triple]:
    """The quantity, step, lattice size and I/O grid of a file."""
    if not (match := NAME.fullmatch(path.name)):
        raise FileError(f"{path}: expected a rho, vel or phi file, such as phi-000001000.001-001")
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
    values = np.empty([*(size[a] for a in others), 3 if quantity == "vel" else 1])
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


def main(argv: Sequence[str]) -> None:
    options = arguments().parse_args(argv)
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise FileError("plotting needs matplotlib: pip install 'pgashalo[plot]'") from None
    quantity, step, size, _ = describe(options.file, options.size)
    if options.component and quantity != "vel":
        raise FileError(f"--component: {quantity} has no components")
    axis = AXES.index(options.axis) if options.axis else min((2, 1, 0), key=size.__getitem__)
    layer = (size[axis] + 1) // 2 if options.at is None else options.at
    values = read_slice(options.file, options.size, axis, layer)
    if options.component:
        label, image = f"$u_{options.component}$", values[..., AXES.index(options.component)]
    elif quantity == "vel":
        label, image = "$|u|$", np.linalg.norm(values, axis=-1)
    else:
        label, image = f"$\\{quantity}$", values[..., 0]
    signed = quantity == "phi" or bool(options.component)
    limit = float(np.abs(image[np.isfinite(image)]).max(initial=0)) or 1.0

    figure = Figure(figsize=(5.2, 4.2), layout="compressed")
    panel = figure.add_subplot()
    shown = panel.imshow(
        image.T,
        origin="lower",
        extent=(0.5, image.shape[0] + 0.5, 0.5, image.shape[1] + 0.5),
        cmap="RdBu_r" if signed else "viridis",
        vmin=-limit if signed else None,
        vmax=limit if signed else None,
    )
    across, up = (name for name in AXES if name != AXES[axis])
    panel.set(xlabel=across, ylabel=up, title=f"step {step}, {AXES[axis]} = {layer}")
    figure.colorbar(shown, label=label)
    output = options.output or Path(f"{options.file.stem}.png")
    try:
        figure.savefig(output, dpi=120, bbox_inches="tight")
    except (OSError, ValueError) as error:
        raise FileError(f"{output}: cannot write it: {error}") from None
    print(f"Wrote {output}")
