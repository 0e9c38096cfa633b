"""A model's fields at Lees-Edwards planes.

A model sweeps its block part by part, and while it is at a part, the layers beyond that part's
planes hold what it sees there. So no kernel knows of planes. Each side of a plane then has its own
stress and flux on the face between them, which are reconciled afterwards.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import pgashalo as ph

from ..fluid.block import Block, Sites
from ..fluid.d3q19 import Array
from ..fluid.fluid import Fluid
from ._native import ffi, lib
from .operators import ABSENT, ALL, Evolving
from .shear.config import LeesEdwards

FIELD_ORDER = 3  # of the interpolation; that of velocities and fluxes is linear


@dataclass(frozen=True)
class PlaneFace:
    """One side of a plane, in this rank's block."""

    plane: int
    side: int  # 1 if the plane lies above the layer, and −1 if below
    layer: int  # of the block
    corner: tuple[int, ...]  # the layer's first site in the lattice

    @property
    def lower(self) -> int:
        """The layer just below the plane, which may be a ghost."""
        return self.layer - (self.side < 0)


@dataclass(frozen=True)
class Slab:
    """Layers of the block with no plane between them."""

    x: slice
    faces: Sequence[PlaneFace] = ()


def faces_of(block: Block, planes: LeesEdwards) -> list[PlaneFace]:
    """The sides of planes that lie in the block."""
    first, *across = block.origin
    return [
        PlaneFace(plane, side, x - first, (x, *across))
        for plane, above in enumerate(planes.layers(block.grid.shape[0]))
        for side, x in ((1, above - 1), (-1, above))
        if not block.empty and 0 <= x - first < block.shape[0]
    ]


class Planes:
    """What some `fields`, and the velocity, look like across the planes. All is collective.

    Without planes the block is one part, and nothing else is done.
    """

    def __init__(self, fluid: Fluid, *fields: Evolving) -> None:
        self._fluid, self._block, self._fields = fluid, fluid.block, fields
        self.settings = settings = LeesEdwards.of(fluid.config)
        self.faces = faces_of(self._block, settings) if settings else []
        if not settings:
            return
        self._slid = {
            halo: self._sliding(halo.fields[0], FIELD_ORDER)
            for field in fields
            for halo in field.halos
        }
        self._u = self._sliding(fluid.u_field, 1) if fluid.u_field else None
        self._parts = {}
        for box in next(iter(self._slid.values())).parts:
            x = box.within(self._block.origin)[0]
            self._parts[box] = Slab(x, [f for f in self.faces if x.start <= f.layer < x.stop])
        self._stress = np.zeros((settings.planes, 2, 3, lib.LB_SUM_PARTS))
        self._sums = ffi.from_buffer("lb_sum[]", self._stress)

    def _sliding(self, field: Any, order: int) -> ph.SlidingHalo:
        assert self.settings
        layers = self.settings.layers(self._block.grid.shape[0])
        return self._block.adopt(
            ph.SlidingHalo(field, layers, order=order, transport=self._block.transport)
        )

    def _slide(self, swapped: Collection[Evolving]) -> list[ph.SlidingHalo]:
        """The fields are those of the last step's end, and are displaced as they were then."""
        assert self.settings
        halos = [self._slid[field.halos[-(field in swapped)]] for field in self._fields]
        for halo in halos:
            halo.exchange(self.settings.displacement(max(0, self._fluid.time - 1)))
        return halos

    def parts(self, swapped: Collection[Evolving] = ()) -> Iterator[Slab]:
        """The parts to sweep in this step, once the ghosts of `now` and of u are filled.

        Of the fields that have been `swapped` already, it is `before` that slides.
        """
        if not self.settings:
            yield Slab(ALL)
            return
        halos, time = self._slide(swapped), self._fluid.time
        if self._u:
            self._u.exchange(self.settings.displacement(time), (0, self.settings.velocity(time), 0))
            halos.append(self._u)
        for box, part in self._parts.items():
            with _seen_from(box, halos):
                yield part

    def reported(self, measure: Callable[[slice], Array]) -> Callable[[slice], Array]:
        """`measure` of some layers, for a report that differentiates the fields' `before`."""
        for field in self._fields:
            field.exchange(before=True)
        if not self.settings:
            return measure
        halos = self._slide(self._fields)

        def by_parts(x: slice) -> Array:
            found = []
            for box, part in self._parts.items():
                if (start := max(x.start, part.x.start)) < (stop := min(x.stop, part.x.stop)):
                    with _seen_from(box, halos):
                        found.append(measure(slice(start, stop)))
            return np.concatenate(found)

        return by_parts

    def box(self, face: PlaneFace, layers: int) -> Any:
        """The `lb_box` of the layer below a plane and, if `layers` is 2, the one above."""
        box, axis = self._block.box(), int(self._block.flat)
        box.lo[axis], box.hi[axis] = face.lower, face.lower + layers
        return box

    def feel(self, face: PlaneFace, stress: Sequence[Any]) -> None:
        """Not collective: at the face's part, note P_xx, P_yx and P_zx, each an `lb_array *`."""
        first = (2 * face.plane + (face.side < 0)) * 3
        for a, entry in enumerate(stress):
            lib.lb_add_up(entry, ABSENT, self.box(face, 2), self._sums + first + a)

    def feel_tensor(self, face: PlaneFace, stress: Sites, origin: int = 0) -> None:
        """As `feel`, from nine entries whose first layer is the block's layer `origin`."""
        entries = [stress.part(3 * a).placed_at((origin, 0, 0)) for a in range(3)]
        self.feel(face, [ffi.new("lb_array *", entry) for entry in entries])

    def balance(self, force: Sites) -> None:
        """Give both sides of each plane the same mean stress, so that the total force is zero."""
        if self.settings:
            below, above = self._block.total(self._stress).sum(axis=-1).swapaxes(0, 1)
            _, ny, nz = self._block.grid.shape
            shares = (above - below) / (4 * ny * nz)
            for face in self.faces:
                force.interior[:, face.layer] -= shares[face.plane, :, None, None]
            self._stress[...] = 0.0


class Fluxes:
    """The flux of a conserved field through the planes, as each side has it."""

    def __init__(self, fluid: Fluid, planes: Planes, components: int) -> None:
        assert planes.settings
        self._fluid, block = fluid, fluid.block
        self._motion = planes.settings
        if fluid.config.match_ludwig and not self._motion.period:
            self._motion = replace(self._motion, time_offset=0)
        shape = (1, *block.shape[1:])
        self.own = {face: block.private(components, shape=shape) for face in planes.faces}
        self._seen = {face: np.zeros((components, *shape)) for face in planes.faces}
        sources = [(face.corner, sites.interior) for face, sites in self.own.items()]
        targets = [
            ((face.corner[0] + face.side, *face.corner[1:]), seen, -face.side)
            for face, seen in self._seen.items()
        ]
        self._slide = block.adopt(ph.Slide(block.grid, sources, targets, transport=block.transport))

    def reconcile(self, field: Sites) -> None:
        """Collective: correct a `field` that has moved by its `own` fluxes to the sides' mean."""
        self._slide.exchange(self._motion.displacement(self._fluid.time - 1))
        for face, seen in self._seen.items():
            seen -= self.own[face].interior
            seen *= 0.5 * face.side
            field.interior[:, face.layer] -= seen[:, 0]


@contextmanager
def _seen_from(part: ph.Box, halos: Sequence[ph.SlidingHalo]) -> Iterator[None]:
    with ExitStack() as stack:
        for halo in halos:
            stack.enter_context(halo.seen_from(part))
        yield
