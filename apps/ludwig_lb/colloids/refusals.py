"""Particles that a run cannot start from, or cannot go on with."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..errors import ColloidError
from ._native import lib
from .config import SoftSphere
from .state import LINKS, SPHERE, SUBGRID, Particles, in_order

if TYPE_CHECKING:
    from mpi4py import MPI

NAMED = 5  # particles in one message
LISTED = ("one", "two", "three")
STATE: tuple[str, ...]
STATE = ("a0", "ah", "r", "v", "w", "s", "m", "b1", "b2", "c", "h", "dr", "delta_phi", "anchor")
STATE += ("q", "owed", "al")
LEAST_CHARGED = 0.5 * 3**0.5  # a smaller sphere can lie between the sites
AT_START = {
    lib.COLLOID_OVERLAP: "colloids {0} and {1} overlap{clearance}",
    lib.COLLOID_IN_WALL: "colloid {0} overlaps a wall{clearance}",
    lib.COLLOID_IN_SOLID: "colloid {0} overlaps the porous solid",
    lib.COLLOID_AT_EDGE: "colloid {0} covers a site next to a slip wall or an open end",
    lib.COLLOID_BROKEN_BOND: "colloid {0} is bonded to {1}, which is not within bond_fene_r0",
    lib.COLLOID_ONE_SIDED_BOND: "colloid {0} is bonded to {1}, but {1} is not bonded to it",
    lib.COLLOID_NO_MEMORY: "there is no memory left for the colloids",
}
IN_THE_RUN = AT_START | {
    lib.COLLOID_OVERLAP: "colloids {0} and {1} overlap, where their force is infinite",
    lib.COLLOID_IN_WALL: "colloid {0} has reached a wall, where its force is infinite",
    lib.COLLOID_TOO_FAST: "colloid {0} would move more than 0.8 sites in a step",
    lib.COLLOID_DRIFTED: "colloid {0} has moved too far between two rebuilds: "
    "lower colloid_rebuild_freq",
    lib.COLLOID_ESCAPED: "colloid {0} has left the box",
    lib.COLLOID_BROKEN_BOND: "the bond between colloids {0} and {1} has broken",
}


def check_records(comm: MPI.Intracomm, config: Config, particles: Particles) -> None:
    """Collective: refuse particles for what their own records say."""
    assert config.colloids
    particles = in_order(comm, particles)
    index, size, pair = particles["index"], np.array(config.size), config.colloids.pair
    finite = np.isfinite(np.column_stack([particles[name] for name in STATE])).all(axis=1)
    narrowest = min(size[np.array(periodic_axes(config), bool)], default=np.inf)
    kinds = pair.kinds if isinstance(pair, SoftSphere) else 1
    box = " × ".join(f"[0.5, {n + 0.5})" for n in config.size)
    subgrid, charged = particles["bc"] == SUBGRID, particles["q"].any(axis=1)
    charged &= any(quantity.name == "ions" for quantity in config.quantities.values())
    a0 = np.where(subgrid, 0.0, particles["a0"])
    faults: dict[str, NDArray[Any]] = {
        "not a finite state": ~finite,
        "ludwig-lb has only spheres, resolved or subgrid, not disks or ellipsoids": (
            ((particles["bc"] != LINKS) & ~subgrid) | (particles["shape"] != SPHERE)
        ),
        "a subgrid particle needs ah and al above 0": (
            subgrid & ((particles["ah"] <= 0) | (particles["al"] <= 0))
        ),
        "a subgrid particle needs hydrodynamics": subgrid & (not config.hydrodynamics),
        "q0 and q1 are amounts of ions, and cannot be negative": (
            charged & (particles["q"].min(axis=1) < 0)
        ),
        f"to hold a charge, it must be resolved, with a0 above {LEAST_CHARGED:.2f}": (
            charged & (a0 <= LEAST_CHARGED)
        ),
        "the same index twice": np.diff(index, prepend=index[:1] - 1) == 0,
        "a0 must be above 0, and ah not below": ((a0 <= 0) & ~subgrid) | (particles["ah"] < 0),
        f"the centre is outside the box {box}": (
            (particles["r"] < 0.5) | (particles["r"] >= size + 0.5)
        ).any(axis=1),
        "too large for the box, which must be a site wider": (
            (2 * a0 + 1 > narrowest) | (2 * a0 > size.max() + 1)
        ),
        "a squirmer needs an axis m": (particles["active"] != 0) & ~particles["m"].any(axis=1),
        "the number of bonds must be 0, 1 or 2": ~np.isin(particles["nbonds"], (0, 1, 2)),
        "an angle needs two bonds": (particles["nangles"] != 0) & (particles["nbonds"] < 2),
        "bonded to itself": (
            (particles["bond"] == index[:, None]) & (particles["nbonds"][:, None] > [0, 1])
        ).any(axis=1),
        f"the interaction type must be from 0 to {kinds - 1}": (
            (kinds > 1) & ((particles["kind"] < 0) | (particles["kind"] >= kinds))
        ),
    }
    everyones = comm.allgather([index[bad][: NAMED + 1].tolist() for bad in faults.values()])
    for reason, parts in zip(faults, zip(*everyones, strict=True), strict=True):
        if culprits := [number for part in parts for number in part]:
            names = ", ".join(map(str, culprits[:NAMED])) + " and more" * (len(culprits) > NAMED)
            key = position_key(config, culprits[0]) if box in reason else None
            raise ColloidError.of(key, f"colloid{'s' * (len(culprits) > 1)} {names}: {reason}")


def remarks(comm: MPI.Intracomm, config: Config, particles: Particles) -> list[str]:
    """Collective: lines for the log on what the records ask for, and this run does not do."""
    colloids, bonds = config.colloids, config.colloids and config.colloids.bonds
    assert colloids
    held = (particles["fixed_v"] != 0) | particles["fixed_v_axis"].any(axis=1)
    held |= particles["fixed_w"] != 0
    found = {
        "have bonds, which need bond_fene_on": not bonds and particles["nbonds"].any(),
        "have angles, which need angle_cosine_on": (
            (not bonds or bonds.angle_k is None) and particles["nangles"].any()
        ),
        "have a b1 or b2, but are not active": (
            ((particles["b1"] != 0) | (particles["b2"] != 0)) & (particles["active"] == 0)
        ).any(),
        "have a wetting c or h, which needs a binary fluid": (
            "phi" not in config.quantities and (particles["c"].any() or particles["h"].any())
        ),
        "have a fixed velocity or spin, for which Ludwig makes momentum out of nothing; "
        "--match-ludwig gives its numbers": not config.match_ludwig and held.any(),
    }
    anywhere = np.any(comm.allgather([bool(value) for value in found.values()]), axis=0)
    return [f"Note: some colloids {what}." for what in itertools.compress(found, anywhere)]


def position_key(config: Config, index: int) -> str | None:
    """The key that gave a particle its position, if it is one of the few that an input lists."""
    spheres = config.colloids.spheres if config.colloids else None
    listed = isinstance(spheres, tuple) and 1 <= index <= len(spheres) <= len(LISTED)
    return f"colloid_{LISTED[index - 1]}_r" if listed else None


def periodic_axes(config: Config) -> list[bool]:
    """The axes around which a particle can travel."""
    pairs = zip(config.periodic, config.walls.axes, strict=True)
    return [bool(periodic and not wall) for periodic, wall in pairs]
