"""The cases of `pgashalo-bench lb --cases`. A new one is a line in `CASES`."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ludwig_lb as lb
import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

if TYPE_CHECKING:
    from mpi4py import MPI

LUDWIG_UPDATES = 2.6e6  # site updates in a run of Ludwig: ten steps at 64³
SITE_BYTES = 152  # of the populations alone
GRAIN_RADIUS, POROSITY = 15, 0.2

COMMON = (
    "free_energy none; viscosity 0.1; lb_halo_scheme lb_halo_reduced; freq_statistics 1000000;"
    "config_at_end no;"
)
FLOW = "distribution_initialisation 1d_poiseuille; distribution_poiseuille_umax 0.002_0.003_0.004;"
WALLS = FLOW + "boundary_walls 0_0_1; periodicity 1_1_0;"
BINARY = (
    "free_energy symmetric; symmetric_a -0.0625; symmetric_b 0.0625; symmetric_kappa 0.04;"
    "mobility 0.15; phi_initialisation spinodal; fd_gradient_calculation 3d_27pt_fluid;"
    "fd_advection_scheme_order 2;"
)
PLANES = "N_LE_plane 2; LE_plane_vel 0.05; LE_init_profile yes;"
BLUE_PHASE = (
    "free_energy lc_blue_phase; lc_a0 0.05; lc_gamma 3.086; lc_q0 0.13884009; lc_kappa0 0.02;"
    "lc_kappa1 0.02; lc_xi 0.7; lc_Gamma 0.5; lc_q_initialisation o8m; lc_q_init_amplitude -0.2;"
    "fd_gradient_calculation 3d_7pt_fluid; fd_advection_scheme_order 3;"
)
OSMOSIS = (
    "free_energy fe_electro; fe_force_method phi_gradmu_correction; temperature 0.0001;"
    "electrokinetics_epsilon 1000.0; electrokinetics_d0 0.05; electrokinetics_d1 0.05;"
    "electrokinetics_init gouy_chapman; electrokinetics_init_rho_el 0.001;"
    "electrokinetics_init_sigma 0.01; electrokinetics_rel_tol 1e-08; electric_e0 0.0_0.01_0.0;"
)


def coin_tosses(grid: ph.Grid) -> NDArray[np.uint8]:
    """Each site is solid with the chance 1/2."""
    return np.random.default_rng(grid.comm.rank).integers(0, 2, grid.local_shape, np.uint8)


def grains(grid: ph.Grid) -> NDArray[np.uint8]:
    """Spheres that may overlap, added at random until the pores are POROSITY of the volume."""
    edge, random = grid.shape[0], np.random.default_rng(1)
    radius = min(GRAIN_RADIUS, edge / 4)
    axes = [np.arange(part.start, part.stop) for part in grid.slices]
    solid = np.zeros(grid.local_shape, np.uint8)
    pores, own_pores = math.prod(grid.shape), solid.size
    while pores > POROSITY * math.prod(grid.shape):
        centre = random.uniform(0, edge, 3)
        gaps = [(x - c + edge / 2) % edge - edge / 2 for x, c in zip(axes, centre, strict=True)]
        near = np.ix_(*(np.flatnonzero(abs(gap) <= radius) for gap in gaps))
        inside = sum(gap[k] ** 2 for gap, k in zip(gaps, near, strict=True)) <= radius**2
        own_pores -= int(np.count_nonzero(inside & (solid[near] == 0)))
        solid[near] |= inside
        pores = grid.comm.allreduce(own_pores)
    return solid


@dataclass(frozen=True)
class Case:
    """A cubic lattice of any edge."""

    keys: str  # lines of an input file, parted by semicolons
    ludwig: bool = False  # whether `--ludwig` times it too
    solids: Callable[[ph.Grid], NDArray[np.uint8]] | None = None  # this rank's part of a map
    settings: Mapping[str, Any] = field(default_factory=dict)  # of the Config, that have no key
    afresh: bool = False  # early steps cost more, so each timing takes the steps that Ludwig does

    def text(self, edge: int) -> str:
        """The input file."""
        steps = max(3, round(LUDWIG_UPDATES / edge**3))
        lines = f"size {edge}_{edge}_{edge}; N_cycles {steps}; {COMMON}{self.keys}".split(";")
        lines.append("porous_media_file yes" if self.solids else "")
        keys = dict(line.split() for line in lines if line)  # the last of a key counts
        return "".join(f"{key} {value}\n" for key, value in keys.items())

    def simulation(self, edge: int, comm: MPI.Intracomm) -> lb.Simulation:
        """Collective."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "input").write_text(self.text(edge))
            config = replace(lb.read_input(Path(folder, "input")), **self.settings)
        solids = self.solids
        porous = (lambda grid: (solids(grid), None, None)) if solids else None
        return lb.Simulation(config, comm, "auto", porous=porous)


CASES = {
    "periodic": Case(FLOW, ludwig=True),
    "trt": Case(FLOW + "lb_relaxation_scheme trt"),
    "walls": Case(WALLS),
    "box": Case(FLOW + "boundary_walls 1_1_1; periodicity 0_0_0"),
    "moving": Case(WALLS + "boundary_speed_top 0.01"),
    "slip": Case(WALLS + "boundary_walls_slip_fraction_top 0.0_0.0_0.5"),
    "spheres": Case(FLOW + "porous_media_init simple_cubic; porous_media_acell 16"),  # 51% solid
    "random": Case(FLOW, solids=coin_tosses),
    "rock": Case("force 0.000001_0.0_0.0", solids=grains),
    "single": Case(FLOW, settings={"precision": "single"}),
    "binary": Case(BINARY, ludwig=True),
    "lc": Case(BLUE_PHASE, ludwig=True),
    "noise": Case("lb_fluctuations yes; temperature 0.00002", ludwig=True),
    "shear": Case(BINARY + PLANES, ludwig=True),
    "electro": Case(OSMOSIS, ludwig=True, afresh=True),
}
