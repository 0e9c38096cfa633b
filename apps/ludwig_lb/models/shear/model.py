"""The fluid at Lees-Edwards planes. `models/planes.py` takes the models' fields across them."""

from functools import partial
from typing import Any

import numpy as np

import pgashalo as ph

from ...fluid.d3q19 import C, Q, W, equilibrium
from ...fluid.fluid import Fluid
from ...fluid.populations import Populations
from ..model import Model
from ..planes import PlaneFace, faces_of
from ._native import ffi, lib
from .config import LeesEdwards


class Layer:
    """This rank's sites on one side of a plane, and the populations that they send across."""

    def __init__(self, fluid: Fluid, face: PlaneFace) -> None:
        block, at = fluid.block, (face.layer, 0, 0)
        self.moments, self.crossing = (
            block.private(count, shape=(1, *block.shape[1:])) for count in (4, lib.SHEAR_CROSSING)
        )
        self.box = block.box(slice(face.layer, face.layer + 1))
        self.sums = ffi.new("lb_fluid *")
        self.sums.rho, self.sums.u = (self.moments.part(n).placed_at(at) for n in (0, 1))
        self.c = ffi.new("shear_layer *", {"box": self.box[0], "side": face.side})
        self.c.moments, self.c.crossing = self.sums.rho, self.crossing.placed_at(at)


class Shear(Model):
    """After a collision, what is about to cross a plane changes its frame and slides along y."""

    def __init__(self, fluid: Fluid, planes: LeesEdwards) -> None:
        super().__init__(fluid, None)
        self._planes, faces = planes, faces_of(self.block, planes)
        self._layers = [Layer(fluid, face) for face in faces]
        moves = [
            (face.corner, layer.crossing.interior, face.side)
            for face, layer in zip(faces, self._layers, strict=True)
        ]
        sources = [move[:2] for move in moves]
        self._slide = self.block.adopt(
            ph.Slide(self.block.grid, sources, moves, transport=self.block.transport)
        )
        for populations in fluid.sets:
            tally = fluid.tally if populations is fluid.f else ffi.new("lb_tally *")
            populations.before_streaming = partial(self._cross, populations, tally)

    def _cross(self, populations: Populations, tally: Any) -> None:
        time = self.fluid.time
        for layer in self._layers:
            self.block.kernels.moments(populations.c, layer.sums, layer.box)
            lib.shear_leave(populations.c, layer.c, self._planes.velocity(time))
        self._slide.exchange(self._planes.displacement(time))
        for layer in self._layers:
            lib.shear_enter(populations.c, layer.c, tally)

    def initialise(self) -> None:
        """The steady flow, in the frame of each layer, with its stress."""
        config, planes = self.fluid.config, self._planes
        rate = planes.planes * planes.speed / config.size[0]
        for x in self.block.slabs() if planes.initial_profile else ():
            at = self.block.coordinates(x)[0]
            crossed = np.searchsorted(planes.layers(config.size[0]), at)
            u = [0.0, rate * (at - 0.5) - planes.speed * crossed, 0.0]
            for p in range(Q):
                viscous = 4.5 * W[p] * config.viscosity * rate * C[p, 0] * C[p, 1]
                self.fluid.f.sites.interior[p, x] = equilibrium(p, config.rho0, u) - viscous
