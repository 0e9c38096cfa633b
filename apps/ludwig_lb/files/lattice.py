"""Ludwig's files of one quantity at one step, written and read by all ranks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..config import Config, Triple
from ..errors import FileError
from .access import file_errors, output_folder, reporting
from .layout import (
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
from .text import Numbers

if TYPE_CHECKING:
    from ..simulation import Simulation

TEXT_NUMBERS = 1 << 18  # parsed at a time, in a file of free format

Store = Callable[[ph.Box, Reals], None]
Judge = Callable[[Reals], Iterator[tuple[NDArray[np.bool_], str]]]
"""Given values of the shape (sites, numbers), yields which are bad in each way, and why."""


def restart_quantities(config: Config) -> list[str]:
    return [name for name, quantity in config.quantities.items() if quantity.restart]


def files_of(config: Config, name: str, step: int) -> dict[str, int]:
    """The names and sizes of the files that a run writes for a quantity."""
    quantity, options = config.quantities[name], config.output.of(name)
    size = record_of(quantity, options.output_format).size
    parts = parts_of(config.size, options.output_grid)
    return {part.name(quantity.stem, step): size * part.box.size for part in parts}


def _share(part: Part, grid: ph.Grid) -> tuple[ph.Box, list[int]]:
    """My sites of a file, in its coordinates, and the shift from those to my block's."""
    block = ph.Box.from_slices(grid.slices)
    shift = [a - b for a, b in zip(part.offset, block.lo, strict=True)]
    return part.box.intersection(block).shifted(-a for a in part.offset), shift


def write_quantity(simulation: Simulation, files: ph.io.FileSet, name: str) -> None:
    """Collective: add a quantity at the current step to a set, with its metadata."""
    config = simulation.config
    quantity, options = config.quantities[name], config.output.of(name)
    record = record_of(quantity, options.output_format)

    @functools.lru_cache(1)  # a large plane takes several slabs
    def planes(low: int, high: int) -> NDArray[Any]:
        return simulation.local(name, slice(low, high), stored=True)

    for part in parts_of(config.size, options.output_grid):
        mine, shift = _share(part, simulation.grid)

        def produce(_: int, box: ph.Box, shift: list[int] = shift) -> Bytes:
            x, y, z = box.shifted(shift).slices
            return record.encode(planes(x.start, x.stop)[:, y, z])

        size = part.box.size * record.size
        with files.shared(part.name(quantity.stem, simulation.time), size) as file:
            file.write(0, part.shape, record.size, [mine], produce)
        if quantity.metadata:
            coords = {k: v for physics in config.physics for k, v in physics.metadata().items()}
            description = metadata(config.size, config.periodic, part, record, **coords)
            files.text(part.metadata_name(quantity.stem), description)


class Source:
    """One quantity's files at one step, found and checked for size and shape. Collective."""

    def __init__(
        self, grid: ph.Grid, folder: Path, stem: str, step: int, record: Record, files: Triple
    ) -> None:
        self.grid, self.record = grid, record
        x, y, z = grid.shape
        found = []
        with reporting(grid.comm, folder):
            if grid.comm.rank == 0:
                output_folder(folder).recover()
                for part in parts_found(folder, stem, (x, y, z), files):
                    path = folder / part.name(stem, step)
                    found.append((path, part, check_size(path, part, record, free_format=True)))
        self.files: list[tuple[Path, Part, bool]] = grid.comm.bcast(found)

    def read(self, store: Store, judge: Judge = lambda _: iter(())) -> None:
        """Call `store(box of my block, values)` for all my sites; it may raise ValueError."""
        for path, part, exact in self.files:
            if self.record.form == "binary":
                self._read_records(path, part, store, judge)
                continue
            if exact:
                with suppress(FileError):  # the slower way names the line, if it is really bad
                    self._read_records(path, part, store, judge)
                    continue
            self._read_text(path, part, store, judge)

    def _read_records(self, path: Path, part: Part, store: Store, judge: Judge) -> None:
        mine, shift = _share(part, self.grid)

        def consume(_: int, box: ph.Box, data: Bytes) -> None:
            try:
                values = self.record.decode(data)
                for bad, reason in judge(values):
                    if bad.any():
                        row, column = np.argwhere(bad)[0]
                        site = np.add(np.unravel_index(row, box.shape), box.lo) + part.offset + 1
                        where = ", ".join(map(str, site))
                        raise ValueError(f"{reason}: {values[row, column]:g} at site ({where})")
                store(box.shifted(shift), values.reshape(*box.shape, -1))
            except ValueError as error:
                raise FileError(f"{path}: is damaged: {error}") from None

        with file_errors(), ph.io.SharedFile(path, self.grid.comm) as file:
            file.read(0, part.shape, self.record.size, [mine], consume)

    def _read_text(self, path: Path, part: Part, store: Store, judge: Judge) -> None:
        """Free format cannot be sought in, so rank 0 reads it and hands out slab after slab."""
        comm, record, (mine, shift) = self.grid.comm, self.record, _share(part, self.grid)
        text = Numbers(path, "if it is binary, set default_io_format binary")

        def miscount() -> FileError:
            return FileError(
                f"{path}: has {text.total()} numbers, but {'×'.join(map(str, part.shape))} sites "
                f"take {part.box.size * record.values}, at {record.values} each; it is truncated, "
                "or belongs to another size or model"
            )

        for slab in ph.Box((0, 0, 0), part.shape).slabs(TEXT_NUMBERS // record.values):
            table = np.empty((slab.size, record.values))
            with reporting(comm, f"{path}: cannot read it"):
                if comm.rank == 0:
                    first, numbers = text.count, text.take(table.size)
                    if numbers.size < table.size or (slab.hi == part.shape and text.take(1).size):
                        raise miscount()
                    table[...] = numbers.reshape(table.shape)
                    for bad, reason in judge(table):
                        if bad.any() and text.total() != part.box.size * record.values:
                            raise miscount()
                        if bad.any():
                            raise text.refusal(first + int(bad.argmax()), f"is damaged: {reason}")
            comm.Bcast(table)
            with reporting(comm, path):
                if (box := slab.intersection(mine)).size:
                    values = record.in_memory_order(table).reshape(*slab.shape, -1)
                    try:
                        store(box.shifted(shift), values[box.within(slab.lo)])
                    except ValueError as error:
                        raise FileError(f"{path}: is damaged: {error}") from None


def sources(
    grid: ph.Grid, config: Config, folder: Path, names: Sequence[str], step: int
) -> dict[str, Source]:
    """Collective: the files that some quantities are read from."""
    found = {}
    for name in names:
        quantity, options = config.quantities[name], config.output.of(name)
        record = record_of(quantity, options.input_format)
        found[name] = Source(grid, folder, quantity.stem, step, record, options.input_grid)
    return found


def read_quantities(simulation: Simulation, folder: Path, names: Sequence[str], step: int) -> None:
    """Collective: load some quantities from the files of a step."""
    config, grid = simulation.config, simulation.grid
    for name, source in sources(grid, config, folder, names, step).items():
        source.read(functools.partial(_load, simulation, name))


def _load(simulation: Simulation, name: str, box: ph.Box, values: Reals) -> None:
    x, y, z = box.slices
    if not np.isfinite(values).all():
        solid = simulation.local("solid", x)[:, y, z] != 0
        values = np.where(solid[..., None], 0.0, values)
        if not np.isfinite(values).all():
            raise ValueError("it holds a number that is not finite")
    values = values[..., 0] if values.shape[-1] == 1 else values
    if values.shape[1:3] != simulation.grid.local_shape[1:]:
        planes = simulation.local(name, x)
        planes[:, y, z] = values
        values = planes
    simulation.load(name, values, x)
