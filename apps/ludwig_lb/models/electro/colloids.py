"""Charged colloids: the ions that they hold, and those that they sweep up as they move.

A colloid's sites share its amount q of each species evenly. The ions of a site that it covers go
back to the fluid over its faces, and what cannot be placed there stays on it as `owed`.
"""

from typing import Any

import numpy as np

from ludwig_lb.colloids.suspension import Suspension
from ludwig_lb.fluid.block import Sites
from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.fluid.fluid import Fluid
from ludwig_lb.models.electro._native import ffi, lib
from ludwig_lb.models.electro.potential import Potential

FACES = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


class ChargedColloids:
    """A suspension's particles, among the ions of the kernels' `electro`. All is collective."""

    def __init__(self, fluid: Fluid, suspension: Suspension, c: Any) -> None:
        self._block, self._suspension = fluid.block, suspension
        self._arguments = c, suspension.owner.pointer, fluid.block.box()
        self.count = suspension.count

    def _table(self, kernel: Any, columns: int, *inputs: Any) -> Array:
        """What a kernel adds up for each copy."""
        table = np.zeros((len(self._suspension.copies), columns))
        kernel(*self._arguments, *inputs, _doubles(table))
        return table

    def charge(self, ions: Sites | None = None) -> None:
        """Set the densities inside. With `ions`, ghosts included, first follow the new map."""
        suspension, copies = self._suspension, self._suspension.copies
        mine = self._table(lib.electro_count, 2)
        totals = suspension.total(np.hstack([mine, self._swept(ions)]) if ions else mine)
        sites, faces = np.maximum(totals[:, :2], 1.0).T[:, :, None]
        if ions:
            surplus = copies["owed"] + totals[:, 2:]
            placed = self._table(lib.electro_share, 2, _doubles(surplus / faces))
            copies["owed"] = surplus - suspension.total(placed)
        densities = np.maximum(copies["q"] + copies["owed"], 0.0) / sites
        lib.electro_fill(*self._arguments, _doubles(densities))

    def _swept(self, ions: Sites) -> Array:
        """Refill the uncovered sites, and return what each copy has taken from the fluid here."""
        changes, owner = self._suspension.changes, self._suspension.owner
        taken = np.zeros((len(self._suspension.copies), 2))
        mine = changes[((changes["site"] >= 0) & (changes["site"] < self._block.shape)).all(axis=1)]
        covered = mine["covered"] != 0
        if len(left := mine["site"][~covered]):
            around = left[:, None] + FACES
            at, changed = (
                np.ravel_multi_index(_index(owner, sites), owner.data.shape[1:])
                for sites in (around, changes["site"])
            )
            was_free = (owner.data[0][_index(owner, around)] != 0) == np.isin(at, changed)
            sums = (ions.data[:, *_index(ions, around)] * was_free).sum(axis=2)
            ions.data[:, *_index(ions, left)] = sums / np.maximum(was_free.sum(axis=1), 1)
        moved = ions.data[:, *_index(ions, mine["site"])] * np.where(covered, 1.0, -1.0)
        np.add.at(taken, mine["copy"], moved.T)
        return taken

    def push(self, force: Sites) -> None:
        """Give each colloid the force on its sites. A uniformly charged sphere has no torque."""
        self._suspension.external[:, :3] += self._table(lib.electro_weigh, 3, force.pointer)

    def surface_potential(self, potential: Potential, wrap: bool) -> float:
        """The mean of ψ halfway along the links from the box's other sites to the colloids'.

        With `wrap`, ψ continues the applied field's ramp beyond a periodic end; else it is 0 there.
        """
        potential.exchange()
        owner, chi = self._suspension.owner, potential.chi
        free = owner.interior[0] == 0
        outer = [np.argwhere(free & (owner.shifted(face)[0] != 0)) for face in FACES]
        ends = np.concatenate([*outer, *map(np.add, outer, FACES)])
        cells = ends + self._block.origin
        psi = chi.data[0][_index(chi, ends)] + potential.ramp(*(cells + 1).T)
        psi *= wrap | ((cells >= 0) & (cells < self._block.grid.shape)).all(axis=1)
        total, count = self._block.total(np.array([psi.sum(), len(psi)]))
        return float(total / count) if count else 0.0


def _doubles(table: Array) -> Any:
    return ffi.from_buffer("double[]", np.ascontiguousarray(table))


def _index(array: Sites, sites: Any) -> tuple[Any, ...]:
    """Where sites, given along the last axis, are in an array's data."""
    return tuple(np.moveaxis(sites + array.depth, -1, 0))
