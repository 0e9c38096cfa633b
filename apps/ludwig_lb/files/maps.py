"""The porous map: which sites are solid, and how they wet."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..config import Config, Format
from ..errors import FileError
from .access import file_errors
from .lattice import Source, Store
from .layout import Bytes, Reals, Record, metadata, parts_of

STEM = "map"


def _columns(config: Config) -> int:
    """The numbers that follow a site's status: C and H, its charge, or H."""
    porous = config.porous
    return (2 if porous.with_wetting else int(porous.with_charge or porous.with_h)) if porous else 0


def _judge(values: Reals) -> Iterator[tuple[NDArray[np.bool_], str]]:
    bad = np.zeros(values.shape, bool)
    bad[:, 0] = (values[:, 0] != 0) & (values[:, 0] != 1)
    yield bad, "each site's status must be 0 (fluid) or 1 (solid)"
    yield ~np.isfinite(values), "it holds a number that is not finite"


def scan_map(grid: ph.Grid, config: Config, folder: Path, store: Store) -> None:
    """Collective: check the map, and pass my sites to `store` a slab at a time."""
    options = config.output.map
    record = Record(options.input_format, _columns(config), status=True)
    Source(grid, folder, STEM, 0, record, options.input_grid).read(store, _judge)


def read_map(
    grid: ph.Grid, config: Config, folder: Path
) -> tuple[Bytes, Reals | None, Reals | None]:
    """Collective: the status of my sites in the porous map, with their C and H if it has them."""
    status = np.zeros(grid.local_shape, np.uint8)
    data = np.zeros((_columns(config), *grid.local_shape))

    def store(box: ph.Box, values: Reals) -> None:
        status[box.slices] = values[..., 0]
        data[:, *box.slices] = np.moveaxis(values[..., 1:], -1, 0)

    scan_map(grid, config, folder, store)
    if config.porous and config.porous.with_h:
        return status, np.zeros_like(data[0]), data[0]
    c, h, *_ = *data, None, None
    return status, c, h


def write_map(
    solid: Bytes,
    c: Reals | None = None,
    h: Reals | None = None,
    *,
    sigma: Reals | None = None,
    folder: str | Path = ".",
    form: Format = "binary",
) -> Path:
    """Write the map that `porous_media_file yes` reads, from a whole (nx, ny, nz) array.

    Non-zero sites are solid. With wetting parameters `c` or `h`, the map is `status_with_c_h`,
    and with densities of ions `sigma` it is `status_with_sigma`. Metadata beside it keeps a run of
    another shape from reading it. Call it on one rank.
    """
    columns = [np.asarray(solid) != 0]
    if columns[0].ndim != 3:
        raise FileError(f"a map has three axes, not the shape {columns[0].shape}")
    if c is not None or h is not None:
        columns += [np.broadcast_to(0.0 if v is None else v, columns[0].shape) for v in (c, h)]
    if sigma is not None:
        if len(columns) > 1:
            raise FileError("a map has wetting parameters or charges, but not both")
        columns.append(np.broadcast_to(sigma, columns[0].shape))
    record = Record(form, len(columns) - 1, status=True)
    x, y, z = columns[0].shape
    (part,) = parts_of((x, y, z), (1, 1, 1))
    path = Path(folder) / part.name(STEM, 0)
    with file_errors(), ph.io.writing(path.with_name(part.metadata_name(STEM))) as description:
        description.write(metadata((x, y, z), (1, 1, 1), part, record).encode())
        description.flush()
        with ph.io.writing(path) as file:
            for planes in zip(*columns, strict=True):
                file.write(record.encode(np.stack(planes, axis=-1)).tobytes())
    return path
