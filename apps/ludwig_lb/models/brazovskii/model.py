"""The composition φ of a smectic."""

from dataclasses import replace
from typing import Any

from ...colloids.suspension import Suspension
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates
from ..conserved.model import Conserved
from ..conserved.patterns import composition
from ..operators import STENCILS
from ._native import ffi, lib
from .config import Brazovskii


class Smectic(Conserved):
    """The stencil is applied twice, for ∇∇²φ and ∇⁴φ."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, smectic: Brazovskii) -> None:
        super().__init__(fluid, suspension, smectic)
        matching = fluid.config.match_ludwig
        self._start = smectic.initial
        if matching and self._start.off_centre():
            self._start = replace(self._start, phi0=0.0)
        self._laplacian = self.block.private(1, 2)
        constants = {
            "a": smectic.a,
            "b": smectic.b,
            "kappa": smectic.kappa,
            "c": smectic.c,
            "tension": (0.5 if matching else -0.5) * smectic.kappa,
            "stencil": STENCILS[smectic.gradient],
            "laplacian": self._laplacian.c,
        }
        self._c = ffi.new("smectic *", constants)
        if smectic.arrhenius:
            fluid.set_viscosity(*smectic.arrhenius.law)

    def pattern(self, at: Coordinates) -> Array:
        return composition(self._start, 0.0, self.fluid.config.size, at)

    def prepare(self, x: slice) -> None:
        lib.smectic_curvature(self._c, self.phi.now.pointer, self.block.box(x, grown=2))

    def evaluate(self, job: Any, box: Any) -> None:
        lib.smectic_potentials(self._c, job, box)
