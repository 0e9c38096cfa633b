"""A step of conserved fields, from their chemical potentials and their stress."""

import math
from typing import Any

import numpy as np

from ...colloids.suspension import Suspension
from ...fluid.block import Sites
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...vectors import ZERO
from .. import operators
from .._native import ffi, lib
from ..operators import ABSENT, Evolving
from ..planes import Fluxes, PlaneFace, Planes
from .composition import Composition
from .config import STRESS, CahnHilliard, ForceMethod
from .ends import Ends
from .random_flux import RandomFlux

ACROSS_X = (0, 3, 4)  # the entries xx, xy and xz of the stress


class Dynamics:
    """All of a step but the free energy. Only `move`, `push` and `measure` are not collective.

    A step is `exchange`; then for each of `planes.parts()`, once `potentials` has μ of each
    component and then any stress, `move`, `push`, and `measure` each face; then `complete`.
    If `local`, `potentials` holds just the two layers at a face, for `measure`. A `method` replaces
    that of the settings.
    """

    def __init__(
        self,
        fluid: Fluid,
        suspension: Suspension | None,
        settings: CahnHilliard,
        field: Evolving,
        potentials: Sites,
        local: bool = False,
        method: ForceMethod | None = None,
    ) -> None:
        self._fluid, self._suspension, self._field = fluid, suspension, field
        block, config, mobilities = fluid.block, fluid.config, settings.mobilities
        self.method, count = method or settings.force_in(config), len(mobilities)
        self._single = single = settings if isinstance(settings, Composition) else None
        self._grad_mu = single.grad_mu if single else ZERO
        self.force = None if self.method == "no_force" else fluid.force_field(overwritten=True)
        self.mu, self.stress = potentials.part(0, count), potentials.part(count, STRESS)
        self._u_halo = operators.velocity_halo(fluid, across=True)
        self._ends = Ends(fluid, single.inflow_phi) if single and config.open_ends else None
        self._carry = block.private(count) if settings.conservation == 1 else None
        # Particles keep the account of one field only.
        self._restores = settings.conservation == 2 or bool(suspension and not single)
        self._totals: Array | None = None
        self._noise: RandomFlux | None = None
        self._flows = [self._flow(n, settings, mobility) for n, mobility in enumerate(mobilities)]
        self._components = {sites: [sites.part(n) for n in range(count)] for sites in field.buffers}
        if settings.needs().noise:
            self._add_noise(mobilities[0])
        if suspension and self.method == "stress_divergence":
            suspension.feel(self.stress)
        if self.method == "relaxation_symmetric":
            fluid.c.stress = self.stress.c

        self.planes = Planes(fluid, field)
        self._fluxes = Fluxes(fluid, self.planes, count) if self.planes.settings else None
        self._faces = {face: self._arrays_at(face, local) for face in self.planes.faces}
        self._show()

    def _show(self) -> None:
        """Point the collision and the particles at the buffers, which change places each step."""
        field = self._field
        if self._single:
            self._fluid.c.phi = field.now.pointer[0]
            if self._suspension:
                self._suspension.conserve(self._single.initial.phi0, field.now, field.before)

    def _flow(self, n: int, settings: CahnHilliard, mobility: float) -> Any:
        fluid = self._fluid
        flow = ffi.new("lb_flow *", {"order": settings.advection_order, "mobility": mobility})
        flow.grad_mu, flow.mu = self._grad_mu, self.mu.part(n).c
        if fluid.u and fluid.config.hydrodynamics:
            flow.u = fluid.u.c
        if fluid.solids.neighbours:
            flow.links = fluid.solids.neighbours.c
        if self._carry:
            flow.carry = self._carry.part(n).c
        return flow

    def _add_noise(self, mobility: float) -> None:
        """Each site draws a flux, so the slope of μ must be one of sites too."""
        fluid, (flow,) = self._fluid, self._flows
        self._noise = RandomFlux(fluid, mobility)
        flow.noise = self._noise.c
        flow.slope = lib.LB_WIDE_INTO_SOLIDS if fluid.config.match_ludwig else lib.LB_WIDE

    def _arrays_at(self, face: PlaneFace, local: bool) -> tuple[list[tuple[Any, Any]], list[Any]]:
        """Each component's flow and where its flux goes; and the stress across the face."""
        assert self._fluxes
        corner, flows = (face.lower, 0, 0), []
        origin = corner if local else (0, 0, 0)
        for n, whole in enumerate(self._flows):
            flow = ffi.new("lb_flow *", whole[0])
            flow.mu = self.mu.part(n).placed_at(origin)
            flows.append(
                (flow, ffi.new("lb_array *", self._fluxes.own[face].part(n).placed_at(corner)))
            )
        entries = [self.stress.part(e) for e in ACROSS_X if self.method == "stress_divergence"]
        return flows, [ffi.new("lb_array *", entry.placed_at(origin)) for entry in entries]

    def state(self) -> list[Sites]:
        """What a step hands to the next, besides the field."""
        carried = [self._carry] if self._carry else []
        return carried + (self._noise.state() if self._noise else [])

    def note_totals(self) -> None:
        """Take the present totals as those to keep."""
        if self._restores:
            self._totals = operators.fluid_total(self._fluid, self._field.now)

    def forget_totals(self) -> None:
        """Not collective: the field has been set anew."""
        self._totals = None

    def exchange(self) -> None:
        """Fill the ghosts of the field, and those of u and of the noise that its fluxes need."""
        fluid = self._fluid
        if self._restores and fluid.block.largest(self._totals is None):
            self.note_totals()
        self._u_halo.start()
        self._field.exchange()
        self._u_halo.wait()
        if self._ends:
            self._ends.fill(self._field.now)
        if self._noise:
            self._noise.draw()

    def move(self, x: slice) -> None:
        """Write the next field to `before`, on the planes `x`."""
        box, parts = self._fluid.block.box(x), self._components
        for flow, old, new in zip(
            self._flows, parts[self._field.now], parts[self._field.before], strict=True
        ):
            lib.lb_transport(flow, old.pointer, new.pointer, box)

    def push(self, x: slice) -> None:
        """Write the force on the planes `x`."""
        fluid, force, field = self._fluid, self.force, self._field.now
        if not force:
            return
        force.data[:, x] = 0.0
        if self.method == "stress_divergence":
            operators.stress_force(fluid, self.stress, force, x)
        elif self.method != "relaxation_symmetric":
            operators.potential_force(fluid, field, self.mu, force, x)
        if self.method == "phi_gradmu" and any(self._grad_mu):
            force.interior[:, x] -= np.reshape(self._grad_mu, (3, 1, 1, 1)) * field.interior[:, x]

    def measure(self, face: PlaneFace) -> None:
        """Note the flux and the stress that this side has on a plane."""
        (flows, stress), box = self._faces[face], self.planes.box(face, 1)
        for (flow, out), field in zip(flows, self._components[self._field.now], strict=True):
            lib.lb_flux_along_x(flow, field.pointer, out, box)
        self.planes.feel(face, stress)

    def complete(self) -> None:
        """Reconcile the sides of the planes, keep the totals, and make the next field `now`."""
        fluid, field = self._fluid, self._field
        field.swap()
        self._show()
        if self._fluxes:
            self._fluxes.reconcile(field.now)
            if self.force and self.method == "stress_divergence":
                self.planes.balance(self.force)
        if self.force and self.method == "phi_gradmu_correction":
            fluid.add_uniform_force(operators.fluid_total(fluid, self.force) / -self._volume())
        if self._restores and self._totals is not None:
            lost = (self._totals - operators.fluid_total(fluid, field.now)) / self._volume()
            values = field.now.interior
            np.add(values, lost[:, None, None, None], values, where=~fluid.solids.solid())
        if self.method == "no_force":  # else a NaN reaches the fluid, which is watched
            probe, box = ffi.new("lb_sum *"), fluid.block.box()
            for component in self._components[field.now]:
                lib.lb_add_up(component.pointer, ABSENT, box, probe)
            fluid.tally.probe += probe.part[0]

    def _volume(self) -> float:
        """The number of fluid sites."""
        fluid = self._fluid
        sites = math.prod(fluid.config.size)
        if not fluid.solids.obstacles:
            return sites
        return sites - float(fluid.block.total(np.count_nonzero(fluid.solids.solid())))
