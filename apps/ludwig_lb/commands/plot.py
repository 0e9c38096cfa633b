"""`ludwig-lb plot`: a slice through one of Ludwig's lattice files, as a PNG. It needs no MPI."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..config import Triple
from ..errors import FileError
from ..files.layout import Reals
from ..files.slices import AXES, describe, read_slice
from ..inputs.syntax import parse_list, parse_whole
from ..models.liquid_crystal.director import order_and_director

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_COMPONENTS = {"rho": 1, "vel": 3, "phi": 1, "q": 5, "p": 3}  # of files without metadata
VECTORS = {"vel": "u", "p": "p"}  # and their symbols
SYMBOLS = {"rho": r"$\rho$", "phi": r"$\phi$", "psi": r"$\psi$"}
MOST_MARKS = 48  # of a direction, along the longer side of a picture


def lattice_size(word: str) -> Triple:
    x, y, z = parse_list(word, 3, parse_whole)
    if min(x, y, z) < 1:
        raise ValueError(word)
    return x, y, z


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ludwig-lb plot", description="Plot a slice of a lattice file to PNG."
    )
    parser.add_argument("file", type=Path, help="such as phi-000001000.001-001")
    parser.add_argument("-o", "--output", type=Path, help="default: the file's name, with .png")
    parser.add_argument("--axis", choices=list(AXES), help="the normal (default: the shortest)")
    parser.add_argument("--at", type=int, help="the layer, from 1 (default: the middle one)")
    parser.add_argument(
        "--component",
        choices=[*AXES, *"12345"],
        help="x, y or z of a vector (default: its length); of other files, a number",
    )
    parser.add_argument("--size", type=lattice_size, help="such as 64_64_32, without metadata")
    return parser


def draw_directions(panel: Axes, vectors: NDArray[np.float64], headless: bool) -> None:
    """Arrows, or a director's lines, at a few of the sites. Those out of the plane look short."""
    longest = max(vectors.shape[:2])
    every = -(-longest // MOST_MARKS)
    x, y = (np.arange(min(every, length) // 2, length, every) for length in vectors.shape[:2])
    across, up = np.nan_to_num(vectors[np.ix_(x, y)]).T
    reach = 1.0 if headless else float(np.hypot(across, up).max()) or 1.0
    heads: dict[str, Any] = {"headwidth": 1, "headlength": 0, "headaxislength": 0}
    panel.quiver(
        x + 1,
        y + 1,
        across,
        up,
        pivot="middle",
        units="xy",
        scale=reach / (0.85 * every),
        width=0.12 * every,
        **heads if headless else {},
    )


def picture(quantity: str, values: Reals, component: str | None) -> tuple[str, Reals, Reals | None]:
    """The colours' label, their values, and any directions to draw over them."""
    count, arrows = values.shape[-1], values if quantity == "p" else None
    if quantity in VECTORS and count == len(AXES):
        if component is None:
            return f"$|{VECTORS[quantity]}|$", np.linalg.norm(values, axis=-1), arrows
        if component in AXES:
            return f"${VECTORS[quantity]}_{component}$", values[..., AXES.index(component)], arrows
    if quantity == "q" and count == USUAL_COMPONENTS["q"] and component is None:
        return "scalar order $S$", *order_and_director(values)
    if (component := component or "1") in AXES:
        raise FileError(f"--component: {quantity} has no components x, y and z")
    if int(component) > count:
        raise FileError(f"--component {component}: {quantity} has {count} for each site")
    label = SYMBOLS.get(quantity, quantity) + f", component {component}" * (count > 1)
    return label, values[..., int(component) - 1], None


def main(console: ph.Console, words: Sequence[str]) -> int:
    options = console.parse(arguments(), words)
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise FileError("plotting needs matplotlib: pip install 'pgashalo[plot]'") from None
    quantity, step, size, _ = describe(options.file, options.size)
    axis = AXES.index(options.axis) if options.axis else min((2, 1, 0), key=size.__getitem__)
    layer = (size[axis] + 1) // 2 if options.at is None else options.at
    values = read_slice(options.file, options.size, axis, layer, USUAL_COMPONENTS.get(quantity))
    label, image, directions = picture(quantity, values, options.component)
    signed = quantity == "phi" or options.component in tuple(AXES) or bool((image < 0).any())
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
    if directions is not None:
        draw_directions(panel, np.delete(directions, axis, -1), headless=quantity == "q")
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
