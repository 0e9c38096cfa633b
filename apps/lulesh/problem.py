"""What is being solved: the mesh, the blast and the cost of the regions."""

from __future__ import annotations

import math
from dataclasses import dataclass

BOX = 1.125
"""The length of the mesh's side."""

END_TIME = 0.01


@dataclass(frozen=True)
class Problem:
    """A Sedov blast on `edge`³ zones. Nothing here depends on who owns which zone."""

    edge: int
    regions: int = 11
    balance: int = 1
    cost: int = 1
    tiles: int = 1
    """Regions are dealt out separately in `tiles`³ equal cubes, as on so many reference ranks."""
    q_limit: float = 1e12

    @property
    def shape(self) -> tuple[int, int, int]:
        """The zones along z, y and x."""
        return (self.edge, self.edge, self.edge)

    @property
    def zone_mass(self) -> float:
        """A zone's mass, which is also its initial volume."""
        return (BOX / self.edge) ** 3

    @property
    def blast_energy(self) -> float:
        """The specific energy that the zone at the origin starts with."""
        return 3.948746e7 * (self.edge / 45) ** 3

    @property
    def first_step(self) -> float:
        """The time step of cycle 1."""
        return 0.5 * (BOX / self.edge) / math.sqrt(2 * self.blast_energy)

    @property
    def cost_classes(self) -> list[tuple[range, int]]:
        """The cheap, costly and costliest regions, with the evaluations that each zone takes."""
        costly, costliest = self.regions // 2, self.regions - (self.regions + 15) // 20
        return [
            (range(costly), 1),
            (range(costly, costliest), 1 + self.cost),
            (range(costliest, self.regions), 10 * (1 + self.cost)),
        ]


def cube_side(ranks: int) -> int | None:
    """The whole cube root of `ranks`, if it has one."""
    side = round(math.cbrt(ranks))
    return side if side**3 == ranks else None


def nearest_edge(size: int, ranks: int) -> int:
    """The global edge that comes closest to `size`³ zones for each of `ranks` ranks."""
    zones = size**3 * ranks
    below, above = size, size * ranks + 1
    while above - below > 1:  # in whole numbers, which stay exact at any size
        middle = (below + above) // 2
        below, above = (middle, above) if middle**3 <= zones else (below, middle)
    return min(below, above, key=lambda edge: abs(edge**3 - zones))


def reference_tiles(edge: int, ranks: int) -> int:
    """The side of the reference's cube of ranks, or 1 where it cannot run this job."""
    side = cube_side(ranks)
    return side if side and edge % side == 0 else 1
