"""A time series for ParaView: a VTK image for each step, and a collection that lists them."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..colloids.state import in_order
from .colloids import my_rows
from .layout import Bytes
from .parallel import SLAB_BYTES, SharedFile, reporting
from .staging import Staging, staged

if TYPE_CHECKING:
    from ..simulation import Simulation

FOLDER = "paraview"
VTK_TYPES = {"float64": "Float64", "uint8": "UInt8", "int32": "Int32", "int64": "Int64"}
LENGTH = np.dtype(np.uint64)  # each appended array starts with its size in bytes
CLOSING = b"\n</AppendedData>\n</VTKFile>\n"


class Column(NamedTuple):
    """One array of a VTK file."""

    name: str
    dtype: str
    components: int = 1

    @property
    def record(self) -> int:
        return np.dtype(self.dtype).itemsize * self.components


class Appended:
    """The layout of a VTK XML file whose arrays, of `points` records each, follow the text raw."""

    def __init__(self, kind: str, columns: Sequence[Column], points: int) -> None:
        self.kind, self.columns, self.points = kind, columns, points
        self.offsets = [0]
        for column in columns:
            self.offsets.append(self.offsets[-1] + LENGTH.itemsize + points * column.record)
        self.tags = [
            f'<DataArray Name="{c.name}" type="{VTK_TYPES[c.dtype]}" '
            f'NumberOfComponents="{c.components}" format="appended" offset="{offset}"/>\n'
            for c, offset in zip(columns, self.offsets, strict=False)
        ]
        self.header = b""

    def describe(self, body: str) -> int:
        """Set the XML that uses `tags`, and return the size of the file."""
        self.header = (
            f'<?xml version="1.0"?>\n<VTKFile type="{self.kind}" version="1.0" '
            f'byte_order="{sys.byteorder.title()}Endian" header_type="UInt64">\n'
            f'{body}<AppendedData encoding="raw">\n_'
        ).encode()
        return len(self.header) + self.offsets[-1] + len(CLOSING)

    def write_frame(self, file: SharedFile) -> list[int]:
        """Write all but the arrays, and return where each of them starts."""
        *starts, end = (len(self.header) + offset for offset in self.offsets)
        file.write_bytes(0, self.header)
        for column, start in zip(self.columns, starts, strict=True):
            file.write_bytes(start, np.array(self.points * column.record, LENGTH).tobytes())
        file.write_bytes(end, CLOSING)
        return [start + LENGTH.itemsize for start in starts]


def write_paraview(simulation: Simulation, folder: str | Path = ".") -> None:
    """Collective: add the current step to the time series `paraview/fluid.pvd` in `folder`.

    Particles go to `paraview/colloids.pvd`.
    """
    with staged(simulation.grid.comm, Path(folder) / FOLDER) as staging:
        _write_image(simulation, staging)
        if simulation.config.colloids:
            _write_points(simulation, staging)
    with staged(simulation.grid.comm, Path(folder) / FOLDER) as staging:
        _list(staging, "fluid", "vti", simulation.time)
        if simulation.config.colloids:
            _list(staging, "colloids", "vtp", simulation.time)


def _write_image(simulation: Simulation, staging: Staging) -> None:
    config, grid = simulation.config, simulation.grid
    shown = [quantity for quantity in config.quantities.values() if quantity.shown]
    columns = [Column(q.name, q.dtype.replace("bool", "uint8"), q.components) for q in shown]
    scalars = [q.name for q in shown if q.components == 1 and q.dtype == "float64"]
    layout = Appended("ImageData", columns, math.prod(config.size))
    extent = " ".join(f"0 {n - 1}" for n in config.size)
    size = layout.describe(
        f'<ImageData WholeExtent="{extent}" Origin="1 1 1" Spacing="1 1 1">\n'
        f'<Piece Extent="{extent}">\n'
        f'<PointData Scalars="{scalars[-1]}" Vectors="vel">\n'
        f"{''.join(layout.tags)}</PointData>\n</Piece>\n</ImageData>\n"
    )
    with staging.shared(f"fluid-{simulation.time:09d}.vti", size) as file:
        for column, start in zip(columns, layout.write_frame(file), strict=True):
            # VTK's x runs fastest, so each slab in z takes a pass over the block: keep to a few.
            slab = max(SLAB_BYTES, math.prod(grid.local_shape) * 4)
            file.write(
                start,
                config.size[::-1],
                column.record,
                grid.slices[::-1],
                lambda z, column=column: _transposed(simulation, column, z),  # type: ignore[misc]
                slab,
            )


def _transposed(simulation: Simulation, column: Column, z: slice) -> Bytes:
    nx, ny, nz = simulation.grid.local_shape
    slab: Any = np.empty((z.stop - z.start, ny, nx, column.components), column.dtype)
    thickness = max(1, SLAB_BYTES // (ny * nz * column.record))
    for low in range(0, nx, thickness):
        x = slice(low, min(nx, low + thickness))
        values = simulation.local(column.name, x).reshape(-1, ny, nz, column.components)
        slab[:, :, x] = values[:, :, z].transpose(2, 1, 0, 3)
    return np.asarray(slab.reshape(-1).view(np.uint8))


def _write_points(simulation: Simulation, staging: Staging) -> None:
    """The particles, as one vertex each."""
    particles = in_order(staging.comm, simulation.local("colloids"))
    mine, total = my_rows(staging.comm, len(particles))
    arrays = {name: particles[name] for name in ("r", "index", "a0", "ah", "v", "w", "m")}
    vertices = np.arange(mine.start, mine.stop, dtype=np.int64)
    arrays |= {"connectivity": vertices, "offsets": vertices + 1}
    columns = [Column(name, a.dtype.name, math.prod(a.shape[1:])) for name, a in arrays.items()]
    layout = Appended("PolyData", columns, total)
    points, *data, connectivity, offsets = layout.tags
    size = layout.describe(
        f'<PolyData>\n<Piece NumberOfPoints="{total}" NumberOfVerts="{total}">\n'
        f'<PointData Scalars="a0" Vectors="v">\n{"".join(data)}</PointData>\n'
        f"<Points>\n{points}</Points>\n<Verts>\n{connectivity}{offsets}</Verts>\n"
        "</Piece>\n</PolyData>\n"
    )
    with staging.shared(f"colloids-{simulation.time:09d}.vtp", size) as file:
        for column, start in zip(columns, layout.write_frame(file), strict=True):
            table = np.ascontiguousarray(arrays[column.name]).view(np.uint8)
            rows = table.reshape(len(particles), column.record)
            file.write(start, (total,), column.record, (mine,), rows.__getitem__)


def _list(staging: Staging, series: str, extension: str, step: int) -> None:
    """Rewrite a collection: its entries before `step`, which a restart keeps, then `step`."""
    path, steps = staging.folder / f"{series}.pvd", [step]
    with reporting(staging.comm, f"{path}: cannot read it"):
        if staging.comm.rank == 0 and path.exists():
            listed = map(int, re.findall(rb'timestep="([0-9]+)"', path.read_bytes()))
            steps = [*(t for t in listed if t < step), step]
    entries = "".join(
        f'<DataSet timestep="{t}" part="0" file="{series}-{t:09d}.{extension}"/>\n' for t in steps
    )
    staging.text(
        path.name,
        '<?xml version="1.0"?>\n<VTKFile type="Collection" version="1.0">\n'
        f"<Collection>\n{entries}</Collection>\n</VTKFile>\n",
    )
