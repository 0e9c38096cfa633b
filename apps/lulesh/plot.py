"""`-v`: the mesh and its gas as a VTK structured grid, in slabs that different ranks write."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from .files import writing
from .native import lib
from .state import State

Array = NDArray[Any]
Sections = dict[str, dict[str, Array]]
"""Arrays with the axes (z, y, x) or (z, y, x, component), by VTK's section and their name."""

GAS = {
    "e": lib.GAS_ENERGY,
    "p": lib.GAS_PRESSURE,
    "q": lib.GAS_VISCOSITY,
    "v": lib.GAS_VOLUME,
}


def plot_path(cycle: int) -> Path:
    """The file to open, named like the reference's."""
    return Path(f"lulesh_plot_c{cycle}.pvts")


def _collect(grid: ph.Grid, field: ph.Field, slabs: ph.Partition, extra: int) -> dict[int, Array]:
    """Bring each slab's part of `field` to its writer. `extra` is 1 for nodes, 0 for zones."""
    rank, blocks, (_, height, width) = grid.comm.rank, grid.partition, grid.shape

    def overlap(slab: int, block: int, origin: Sequence[int]) -> tuple[Any, ...]:
        lows, highs = zip(slabs.box(slab), blocks.box(block), strict=True)
        low, high = np.max(lows, axis=0), np.min(highs, axis=0)
        high += extra * (high == slabs.box(slab)[1])  # a shared node comes from one block only
        z, y, x = map(slice, low - origin, high - origin)
        return z, y, ..., x

    sends = [
        (slabs.owner(slab), field.interior[overlap(slab, block, blocks.box(block)[0])])
        for block in blocks.blocks_of(rank)
        for slab in sorted(slabs.overlapping(blocks.box(block)))
    ]
    arrays, receives = {}, []
    for slab in slabs.blocks_of(rank):
        low, high = slabs.box(slab)
        components = field.interior.shape[2:-1]
        shape = (high[0] - low[0] + extra, height + extra, *components, width + extra)
        arrays[slab] = np.empty(shape, field.interior.dtype)
        for block in blocks.overlapping((low, high)):
            receives.append((blocks.owner(block), arrays[slab][overlap(slab, block, low)]))
    plan = ph.Plan(sends=sends, receives=receives, comm=grid.comm)
    plan.exchange()
    plan.close()
    return arrays


def _sections(position: Array, velocity: Array, gas: Array, region: Array) -> Sections:
    return {
        "Points": {"position": position.swapaxes(2, 3)},
        "PointData": {
            "velocity": velocity.swapaxes(2, 3),
            "speed": np.linalg.norm(velocity, axis=2),
        },
        "CellData": {name: gas[:, :, index] for name, index in GAS.items()}
        | {"region": region + 1},
    }


def _attributes(name: str, array: Array) -> str:
    kind = "Float64" if array.dtype.kind == "f" else "Int32"
    components = array.shape[3] if array.ndim == 4 else 1
    return f'Name="{name}" type="{kind}" NumberOfComponents="{components}"'


def _extent(low: Sequence[int], high: Sequence[int]) -> str:
    return " ".join(f"{low[axis]} {high[axis]}" for axis in (2, 1, 0))


def _document(kind: str, extent: str, lines: Iterable[str]) -> bytes:
    """A file's XML, up to its raw data or its closing tag."""
    order = f"{sys.byteorder.title()}Endian"
    root = f'<VTKFile type="{kind}" version="1.0" byte_order="{order}" header_type="UInt64">'
    body = [f'<{kind} WholeExtent="{extent}">', *lines, f"</{kind}>"]
    return "\n".join(['<?xml version="1.0"?>', root, *body, ""]).encode()


def _write_slab(path: Path, extent: str, sections: Sections) -> None:
    lines, offset = [f'<Piece Extent="{extent}">'], 0
    for section, arrays in sections.items():
        lines.append(f"<{section}>")
        for name, array in arrays.items():
            where = f'format="appended" offset="{offset}"'
            lines.append(f"<DataArray {_attributes(name, array)} {where}/>")
            offset += 8 + array.nbytes
        lines.append(f"</{section}>")
    with writing(path) as file:
        file.write(_document("StructuredGrid", extent, [*lines, "</Piece>"]))
        file.write(b'<AppendedData encoding="raw">_')
        for arrays in sections.values():
            for array in arrays.values():
                file.write(np.uint64(array.nbytes).tobytes())
                file.writelines(plane.tobytes() for plane in array)
        file.write(b"\n</AppendedData>\n</VTKFile>\n")


def _write_index(path: Path, extent: str, sections: Sections, pieces: dict[Path, str]) -> None:
    lines = []
    for section, arrays in sections.items():
        listed = (f"<PDataArray {_attributes(name, array)}/>" for name, array in arrays.items())
        lines += [f"<P{section}>", *listed, f"</P{section}>"]
    lines += [f'<Piece Extent="{part}" Source="{file.name}"/>' for file, part in pieces.items()]
    with writing(path) as file:
        file.write(_document("PStructuredGrid", extent, lines) + b"</VTKFile>\n")


def write_plot(state: State, files: int) -> None:
    """Write `files` slabs, or one for each plane of zones if that is fewer, and their index."""
    grid, index = state.grid, plot_path(state.clock.cycle)
    comm, edge = grid.comm, grid.shape[0]
    files = min(files, edge)
    cuts = [edge * number // files for number in range(files + 1)]
    boxes = [((low, 0, 0), (high, edge, edge)) for low, high in itertools.pairwise(cuts)]
    slabs = ph.Partition(grid.shape, boxes, [comm.size * slab // files for slab in range(files)])
    paths = [index.with_suffix(f".{slab:03}.vts") for slab in range(files)]

    mine = slabs.blocks_of(comm.rank)
    nodes = sum(cuts[slab + 1] - cuts[slab] + 1 for slab in mine) * (edge + 1) ** 2
    ph.require_memory(comm, 8 * 16 * nodes, f"a plot in {files} files (see -f)")
    nodal = [_collect(grid, field, slabs, 1) for field in (state.position, state.velocity)]
    zonal = [_collect(grid, field, slabs, 0) for field in (state.gas, state.region)]
    with ph.together(comm):
        for slab in mine:
            sections = _sections(*(arrays[slab] for arrays in nodal + zonal))
            _write_slab(paths[slab], _extent(*boxes[slab]), sections)
    with ph.together(comm):  # last, so that an index never names a missing slab
        if comm.rank == 0:
            pieces = {path: _extent(*box) for path, box in zip(paths, boxes, strict=True)}
            _write_index(index, _extent((0, 0, 0), grid.shape), sections, pieces)
