"""A time series for ParaView: a VTK image for each step, and a collection that lists them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..colloids.state import in_order
from ..config import Config
from ..physics import Quantity
from .access import file_errors, output_folder
from .colloids import my_rows

if TYPE_CHECKING:
    from ..simulation import Simulation

FOLDER = "paraview"
SLAB_BYTES = 1 << 22
POINT_DATA = ("a0", "v", "index", "ah", "w", "m")
POINT_BYTES = 8 * (3 + 1 + 3 + 1 + 3 + 3 + 2) + 4


def _shown(config: Config) -> list[Quantity]:
    """The quantities in a frame. ParaView opens on the first scalar: a model's, if it has one."""
    shown = [quantity for quantity in config.quantities.values() if quantity.shown]
    scalars = [q for q in shown if q.components == 1 and q.dtype == "float64"]
    return sorted(shown, key=lambda quantity: quantity is not scalars[-1])


def frame_bytes(config: Config, particles: int) -> int:
    site = sum(np.dtype(q.dtype).itemsize * q.components for q in _shown(config))
    return site * math.prod(config.size) + POINT_BYTES * particles


def write_paraview(simulation: Simulation, folder: str | Path = ".") -> None:
    """Collective: add the current step to the time series `paraview/fluid.pvd` in `folder`.

    Particles go to `paraview/colloids.pvd`.
    """
    config, comm, step = simulation.config, simulation.grid.comm, simulation.time
    frames = {"fluid.pvd": f"fluid-{step:09d}.vti"}
    output = output_folder(Path(folder) / FOLDER)
    with file_errors():
        with output.files(comm) as files:
            arrays = [_transposed(simulation, quantity) for quantity in _shown(config)]
            ph.io.VtkWriter(files).image(frames["fluid.pvd"], config.size[::-1], arrays, (1, 1, 1))
            if config.colloids:
                frames["colloids.pvd"] = f"colloids-{step:09d}.vtp"
                _write_points(simulation, files, frames["colloids.pvd"])
        with output.files(comm) as files:  # afterwards, so that no collection names a missing frame
            for series, frame in frames.items():
                ph.io.VtkWriter(files).collection(series, step, frame)


def _transposed(simulation: Simulation, quantity: Quantity) -> ph.io.VtkArray:
    """A quantity with x fastest. Layers in z take a pass over the block, so many are kept."""
    grid, dtype = simulation.grid, np.dtype(quantity.dtype.replace("bool", "uint8"))
    block, (nx, ny, nz) = ph.Box.from_slices(grid.slices[::-1]), grid.local_shape
    record = dtype.itemsize * quantity.components
    kept: dict[range, NDArray[Any]] = {}

    def layers(z: range) -> NDArray[Any]:
        slab = np.empty((len(z), ny, nx, quantity.components), dtype)
        thickness = max(1, SLAB_BYTES // (ny * nz * record))
        for low in range(0, nx, thickness):
            x = slice(low, min(nx, low + thickness))
            planes = simulation.local(quantity.name, x).reshape(-1, ny, nz, quantity.components)
            slab[:, :, x] = planes[:, :, z.start : z.stop].transpose(2, 1, 0, 3)
        return slab

    def values(box: ph.Box) -> NDArray[Any]:
        z, y, x = box.within(block.lo)
        if not any(z.stop <= held.stop for held in kept):
            kept.clear()
            wanted = range(z.start, min(nz, max(z.stop, z.start + 4 * nz // record)))
            kept[wanted] = layers(wanted)
        ((held, slab),) = kept.items()
        if box.hi == block.hi:
            kept.clear()
        return slab[z.start - held.start : z.stop - held.start, y, x]

    return ph.io.VtkArray(quantity.name, dtype, [block], values, quantity.components)


def _write_points(simulation: Simulation, files: ph.io.FileSet, name: str) -> None:
    """The particles, as one vertex each."""
    particles = in_order(files.comm, simulation.local("colloids"))
    mine, total = my_rows(files.comm, len(particles))

    def array(key: str) -> ph.io.VtkArray:
        column, components = particles[key], math.prod(particles[key].shape[1:])
        return ph.io.VtkArray(
            key, column.dtype, [mine], lambda box: column[box.within(mine.lo)], components
        )

    ph.io.VtkWriter(files).points(name, total, array("r"), list(map(array, POINT_DATA)))
