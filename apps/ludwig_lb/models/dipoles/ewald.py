"""The forces, torques and energy of point dipoles in a periodic box with no surface term."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.models.dipoles._native import ffi, lib
from ludwig_lb.models.dipoles.config import Dipoles

if TYPE_CHECKING:
    from mpi4py import MPI

WAVE = np.dtype([("mode", "i4", 3), ("k", "f8", 3), ("weight", "f8")], align=True)
ROUND_OFF = 1e-12  # wave vectors that lie on the sphere of the cut-off are within it


class Ewald:
    """The sum for a box of this `size`, with wave vectors up to `highest` modes on each axis."""

    def __init__(self, dipoles: Dipoles, size: Sequence[int], highest: Sequence[int]) -> None:
        self._strength = dipoles.strength
        spans = [np.arange(-n, n + 1, dtype=np.int32) for n in highest]
        modes = np.stack(np.meshgrid(*spans, indexing="ij"), axis=-1).reshape(-1, 3)
        modes = modes[len(modes) // 2 + 1 :]  # one of each opposite pair
        k = 2.0 * np.pi * modes / size
        square = np.square(k).sum(axis=1)
        kept = square <= (1.0 + ROUND_OFF) * (2.0 * np.pi * highest[0] / size[0]) ** 2
        self.waves = np.zeros(np.count_nonzero(kept), WAVE)
        self.waves["mode"], self.waves["k"] = modes[kept], k[kept]
        screened = np.exp(-square[kept] / (4.0 * dipoles.kappa**2)) / square[kept]
        self.waves["weight"] = 8.0 * np.pi / math.prod(size) * screened
        self._held = {
            "waves": ffi.from_buffer("dipole_wave[]", self.waves),
            "scratch": ffi.new("double[]", 6 * (2 * max(highest) + 1)),
        }
        constants = {
            "size": list(size),
            "kappa": dipoles.kappa,
            "cutoff": dipoles.cutoff,
            "wave_count": len(self.waves),
            "highest": max(highest),
        }
        self._box = ffi.new("dipole_box *", constants | self._held)

    def interact(self, comm: MPI.Intracomm, r: Array, s: Array) -> tuple[Array, float]:
        """Collective: the force and torque on each of this rank's dipoles, and their energy.

        `r` are their centres, inside the box, and `s` their directions.
        """
        mine = np.hstack([r, self._strength * s])
        counts = np.empty(comm.size, np.int64)
        comm.Allgather(np.array([mine.size], np.int64), counts)
        everyones = np.empty(counts.sum())
        comm.Allgatherv(mine, [everyones, counts])

        loads = np.zeros_like(mine)
        part, structure = np.zeros((2, 2 * len(self.waves)))
        these = self._box, ffi.from_buffer("dipole[]", mine), len(mine)
        felt, others = (
            ffi.from_buffer("dipole_load[]", loads),
            ffi.from_buffer("dipole[]", everyones),
        )
        lib.dipoles_near(*these, others, len(others), felt)
        lib.dipoles_structure(*these, ffi.from_buffer("double[]", part))
        comm.Allreduce(part, structure)
        lib.dipoles_far(*these, ffi.from_buffer("double[]", structure), felt)
        energy = -0.5 * float(np.sum(mine[:, 3:] * loads[:, 3:]))
        loads[:, 3:] = np.cross(mine[:, 3:], loads[:, 3:])
        return loads, energy
