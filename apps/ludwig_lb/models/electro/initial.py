"""The ions of step 0."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ludwig_lb.errors import InputError
from ludwig_lb.fluid.block import Sites
from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.fluid.fluid import Fluid
from ludwig_lb.models.electro.config import InitialIons

NEUTRAL = 1e-4  # of all charges: a smaller net charge is taken as spread evenly over the box


def densities(fluid: Fluid, initial: InitialIons, x: slice) -> Array:
    """Both species on the planes `x`, before the colloids are charged and the box made neutral."""
    block, length = fluid.block, fluid.config.size[0]
    at: NDArray[np.int64] = block.coordinates(x)[0]
    ions = np.full((2, len(at), *block.shape[1:]), initial.density, np.float64)
    if initial.kind == "liquid_junction":
        ions += np.where(at <= length // 2, 0.5, -0.5) * initial.step
    elif initial.kind == "gouy_chapman":
        ions[1] += 2.0 * initial.sigma / (length - 2)
        ions[:, np.isin(at.ravel(), (1, length))] = np.reshape((initial.sigma, 0.0), (2, 1, 1, 1))
    elif initial.kind == "point_charges":
        if fluid.solids.charge is None:
            raise InputError.of("porous_media_data", "the map has no charges")
        sigma = fluid.solids.charge[x]
        negative = np.minimum(sigma, 0.0) * (1.0 if fluid.config.match_ludwig else -1.0)
        ions = np.where(sigma != 0.0, [np.maximum(sigma, 0.0), negative], ions)
    return ions


def net_charge(fluid: Fluid, ions: Sites, valencies: Sequence[int]) -> tuple[float, bool]:
    """Collective: Σ z n over all sites, and whether that is too much to neglect."""
    charges = fluid.block.total(ions.interior.sum(axis=(1, 2, 3))) * valencies
    return float(charges.sum()), bool(abs(charges.sum()) > NEUTRAL * abs(charges).sum())


def neutralise(fluid: Fluid, ions: Sites, valencies: Sequence[int]) -> None:
    """Collective: spread over the fluid the counter-ions that the box lacks."""
    block, solid = fluid.block, fluid.solids.solid()
    charge, matters = net_charge(fluid, ions, valencies)
    sites = math.prod(fluid.config.size) - block.total(np.array([float(solid.sum())]))[0]
    if counter := [s for s, valency in enumerate(valencies) if valency * charge < 0]:
        ions.interior[counter[0]][~solid] -= charge / valencies[counter[0]] / sites
    elif matters:
        reason = "the box is charged, and no species has a valency of the opposite sign"
        raise InputError.of("electrokinetics_z1", reason)
