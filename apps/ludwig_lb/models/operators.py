"""Fields that evolve, and the finite differences that all models share.

Each operator is a pass of its own over the planes `x`. A kernel that fuses them includes the
headers in csrc/. They read the ghosts of their inputs, which the caller must have filled.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pgashalo as ph

from ..colloids.suspension import Suspension
from ..fluid.block import Block, Sites
from ..fluid.d3q19 import Array
from ..fluid.fluid import Fluid
from ..fluid.solids import FACES
from ._native import ffi, lib

STENCILS: dict[str, int] = {
    "3d_7pt_fluid": lib.LB_7_POINT,
    "3d_27pt_fluid": lib.LB_27_POINT,
    "3d_27pt_solid": lib.LB_27_POINT_SOLID,
    "2d_5pt_fluid": lib.LB_5_POINT,
    "2d_tomita_fluid": lib.LB_TOMITA,
    "2d_9pt_fluid": lib.LB_9_POINT,  # what 2d_tomita_fluid means for two conserved fields
}
ABSENT = ffi.new("lb_array *")
ALL = slice(None)


class Evolving:
    """A field with ghosts. If `double`, a step reads `now`, writes `before`, and swaps them."""

    def __init__(
        self, block: Block, name: str, components: int, layers: int, double: bool = True
    ) -> None:
        self._block = block
        made = [block.shared(name, components, layers) for _ in range(1 + double)]
        self.buffers = [sites for sites, _ in made]
        self.halos = [block.halo(field) for _, field in made]

    @property
    def now(self) -> Sites:
        return self.buffers[0]

    @property
    def before(self) -> Sites:
        return self.buffers[-1]

    def exchange(self, before: bool = False) -> None:
        """Collective: fill the ghosts of `now`, or of `before`."""
        self.halos[-before].exchange()

    def swap(self) -> None:
        self.buffers.reverse()
        self.halos.reverse()

    def follow(self, suspension: Suspension, stale_edges: bool = False) -> None:
        """Collective: refill the sites that were uncovered. Covered ones keep their values.

        With `stale_edges`, neighbours across a periodic edge have their values from `before`.
        """
        self.exchange()
        if stale_edges:
            self.exchange(before=True)
            for axis, side in FACES:
                depth = self.now.depth[axis]
                if depth and self._block.touches(axis, side):
                    ghosts = (slice(None),) * (1 + axis) + (depth - 1 if side < 0 else -depth,)
                    self.now.data[ghosts] = self.before.data[ghosts]
        suspension.refill(self.now)
        x, y, z = suspension.changed(covered=True).T
        self.before.interior[:, x, y, z] = self.now.interior[:, x, y, z]


def velocity_halo(fluid: Fluid, across: bool = False) -> ph.Halo:
    """Collective: an exchange of u's faces; with `across`, of just the component normal to each."""
    assert fluid.u_field is not None
    axes = range(2 if fluid.block.flat else 3)
    components = {
        tuple(side * int(a == axis) for a in range(3)): [axis] if across else [0, 1, 2]
        for axis in axes
        for side in (-1, 1)
    }
    return fluid.block.halo(fluid.u_field, components=components)


def differentiate(
    block: Block, field: Sites, stencil: str, out: Sites, x: slice = ALL, grown: int = 0
) -> None:
    """Write ∂x, ∂y, ∂z and ∇² of each component to four of `out`, on `grown` ghost layers too."""
    box = block.box(x, grown=grown)
    for n in range(len(field.data)):
        lib.lb_differentiate(
            STENCILS[stencil], field.part(n).pointer, out.part(4 * n, 4).pointer, box
        )


def transport(
    fluid: Fluid,
    field: Sites,
    out: Sites,
    u: Sites | None,
    order: int,
    mu: Sites | None = None,
    mobility: float = 0.0,
    x: slice = ALL,
) -> None:
    """At fluid sites, `out` is `field` after a step of advection, and of diffusion down `mu`."""
    flow = ffi.new("lb_flow *", {"order": order, "mobility": mobility})
    flow.u, flow.links = (u.pointer if u else ABSENT)[0], _links(fluid)[0]
    for n in range(len(field.data)):
        if mu:
            flow.mu = mu.part(n).c
        lib.lb_transport(flow, field.part(n).pointer, out.part(n).pointer, fluid.block.box(x))


def stress_force(fluid: Fluid, stress: Sites, force: Sites, x: slice = ALL) -> None:
    """Add −∇·P at fluid sites, and give the solids its reaction.

    P is xx, yy, zz, xy, xz, yz; or has nine components, with P_ab at 3a + b.
    """
    symmetric, box = len(stress.data) == 6, fluid.block.box(x)
    lib.lb_stress_force(stress.pointer, symmetric, _links(fluid), force.pointer, box, fluid.tally)


def potential_force(fluid: Fluid, field: Sites, mu: Sites, force: Sites, x: slice = ALL) -> None:
    """Add −Σ φ∇μ, over the components, at fluid sites."""
    for n in range(len(field.data)):
        phi, potential = field.part(n).pointer, mu.part(n).pointer
        lib.lb_potential_force(phi, potential, _links(fluid), force.pointer, fluid.block.box(x))


def add_noise(
    fluid: Fluid,
    weights: ArrayLike,
    out: Sites,
    everywhere: bool = False,
    generators: Sites | None = None,
) -> None:
    """Let every site draw the values n, and add `weights` @ n to `out` at fluid sites, or all."""
    matrix = np.ascontiguousarray(weights, np.float64)
    links, box = ABSENT if everywhere else _links(fluid), fluid.block.box()
    values, source = ffi.from_buffer("double[]", matrix), generators or fluid.generators
    lib.lb_add_noise(source.pointer, values, *matrix.shape, links, out.pointer, box)


def draw_in_solids(fluid: Fluid) -> None:
    """Advance the generators of the solid sites alone."""
    lib.lb_draw_in_solids(fluid.generators.pointer, _links(fluid), fluid.block.box())


def fluid_total(fluid: Fluid, field: Sites) -> Array:
    """Collective: each component's sum over the fluid sites, the same on every partition."""
    parts = np.zeros((len(field.data), lib.LB_SUM_PARTS))
    sums, box = ffi.from_buffer("lb_sum[]", parts), fluid.block.box()
    for n in range(len(parts)):
        lib.lb_add_up(field.part(n).pointer, _links(fluid), box, sums + n)
    return np.asarray(fluid.block.total(parts).sum(axis=1))


def _links(fluid: Fluid) -> Any:
    return fluid.solids.neighbours.pointer if fluid.solids.neighbours else ABSENT
