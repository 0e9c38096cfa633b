"""A free energy of conserved fields that has one kernel, for its potentials."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from ...colloids.suspension import Suspension
from ...fluid.block import Sites
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates
from .._native import ffi
from ..model import Model
from ..operators import Evolving
from ..reports import energy_lines
from .config import STRESS, CahnHilliard
from .dynamics import Dynamics


class Conserved(Model, ABC):
    """The quantity "phi", with a component for each mobility."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, settings: CahnHilliard) -> None:
        super().__init__(fluid, suspension, settings.quantities())
        block, count, stressed = (
            self.block,
            len(settings.mobilities),
            settings.has_stress(fluid.config),
        )
        self.phi = self.fields["phi"] = Evolving(block, "phi", count, self.quantities[0].halo)
        potentials = block.private(count + STRESS * stressed, 1)
        self.dynamics = Dynamics(fluid, suspension, settings, self.phi, potentials)
        self._job = ffi.new("lb_potentials *", {"mu": potentials.c})
        if self.dynamics.method == "stress_divergence":
            self._job.stress = self.dynamics.stress.c

    @abstractmethod
    def pattern(self, at: Coordinates) -> Array:
        """The fields of step 0, in an array that broadcasts to the sites and the components."""

    @abstractmethod
    def evaluate(self, job: Any, box: Any) -> None:
        """Work out what an `lb_potentials` asks for, in an `lb_box`."""

    def prepare(self, x: slice) -> None:
        """Do what comes before the potentials of the planes `x`, and of a layer around them."""

    def initialise(self) -> None:
        for x in self.block.slabs():
            self.write("phi", x, self.pattern(self.block.coordinates(x)))

    def start(self) -> None:
        self.dynamics.note_totals()

    def moved(self, constants: None) -> None:
        self.dynamics.note_totals()

    def remapped(self, time: int) -> None:
        if self.suspension and len(self.phi.now.data) > 1:
            self.phi.follow(self.suspension)

    def advance(self, time: int) -> None:
        dynamics, phi, job = self.dynamics, self.phi, self._job
        dynamics.exchange()
        job.differentiated = job.values = phi.now.pointer[0]
        for part in dynamics.planes.parts():
            self.prepare(part.x)
            self.evaluate(job, self.block.box(part.x, grown=1))
            dynamics.move(part.x)
            dynamics.push(part.x)
            for face in part.faces:
                dynamics.measure(face)
        dynamics.complete()
        if dynamics.method == "relaxation_symmetric":
            self._evaluate_stepped(self.block.box(), stress=dynamics.stress.c)

    def _evaluate_stepped(self, box: Any, **results: Any) -> None:
        """As in Ludwig, the present fields go with the derivatives of the last step."""
        fields = {"differentiated": self.phi.before.c, "values": self.phi.now.c}
        self.evaluate(ffi.new("lb_potentials *", fields | results), box)

    def free_energy(self, x: slice) -> Array:
        """Its density on the planes `x`."""
        energy, (array,) = self.block.scratch(1, x)
        self._evaluate_stepped(self.block.box(x), energy=array)
        density: Array = energy[0]
        return density

    def energies(self) -> list[str]:
        density = self.dynamics.planes.reported(self.free_energy)
        return energy_lines(self.fluid, self.suspension, density)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        super().write(name, x, values)
        self.dynamics.forget_totals()

    def state(self) -> list[Sites]:
        return super().state() + self.dynamics.state()
