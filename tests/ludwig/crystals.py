"""Small liquid crystals, emulsions and polar fluids for the tests to vary."""

from dataclasses import replace

import ludwig_lb as lb
import numpy as np

BLUE_PHASE = lb.LiquidCrystal(
    a0=0.05,
    gamma=3.1,
    q0=0.21,
    kappa=0.02,
    xi=0.7,
    rotational_diffusion=0.4,
    advection_order=3,
    initial=lb.InitialQ(kind="o8m", amplitude=-0.2),
)
MIXTURE = lb.Binary(
    a=-0.0625,
    b=0.0625,
    kappa=0.053,
    mobility=0.05,
    gradient="3d_7pt_fluid",
    initial=lb.InitialPhi(kind="drop", drop_radius=3.2),
)
EMULSION = lb.LiquidCrystalEmulsion(
    crystal=replace(BLUE_PHASE, gamma=2.586), binary=MIXTURE, delta=0.25, anchoring=-0.05
)
POLAR = lb.PolarFluid(
    a=-0.1, b=0.1, k=0.02, zeta=0.004, alignment=0.8, rotational_diffusion=0.3, initial="aster"
)


def between_walls(axes, **walls):
    """The keywords of a Config with walls on these axes."""
    return {"walls": lb.Walls(axes=axes, **walls), "periodic": tuple(1 - axis for axis in axes)}


def uniaxial(order, n):
    """The stored entries of order (nn − I/3), for directors on the last axis."""
    n = np.asarray(n, float)
    q = order * (n[..., :, None] * n[..., None, :] - np.eye(3) / 3)
    return q[..., [0, 0, 0, 1, 1], [0, 1, 2, 1, 2]]


def numbers(simulation, tag):
    """The numbers of a line of the statistics."""
    (line,) = (line for line in simulation.statistics().splitlines() if line.startswith(f"[{tag}"))
    return np.array(line.partition("]")[2].split(), float)
