"""The order parameter Q of a liquid crystal, and what it does to the flow and the particles."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...colloids.suspension import Suspension
from ...fluid.block import LANES, Sites
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.statistics import summarise
from ..model import Model
from ..noise.config import Noise
from ..operators import ALL, STENCILS, Evolving, add_noise
from ..planes import Planes
from ..reports import energy_line
from ..shear.config import LeesEdwards
from ..velocity import Velocity
from ._native import ffi, lib
from .config import LEAST_REDSHIFT, LiquidCrystal
from .director import order_and_director
from .surfaces import Surfaces
from .textures import Texture

RING_BYTES = 320_000  # of a thread's stresses, which should stay in the second-level cache
LEAST_STRIP = 16  # rows: each strip also works out the stress of the two rows beside it
IN_PARTICLES = 1e-5  # what Ludwig's files hold for each entry of Q at covered sites
# Five orthonormal tensors that are symmetric and traceless, each as a column of Q's entries.
BASIS = math.sqrt(0.5) * np.array(
    [
        [-math.sqrt(1 / 3), 1, 0, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 0, 0, 1, 0],
        [-math.sqrt(1 / 3), -1, 0, 0, 0],
        [0, 0, 0, 0, 1],
    ]
)


class BerisEdwards(Model):
    """Q relaxes down its free energy, and is carried and turned by the flow that it pushes.

    Between steps, `q.before` is the Q whose derivatives the last one used. `surface_gamma` is γ at
    the solids, if that is not the crystal's.
    """

    def __init__(
        self,
        fluid: Fluid,
        suspension: Suspension | None,
        crystal: LiquidCrystal,
        surface_gamma: float | None = None,
    ) -> None:
        super().__init__(fluid, suspension, crystal.quantities())
        block, config = self.block, fluid.config
        if LeesEdwards.of(config):  # only a stress can be carried across planes
            crystal = replace(crystal, force_method="stress_divergence")
        self.crystal, self.redshift = crystal, crystal.redshift
        self.q = self.fields["q"] = Evolving(block, "q", lib.LC_ENTRIES, 2)
        constants = {
            "a0": crystal.a0,
            "gamma": crystal.gamma,
            "xi": crystal.xi,
            "mobility": crystal.rotational_diffusion,
            "zeta0": crystal.zeta0,
            "zeta1": crystal.zeta1,
            "zeta2": crystal.zeta2,
            "stencil": STENCILS["3d_7pt_fluid" if crystal.anchored else crystal.gradient],
            "anchored": crystal.anchored,
            "order": crystal.advection_order,
            "relaxed": crystal.relaxed,
        }
        self.c, self.step = ffi.new("lc_fluid *", constants), ffi.new("lc_step *")
        surfaces, gamma = ffi.addressof(self.c, "surfaces"), surface_gamma or crystal.gamma
        self._surfaces = Surfaces(surfaces, fluid, suspension, crystal, gamma)
        self._owned = block.box()
        self.velocity: Velocity | None = None
        self.flexure: Evolving | None = None  # Q·∇·Q, whose gradient is a stress
        self._relaxed: Sites | None = None  # the stress that goes into the collision
        self._stale: Sites | None = None
        self._felt = slice(None)  # what the particles get of their force and torque
        self._ignores_solids = False  # in the divergence of the stress
        if suspension and config.match_ludwig:
            self._repeat_faults()
        if config.hydrodynamics:
            self._couple()
        self.planes = Planes(fluid, *filter(None, (self.q, self.flexure)))
        if self.planes.faces:
            self._at_face = block.private(9, shape=(2, *block.shape[1:]))

    def _repeat_faults(self) -> None:
        """Treat the particles as Ludwig does: see `LiquidCrystal.departures`."""
        crystal, config = self.crystal, self.fluid.config
        self._felt = slice(0 if crystal.relaxed else 3)
        self._ignores_solids = crystal.relaxed and not (any(config.walls.axes) or config.porous)
        if crystal.anchored and (crystal.relaxed or crystal.redshift_update):
            self._stale = self.block.private(4 * lib.LC_ENTRIES, 1)
            self.c.stale = self._stale.c

    def _couple(self) -> None:
        """Prepare what only a flow needs."""
        fluid, block, step = self.fluid, self.block, self.step
        self.velocity = Velocity(fluid, self.suspension, sliding=not fluid.config.match_ludwig)
        step.u, step.force = self.velocity.u.c, fluid.force_field(overwritten=True).c
        if not self._ignores_solids:
            step.links = self.c.surfaces.links
        along = 1 if block.flat else 2
        length = block.shape[along]
        step.joined = block.grid.periodic[along] and length == block.grid.shape[along]
        step.pitch = -(-(length + 1) // LANES) * LANES + LANES
        row = 3 * 9 * step.pitch  # three planes of nine entries
        step.strip = max(LEAST_STRIP, RING_BYTES // (8 * row) - 2)
        self._rings = np.zeros(block.threads * (step.strip + 2) * row + 2 * LANES)
        aligned = self._rings[-(self._rings.ctypes.data // 8) % LANES :]
        step.rings = ffi.cast("double *", aligned.ctypes.data)
        if self.crystal.zeta2:
            self.flexure = Evolving(block, "flexure", 3, 2, double=False)
            self.c.flexure = self.flexure.now.c
        if self.c.relaxed:
            self._relaxed = block.private(6)
            fluid.c.stress = self._relaxed.c

    def initialise(self) -> None:
        crystal = self.crystal
        if crystal.initial.kind != "from_file":
            texture = Texture(crystal.initial, crystal.q0, self.fluid.config.size)
            for x in self.block.slabs():
                self.write("q", x, np.moveaxis(texture(self.block.coordinates(x)), 0, -1))

    def remapped(self, time: int) -> None:
        if self.suspension:
            self.q.follow(self.suspension, stale_edges=self.fluid.config.match_ludwig)

    def advance(self, time: int) -> None:
        self.prepare(time)
        if self.fluid.config.match_ludwig and self.crystal.field_lags(self.fluid.config):
            self._sweep_with_late_force(time)
        else:
            self.sweep_parts()
        self.complete()

    def _sweep_with_late_force(self, time: int) -> None:
        """Collective: the force has the last step's electric field, and Q has this step's."""
        fluid = self.fluid
        self._set_field(time - 1, on=time - 1 > fluid.config.start)
        self.sweep_parts()
        force = fluid.force_field(overwritten=True).data
        late, tally = force.copy(), ffi.new("lb_tally *", fluid.tally[0])
        self._set_field(time)
        self.sweep_parts()
        force[...], fluid.tally[0] = late, tally[0]

    def prepare(self, time: int) -> None:
        """Collective: fill all ghosts, and find the constants of this step."""
        if self.velocity:
            self.velocity.start()
        self.q.exchange()
        if self.velocity:
            self.velocity.wait()
        self._set_field(time)
        self._look_at(self.q.now)
        if self.crystal.redshift_update:
            self._update_redshift()
        if self.flexure:
            for part in self.planes.parts():
                box = self.block.box(part.x)
                lib.lc_evaluate(self.c, lib.LC_FLEXURE, self.flexure.now.pointer, box)
            self.flexure.exchange()
        self.step.next = self.q.before.pointer[0]

    def sweep_parts(self, swapped: Collection[Evolving] = ()) -> None:
        """Collective: `sweep` the whole block. The flux of Q across planes needs no repair."""
        for part in self.planes.parts(swapped):
            self.sweep(part.x)
            for face in part.faces:
                out = ffi.new("lb_array *", self._at_face.placed_at((face.lower, 0, 0)))
                lib.lc_evaluate(self.c, lib.LC_STRESS, out, self.planes.box(face, 2))
                self.planes.feel_tensor(face, self._at_face, face.lower)
        if self.planes.settings:
            self.planes.balance(self.fluid.force_field(overwritten=True))

    def sweep(self, x: slice = ALL) -> None:
        """The force and the next Q, in `q.before`, on the planes `x`."""
        box = self._owned if x is ALL else self.block.box(x)
        lib.lc_advance(self.c, self.step, box, self.fluid.tally)

    def find_divergence(self, out: Sites, box: Any) -> None:
        """Write ∇·Q in an `lb_box`, between `prepare` and `complete`."""
        lib.lc_evaluate(self.c, lib.LC_DIVERGENCE, out.pointer, box)

    def complete(self) -> None:
        """Push the particles, and make the next Q the present one."""
        if self.velocity:
            self.velocity.release()
            if self.suspension and not self._ignores_solids:
                self._push(self.suspension)
        self.q.swap()
        if self.crystal.noise and (bath := Noise.of(self.fluid.config)):
            size = math.sqrt(2.0 * self.crystal.rotational_diffusion * bath.temperature)
            add_noise(self.fluid, size * BASIS, self.q.now)
        if self._relaxed:
            self._look_at(self.q.before)
            lib.lc_evaluate(self.c, lib.LC_RELAXED, self._relaxed.pointer, self._owned)

    def _look_at(self, source: Sites) -> None:
        """Have the kernels take the present Q, with the derivatives of `source`."""
        self.c.source, self.c.values = source.pointer[0], self.q.now.pointer[0]
        self._rescale()
        self._surfaces.find_particles()

    def _rescale(self) -> None:
        self.c.k, self.c.q = self.crystal.kappa * self.redshift**2, self.crystal.q0 / self.redshift

    def _set_field(self, time: int, on: bool = True) -> None:
        crystal, config = self.crystal, self.fluid.config
        if crystal.in_field:
            elapsed = time - 1 + config.start * config.match_ludwig
            phase = math.cos(2.0 * math.pi * crystal.electric_frequency * elapsed)
            self.c.electric = [phase * e for e in crystal.electric_field]
            self.c.epsilon = on * crystal.dielectric_anisotropy / (12.0 * math.pi)

    def _update_redshift(self) -> None:
        """Rescale the lattice to the length at which this texture has the least energy."""
        sums = ffi.new("lb_sum[2]")
        for part in self.planes.parts():
            lib.lc_sum_distortion(self.c, self.block.box(part.x), sums)
        twist, square = self.block.exact_total(sums)
        best = -2.0 * self.crystal.q0 * twist / square if square else 0.0
        if abs(best) >= LEAST_REDSHIFT:
            self.redshift = best
            self._rescale()

    def _push(self, suspension: Suspension) -> None:
        """Give the particles the reaction on their faces, which the sweep gave the walls."""
        loads = np.zeros(suspension.external.shape)
        lib.lc_push_particles(self.c, self._owned, ffi.from_buffer("double[]", loads))
        suspension.external[:, self._felt] += loads[:, self._felt]
        self.fluid.wall_momentum -= loads[:, :3].sum(axis=0)

    def read(self, name: str, x: slice) -> NDArray[Any]:
        if name in self.fields:
            return super().read(name, x)
        solid = self.fluid.solids.solid(x)[..., None]
        order, director = order_and_director(np.where(solid, 0.0, super().read("q", x)))
        return order if name == "order" else director

    def stored(self, name: str, x: slice) -> NDArray[Any]:
        """Covered sites are marked as Ludwig marks them, unless a restart would read them."""
        crystal, config = self.crystal, self.fluid.config
        unread = crystal.anchored and (crystal.advection_order <= 2 or not config.hydrodynamics)
        if name != "q" or not self.suspension or not (unread or config.match_ludwig):
            return super().stored(name, x)
        covered = self.suspension.owner.interior[0, x, ..., None] > 0
        return np.where(covered, IN_PARTICLES, self.read(name, x))

    def state(self) -> list[Sites]:
        return [*super().state(), self._stale] if self._stale else super().state()

    def constants(self) -> float:
        return self.redshift

    def moved(self, constants: float) -> None:
        self.redshift = constants

    def prepare_energy(self) -> None:
        """Get ready for `energy`. As in Ludwig, the derivatives are the last step's."""
        self._set_field(self.fluid.time, on=self.fluid.stepped or self.crystal.anchored)
        self._look_at(self.q.before)

    def energy(self, x: slice) -> Array:
        """The free energy density on the planes `x`: its bulk part, its elastic part, and all."""
        parts, (array, _, _) = self.block.scratch(3, x)
        lib.lc_evaluate(self.c, lib.LC_ENERGY, ffi.new("lb_array *", array), self.block.box(x))
        return np.moveaxis(parts, 0, -1)

    def energies(self) -> list[str]:
        fluid, walls = self.fluid, np.flatnonzero(self.fluid.config.walls.axes)
        self.prepare_energy()
        bulk, elastic, whole = summarise(fluid, self.planes.reported(self.energy))
        if walls.size:
            title = "f_s1 fs_s2 redshift"
            rest = [*self._surfaces.wall_energies(self.q.now, int(walls[-1])), self.redshift]
        elif self.suspension:
            energy, faces = self._surfaces.particle_energy(self.q.now)
            title, rest = "f_s a f_s/a", [energy, faces, energy / max(faces, 1.0)]
        else:
            title, rest = "f_bulk/v f_grad/v redshift", [bulk.mean, elastic.mean, self.redshift]
        time = fluid.time if fluid.stepped else 0
        line = energy_line("fe", time, whole.total, whole.count, whole.mean, *rest)
        return ["", f"Free energies - timestep f v f/v {title}", line]
