"""The ions' part of each step and of the log, in one fluid and in two."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from ludwig_lb.colloids.suspension import Suspension
from ludwig_lb.errors import InputError
from ludwig_lb.fluid.block import Sites
from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.fluid.fluid import Fluid
from ludwig_lb.fluid.statistics import summarise
from ludwig_lb.models.binary.model import FiniteDifferences
from ludwig_lb.models.electro import initial
from ludwig_lb.models.electro._native import ffi, lib
from ludwig_lb.models.electro.colloids import ChargedColloids
from ludwig_lb.models.electro.config import MOST_SUBSTEPS, Electrolyte
from ludwig_lb.models.electro.potential import Potential
from ludwig_lb.models.model import Model
from ludwig_lb.models.operators import Evolving, velocity_halo
from ludwig_lb.models.reports import energy_lines

CALM = 0.1  # of the limit on the turnover: below this, the sub-steps may be halved
SLOW_DIFFUSION = 0.05  # and they are, if no diffusivity exceeds this in each
LEAST_DENSITY = 2.0**-52  # added under the logarithm of the free energy


class Electrokinetics(Model):
    """`free_energy fe_electro`. A step solves for ψ, finds the force, and moves the ions."""

    def __init__(
        self, fluid: Fluid, suspension: Suspension | None, electrolyte: Electrolyte
    ) -> None:
        super().__init__(fluid, suspension)
        block, config, species = fluid.block, fluid.config, electrolyte.species
        self.electrolyte, self.substeps = electrolyte, electrolyte.substeps
        self._valencies = [each.valency for each in species]
        constants = {
            "charge_unit": electrolyte.charge_unit,
            "temperature": electrolyte.temperature,
            "valency": self._valencies,
            "diffusivity": [each.diffusivity for each in species],
            "permittivity": electrolyte.mean_permittivity,
            "contrast": electrolyte.contrast,
        }
        self.c = ffi.new("electro *", constants)
        self.ions = self.fields["ions"] = Evolving(block, "ions", len(species), 1)
        self.c.ions = self.ions.now.c
        self.potential = Potential(block, electrolyte, self.c, config.match_ludwig)
        if fluid.solids.links:
            self.c.links = fluid.solids.links.c
        assert fluid.u
        self.c.u, self._u_halo = fluid.u.c, velocity_halo(fluid, across=True)
        self._force = fluid.force_field(overwritten=True)
        self._box = block.box()
        self._faces = ffi.new("double[]", block.threads * lib.electro_scratch(self._box))
        self._colloids = ChargedColloids(fluid, suspension, self.c) if suspension else None

    def initialise(self) -> None:
        for x in self.block.slabs():
            self.potential.write(x, 0.0)
            self.ions.now.interior[:, x] = initial.densities(
                self.fluid, self.electrolyte.initial, x
            )

    def start(self) -> None:
        fluid, ions = self.fluid, self.ions.now
        if not fluid.time:
            if self._colloids:
                self._colloids.charge()
            initial.neutralise(fluid, ions, self._valencies)
        charge, matters = initial.net_charge(fluid, ions, self._valencies)
        if matters:
            reason = f"the ions have the net charge {charge:g} e, for which no potential exists"
            raise InputError.of("N_start", reason + "; were they written with these valencies?")

    def remapped(self, time: int) -> None:
        assert self._colloids and self.fluid.config.colloids
        rebuilt = time % self.fluid.config.colloids.rebuild_every == 0
        if rebuilt:
            self.ions.exchange()
        self._colloids.charge(self.ions.now if rebuilt else None)

    def advance(self, time: int) -> None:
        self._u_halo.start()
        self.ions.exchange()
        self._u_halo.wait()
        self._evolve(time)

    def _evolve(self, time: int) -> None:
        self.potential.solve(time)
        if self.fluid.config.hydrodynamics or self._colloids:
            self._find_force()
        self._move_ions(time)

    def _find_force(self) -> None:
        """The force on a colloid's site is the colloid's, and that on a wall's is the wall's."""
        block, force = self.block, self._force
        if self.electrolyte.force_method == "stress_divergence":
            lib.electro_stress_force(self.c, force.pointer, self._box)
        else:  # the whole feels no force, so the sites outside the colloids share the opposite
            net = ffi.new("lb_sum[3]")
            lib.electro_body_force(self.c, force.pointer, self._box, net)
            covered = np.count_nonzero(self.suspension.owner.interior) if self.suspension else 0
            *total, covered = block.total(np.array([*map(block.exact, net), covered]))
            self.fluid.add_uniform_force(np.divide(total, covered - math.prod(block.grid.shape)))
        if self._colloids:
            self._colloids.push(force)

    def _move_ions(self, time: int) -> None:
        ions, findings = self.ions, ffi.new("electro_findings *")
        for done in range(1, self.substeps + 1):
            if done > 1:
                self.ions.exchange()
            watch = done == self.substeps and self.electrolyte.turnover > 0
            following, fraction = ions.before.pointer, 1.0 / self.substeps
            lib.electro_move_ions(
                self.c, following, fraction, watch, self._faces, self._box, findings
            )
            ions.swap()
            self.c.ions = ions.now.c
        self.fluid.tally.probe += findings.probe
        if self.electrolyte.turnover > 0:
            self._adapt(time, float(self.block.largest(findings.turnover)))

    def _adapt(self, time: int, turnover: float) -> None:
        """Choose the next step's number of sub-steps."""
        limit, fastest = self.electrolyte.turnover, max(self.c.diffusivity)
        if turnover > limit:
            self.substeps, relation = 2 * self.substeps, ">"
        elif turnover < CALM * limit and self.substeps > max(1, fastest / SLOW_DIFFUSION):
            self.substeps, relation = self.substeps // 2, "<<"
        else:
            return
        if self.substeps > MOST_SUBSTEPS:
            raise ph.Error(
                f"at step {time}, electrokinetics_diffacc asks for more than {MOST_SUBSTEPS} "
                "sub-steps: the ions are unstable, or a site next to them has none"
            )
        self.fluid.say(f"Maxacc {relation} diffacc: changing no. of multisteps to {self.substeps}")

    def read(self, name: str, x: slice) -> NDArray[Any]:
        if name == "psi":
            return self.potential.read(x)
        if name == "charge":
            return np.asarray(self.electrolyte.charge_unit * self._net(x))
        return super().read(name, x)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        if name == "psi":
            self.potential.write(x, values)
        else:
            super().write(name, x, values)

    def _net(self, x: slice) -> Array:
        (first, second), (z0, z1) = self.ions.now.interior[:, x], self._valencies
        return np.asarray(z0 * first + z1 * second)

    def state(self) -> list[Sites]:
        return [self.potential.chi, *super().state()]

    def constants(self) -> int:
        return self.substeps

    def moved(self, constants: int) -> None:
        self.substeps = constants

    def scalars(self) -> list[str]:
        lines = [
            f"[{tag}] {part.total:14.7e} {part.least:14.7e} {part.most:14.7e}"
            for name, tag in (("psi", "psi"), ("ions", "rho"), ("charge", "elc"))
            for part in summarise(self.fluid, partial(self.read, name), everywhere=True)
        ]
        if self._colloids and self._colloids.count == 1:
            # Before Ludwig's first solve, which follows the opening report, its ghosts are empty.
            fluid = self.fluid
            solved = fluid.stepped if fluid.config.match_ludwig else fluid.time > 0
            zeta = self._colloids.surface_potential(self.potential, wrap=solved)
            lines.append(f"[psi_zeta] {zeta:14.7e}")
        return lines

    def free_energy(self, x: slice) -> Array:
        """The density on the planes `x`, as Ludwig logs it: that of the ions is in units of kT."""
        ions = self.ions.now.interior[:, x]
        with np.errstate(divide="ignore"):
            entropy = np.where(ions > 0, ions * (np.log(abs(ions + LEAST_DENSITY)) - 1.0), 0.0)
        return np.asarray(entropy.sum(axis=0) + 0.5 * self._net(x) * self.potential.read(x))

    def energies(self) -> list[str]:
        return energy_lines(self.fluid, self.suspension, self.free_energy)

    def close(self) -> None:
        self.potential.inverse.close()


class ElectricMixture(Electrokinetics):
    """`free_energy fe_electro_symmetric`: φ sets the permittivity, and the ions' solvation."""

    def __init__(
        self, fluid: Fluid, suspension: Suspension | None, electrolyte: Electrolyte
    ) -> None:
        super().__init__(fluid, suspension, electrolyte)
        assert electrolyte.mixture
        binary = replace(electrolyte.mixture, force_method="no_force")
        self._mixture = FiniteDifferences(fluid, suspension, binary, whole=True)
        self.fields |= self._mixture.fields
        self.c.potentials = self._mixture.potentials.c
        self._slopes = np.array([0.5 * species.solvation for species in electrolyte.species])
        in_kt, as_energy = self._slopes, self._slopes * electrolyte.temperature
        if fluid.config.match_ludwig:
            in_kt, as_energy = self._slopes / electrolyte.charge_unit, self._slopes
        self.c.solvation, self.c.solvation_energy = in_kt.tolist(), as_energy.tolist()
        self._grown = self.block.box(grown=1)

    def initialise(self) -> None:
        super().initialise()
        self._mixture.initialise()

    def start(self) -> None:
        super().start()
        self._mixture.start()

    def advance(self, time: int) -> None:
        mixture = self._mixture
        mixture.exchange()
        self.c.phi = mixture.phi.now.c
        if contrast := self.electrolyte.contrast:
            phi = mixture.phi.now.interior
            extreme = phi.max(initial=0.0) if contrast > 0 else phi.min(initial=0.0)
            if (worst := self.block.largest(contrast * extreme)) >= 1.0:
                raise ph.Error(
                    f"at step {time}, φ has reached {worst / contrast:.3g}, where the permittivity "
                    "is not above 0; bring electrokinetics_epsilon1 and 2 closer"
                )
        mixture.find_potentials()
        self.ions.exchange()
        self._evolve(time)
        self.ions.exchange()
        lib.electro_add_to_mu(self.c, self._grown)
        mixture.transport()

    def scalars(self) -> list[str]:
        return self._mixture.scalars() + super().scalars()

    def free_energy(self, x: slice) -> Array:
        solvation = np.tensordot(self._slopes, self.ions.now.interior[:, x], 1)
        solvation *= 1.0 + self._mixture.current(x)
        return np.asarray(super().free_energy(x) + self._mixture.free_energy(x) + solvation)

    def energies(self) -> list[str]:
        self._mixture.phi.exchange(before=True)
        return super().energies()
