"""What a model does in a run: the hooks that the time loop calls."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..colloids.suspension import Suspension
from ..fluid.block import Sites
from ..fluid.fluid import Fluid
from ..fluid.statistics import summarise
from ..physics import Quantity
from .operators import Evolving
from .reports import scalar_line


class Model:
    """One kind of physics on this rank's block.

    A step is: particles move, `remapped`, `advance`, `add_force`, collision and streaming,
    `streamed`, the walls' and the particles' links, `finish`. Each hook is called for all models
    before the next, on every rank, also one whose block is empty. All but `read`, `stored` and
    `write` are collective.
    """

    def __init__(
        self, fluid: Fluid, suspension: Suspension | None, quantities: Sequence[Quantity] = ()
    ) -> None:
        self.fluid, self.block, self.suspension = fluid, fluid.block, suspension
        self.quantities = quantities
        self.fields: dict[str, Evolving] = {}  # by quantity: enough to read, write and move them

    def initialise(self) -> None:
        """Set the state of step 0. The particles are in place, and files may be loaded next."""

    def start(self) -> None:
        """Get ready for the first step or report, from the state that was set or loaded."""

    def remapped(self, time: int) -> None:
        """Follow the particles, which have covered and uncovered `suspension.changes`."""

    def advance(self, time: int) -> None:
        """Work out the force on the fluid, and take the model's fields one step on."""

    def add_force(self, time: int) -> None:
        """Add to the force that all models' `advance` has left."""

    def streamed(self, time: int) -> None:
        """Act on the populations, before the walls do."""

    def finish(self, time: int) -> None:
        """End the step."""

    def read(self, name: str, x: slice) -> NDArray[Any]:
        """A quantity on the planes `x`, with its components last. It may be a view."""
        values = self.fields[name].now.interior[:, x]
        return values[0] if len(values) == 1 else np.moveaxis(values, 0, -1)

    def stored(self, name: str, x: slice) -> NDArray[Any]:
        """As `read`, for the quantity's file."""
        return self.read(name, x)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        """The reverse of `read`."""
        for sites in self.fields[name].buffers:
            sites.interior[:, x] = np.moveaxis(values, -1, 0) if values.ndim == 4 else values

    def state(self) -> list[Sites]:
        """The arrays that a step hands to the next. A new partition gets their owned sites."""
        return [sites for field in self.fields.values() for sites in field.buffers]

    def constants(self) -> Any:
        """The rest of the state, which is the same on all ranks, as a checkpoint's values."""

    def moved(self, constants: Any) -> None:
        """Go on from another partition, whose `state` has arrived. `start` is not called."""

    def scalars(self) -> list[str]:
        """The lines of a report that follow `[rho]`."""
        lines = []
        for quantity in (quantity for quantity in self.quantities if quantity.tags):
            summaries = summarise(self.fluid, partial(self.read, quantity.name))
            lines += list(map(scalar_line, quantity.tags, summaries))
        return lines

    def energies(self) -> list[str]:
        """The lines that follow all models' scalars."""
        return []

    def closing(self) -> list[str]:
        """The lines that end a report."""
        return []

    def close(self) -> None:
        """Release what the block did not make."""
