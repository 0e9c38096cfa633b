"""A composition φ and an order parameter Q, each of which shapes the other."""

import math
from dataclasses import replace
from typing import Any

from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ..binary.model import FiniteDifferences
from ..liquid_crystal.model import BerisEdwards
from ..operators import ALL, STENCILS
from ..planes import Planes
from ..reports import energy_lines
from ._native import ffi, lib
from .config import LiquidCrystalEmulsion


class Emulsion(BerisEdwards):
    """The liquid crystal's step, around that of the binary fluid in `mixture`."""

    def __init__(self, fluid: Fluid, emulsion: LiquidCrystalEmulsion) -> None:
        crystal = emulsion.crystal
        if fluid.config.match_ludwig:
            crystal = replace(crystal, dielectric_anisotropy=0.0)
        super().__init__(fluid, None, crystal, emulsion.ordered_gamma)
        binary = replace(emulsion.binary, force_method="phi_gradmu")
        self.mixture = FiniteDifferences(fluid, None, binary, whole=True)
        self.phi = self.fields["phi"] = self.mixture.phi
        self._gradient = self.block.private(3, 1)  # of φ; before that, the divergence of Q
        self.planes = Planes(fluid, self.q, self.phi)
        coupling = {
            "stencil": STENCILS[binary.gradient],
            "kappa": binary.kappa,
            "ordering": crystal.a0 * emulsion.delta,
            "w": emulsion.anchoring,
            "links": self.mixture.c.links,
            "wetting": self.mixture.c.wetting,
            "gradient": self._gradient.c,
        }
        self._coupling = ffi.new("lc_interface *", coupling)
        composition = self.c.composition
        composition.gradient = self._gradient.c
        composition.delta, composition.w = emulsion.delta, emulsion.anchoring

    def initialise(self) -> None:
        self.mixture.initialise()
        super().initialise()

    def advance(self, time: int) -> None:
        mixture, composition = self.mixture, self.c.composition
        mixture.exchange()
        self.prepare(time)
        q, mu = self.q.now.pointer, mixture.potentials.pointer
        for part in self.planes.parts():
            grown = self.block.box(part.x, grown=1)
            mixture.find_potentials(part.x)
            self.find_divergence(self._gradient, grown)
            lib.lc_couple(self._coupling, self.phi.now.pointer, q, mu, grown)
            mixture.sweep(part.x)
            for face in part.faces:
                mixture.dynamics.measure(face)
        mixture.swap()
        composition.phi, composition.next_phi = self.phi.before.c, self.phi.now.c
        self.step.body_force = [{"part": [0.0] * lib.LB_SUM_PARTS}] * 3
        self.sweep_parts(swapped=[self.phi])
        composition.phi = composition.next_phi
        self.complete()
        if self.velocity:
            self._balance()

    def sweep(self, x: slice = ALL) -> None:
        if self.planes.settings:  # another part has had the gradient of the layers at a plane
            self._differentiate(self.block.box(x, grown=1))
        super().sweep(x)

    def _differentiate(self, box: Any) -> None:
        """Find the gradient of `phi.before` in an `lb_box`."""
        lib.lc_couple(self._coupling, self.phi.before.pointer, ffi.NULL, ffi.NULL, box)

    def _balance(self) -> None:
        """The body force is no divergence, so its total must be taken back or given to solids."""
        fluid, sums = self.fluid, self.step.body_force
        if fluid.solids.present:
            fluid.wall_momentum -= [self.block.exact(part) for part in sums]
        else:
            sites = math.prod(fluid.config.size)
            fluid.add_uniform_force([-total / sites for total in self.block.exact_total(sums)])

    def scalars(self) -> list[str]:
        return [*self.mixture.scalars(), *super().scalars()]

    def energies(self) -> list[str]:
        self.c.composition.phi = self.phi.now.c
        self.prepare_energy()

        def density(x: slice) -> Array:
            self._differentiate(self.block.box(x))
            return self.mixture.free_energy(x) + self.energy(x)[..., 2]

        return energy_lines(self.fluid, None, self.planes.reported(density))
