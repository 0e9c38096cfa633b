"""The composition φ of a binary fluid, and what it does to the flow."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ...colloids.suspension import Suspension
from ...fluid.block import Sites
from ...fluid.boundaries import MovingWall
from ...fluid.d3q19 import Array, Q
from ...fluid.fluid import SCHEMES, Fluid
from ...fluid.statistics import Summary, summarise, vector_line
from ..conserved.dynamics import Dynamics
from ..conserved.patterns import composition
from ..model import Model
from ..operators import ALL, STENCILS, Evolving
from ..planes import Planes
from ..reports import energy_lines
from ._native import ffi, lib
from .config import POTENTIALS, Binary
from .lagging import lagging_force

PUSHING = {
    "stress_divergence": lib.MIXTURE_STRESS,
    "phi_gradmu": lib.MIXTURE_GRAD_MU,
    "phi_gradmu_correction": lib.MIXTURE_GRAD_MU,
}
RING_SITES = 512  # planes with fewer sites stay in the cache as they are


class Mixture(Model):
    """What the two methods share: gradients, potentials and the free energy.

    `phi.now` is what Ludwig writes to its files, and `phi.before` the φ whose gradient the last
    step used.
    """

    planes: Planes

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
            fluid.set_viscosity(*model.law)

    def initialise(self) -> None:
        binary, size = self.binary, self.fluid.config.size
        for x in self.block.slabs():
            at = self.block.coordinates(x)
            self.set_composition(x, composition(binary.initial, binary.width, size, at))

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
        return energy_lines(self.fluid, self.suspension, self.planes.reported(self.free_energy))

    def closing(self) -> list[str]:
        """By Laplace's law, a drop of φ = −φ₀ at rest has μ = −(d − 1) σ / (2 φ₀ R)."""
        binary, fluid = self.binary, self.fluid
        if not (binary.calibration and fluid.stepped):
            return []
        phi = self.summary()
        (cube,) = summarise(fluid, lambda x: self.current(x) ** 3)
        mu, phi0 = binary.a * phi.mean + binary.b * cube.mean, math.sqrt(-binary.a / binary.b)
        inside = max(0.0, 0.5 * phi.count * (1.0 - (phi.mean + 0.5 * mu / binary.a) / phi0))
        flat = min(fluid.config.size) == 1
        radius = math.sqrt(inside / math.pi) if flat else math.cbrt(0.75 * inside / math.pi)
        tension = -mu * phi0 * radius * (2 if flat else 1)
        theory = 4.0 / 3.0 * binary.kappa * phi0**2 / binary.width
        title = "Surface tension calibration - radius measured theory"
        return ["", title, vector_line("sigma", (radius, tension, theory))]


class FiniteDifferences(Mixture):
    """`free_energy symmetric`: φ moves by fluxes through the faces, and exerts a body force.

    If `whole`, `potentials` holds μ and P of every site, and a model that adds to them can call the
    phases of `advance` itself. Else it may be just a few planes, which stay in the cache.
    """

    def __init__(
        self, fluid: Fluid, suspension: Suspension | None, binary: Binary, whole: bool = False
    ) -> None:
        block, method = fluid.block, binary.force_in(fluid.config)
        if whole and method != "no_force":  # planes are then the caller's concern
            method = binary.force_method
        noisy = binary.method == "symmetric_noise"
        count = POTENTIALS if whole or binary.has_stress(fluid.config) else 1
        self._reach = 1 + noisy  # of a flux into the potentials
        # One kernel has the plain flux, and the forces that are made from the same differences.
        self._fused = not (noisy or binary.conservation == 1 or method == "relaxation_symmetric")
        self._fused &= not (method == "phi_gradmu_correction" and any(binary.grad_mu))
        self._ring = self._fused and not (whole or suspension or block.flat or block.empty)
        self._ring &= math.prod(block.shape[1:]) >= RING_SITES
        self._mu_halo: ph.Halo | None = None
        if noisy and suspension:  # whose sites are not marked so far into the ghosts
            potentials, field = block.shared("potentials", count, self._reach)
            self._mu_halo = block.halo(field, stencil="star")
        else:
            shape = (lib.MIXTURE_RING * block.threads, *block.shape[1:]) if self._ring else None
            potentials = block.private(count, self._reach, shape=shape)
        super().__init__(fluid, suspension, binary, potentials, double=True)
        self.dynamics = Dynamics(
            fluid, suspension, binary, self.phi, potentials, self._ring, method
        )
        self.planes = self.dynamics.planes
        self._lags = fluid.config.match_ludwig and binary.lags(fluid.config)
        assert fluid.u
        self.c.u, self.c.order, self.c.grad_mu = fluid.u.c, binary.advection_order, binary.grad_mu
        if self._fused and self.dynamics.force:
            self.c.pushing, self.c.force = PUSHING[method], self.dynamics.force.c
        self._at_faces = {face: ffi.new("mixture *", self.c[0]) for face in self.planes.faces}
        for face, constants in self._at_faces.items() if self._ring else ():
            constants.potentials = potentials.placed_at((face.lower, 0, 0))
        # The collision can join the ring's pass if it needs nothing that the end of that brings.
        alone = len(fluid.config.physics) == 1 + bool(self.planes.settings) and not binary.arrhenius
        self._collides = self._ring and alone and method in ("stress_divergence", "phi_gradmu")
        self._collides &= fluid.config.hydrodynamics and not fluid.f.overlaps

    def start(self) -> None:
        self.dynamics.note_totals()

    def moved(self, constants: None) -> None:
        self.dynamics.note_totals()

    def advance(self, time: int) -> None:
        self.exchange()
        lagging = (
            lagging_force(self.block, self.binary, self.phi, self.planes) if self._lags else None
        )
        old, new = self.phi.now.pointer, self.phi.before.pointer
        for part in self.planes.parts():
            box, tally = self.block.box(part.x), self.fluid.tally
            if self._collides and box.hi[0] - box.lo[0] >= 4 * box.threads:
                collision = self.fluid.collide_early(slice(box.lo[0] + 1, box.hi[0] - 1))
                lib.mixture_step(self.c, old, new, box, *collision, tally)
            elif self._ring:
                lib.mixture_advance(self.c, old, new, box, tally)
            else:
                self.find_potentials(part.x)
                self.sweep(part.x)
            for face in part.faces:
                if self._ring:
                    lib.mixture_potentials(self._at_faces[face], old, self.planes.box(face, 2))
                self.dynamics.measure(face)
        self.swap()
        if lagging is not None and self.dynamics.force:
            self.dynamics.force.interior[:2] += lagging

    def exchange(self) -> None:
        """Collective: fill the ghosts of φ, and the others that its fluxes need."""
        self.dynamics.exchange()

    def find_potentials(self, x: slice = ALL) -> None:
        """μ and P on the planes `x`, and as far around them as a flux reaches."""
        lib.mixture_potentials(self.c, self.phi.now.pointer, self.block.box(x, grown=self._reach))
        if self._mu_halo:
            self._mu_halo.exchange()

    def sweep(self, x: slice = ALL) -> None:
        """From the potentials, the force and the next φ, in `phi.before`, on the planes `x`."""
        if self._fused:
            old, new = self.phi.now.pointer, self.phi.before.pointer
            lib.mixture_transport(self.c, old, new, self.block.box(x), self.fluid.tally)
        else:
            self.dynamics.move(x)
            self.dynamics.push(x)

    def swap(self) -> None:
        """Collective: make the next φ the present one."""
        self.dynamics.complete()
        if self.dynamics.method == "relaxation_symmetric":
            stepped = ffi.new("mixture *", self.c[0])
            stepped.newer = self.phi.now.c
            lib.mixture_potentials(stepped, self.phi.before.pointer, self.block.box())

    def transport(self) -> None:
        """`sweep` all planes, and `swap`."""
        self.sweep()
        self.swap()

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        super().write(name, x, values)
        self.dynamics.forget_totals()

    def state(self) -> list[Sites]:
        return super().state() + self.dynamics.state()


class LatticeBoltzmann(Mixture):
    """`free_energy symmetric_lb`: φ is the sum of a second set of populations."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, binary: Binary) -> None:
        potentials = fluid.block.private(POTENTIALS, 1)
        super().__init__(fluid, suspension, binary, potentials, double=False)
        self._h, self.planes = fluid.sets[1], Planes(fluid, self.phi)
        if not binary.ghost_modes:
            fluid.c.scheme = SCHEMES["m10"]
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
        for part in self.planes.parts():
            lib.mixture_potentials(self.c, self.phi.now.pointer, self.block.box(part.x))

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
