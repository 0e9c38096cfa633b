"""The fields φ and ψ of three fluids."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...colloids.suspension import Suspension
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates
from ...fluid.solids import FACES
from ...fluid.statistics import summarise
from ..conserved.model import Conserved
from ..operators import STENCILS, fluid_total
from ._native import ffi, lib
from .config import Ternary
from .regions import regions

WALL = 1  # the status of a solid that is no particle


class ThreeFluids(Conserved):
    """Each fluid's fraction has its own slope at a solid, which is what wets it."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, ternary: Ternary) -> None:
        super().__init__(fluid, suspension, ternary)
        self._ternary = ternary
        steps = [-h / (ternary.alpha**2 * k) for h, k in zip(ternary.h, ternary.kappa, strict=True)]
        constants = {
            "kappa": ternary.kappa,
            "alpha": ternary.alpha,
            "surplus": 1.5 * ternary.kappa[2] * fluid.config.match_ludwig,
            "stencil": STENCILS[ternary.stencil],
            "step": [steps[0] - steps[1], steps[2]],
        }
        self._c = ffi.new("ternary *", constants)
        if ternary.sees_solids and fluid.solids.neighbours:
            self._c.links = fluid.solids.neighbours.c

    def pattern(self, at: Coordinates) -> Array:
        return regions(self._ternary.initial, self.fluid.config.size, at)

    def evaluate(self, job: Any, box: Any) -> None:
        lib.ternary_potentials(self._c, job, box)

    def advance(self, time: int) -> None:
        """The force has no total, unless there are particles."""
        super().advance(time)
        fluid, force = self.fluid, self.dynamics.force
        if force and not self.suspension and self.dynamics.method != "phi_gradmu_correction":
            total = fluid_total(fluid, force)
            if fluid.config.match_ludwig and self._ternary.pushes_solids(fluid.config):
                total += self._force_within_solids()
            fluid.add_uniform_force(total / -math.prod(fluid.config.size))

    def _force_within_solids(self) -> Array:
        """Collective: the sum of −φ∇μ over the solid sites, with μ's slope towards the fluid."""
        status, mu = self.fluid.solids.status, self.dynamics.mu
        assert status
        solid, total = status.interior[0] != 0, np.zeros(3)
        phi, own = self.phi.before.interior[:, solid], mu.interior[:, solid]
        for axis, side in FACES:
            c = side * np.eye(3, dtype=np.int64)[axis]
            rise = (mu.shifted(c)[:, solid] - own) * (status.shifted(c)[0, solid] == 0)
            total[axis] -= 0.5 * side * np.sum(phi * rise)
        return self.block.total(total)

    def read(self, name: str, x: slice) -> NDArray[Any]:
        fields = super().read("phi", x)
        if name == "phi":
            return fields
        phi, psi = np.moveaxis(fields, -1, 0)
        return np.stack([0.5 * (1.0 + phi - psi), 0.5 * (1.0 - phi - psi), psi], axis=-1)

    def energies(self) -> list[str]:
        (bulk,) = summarise(self.fluid, self.dynamics.planes.reported(self.free_energy))
        lines, surface = ["", "Free energies"], 0.0
        if any(self.fluid.config.walls.axes):
            h1, h2, h3 = self._ternary.h
            parts = self._on_walls() * (-0.5 * (h1 + h2), 0.5 * (h2 - h1), 0.5 * (h1 + h2) - h3)
            lines.append(self._line("rho/phi/psi", *parts))
            surface = float(parts.sum())
        return [*lines, self._line("surf/fl/tot", surface, bulk.total, surface + bulk.total)]

    def _on_walls(self) -> Array:
        """Collective: the sums of 1, φ and ψ over the x and y faces of walls in the first layer."""
        status, sums = self.fluid.solids.status, np.zeros(3)
        assert status
        if self.block.touches(2, -1):
            around = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0))
            faces = np.sum([status.shifted(c)[0, ..., 0] == WALL for c in around], axis=0)
            faces *= status.interior[0, ..., 0] == 0
            sums[0], sums[1:] = (
                faces.sum(),
                (faces * self.phi.now.interior[..., 0]).sum(axis=(1, 2)),
            )
        return self.block.total(sums)

    def _line(self, tag: str, *numbers: float) -> str:
        """As in Ludwig, the opening report says step 0, also on a restart."""
        time = self.fluid.time if self.fluid.stepped else 0
        return f"[{tag}]  {time:9d}" + "".join(f" {n:17.10e}" for n in numbers)
