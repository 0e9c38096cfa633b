"""What a conserved field finds beyond the open ends of a duct."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...fluid.block import Sites
from ...fluid.fluid import Fluid


class Ends:
    """Fluid of the composition `inflow` enters, and what leaves goes on as in the last layer.

    Without `inflow`, the field is 0 beyond both ends.
    """

    def __init__(self, fluid: Fluid, inflow: float | None) -> None:
        self._fluid, self._inflow = fluid, inflow
        self._axis = list(fluid.config.walls.axes).index(0)

    def fill(self, field: Sites) -> None:
        """Set the ghosts beyond the ends, after the exchange of the field and of u."""
        fluid, config, axis = self._fluid, self._fluid.config, self._axis
        assert config.open_ends and fluid.u
        if self._inflow is not None:
            self._extend(field.data, field.depth[axis], self._inflow)
        if not config.match_ludwig:
            self._extend(fluid.u.data[axis, None], 1, config.open_ends.inflow_u[axis])

    def _extend(self, data: NDArray[Any], depth: int, entering: float) -> None:
        block, layers = self._fluid.block, np.moveaxis(data, 1 + self._axis, 0)
        first = depth - block.origin[self._axis]
        last = first + block.grid.shape[self._axis] - 1
        layers[: max(first, 0)] = entering
        if not block.empty and last < len(layers):
            layers[last + 1 :] = layers[last]
