"""Taking a simulation to a new partition, in a resize or a rebalance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import pgashalo as ph

from .colloids.network import deliver
from .colloids.state import PARTICLE, Particles
from .config import Config
from .fluid.solids import PorousMap
from .simulation import Simulation

Wrapped = Sequence[ph.Field] | Sequence[ph.MeshField] | None
MAPPED = 1  # the status of a site that a map has made solid; particles have another


@dataclass(frozen=True)
class Migration:
    """What a rank needs to know in order to take up a part of a running simulation."""

    config: Config
    transport: str | None

    def __call__(self, old: Simulation | None, move: ph.Move) -> Simulation | None:
        """The simulation on the new grid. It goes on exactly as `old` would, which is closed."""
        comm, new = move.comm, None
        time, constants = comm.bcast((old.time, old.system.constants()) if old else None)
        porous, particles = self._move_map(old, move), self._move_particles(old, move)
        with ph.together(comm):
            if move.grid:
                new = Simulation(
                    self.config,
                    transport=self.transport,
                    porous=porous,
                    grid=move.grid,
                    colloids=particles,
                    time=time,
                )
        _copy(move, old.system.fields() if old else None, new.system.fields() if new else None)
        with ph.together(comm):
            if new:
                new.system.moved(constants)
        if old:
            old.close()
        return new

    def _move_map(self, old: Simulation | None, move: ph.Move) -> PorousMap | None:
        """The new block's part of a porous map. Its file may be long gone."""
        if not self.config.porous or self.config.porous.structure != "file":
            return None
        wet = move.comm.bcast(old.system.fluid.solids.wetting_is_mapped if old else None)
        sources = targets = None
        if old:
            solids = old.system.fluid.solids
            assert solids.status
            mapped = [solids.status, solids.wetting] if wet else [solids.status]
            sources = [old.grid.wrap(sites.interior) for sites in mapped if sites]
        if move.grid:
            status = np.empty((1, *move.grid.local_shape), np.uint8)
            wetting = np.empty((2 * wet, *move.grid.local_shape))
            targets = [move.grid.wrap(array) for array in (status, wetting)[: 1 + wet]]
        _copy(move, sources, targets)
        c, h = wetting if move.grid and wet else (None, None)
        return lambda _: ((status[0] == MAPPED).view(np.uint8), c, h)

    def _move_particles(self, old: Simulation | None, move: ph.Move) -> Particles | None:
        """The particles whose centres lie in the new block."""
        if not self.config.colloids:
            return None
        partition = move.comm.bcast(move.grid.partition if move.grid else None)
        before = old.local("colloids") if old else np.empty(0, PARTICLE)
        after = deliver(move.comm, partition, before)
        arrived = np.isin(after["index"], before["index"], invert=True)
        move.bytes_moved += sum(move.comm.allgather(after[arrived].nbytes))
        return after


def _copy(move: ph.Move, sources: Wrapped, targets: Wrapped) -> None:
    """Copy between fields that were wrapped for the purpose."""
    move.copy(sources, targets)
    for field in (*(sources or ()), *(targets or ())):
        field.close()
