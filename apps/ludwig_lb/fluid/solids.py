"""Which sites are solid: flat walls, built-in structures and maps."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from ludwig_lb._native import lib
from ludwig_lb.config import Config, Porous
from ludwig_lb.errors import InputError
from ludwig_lb.fluid.block import Block, Sites, layer
from ludwig_lb.fluid.d3q19 import Array, Q
from ludwig_lb.inputs.checks import leak

# Gives a rank's part of a map: 0 for fluid at each site, and C and H if the map has them.
PorousMap = Callable[[ph.Grid], tuple[NDArray[np.uint8], Array | None, Array | None]]

FACES = list(itertools.product(range(3), (-1, 1)))  # (axis, side)

# The radius of the spheres, and their centres, in lattice constants.
CRYSTALS: dict[str, tuple[float, list[tuple[float, ...]]]] = {
    "simple_cubic": (0.5, [(0, 0, 0)]),
    "body_centred_cubic": (0.25 * math.sqrt(3.0), [(0, 0, 0), (0.5, 0.5, 0.5)]),
    "face_centred_cubic": (
        0.25 * math.sqrt(2.0),
        [(0, 0, 0), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)],
    ),
}
LAYERS = {"wall_x": [0], "wall_y": [1], "wall_z": [2], "square_xy": [0, 1]}


def structure(porous: Porous, size: tuple[int, ...], at: list[NDArray[np.int64]]) -> NDArray[Any]:
    """Whether the sites with the coordinates `at` are solid in a built-in structure."""
    solid = np.zeros(np.broadcast_shapes(*(x.shape for x in at)), bool)
    if porous.structure == "circle_xy":
        x, y = (at[a] - 0.5 * (size[a] + 1) for a in range(2))
        solid |= x * x + y * y > (0.5 * size[0] - 1) ** 2
    elif porous.structure in LAYERS:
        for a in LAYERS[porous.structure]:
            solid |= (at[a] == 1) | (at[a] == size[a])
    else:
        cell = porous.acell
        radius, centres = CRYSTALS[porous.structure]
        for centre in centres:
            offsets = [(x - 1 - c * cell) % cell for x, c in zip(at, centre, strict=True)]
            distance = np.sqrt(sum(np.minimum(d, cell - d) ** 2 for d in offsets))
            solid |= distance <= radius * cell
    return solid


class Solids:
    """The status of each site, ghosts included, and the link words that the kernels read."""

    def __init__(self, block: Block, config: Config, porous: PorousMap | None) -> None:
        self._block = block
        self._walls = [face for face in FACES if config.walls.axes[face[0]]]
        # Edges that have neither a wall nor a periodic image.
        self.ends = [f for f in FACES if f not in self._walls and not config.periodic[f[0]]]
        self.obstacles = bool(config.porous or config.colloids)
        self.present = bool(self._walls) or self.obstacles
        self.status: Sites | None = None  # 0 for fluid
        self.links: Sites | None = None  # for streaming; links through the `ends` are blocked too
        self.neighbours: Sites | None = None  # for finite differences, with the corners
        self.wetting: Sites | None = None  # C and H
        self.wetting_is_mapped = False
        self.charge: Array | None = None  # of each owned site, if the map has it
        if not self.present and not self.ends:
            return

        layers = max(2, config.halo) if config.halo else 1
        self.status, field = block.shared("status", 1, layers, np.uint8)
        fields = [field]
        c, h = self._fill(config, self.status, porous)
        if config.porous and config.porous.with_charge:
            self.charge = c
        wetted_walls = [] if config.match_ludwig else self._walls
        if (wetting := config.needs.wetting) and (config.porous or wetted_walls):
            if c is not None and h is not None:
                self.wetting, field = block.shared("wetting", 2, layers)
                self.wetting.interior[0], self.wetting.interior[1] = c, h
                self.wetting_is_mapped = True
                fields.append(field)
            elif any(wetting):
                self.wetting = block.private(2, layers)
                self.wetting.data[0], self.wetting.data[1] = wetting
        for field in fields:
            once = ph.Halo(field, transport=block.transport)
            once.exchange()
            once.close()
        if config.open_ends:
            for sites in filter(None, (self.status, self.wetting)):
                if config.match_ludwig:
                    self._wrap(sites)
                else:
                    self._continue(sites, self.ends)
        self._close_off(self.status, self._walls)
        if wetting and self.wetting:
            self._close_off(self.wetting, wetted_walls, wetting)
        if not config.open_ends and not config.match_ludwig:
            self._refuse_leaks()

        self.links = block.private(1, dtype=np.uint32)
        if config.halo and self.present:
            self.neighbours = block.private(1, layers - 1, np.uint32)
        self.mark_links()

    def _fill(
        self, config: Config, status: Sites, porous: PorousMap | None
    ) -> tuple[Array | None, Array | None]:
        """Set the status of the owned sites, and return their C and H if a map gives them."""
        block = self._block
        if config.porous and config.porous.structure == "file":
            if porous is None:
                raise ph.Error("porous_media_file: the simulation was given no map")
            with ph.together(block.grid.comm):
                solid, c, h = porous(block.grid)
                status.interior[0] = np.asarray(solid) != 0
            return c, h
        if config.porous:
            for x in block.slabs():
                status.interior[0, x] = structure(config.porous, config.size, block.coordinates(x))
        return None, None

    def _beyond(self, sites: Sites, axis: int, side: int) -> NDArray[np.bool_]:
        """Which layers of an array lie beyond a face of the lattice."""
        first = self._block.origin[axis] - sites.depth[axis]
        position = first + np.arange(sites.data.shape[1 + axis])
        return np.asarray(position < 0 if side < 0 else position >= self._block.grid.shape[axis])

    def _close_off(
        self, sites: Sites, faces: list[tuple[int, int]], values: Sequence[float] = (1,)
    ) -> None:
        """Make solid, or give `values`, the ghosts that lie beyond these faces of the lattice."""
        for axis, side in faces:
            for component, value in zip(sites.data, values, strict=True):
                np.moveaxis(component, axis, 0)[self._beyond(sites, axis, side)] = value

    def _continue(self, sites: Sites, faces: list[tuple[int, int]]) -> None:
        """Repeat the lattice's last layer in the ghosts beyond these faces."""
        for axis, side in faces if not self._block.empty else ():
            beyond, layers = self._beyond(sites, axis, side), np.moveaxis(sites.data, 1 + axis, 0)
            layers[beyond] = layers[np.flatnonzero(~beyond)[-1 if side > 0 else 0]]

    def _wrap(self, sites: Sites) -> None:
        """Collective: fill all ghosts with periodic images, as Ludwig does beyond open ends."""
        grid = self._block.grid
        with ph.Grid(grid.shape, periodic=True, comm=grid.comm, partition=grid.partition) as torus:
            field = torus.wrap(sites.data, sites.depth, component_axis=0)
            with ph.Halo(field, transport=self._block.transport) as halo:
                halo.exchange()

    def _refuse_leaks(self) -> None:
        """Collective: raise if fluid reaches an edge that has no rule."""
        block = self._block
        for axis, side in self.ends:
            if block.total(block.touches(axis, side) and not self.solid(*layer(axis, side)).all()):
                raise InputError.of("periodicity", leak(axis))

    def mark_links(self) -> None:
        """Derive the link words from `status`."""
        block, status = self._block, self.status
        assert status is not None and self.links is not None
        if self.neighbours:
            around = block.box(grown=self.neighbours.depth[0])
            lib.lb_mark_links(status.pointer, self.neighbours.pointer, around, 27)
        if self.ends:
            status = Sites(status.data.copy(), status.depth, block.flat)
            self._close_off(status, self.ends)
        lib.lb_mark_links(status.pointer, self.links.pointer, block.box(), Q)

    def solid(self, *index: slice) -> NDArray[np.bool_]:
        """Whether each site of the block, or of a part of it, is solid."""
        if self.status is None:
            return np.zeros([len(span) for span in self._block.ranges(*index)], bool)
        return np.asarray(self.status.interior[0][index] != 0)
