"""`--check`: a run's files are read, and its needs reckoned, without making its lattice."""

from __future__ import annotations

import math
import resource

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ..colloids.config import RandomSpheres
from ..colloids.state import PARTICLE
from ..driver import Policy
from ..errors import blaming, without_rank_0
from ..files import lattice, maps
from ..files.access import output_folder, reporting
from ..files.budget import budget
from ..starting import Start

PARTICLE_COPIES = 8  # about: the owner's, the neighbours', and those in transit


def _read_map(start: Start, grid: ph.Grid) -> int:
    """Collective: raise what the run would about its map; return this rank's fluid sites.

    Without a map, that is all its sites.
    """
    config, solids = start.config, [0]

    def count(_: ph.Box, values: NDArray[np.float64]) -> None:
        solids.append(int(np.count_nonzero(values[..., 0])))

    if config.porous and config.porous.structure == "file":
        with blaming("porous_media_file"):
            maps.scan_map(grid, config, start.map_folder(grid.comm), count)
    return math.prod(grid.local_shape) - sum(solids)


def _read_files(start: Start, grid: ph.Grid) -> int:
    """Collective: the same for its other files; return the particles' number."""
    config, comm = start.config, grid.comm
    names, folder, key = start.quantities(comm)
    with blaming(key):
        for source in lattice.sources(grid, config, folder, names, start.file_step).values():
            source.read(lambda *_: None)
    if (particles := start.particles(comm)) is not None:
        return sum(comm.allgather(len(particles)))
    spheres = config.colloids.spheres if config.colloids else None
    return spheres.count if isinstance(spheres, RandomSpheres) else len(spheres or ())


def needs(start: Start, grid: ph.Grid, policy: Policy) -> tuple[dict[str, str], list[str]]:
    """Collective: the banner's rows on memory and disk, and warnings of what this machine lacks."""
    from ..fluid.division import can_balance
    from ..fluid.fluid import bytes_needed
    from ..fluid.packed import packs

    config, comm, warnings = start.config, grid.comm, []
    program = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    own, particles = _read_map(start, grid), _read_files(start, grid)
    pores = sum(comm.allgather(own))
    share = pores / comm.size if can_balance(config, grid) else own
    mine = bytes_needed(config, grid.local_shape, share if packs(config, pores) else None)
    mine += PARTICLE_COPIES * PARTICLE.itemsize * particles // comm.size
    try:
        ph.require_memory(comm, mine, "the run")
    except ph.Error as error:
        warnings.append(without_rank_0(error))
    shares = comm.allgather(mine)
    disk = budget(config, start.step, particles, policy.keep, policy.resumable)
    with reporting(comm, start.folders[0]):
        free = output_folder(start.folders[0]).free_bytes()
    if disk.total > free:
        warnings.append(f"the run's files do not fit the {ph.io.size_text(free)} free on this disk")
    size, sets = ph.io.size_text, f"{disk.sets} restart set{'s' * (disk.sets != 1)}"
    return {
        "Memory": f"{size(sum(shares))} in all, at most {size(max(shares))} a rank; "
        f"the program adds {size(program)} a rank",
        "Disk": f"{size(disk.total)} in all: {sets} of {size(disk.restart)}, "
        f"and {size(disk.others)} of other output",
    }, warnings
