"""The composition φ of a binary fluid, and what it does to the flow."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...colloids.suspension import Suspension
from ...fluid.block import Sites
from ...fluid.boundaries import MovingWall
from ...fluid.d3q19 import Array, Q
from ...fluid.fluid import Fluid
from ...fluid.statistics import Summary, summarise
from ..model import Model
from ..operators import ALL, STENCILS, Evolving, velocity_halo
from ..reports import energy_lines
from ._native import ffi, lib
from .config import POTENTIALS, Binary
from .initial import composition

PUSHING = {
    "stress_divergence": lib.MIXTURE_STRESS,
    "phi_gradmu": lib.MIXTURE_GRAD_MU,
    "no_force": lib.MIXTURE_NO_FORCE,
}
RING_SITES = 512  # planes with fewer sites stay in the cache as they are


class Mixture(Model):
    """What the two methods share: gradients, potentials and the free energy.

    `phi.now` is what Ludwig writes to its files, and `phi.before` the φ whose gradient the last
    step used.
    """

    def __init__(
        self,
        fluid: Fluid,
        suspension: Suspension | None,
        binary: Binary,
        potentials: Sites,
        double: bool,
    ) -> None:
        super().__init__(fluid, suspension, binary.quantities())
        self.binary, self.potentials = binary, potentials
        layers = self.quantities[0].halo
        self.phi = self.fields["phi"] = Evolving(self.block, "phi", 1, layers, double)
        constants = {
            "a": binary.a,
            "b": binary.b,
            "kappa": binary.kappa,
            "mobility": binary.mobility,
            "gradient": STENCILS[binary.gradient],
            "with_stress": len(potentials.data) == POTENTIALS,
            "potentials": potentials.c,
        }
        self.c = ffi.new("mixture *", constants)
        if fluid.solids.neighbours:
            self.c.links = fluid.solids.neighbours.c
        if fluid.solids.wetting:
            self.c.wetting = fluid.solids.wetting.c
        if suspension and suspension.wetted:
            binary.require_wetting(fluid.config, "the colloids' c and h")
        if (model := binary.arrhenius) and (double or not fluid.config.match_ludwig):
            # η = η₋^((1 − φ/φ*)/2) η₊^((1 + φ/φ*)/2) = √(η₋η₊) exp(slope · φ)
            slope = 0.5 * math.log(model.eta_plus / model.eta_minus) / model.phistar
            fluid.set_viscosity(math.sqrt(model.eta_minus * model.eta_plus), slope)

    def initialise(self) -> None:
        size = self.fluid.config.size
        for x in self.block.slabs():
            self.set_composition(x, composition(self.binary, size, self.block.coordinates(x)))

    def set_composition(self, x: slice, phi: Array) -> None:
        """Start the planes `x` from this φ."""
        super().write("phi", x, phi)

    def current(self, x: slice) -> Array:
        """φ on the planes `x` at the end of the last step."""
        return self.read("phi", x)

    def free_energy(self, x: slice) -> Array:
        """½Aφ² + ¼Bφ⁴ + ½K|∇φ|² on the planes `x`, with the gradient of `phi.before`."""
        steepness, (array,) = self.block.scratch(1, x)
        out = ffi.new("lb_array *", array)
        lib.mixture_steepness(self.c, self.phi.before.pointer, out, self.block.box(x))
        binary, square = self.binary, np.square(self.current(x))
        bulk = square * (0.5 * binary.a + 0.25 * binary.b * square)
        return np.asarray(bulk + 0.5 * binary.kappa * steepness[0])

    def summary(self) -> Summary:
        """Collective: of φ."""
        return summarise(self.fluid, self.current)[0]

    def scalars(self) -> list[str]:
        phi = self.summary()
        return [
            f"[phi] {phi.total:14.7e} {phi.mean:14.7e}{phi.variance:14.7e}"
            f" {phi.least:14.7e}{phi.most:14.7e}"
        ]

    def energies(self) -> list[str]:
        self.phi.exchange(before=True)
        return energy_lines(self.fluid, self.suspension, self.free_energy)


class FiniteDifferences(Mixture):
    """`free_energy symmetric`: φ moves by fluxes through the faces, and exerts a body force.

    If `whole`, `potentials` holds μ and P of every site, and a model that adds to them can call the
    phases of `advance` itself. Else it may be just a few planes, which stay in the cache.
    """

    def __init__(
        self, fluid: Fluid, suspension: Suspension | None, binary: Binary, whole: bool = False
    ) -> None:
        block, stressed = fluid.block, binary.force_method == "stress_divergence"
        self._ring = not (whole or suspension or block.flat or block.empty)
        self._ring &= math.prod(block.shape[1:]) >= RING_SITES
        shape = (lib.MIXTURE_RING * block.threads, *block.shape[1:]) if self._ring else None
        potentials = block.private(POTENTIALS if stressed or whole else 1, 1, shape=shape)
        super().__init__(fluid, suspension, binary, potentials, double=True)
        assert fluid.u
        self.c.u, self.c.order, self.c.grad_mu = fluid.u.c, binary.advection_order, binary.grad_mu
        self.c.pushing = PUSHING[binary.force_method]
        if self.c.pushing != lib.MIXTURE_NO_FORCE:
            self.c.force = fluid.force_field(overwritten=True).c
        self._u_halo = velocity_halo(fluid, across=True)
        self._owned = block.box()
        if suspension and stressed:
            suspension.feel(potentials.part(1, POTENTIALS - 1))
        self._show()

    def _show(self) -> None:
        """Point the collision and the particles at the buffers, which change places each step."""
        self.fluid.c.phi = self.phi.now.pointer[0]
        if self.suspension:
            self.suspension.conserve(self.binary.initial.phi0, self.phi.now, self.phi.before)

    def advance(self, time: int) -> None:
        self.exchange()
        if self._ring:
            old, new = self.phi.now.pointer, self.phi.before.pointer
            lib.mixture_advance(self.c, old, new, self._owned, self.fluid.tally)
        else:
            self.find_potentials()
            self.sweep()
        self.swap()

    def exchange(self) -> None:
        """Collective: fill the ghosts of φ, and those of u that its fluxes need."""
        self._u_halo.start()
        self.phi.exchange()
        self._u_halo.wait()

    def find_potentials(self, x: slice = ALL) -> None:
        """μ and P on the planes `x`, and on a layer around them."""
        lib.mixture_potentials(self.c, self.phi.now.pointer, self.block.box(x, grown=1))

    def sweep(self, x: slice = ALL) -> None:
        """From the potentials, the force and the next φ, in `phi.before`, on the planes `x`."""
        old, new = self.phi.now.pointer, self.phi.before.pointer
        lib.mixture_transport(self.c, old, new, self.block.box(x), self.fluid.tally)

    def swap(self) -> None:
        """Make the next φ the present one."""
        self.phi.swap()
        self._show()

    def transport(self) -> None:
        """`sweep` all planes, and `swap`."""
        self.sweep()
        self.swap()


class LatticeBoltzmann(Mixture):
    """`free_energy symmetric_lb`: φ is the sum of a second set of populations."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, binary: Binary) -> None:
        potentials = fluid.block.private(POTENTIALS, 1)
        super().__init__(fluid, suspension, binary, potentials, double=False)
        self._h = fluid.sets[1]
        self._sum = ffi.new("lb_fluid *", {"rho": self.phi.now.c})
        self._owned = self.block.box()
        fluid.keeps_velocity = True
        fluid.c.phi, fluid.c.mobility = self.phi.now.c, binary.mobility
        fluid.c.mu, fluid.c.stress = potentials.c, potentials.part(1, POTENTIALS - 1).c
        if suspension:
            suspension.conserve(binary.initial.phi0, self.phi.now)
        scalar = None if fluid.config.match_ludwig else self.phi.now
        moving = [wall for wall in fluid.boundaries if isinstance(wall, MovingWall)]
        fluid.boundaries += [wall.for_scalar(self._h, scalar) for wall in moving]

    def advance(self, time: int) -> None:
        self.block.kernels.moments(self._h.c, self._sum, self._owned)
        self.phi.exchange()
        lib.mixture_potentials(self.c, self.phi.now.pointer, self._owned)

    def set_composition(self, x: slice, phi: Array) -> None:
        """It is all in the population at rest."""
        super().set_composition(x, phi)
        records = np.zeros((x.stop - x.start, *self.block.shape[1:], Q))
        records[..., 0] = phi
        self._h.write(x, records, 0)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        """After step 0, φ is a part of the populations."""
        if self.fluid.time:
            super().write(name, x, values)
        else:
            self.set_composition(x, values)

    def current(self, x: slice) -> Array:
        return np.where(self.fluid.solids.solid(x), super().current(x), self._h.moments(x)[0])

    def summary(self) -> Summary:
        summary = super().summary()
        if self.suspension and self.fluid.stepped:
            summary.total += self.suspension.held_scalar()
        return summary
