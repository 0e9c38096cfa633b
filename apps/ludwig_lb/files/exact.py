"""What a restart set lacks for a run to go on with the bits of an unbroken one.

Ludwig's files leave out the walls' momentum, the calibration's samples and what models adapt as
they go; they change some models' values; and in ASCII they round. So a set that is meant for
`--resume` has a pgashalo checkpoint too, with what a resize would carry over. It holds the
populations only if `dist` does not hold them exactly.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pgashalo as ph

from .access import file_errors

if TYPE_CHECKING:
    from ..config import Config
    from ..simulation import Simulation


def exact_name(step: int) -> str:
    return f"resume-{step:09d}.checkpoint"


def _needs_populations(config: Config) -> bool:
    return config.output.dist.output_format != "binary" or config.precision == "single"


def exact_bytes_a_site(config: Config) -> int:
    """About how large the file is."""
    names = {quantity.name for physics in config.physics for quantity in physics.quantities()}
    names |= {"vel"} if config.needs.velocity else set()
    names |= {"dist"} if _needs_populations(config) else set()
    return sum(
        8 * q.components for q in config.quantities.values() if q.name in names and q.restart
    )


@contextmanager
def _state(simulation: Simulation, populations: bool) -> Iterator[list[ph.Field | ph.MeshField]]:
    fields = simulation.system.fields(populations)
    with ph.Grid((1,), comm=simulation.grid.comm) as point, file_errors():
        # A checkpoint needs a field, and a simple fluid has no other.
        yield [point.field(name="point"), *fields]
    for field in fields:
        field.close()


def save_exact(simulation: Simulation, files: ph.io.FileSet, notes: dict[str, Any]) -> None:
    """Collective: add the file to a set, with rank 0's `notes` on the run."""
    populations = _needs_populations(simulation.config)
    values = {"system": simulation.system.plain_constants(), "populations": populations}
    with _state(simulation, populations) as fields:
        path = files.place(exact_name(simulation.time))
        ph.save_checkpoint(path, *fields, values=values | {"notes": notes})


def load_exact(simulation: Simulation, folder: Path) -> dict[str, Any]:
    """Collective: complete a simulation that has read the set of its step; return the notes."""
    path = folder / exact_name(simulation.time)
    with file_errors():
        values = ph.inspect_checkpoint(path, simulation.grid.comm)["values"]
    with _state(simulation, values["populations"]) as fields:
        ph.load_checkpoint(path, *fields)
    simulation.system.resumed(values["system"], values["populations"])
    return dict(values["notes"])
