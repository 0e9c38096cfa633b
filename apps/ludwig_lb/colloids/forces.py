"""The potentials as the kernels take them, and Ludwig's lines of particle statistics."""

import math
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

import numpy as np

from ..config import Config
from ._native import ffi, lib
from .config import LennardJones, Lubrication, SoftSphere

ENERGIES = ("wall_energy", "pair_energy", "bond_energy", "angle_energy")
MINIMA = ("wall_gap", "pair_gap", "bond_min", "cosine_min")
MAXIMA = ("bond_max", "cosine_max")


class Forces:
    """What acts between `count` particles, whose largest radii are `a0` and `ah`."""

    def __init__(self, config: Config, count: int, a0: float, ah: float) -> None:
        assert config.colloids
        self._size = config.size
        self._wall = wall = config.colloids.wall_repulsion
        self._pair = pair = config.colloids.pair if count > 1 else None
        self._bonds = bonds = config.colloids.bonds if count > 1 else None
        self._lubrication = config.colloids.lubrication if count > 1 else None
        films = astuple(self._lubrication or Lubrication())
        gaps = [max(films)] if self._lubrication else []  # cut-offs between surfaces
        distances = [bonds.r0] if bonds else []  # and between centres
        kind, laws = lib.COLLOID_NONE, [(0.0, 0.0, 0.0, 0.0)]
        if isinstance(pair, SoftSphere):
            upper = np.zeros((pair.kinds, pair.kinds), int)
            upper[np.triu_indices(pair.kinds)] = range(len(pair.table))
            kind = lib.COLLOID_SOFT
            laws = [astuple(pair.table[n]) for n in np.maximum(upper, upper.T).flat]
            gaps += [law.cutoff for law in pair.table]
        elif pair:
            epsilon, scale, cutoff = astuple(pair)
            kind = (
                lib.COLLOID_LENNARD_JONES if isinstance(pair, LennardJones) else lib.COLLOID_YUKAWA
            )
            laws = [(epsilon, scale, 0.0, cutoff)]
            distances.append(cutoff)
        self._laws = ffi.new("colloid_law[]", laws)
        self.range: float = max([*distances, *(2 * ah + gap for gap in gaps)], default=0.0)
        self.c = ffi.new(
            "colloid_forces *",
            {
                "pair": kind,
                "laws": self._laws,
                "kinds": math.isqrt(len(laws)),
                "wall": astuple(wall) if wall else {},
                "normal_cutoff": films[0],
                "tangential_cutoff": films[1],
                "bond_k": bonds.k if bonds else 0.0,
                "bond_r0": bonds.r0 if bonds else 0.0,
                "angle_k": (bonds.angle_k if bonds else None) or 0.0,
                "range": self.range,
                "clearance": -1.0,
            },
        )

        # Ludwig's least gap is that of the pairs in adjacent cells of its list, on one rank.
        self.cell = [0.0] * 3
        if pair or self._lubrication:
            ghosts = max(1, config.halo)
            side = max(self.range, 2 * ah + (wall.cutoff if wall else 0), max(1, a0) + ghosts - 0.5)
            cells = [max(1, int(n / side)) for n in config.size]
            self.cell = [
                n / (k if max(cells) > 2 else 2) for n, k in zip(config.size, cells, strict=True)
            ]

    def widened(self, distance: float, clearance: float = -1.0) -> Any:
        """`c`, for a search of at least `distance` in which gaps below `clearance` are trouble."""
        forces = ffi.new("colloid_forces *", self.c[0])
        forces.range, forces.clearance = max(self.range, distance), clearance
        return forces

    def survey(self) -> Any:
        """An empty `colloid_survey` that measures the least gap."""
        start = dict.fromkeys(MINIMA, math.inf) | dict.fromkeys(MAXIMA, -math.inf)
        return ffi.new("colloid_survey *", {"cell": self.cell, **start})

    def report(self, surveys: Iterable[dict[str, float]]) -> list[str]:
        """Ludwig's lines for the potentials, from the ranks' `numbers_of` their surveys."""
        parts = list(surveys)
        total = {name: math.fsum(part[name] for part in parts) for name in ENERGIES}
        total |= {name: min(part[name] for part in parts) for name in MINIMA}
        total |= {name: max(part[name] for part in parts) for name in MAXIMA}
        rows = {}
        if self._wall:
            rows["Wall potential minimum h"] = min(total["wall_gap"], max(self._size))
            rows["Wall potential energy"] = total["wall_energy"]
        if self._lubrication:
            rows["Lubrication minimum h"] = min(total["pair_gap"], self._size[0])
        if self._pair:
            far = self._size[0] if self.c.pair == lib.COLLOID_YUKAWA else max(self._size)
            rows["Pair potential minimum h"] = min(total["pair_gap"], far)
            rows["Pair potential energy"] = total["pair_energy"]
        if self._bonds:
            rows["Bond potential minimum r"] = min(total["bond_min"], self._bonds.r0)
            rows["Bond potential maximum r"] = max(total["bond_max"], 0.0)
            rows["Bond potential energy"] = total["bond_energy"]
        if self._bonds and self._bonds.angle_k is not None and total["cosine_min"] < math.inf:
            # As in Ludwig, these are the angles with the least and the greatest cosine.
            for name, cosine in (("minimum", "cosine_min"), ("maximum", "cosine_max")):
                rows[f"Angle {name} angle"] = math.acos(min(1.0, max(-1.0, total[cosine])))
            rows["Angle potential energy"] = total["angle_energy"]
        return [f"{name + ' is:':<29}{value:14.7e}" for name, value in rows.items()]


def numbers_of(survey: Any) -> dict[str, float]:
    return {name: getattr(survey, name) for name in (*ENERGIES, *MINIMA, *MAXIMA)}
