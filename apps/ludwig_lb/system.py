"""The fluid, the particles and the models of one partition, and their order in a step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from .colloids.suspension import Suspension
from .fluid import statistics
from .fluid.block import Sites
from .fluid.fluid import Fluid


class System:
    """The parts of a `Simulation`. All is collective but `read` and `write`."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None) -> None:
        self.fluid, self.suspension = fluid, suspension
        self.models = [physics.build(fluid, suspension) for physics in fluid.config.physics]
        self._owners = {
            quantity.name: model
            for physics, model in zip(fluid.config.physics, self.models, strict=True)
            for quantity in physics.quantities()
        }
        self._started = False

    def initialise(self) -> None:
        """Set the state of step 0."""
        self.fluid.initialise()
        for model in self.models:
            model.initialise()

    def start(self) -> None:
        """Let the models get ready, if they have not."""
        if not self._started:
            self._started = True
            for model in self.models:
                model.start()

    def advance(self, last: int) -> list[bool]:
        """Take one or two steps towards `last`, and tell for each whether it stayed finite here."""
        fluid, suspension, models = self.fluid, self.suspension, self.models
        time = fluid.time + 1
        if time < last and fluid.can_step_twice:
            return fluid.step_twice()
        fluid.begin_step()
        fluid.observed = time == last
        if suspension:
            fluid.observed |= suspension.begin_step(time)
            for model in models:
                model.remapped(time)
        for model in models:
            model.advance(time)
        for model in models:
            model.add_force(time)
        if suspension:
            suspension.add_force()
        fluid.collide_and_stream()
        for model in models:
            model.streamed(time)
        finite = fluid.end_step()
        if suspension:
            suspension.end_step(time)
        for model in models:
            model.finish(time)
        return [finite]

    def report(self) -> str:
        """Ludwig's block of statistics, which starts with a blank line."""
        fluid, suspension = self.fluid, self.suspension
        density, momentum = statistics.measure(fluid)
        lines = [*fluid.remarks, "", "Scalars - total mean variance min max", density]
        lines += [line for model in self.models for line in model.scalars()]
        lines += [line for model in self.models for line in model.energies()]
        carried = suspension.momentum() if suspension else None
        lines += statistics.momentum_lines(fluid, momentum, carried)
        if fluid.stepped and fluid.config.hydrodynamics:
            lines += statistics.velocity_lines(fluid)
        lines += [line for model in self.models for line in model.closing()]
        particles = suspension.report() if suspension and fluid.stepped else ""
        return particles + "\n".join(lines)

    def read(self, name: str, x: slice, stored: bool = False) -> NDArray[Any]:
        """A quantity on the planes `x`, perhaps as a view; if `stored`, as its file has it."""
        if model := self._owners.get(name):
            return model.stored(name, x) if stored else model.read(name, x)
        return self.fluid.read(name, x)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        self._owners.get(name, self.fluid).write(name, x, values)

    def state(self) -> list[Sites]:
        """The arrays that one step hands to the next."""
        return self.fluid.state() + [sites for model in self.models for sites in model.state()]

    def fields(self, populations: bool = True) -> "list[ph.Field] | list[ph.MeshField]":
        """The `state`, with its `populations` or without, as fields that the caller closes."""
        fluid = self.fluid
        if fluid.packed:
            return [fluid.packed.wrapped("pores")] if populations else []
        return [
            fluid.block.grid.wrap(
                sites.data.swapaxes(0, 1), sites.depth, component_axis=1, name=f"state {number}"
            )
            for number, sites in enumerate(self.state())
            if populations or number >= len(fluid.sets)
        ]

    def plain_constants(self) -> tuple[Any, ...]:
        """The `constants`, as a checkpoint can hold them."""
        odd, walls, calibration, models = self.constants()
        return odd, walls, (calibration.samples, calibration.sums) if calibration else None, models

    def resumed(self, constants: tuple[Any, ...], with_populations: bool) -> None:
        """Go on from `plain_constants`, once the `state` is loaded: its populations too, or not."""
        odd, walls, samples, models = constants
        calibration = self.suspension.calibration if self.suspension else None
        if calibration and samples:
            calibration.samples, calibration.sums = samples
        self.moved((odd and with_populations, walls, calibration, models))

    def constants(self) -> tuple[Any, ...]:
        """The rest of the state, but for the particles. It is the same on all ranks."""
        fluid = self.fluid
        return (
            fluid.stored[0].odd,
            np.array(fluid.block.grid.comm.allgather(fluid.wall_momentum)),
            self.suspension and self.suspension.calibration,
            [model.constants() for model in self.models] if self._started else None,
        )

    def moved(self, constants: tuple[Any, ...]) -> None:
        """Go on from another partition's `constants`, once its `state` has arrived."""
        odd, walls, calibration, models = constants
        fluid = self.fluid
        for populations in fluid.stored:  # they stay in the slots where the last sweep left them
            populations.arrived(odd)
        # As many ranks keep their own shares, so that the total is rounded as in an unbroken run.
        comm = fluid.block.grid.comm
        fluid.wall_momentum = np.reshape(walls, (-1, 3))[comm.rank :: comm.size].sum(axis=0)
        if self.suspension:
            self.suspension.calibration = calibration
        self._started = models is not None
        for model, theirs in zip(self.models, models or (), strict=self._started):
            model.moved(theirs)

    def close(self) -> None:
        for model in self.models:
            model.close()
        if self.suspension:
            self.suspension.close()
        self.fluid.block.close()
