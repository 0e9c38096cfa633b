"""The composition φ of a binary fluid, and what it does to the flow."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

import pgashalo as ph
from ludwig_lb._native import ffi, lib
from ludwig_lb.config import Binary
from ludwig_lb.solver.block import Block, Sites
from ludwig_lb.solver.d3q19 import Array
from ludwig_lb.solver.populations import Populations
from ludwig_lb.solver.solids import Solids

GRADIENTS = {
    "3d_7pt_fluid": lib.LB_7_POINT,
    "3d_27pt_fluid": lib.LB_27_POINT,
    "3d_27pt_solid": lib.LB_27_POINT_SOLID,
}
# φ on a face, by the order of the advection: weights of the far upwind, upwind and downwind sites.
UPWIND = {1: (0.0, 1.0, 0.0), 2: (0.0, 0.5, 0.5), 3: (-0.213933, 0.927865, 0.286067)}
POTENTIALS = 7  # μ and the six entries of the stress
RING = 4  # planes of potentials that are enough when each is used as soon as it is known
RING_SITES = 512  # planes with fewer sites are not worth a call each


class Buffer:
    """An array of φ with its halo."""

    def __init__(self, block: Block, layers: int) -> None:
        self.sites, field = block.shared("phi", 1, layers)
        self.halo = block.halo(field)
        self.pointer = self.sites.pointer


class Mixture(ABC):
    """What the two methods share: gradients, potentials and the free energy."""

    phi: Buffer  # what Ludwig writes to its files
    differentiated: Buffer  # the φ whose gradient the last step used

    def __init__(
        self, block: Block, binary: Binary, solids: Solids, stress: bool, ring: bool = False
    ) -> None:
        self._block, self._binary, self._kernels = block, binary, block.kernels
        shape = (RING - 1, *block.shape[1:]) if ring else None
        self.potentials = block.private(POTENTIALS if stress else 1, 1, shape=shape)
        self.c = ffi.new(
            "lb_mixture *",
            {
                "a": binary.a,
                "b": binary.b,
                "kappa": binary.kappa,
                "mobility": binary.mobility,
                "gradient": GRADIENTS[binary.gradient],
                "stress_force": stress,
                "potentials": self.potentials.c,
                "ring": ring,
            },
        )
        if solids.neighbours:
            self.c.links = solids.neighbours.c
        if solids.wetting:
            self.c.wetting = solids.wetting.c

    @abstractmethod
    def prepare(self, fluid: Any, tally: Any) -> None:
        """Do what comes before the collision, and point the `lb_fluid` at the results."""

    @abstractmethod
    def load(self, x: slice, phi: Array) -> None:
        """Set φ on the planes `x`."""

    def current(self, x: slice) -> Array:
        """φ on the planes `x` at the end of the last step."""
        return np.asarray(self.phi.sites.interior[0, x])

    def free_energy(self, x: slice, phi: Array) -> Array:
        """½Aφ² + ¼Bφ⁴ + ½K|∇φ|² on the planes `x`, with the last step's gradient."""
        steepness, (array,) = self._block.scratch(1, x)
        out = ffi.new("lb_array *", array)
        box = self._block.box(x)
        self._kernels.gradient_squared(self.c, self.differentiated.pointer, out, box)
        binary, square = self._binary, phi * phi
        bulk = square * (0.5 * binary.a + 0.25 * binary.b * square)
        return np.asarray(bulk + 0.5 * binary.kappa * steepness[0])


class FiniteDifferences(Mixture):
    """`free_energy symmetric`: φ moves by fluxes through the faces, and exerts a body force."""

    def __init__(
        self,
        block: Block,
        binary: Binary,
        solids: Solids,
        u: Sites,
        u_field: ph.Field,
        *,
        keep: bool,
    ) -> None:
        """Unless told to `keep` the potentials of all sites, hold a few planes, in the cache."""
        ring = not (keep or block.flat or block.empty) and math.prod(block.shape[1:]) >= RING_SITES
        super().__init__(block, binary, solids, binary.force_method == "stress_divergence", ring)
        self.phi, self.differentiated = Buffer(block, 2), Buffer(block, 2)
        self.force = block.private(3)
        self.c.u, self.c.force = u.c, self.force.c
        self.c.upwind = UPWIND[binary.advection_order]
        self.c.grad_mu = binary.grad_mu
        # A face needs only the velocity across it.
        across = {
            tuple(side * int(a == axis) for a in range(3)): [axis]
            for axis in range(2 if block.flat else 3)
            for side in (-1, 1)
        }
        self._u_halo = block.halo(u_field, components=across)

        # The boxes of potentials to compute, each with the box of sites that it lets move.
        self._stages = [(block.box(grown=1), block.box())]
        if ring:
            planes = (slice(x, x + 1) for x in range(block.shape[0]))
            self._stages = [(block.box(x, grown=1), block.box(x)) for x in planes]
            for grown, owned in self._stages[1:]:
                grown.lo[0] = owned.hi[0]

    def prepare(self, fluid: Any, tally: Any) -> None:
        old, new = self.phi, self.differentiated
        self._u_halo.start()
        old.halo.exchange()
        self._u_halo.wait()
        for grown, owned in self._stages:
            self._kernels.potentials(self.c, old.pointer, grown)
            self._kernels.transport(self.c, old.pointer, new.pointer, owned, tally)
        self.phi, self.differentiated = new, old
        fluid.local_force = self.c.force
        fluid.phi = new.pointer[0]

    def load(self, x: slice, phi: Array) -> None:
        for buffer in (self.phi, self.differentiated):
            buffer.sites.interior[0, x] = phi


class LatticeBoltzmann(Mixture):
    """`free_energy symmetric_lb`: φ is the sum of a second set of populations."""

    def __init__(self, block: Block, binary: Binary, solids: Solids) -> None:
        super().__init__(block, binary, solids, True)
        self.phi = self.differentiated = Buffer(block, 1)
        self.h = Populations(block, solids, "h")
        self._solids = solids
        self._sum = ffi.new("lb_fluid *", {"rho": self.phi.sites.c})
        self._owned = block.box()

    def prepare(self, fluid: Any, tally: Any) -> None:
        self._kernels.moments(self.h.c, self._sum, self._owned)
        self.phi.halo.exchange()
        self._kernels.potentials(self.c, self.phi.pointer, self._owned)
        fluid.potentials = self.c.potentials
        fluid.phi = self.phi.pointer[0]
        fluid.mobility = self._binary.mobility

    def load(self, x: slice, phi: Array) -> None:
        self.phi.sites.interior[0, x] = phi

    def current(self, x: slice) -> Array:
        return np.where(self._solids.solid(x), super().current(x), self.h.moments(x)[0])
