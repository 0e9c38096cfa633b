"""Telling when a run has converged."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .config import Config
from .errors import require

if TYPE_CHECKING:
    from .simulation import Simulation

ROUND_OFF = 2e-16  # a change of no more than this, in lattice units, is none
PASSES = 2  # in a row, since a fast mode that has just died can hide a slow one for one check
SIGNS, SLAB_SITES = 32, 1 << 16


def check_interval(config: Config) -> int:
    """The steps between two checks. It is even, as some of the lattice's modes alternate."""
    return 100 * max(1, max(config.size) // 128)


@dataclass
class Steadiness:
    """Judges samples, taken at equal intervals, of some vectors that should settle.

    A vector's last change and the one before give the ratio of a geometric series, whose sum is the
    change still to come. Both that and the last change must be within `tolerance` of the largest
    norm that the vector has had.
    """

    tolerance: float
    checks: int = 0
    passes: int = 0
    residual: float = math.inf
    history: dict[str, tuple[NDArray[np.float64], float, float]] = field(default_factory=dict)

    @property
    def steady(self) -> bool:
        return self.passes >= PASSES

    def add(self, samples: Mapping[str, NDArray[np.float64]]) -> None:
        self.checks += 1
        self.residual = max(self._residual(name, sample) for name, sample in samples.items())
        self.passes = self.passes + 1 if self.residual <= self.tolerance else 0

    def _residual(self, name: str, sample: NDArray[np.float64]) -> float:
        previous, before, scale = self.history.get(name, (None, 0.0, 0.0))
        change = math.inf if previous is None else float(np.linalg.norm(sample - previous))
        scale = max(scale, float(np.linalg.norm(sample)))
        self.history[name] = sample, change if previous is not None else 0.0, scale
        if change <= ROUND_OFF * max(1.0, scale):
            return 0.0
        # What does not shrink, as noise does not, is taken to go on for ten times the run so far.
        to_come = change / (before - change) if change < before else math.inf
        return change * max(1.0, min(to_come, 10.0 * self.checks)) / scale if scale else math.inf


def check_can_settle(config: Config) -> None:
    """Refuse a run that is driven periodically, which samples could mistake for a steady one."""
    pulsed = config.pulse_frequency and any(config.pulse_amplitude)
    require(
        not pulsed, "fpulse_amplitude", "keeps the flow changing, so --until-steady cannot hold"
    )


def sketches(simulation: Simulation) -> dict[str, NDArray[np.float64]]:
    """Collective: a few sums over the sites, with fixed random signs, for each evolving quantity.

    The distance between two sketches estimates the root-mean-square difference of the fields. So
    no earlier copy of a field is kept, and the history fits in a restart set.
    """
    config, grid = simulation.config, simulation.grid
    random = np.random.RandomState(0)  # whose stream NumPy keeps for good
    signs = [2.0 * random.randint(2, size=(n, SIGNS)) - 1 for n in config.size]
    along_x, along_y, along_z = (s[mine] for s, mine in zip(signs, grid.slices, strict=True))
    nx, ny, nz = grid.local_shape
    thickness = max(1, SLAB_SITES // max(1, ny * nz))
    found: dict[str, Any] = {}
    for name, quantity in config.quantities.items():
        if quantity.restart and quantity.dtype == "float64" and name != "dist":
            mine = np.zeros((quantity.components, SIGNS))
            for low in range(0, nx if ny * nz else 0, thickness):
                x = slice(low, low + thickness)
                values = simulation.local(name, x).reshape(-1, ny, nz, quantity.components)
                rows = np.tensordot(values, along_z, (2, 0))
                mine += np.einsum("xyck,xk,yk->ck", rows, along_x[x], along_y)
            grid.comm.Allreduce(mine, total := np.empty_like(mine))
            found[name] = total / math.sqrt(SIGNS * math.prod(config.size))
    return found
