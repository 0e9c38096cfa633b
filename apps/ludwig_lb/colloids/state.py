"""A particle's record, and the records that a Config starts from."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from .config import RandomSpheres, Sphere

if TYPE_CHECKING:
    from mpi4py import MPI

Particles = NDArray[Any]

LINKS, SUBGRID, SPHERE = 1, 2, 2  # Ludwig's codes for the boundary conditions, and for the shape
INTEGERS, REALS = 32, 48


def _fields(kind: str, names: str) -> list[tuple[Any, ...]]:
    parts = (name.partition(":") for name in names.split())
    return [(name, kind, (int(count),)) if count else (name, kind) for name, _, count in parts]


# A record of Ludwig's colloid files. `mapped` is its padding: see files/colloids.py.
STORED = np.dtype(
    _fields(
        "i4",
        "index rebuild nbonds nangles fixed_r fixed_v fixed_w fixed_s old_type bond:2 rng "
        "fixed_r_axis:3 fixed_v_axis:3 kind version bc shape active magnetic attributes spare:7",
    )
    + _fields(
        "f8",
        "a0 ah r:3 v:3 w:3 s:3 m:3 b1 b2 c h dr:3 delta_phi q:2 permittivity owed:2 faces "
        "fluid_faces al ellipsoid:3 quaternions:8 mapped:4",
    )
)
# `colloid` in csrc/api.h, which explains the further fields.
PARTICLE = np.dtype(
    STORED.descr
    + _fields("f8", "anchor:3 old_anchor:3 old_v:3 drag:3")
    + _fields("i4", "shift:3 home")
)


def masses(particles: Particles, density: float) -> NDArray[np.float64]:
    return np.asarray(4.0 / 3.0 * np.pi * density * particles["a0"] ** 3)


def records(spheres: Sequence[Sphere], first: int = 1) -> Particles:
    """The records of some spheres, numbered from `first`."""
    particles = np.zeros(len(spheres), PARTICLE)
    particles["index"] = first + np.arange(len(spheres))
    particles["shape"] = SPHERE
    particles["quaternions"][:, ::4] = 1.0
    for particle, sphere in zip(particles, spheres, strict=True):
        for name in ("a0", "r", "v", "w", "s", "m", "b1", "b2", "c", "h", "kind", "active"):
            particle[name] = getattr(sphere, name)
        for name in ("magnetic", "q", "al", "rng"):
            particle[name] = getattr(sphere, name)
        particle["bc"] = SUBGRID if sphere.subgrid else LINKS
        particle["ah"] = sphere.a0 if sphere.ah is None else sphere.ah
        if sphere.active and any(sphere.m):
            particle["m"] /= np.linalg.norm(sphere.m)
        particle["nbonds"], particle["nangles"] = len(sphere.bonds), sphere.angle
        particle["bond"][: len(sphere.bonds)] = sphere.bonds
        particle["fixed_r"], particle["fixed_r_axis"] = all(sphere.fixed_r), sphere.fixed_r
        particle["fixed_v"], particle["fixed_v_axis"] = all(sphere.fixed_v), sphere.fixed_v
        particle["fixed_w"], particle["fixed_s"] = sphere.fixed_w, sphere.fixed_s
    particles["anchor"] = particles["r"]
    return particles


def uniform_numbers(seed: int) -> Iterator[float]:
    """Ludwig's stream for placing colloids: a lagged generator in wrapping 32-bit arithmetic."""
    modulus = 2**31 - 1

    def wrapped(n: int) -> int:
        return (n + 2**31) % 2**32 - 2**31

    def divided(n: int, by: int) -> tuple[int, int]:  # towards zero, as C does
        return int(n / by), n - int(n / by) * by

    history = [seed, 1, 0, 3, 4]
    while True:
        quotient, remainder = divided(history[0], 20)
        alpha = wrapped(107374182 * remainder - history[0] * quotient)
        quotient, remainder = divided(history[4], 20554)
        beta = wrapped(104480 * remainder - 1727 * quotient)
        value = wrapped(alpha + modulus * (alpha < 0) + beta - modulus * (beta > 0))
        history = [value + modulus * (value < 0), *history[:4]]
        yield 4.656612873077393e-10 * history[0]


def share_of_start(config: Config, rank: int, ranks: int) -> Particles:
    """One rank's share, by number, of the spheres that a Config lists or scatters."""
    spheres = config.colloids.spheres if config.colloids else None
    count = spheres.count if isinstance(spheres, RandomSpheres) else len(spheres or ())
    low, high = count * rank // ranks, count * (rank + 1) // ranks
    if not isinstance(spheres, RandomSpheres):
        return records((spheres or ())[low:high], low + 1)
    particles = np.repeat(records([spheres.sphere]), high - low)
    particles["index"] = particles["rng"] = np.arange(low, high) + 1
    draws = np.fromiter(itertools.islice(uniform_numbers(spheres.seed), 3 * low, 3 * high), float)
    margin = (particles["ah"][:, None] + spheres.clearance) * np.logical_not(config.periodic)
    particles["r"] = 0.5 + margin + draws.reshape(-1, 3) * (np.array(config.size) - 2.0 * margin)
    particles["anchor"] = particles["r"]
    return particles


def redistribute(comm: "MPI.Intracomm", items: NDArray[Any], ranks: NDArray[Any]) -> NDArray[Any]:
    """Collective: send each item to its rank. For setting up and for files, not for every step."""
    order = np.argsort(ranks, kind="stable")
    parts = np.split(items[order], np.searchsorted(ranks[order], np.arange(1, comm.size)))
    received = comm.alltoall([part.tobytes() for part in parts])
    return np.frombuffer(bytearray().join(received), items.dtype)


def in_order(comm: "MPI.Intracomm", particles: Particles) -> Particles:
    """Collective: the particles sorted by index, with a run of the indices on each rank."""
    index = particles["index"].astype(np.int64)
    ends = comm.allgather([index.min(), index.max()] if len(index) else [])
    low, high = min(itertools.chain(*ends), default=0), max(itertools.chain(*ends), default=0)
    mine = redistribute(comm, particles, (index - low) * comm.size // (high - low + 1))
    return mine[np.argsort(mine["index"], kind="stable")]
