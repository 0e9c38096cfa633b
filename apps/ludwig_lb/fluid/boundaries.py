"""What the faces of the lattice do beyond bounce-back: move, slip, or let the fluid through.

The kernel bounces every blocked link and credits its momentum to the walls. These rules then
change what comes back along the links of a face, and put that account right.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ludwig_lb._native import ffi, lib
from ludwig_lb.config import Config, OpenEnds, Walls
from ludwig_lb.fluid.block import Block, Sites, addresses, layer
from ludwig_lb.fluid.d3q19 import Array, C, W, equilibrium, opposite, velocity
from ludwig_lb.fluid.populations import Populations
from ludwig_lb.fluid.solids import FACES, Solids

# Gives ρ and u of the last collision on a part of the block.
Moments = Callable[[slice, slice, slice], tuple[Array, Array]]


class Rule:
    """Along the links `p` of some sites: returned = keep · sent + take · source + add."""

    def __init__(
        self,
        p: int,
        f: Populations,
        face: "Face",
        where: NDArray[np.bool_],
        source: Array | None = None,
        **factors: float,
    ) -> None:
        self.p = p
        self._slots = addresses(f.bounced(p)[face.layer], where)
        self._collided = np.empty(len(self._slots))
        self._planes = np.nonzero(where)[0] + face.block.ranges(*face.layer)[0].start
        self.c = ffi.new("lb_rule *", {"count": len(self._slots), "rest": W[p], **factors})
        self.c.base = f.base[p]
        self.c.slot = ffi.cast("void **", self._slots.ctypes.data)
        self.c.collided = ffi.cast("double *", self._collided.ctypes.data)
        if source is not None and self.c.count:
            self._sources = addresses(source, where)
            self.c.source = ffi.cast("double **", self._sources.ctypes.data)

    def swap(self, x: slice) -> None:
        """Put back what the sites of the planes `x` sent; or, the next time, what they got."""
        lib.lb_swap_rule(self.c, *np.searchsorted(self._planes, (x.start, x.stop)))


class Boundary(ABC):
    """The rules of one face. After a step all boundaries `start`, and then all `finish`."""

    face: "Face"
    rules: list[Rule]

    def start(self) -> None:  # noqa: B027 - most faces need nothing
        """Send the neighbours what they need of the collision's results."""

    def finish(self) -> Array:
        """Adjust the links, and return the change in the walls' momentum."""
        for rule in self.rules:
            lib.lb_apply_rule(rule.c)
        return self._gain()

    @abstractmethod
    def _gain(self) -> Array:
        """What the rules have added to the walls' momentum."""


class Face:
    """This rank's part of the lattice's first or last layer on an axis."""

    def __init__(self, block: Block, solids: Solids, axis: int, side: int) -> None:
        assert solids.status is not None
        self.block, self.axis, self.side = block, axis, side
        self.here = block.touches(axis, side)
        self.layer = layer(axis, side)
        self.normal = side * np.eye(3, dtype=np.int64)[axis]
        self.leaving: list[int] = np.flatnonzero(C[:, axis] == side).tolist()
        self._status, self._ends = solids.status, solids.ends

    def fluid(self, offset: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
        """Whether each site of the face, or its neighbour at `offset`, is fluid."""
        status = self._status.shifted((0, 0, 0) if offset is None else offset)
        return np.asarray((status[0][self.layer] == 0) & self.here)

    def on(self, axis: int, side: int) -> NDArray[np.bool_]:
        """Whether each site of the face is also in the lattice's first or last layer on `axis`."""
        rim = np.zeros(self.fluid().shape, bool)
        rim[layer(axis, side)] = self.block.touches(axis, side)
        return rim

    def at_open_end(self, step: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether a step along an axis takes each site of the face out through an end."""
        end = int(np.flatnonzero(step)[0]), int(step.sum())
        return self.on(*end) & (end in self._ends)


class MovingWall(Boundary):
    """A wall that slides along x: f_p̄ = f'_p − 6 w ρ₀ c·u."""

    def __init__(
        self,
        face: Face,
        f: Populations,
        speed: float,
        rho0: float,
        density: Sites | None = None,
        pushes: bool = True,
    ) -> None:
        """With a `density` for each site, that takes the place of ρ₀."""
        self.face, self.rules, self._speed, self._rho0 = face, [], speed, rho0
        self._push = np.zeros(3)
        for p in (p for p in face.leaving if C[p, 0]):
            if density:
                source, take = density.interior[0][face.layer], -6.0 * W[p] * speed * C[p, 0]
                self.rules.append(Rule(p, f, face, face.fluid(), source, keep=1, take=take))
            else:
                add = -6.0 * W[p] * (rho0 * speed) * C[p, 0]
                self.rules.append(Rule(p, f, face, face.fluid(), keep=1, add=add))
                self._push += pushes * np.count_nonzero(face.fluid()) * add * C[p]

    def for_scalar(self, h: Populations, scalar: Sites | None) -> "MovingWall":
        """The same wall for populations that carry a scalar, and no momentum."""
        return MovingWall(self.face, h, self._speed, self._rho0, scalar, pushes=False)

    def _gain(self) -> Array:
        return self._push


class SlipWall(Boundary):
    """A wall that reflects the share s of a diagonal link to the next site along it.

    With c_p = n + t and c_q = n − t: f_p̄(x) = (1 − s) f'_p(x) + s f'_q(x + t).
    """

    def __init__(self, face: Face, f: Populations, share: float) -> None:
        self.face, self._share = face, share
        diagonals = [p for p in face.leaving if np.count_nonzero(C[p]) == 2]
        sent, self._halo = face.block.face("slip", face.axis, face.side, len(diagonals))
        self._copies, self.rules = [], []
        for index, p in enumerate(diagonals if face.here else ()):
            tangent = C[p] - face.normal
            source = sent.shifted(tangent)[diagonals.index(velocity(face.normal - tangent))]
            where = face.fluid() & face.fluid(tangent) & ~face.at_open_end(tangent)
            self._copies.append((sent.interior[index], f.bounced(p)[face.layer], f.base[p]))
            self.rules.append(Rule(p, f, face, where, source, keep=1 - share, take=share))
        self._directions = C[[rule.p for rule in self.rules]].astype(float)

    def start(self) -> None:
        for copy, slots, base in self._copies:
            np.add(slots, base, out=copy, dtype=np.float64)
        self._halo.start()

    def finish(self) -> Array:
        self._halo.wait()
        return super().finish()

    def _gain(self) -> Array:
        sent = [rule.c.sent for rule in self.rules] @ self._directions
        taken = sum(rule.c.taken for rule in self.rules) * self.face.normal
        return np.asarray(2.0 * self._share * (taken - sent))


class End(Boundary):
    """An edge with no wall and no periodic image. What leaves is lost, and nothing enters."""

    def __init__(self, face: Face, solids: Solids, sets: list[Populations]) -> None:
        self.face = face
        self.rules = [
            Rule(p, f, face, self._links(p, solids), source, take=1)
            for f in sets
            for p, source in zip(face.leaving, self._entering(f is sets[0]), strict=True)
        ]
        self._directions = C[face.leaving].astype(float)

    def _entering(self, fluid: bool) -> list[Array | None]:
        return [None] * len(self.face.leaving)

    def _links(self, p: int, solids: Solids) -> NDArray[np.bool_]:
        """The sites whose link `p` is this end's, and neither a wall's nor an earlier end's."""
        face = self.face
        mine = face.fluid() & face.fluid(C[p])
        for axis, side in solids.ends:
            if axis < face.axis and C[p, axis] == side and face.block.touches(axis, side):
                mine[layer(axis, side)] = False
        return mine

    def _gain(self) -> Array:
        sent = [rule.c.sent for rule in self.rules[: len(self._directions)]]
        return np.asarray(-2.0 * (sent @ self._directions))


class OpenEnd(End):
    """An end through which populations enter at equilibrium.

    The inflow has the density of the facing site and a set velocity; the outflow has a set
    density and the velocity of the facing site.
    """

    def __init__(
        self,
        face: Face,
        solids: Solids,
        sets: list[Populations],
        ends: OpenEnds,
        walls: Walls,
        moments: Moments,
    ) -> None:
        self._outside, self._halo = face.block.face("end", face.axis, face.side, len(face.leaving))
        self._ends, self._moments = ends, moments
        super().__init__(face, solids, sets)
        # At the rim, the share of a link that slips along a wall comes in from outside as well.
        self._rim: list[tuple[Rule, NDArray[np.int64]]] = []
        for n, p in enumerate(face.leaving):
            normal = C[p] - face.normal
            for axis in np.flatnonzero(normal).tolist():
                if share := (walls.slip_top if normal[axis] > 0 else walls.slip_bottom)[axis]:
                    where, source = (
                        face.fluid() & face.on(axis, normal[axis]),
                        self._outside.interior[n],
                    )
                    rule = Rule(p, sets[0], face, where, source, keep=1 - share, take=share)
                    self.rules.append(rule)
                    self._rim.append((rule, normal))

    def _gain(self) -> Array:
        rim = (2.0 * r.c.take * (r.c.taken * normal - r.c.sent * C[r.p]) for r, normal in self._rim)
        return np.asarray(super()._gain() + sum(rim))

    def _entering(self, fluid: bool) -> list[Array | None]:
        if not fluid:
            return super()._entering(fluid)
        return [self._outside.shifted(C[p])[n] for n, p in enumerate(self.face.leaving)]

    def start(self) -> None:
        face, ends = self.face, self._ends
        if face.here:
            rho, u = self._moments(*face.layer)
            for n, p in enumerate(face.leaving):
                self._outside.interior[n] = (
                    equilibrium(opposite(p), ends.outflow_rho, u)
                    if face.side > 0
                    else rho * equilibrium(opposite(p), 1.0, ends.inflow_u)
                )
        self._halo.start()

    def finish(self) -> Array:
        self._halo.wait()
        return super().finish()


def boundaries(
    block: Block,
    config: Config,
    solids: Solids,
    sets: list[Populations],
    moments: Moments,
) -> Iterator[Boundary]:
    """The rules of every face. Collective."""
    walls = config.walls
    for axis, side in FACES if solids.status else ():
        face = Face(block, solids, axis, side)
        if walls.axes[axis]:
            if share := (walls.slip_top if side > 0 else walls.slip_bottom)[axis]:
                yield SlipWall(face, sets[0], share)
            if speed := walls.speeds[side > 0]:
                yield MovingWall(face, sets[0], speed, config.rho0)
        elif (axis, side) in solids.ends:
            if config.open_ends:
                yield OpenEnd(face, solids, sets, config.open_ends, walls, moments)
            else:
                yield End(face, solids, sets)
