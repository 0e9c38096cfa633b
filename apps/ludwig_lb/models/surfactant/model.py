"""The composition φ, and the surfactant ψ that gathers at its interfaces."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...colloids.suspension import Suspension
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates
from ..conserved.model import Conserved
from ..conserved.patterns import composition
from ..operators import STENCILS
from ._native import ffi, lib
from .config import Surfactant


class Adsorption(Conserved):
    """Solids are neutral to both fields, if the stencil sees them."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, settings: Surfactant) -> None:
        super().__init__(fluid, suspension, settings)
        self._settings = settings
        names = "a", "b", "kappa", "theta", "epsilon", "beta", "w"
        self._c = ffi.new("surfactant *", {name: getattr(settings, name) for name in names})
        self._c.tension = (0.5 if fluid.config.match_ludwig else -0.5) * settings.kappa
        self._c.stencil = STENCILS[settings.stencil]
        if settings.sees_solids and fluid.solids.neighbours:
            self._c.links = fluid.solids.neighbours.c

    def pattern(self, at: Coordinates) -> Array:
        settings, config, start = self._settings, self.fluid.config, self._settings.initial
        if config.match_ludwig and start.off_centre():
            start = replace(start, phi0=0.0)
        phi = composition(start, settings.width, config.size, at)
        return np.stack([phi, np.full_like(phi, settings.psi0)], axis=-1)

    def evaluate(self, job: Any, box: Any) -> None:
        lib.surfactant_potentials(self._c, job, box)
