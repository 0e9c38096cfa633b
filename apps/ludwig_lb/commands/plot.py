"""`ludwig-lb plot`: a slice through one of Ludwig's lattice files, as a PNG. It needs no MPI."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import pgashalo as ph

from ..config import Triple
from ..errors import FileError
from ..files.slices import AXES, describe, read_slice
from ..inputs.syntax import parse_list, parse_whole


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


def main(console: ph.Console, words: Sequence[str]) -> int:
    options = console.parse(arguments(), words)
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
        with ph.io.writing(output) as file:
            figure.savefig(file, format=output.suffix[1:] or "png", dpi=120, bbox_inches="tight")
    except ValueError as error:
        raise FileError(f"{output}: cannot write it: {error}") from None
    print(f"Wrote {output}")
    return 0
