"""`ludwig-lb permeability`: the porosity and permeability of an image."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pgashalo as ph

from ..rock.measure import TOLERANCE, Permeability, permeability
from .options import add_precision, add_transport, count, fraction, positive

JSON_VERSION = 1
PROGRESS_SECONDS = 2.0


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ludwig-lb permeability",
        description="Measure the porosity and the permeability of a segmented image. "
        "Start it with mpirun -n N.",
    )
    add = parser.add_argument
    add("image", type=Path, help="a .npy file, a TIFF stack or a folder of slices, or raw bytes")
    add("--shape", type=count, nargs=3, metavar=("N0", "N1", "N2"), help="of raw bytes, in C order")
    add("--pore", type=int, nargs="+", default=[0], metavar="LABEL", help="default: 0")
    add("--axis", type=int, choices=range(3), default=0, help="of the array, to flow along")
    add("--voxel-size", type=positive, metavar="METRES", help="to report m² and darcy too")
    add(
        "--periodic",
        action="store_true",
        help="the image repeats on every axis (default: mirror it, and seal its sides)",
    )
    add("--json", type=Path, metavar="FILE", help="write the results at full precision")
    add(
        "--viscosity",
        type=positive,
        help="in lattice units; it changes only the number of steps (default: for few steps)",
    )
    add(
        "--tolerance",
        type=fraction,
        default=TOLERANCE,
        help="the relative change that may be left to come (default: %(default)g)",
    )
    add_precision(parser)
    add_transport(parser)
    return parser


class Convergence:
    """The estimate so far, on stderr, ever more rarely."""

    def __init__(self) -> None:
        self._began = self._due = time.monotonic()

    def __call__(self, step: int, estimate: float, residual: float) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + min(60.0, max(PROGRESS_SECONDS, (now - self._began) / 8))
            left = f", relative change to come {residual:.1e}" * (residual < 1)
            print(f"step {step}: {estimate:.6g} voxels^2{left}", file=sys.stderr, flush=True)


def report(result: Permeability, labels: Sequence[int]) -> str:
    value = f"{result.permeability:.6g} voxels^2"
    if result.permeability_m2 is not None:
        value += f" = {result.permeability_m2:.6g} m^2 = {result.permeability_darcy:.6g} darcy"
    rows = {
        "Image": " ".join(map(str, result.shape)),
        "Flow": f"along axis {result.axis}, "
        + ("periodic" if result.periodic else "mirrored, with sealed sides"),
        "Porosity": f"{result.porosity:.6f}",
        "Connected porosity": f"{result.connected_porosity:.6f}",
        "Permeability": value,
    }
    ending = f"The flow was steady after {result.steps} steps."
    if not result.connected_porosity:
        ending = f"There is no connected path of pores along axis {result.axis}."
    if not result.porosity:
        ending += f" No voxel has the label {' or '.join(map(str, labels))}: see --pore."
    return "".join(f"{name + ':':<20}{text}\n" for name, text in rows.items()) + ending


def main(console: ph.Console, words: Sequence[str]) -> int:
    options = vars(console.start(arguments(), words))
    speaks, output = ph.world().rank == 0, options.pop("json")
    with ph.together():
        if speaks and output:
            if output.resolve() == options["image"].resolve():
                raise ph.Error(f"--json {output} would replace the image")
            ph.io.check_writable(output)
    result = permeability(**options, progress=Convergence())
    with ph.together():
        if speaks:
            print(report(result, options["pore"]), flush=True)
        if speaks and output:
            figures = {"version": JSON_VERSION, **asdict(result)}
            ph.io.write_text(output, json.dumps(figures, indent=1) + "\n")
    return 0
