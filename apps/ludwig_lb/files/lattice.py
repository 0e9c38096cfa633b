"""Ludwig's files of quantities and of the porous map, and restart sets made of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from ..config import Config, Format, Triple
from ..errors import FileError
from .colloids import write_colloids
from .layout import (
    Box,
    Bytes,
    Part,
    Reals,
    Record,
    check_size,
    metadata,
    parts_found,
    parts_of,
    record_of,
)
from .parallel import SharedFile, reporting
from .staging import Staging, finish_renaming, staged

if TYPE_CHECKING:
    from ..simulation import Simulation


def restart_quantities(config: Config) -> list[str]:
    return [name for name, quantity in config.quantities.items() if quantity.restart]


def _within_block(part: Part, grid: ph.Grid, rows: slice) -> Box:
    """Where in my block some rows of my share of a file lie."""
    x, y, z = (
        slice(s.start + start - mine.start, s.stop + start - mine.start)
        for s, start, mine in zip(part.overlap(grid.slices), part.offset, grid.slices, strict=True)
    )
    return slice(x.start + rows.start, x.start + rows.stop), y, z


def write_quantities(simulation: Simulation, folder: Path, quantities: Sequence[str]) -> None:
    """Collective: write some quantities at the current step, with their metadata."""
    with staged(simulation.grid.comm, folder, durable="dist" in quantities) as staging:
        for quantity in quantities:
            if quantity == "colloids":
                write_colloids(simulation, staging)
            else:
                _write(simulation, staging, quantity)


def _write(simulation: Simulation, staging: Staging, quantity: str) -> None:
    config, grid = simulation.config, simulation.grid
    described, options = config.quantities[quantity], config.output.of(quantity)
    record = record_of(described, options.output_format)
    for part in parts_of(config.size, options.output_grid):

        def produce(rows: slice, part: Part = part) -> Bytes:
            x, y, z = _within_block(part, grid, rows)
            return record.encode(simulation.local(quantity, x, stored=True)[:, y, z])

        size = math.prod(part.shape) * record.size
        with staging.shared(part.name(described.stem, simulation.time), size) as file:
            file.write(0, part.shape, record.size, part.overlap(grid.slices), produce)
        if described.metadata:
            coords = {k: v for physics in config.physics for k, v in physics.metadata().items()}
            description = metadata(config.size, config.periodic, part, record, **coords)
            staging.text(part.metadata_name(described.stem), description)


class Source:
    """One quantity's files at one step, found and checked for size. Collective."""

    def __init__(
        self,
        grid: ph.Grid,
        folder: Path,
        quantity: str,
        step: int,
        record: Record,
        files: Triple,
    ) -> None:
        self.grid, self.record = grid, record
        x, y, z = grid.shape
        found = []
        with reporting(grid.comm, str(folder)):
            if grid.comm.rank == 0:
                finish_renaming(folder)
                for part in parts_found(folder, quantity, (x, y, z), files):
                    found.append((folder / part.name(quantity, step), part))
                    check_size(*found[-1], record)
        self.files: list[tuple[Path, Part]] = grid.comm.bcast(found)

    def read(self, store: Callable[[Box, Reals], None]) -> None:
        """Call `store(box of my block, values)` for all my sites; it may raise ValueError."""
        for path, part in self.files:

            def consume(rows: slice, data: Bytes, path: Path = path, part: Part = part) -> None:
                box = _within_block(part, self.grid, rows)
                shape = [s.stop - s.start for s in box]
                try:
                    store(box, self.record.decode(data).reshape(*shape, self.record.values))
                except ValueError as error:
                    raise FileError(f"{path}: is damaged: {error}") from None

            with SharedFile(self.grid.comm, path) as file:
                file.read(0, part.shape, self.record.size, part.overlap(self.grid.slices), consume)


def read_quantities(simulation: Simulation, folder: Path, quantities: Sequence[str]) -> None:
    """Collective: load some quantities from the files of the current step."""
    config, sources = simulation.config, {}
    for quantity in quantities:
        described, options = config.quantities[quantity], config.output.of(quantity)
        record = record_of(described, options.input_format)
        sources[quantity] = Source(
            simulation.grid, folder, described.stem, simulation.time, record, options.input_grid
        )
    for quantity, source in sources.items():

        def store(box: Box, values: Reals, quantity: str = quantity) -> None:
            x, y, z = box
            if not np.isfinite(values).all():
                solid = simulation.local("solid", x)[:, y, z] != 0
                values = np.where(solid[..., None], 0.0, values)
                if not np.isfinite(values).all():
                    raise ValueError("it holds a number that is not finite")
            values = values[..., 0] if values.shape[-1] == 1 else values
            if values.shape[1:3] != simulation.grid.local_shape[1:]:
                planes = np.array(simulation.local(quantity, x))
                planes[:, y, z] = values
                values = planes
            simulation.load(quantity, values, x)

        source.read(store)


def read_map(
    grid: ph.Grid, config: Config, folder: Path
) -> tuple[Bytes, Reals | None, Reals | None]:
    """Collective: the status of my sites in the porous map, with their C and H if it has them."""
    wetting = bool(config.porous and config.porous.with_wetting)
    options = config.output.map
    status = np.zeros(grid.local_shape, np.uint8)
    c, h = np.zeros((2, *grid.local_shape)) if wetting else (None, None)

    def store(box: Box, values: Reals) -> None:
        if not np.isin(values[..., 0], (0, 1)).all():
            raise ValueError("each site's status must be 0 (fluid) or 1 (solid)")
        if not np.isfinite(values).all():
            raise ValueError("it holds a number that is not finite")
        status[box] = values[..., 0]
        if c is not None and h is not None:
            c[box], h[box] = values[..., 1], values[..., 2]

    record = Record(options.input_format, 2 * wetting, status=True)
    Source(grid, folder, "map", 0, record, options.input_grid).read(store)
    return status, c, h


def write_map(
    solid: Bytes,
    c: Reals | None = None,
    h: Reals | None = None,
    *,
    folder: str | Path = ".",
    form: Format = "binary",
) -> Path:
    """Write the map that `porous_media_file yes` reads, from a whole (nx, ny, nz) array.

    Non-zero sites are solid. With wetting parameters `c` or `h`, the map is `status_with_c_h`.
    Call it on one rank.
    """
    columns = [np.asarray(solid) != 0]
    if columns[0].ndim != 3:
        raise FileError(f"a map has three axes, not the shape {columns[0].shape}")
    if c is not None or h is not None:
        columns += [np.broadcast_to(0.0 if v is None else v, columns[0].shape) for v in (c, h)]
    record = Record(form, len(columns) - 1, status=True)
    path = Path(folder) / "map-000000000.001-001"
    with path.open("wb") as file:
        for planes in zip(*columns, strict=True):
            file.write(record.encode(np.stack(planes, axis=-1)).tobytes())
    return path
