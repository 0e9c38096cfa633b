"""Ions and their potential, against analytic solutions and conservation laws."""

import re
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.reference import OURS, run_command
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.reading import configure

import pgashalo as ph

KT = 1e-4
OIL_AND_WATER = lb.Binary(a=-0.01, b=0.01, kappa=0.03, mobility=0.1, gradient="3d_7pt_fluid")


def pair(diffusivity, valencies=(1, -1), solvation=(0.0, 0.0)):
    return tuple(
        lb.Species(valency=z, diffusivity=diffusivity, solvation=s)
        for z, s in zip(valencies, solvation, strict=True)
    )


def salt(size, density=1e-3, config=None, **options):
    defaults = {"permittivity": 1000.0, "initial": lb.InitialIons(density=density)}
    electrolyte = lb.Electrolyte(temperature=KT, **defaults | options)
    return lb.Config(size=size, models=(electrolyte,), **config or {})


def after(steps, config, *names, comm=None, **fields):
    """Whole fields, on every rank, of a run that starts from these `fields`."""
    with lb.Simulation(config, comm) as simulation:
        for name, values in fields.items():
            simulation.load(name, values[simulation.grid.slices])
        simulation.statistics()
        simulation.step(steps)
        return [simulation.grid.comm.bcast(simulation.gather(name)) for name in names]


def divergence(psi, epsilon, periodic=(1, 1, 1), field=(0, 0, 0)):
    """∇·(ε∇ψ), with the mean ε on each face, and with the jump of an applied field."""
    total = np.zeros_like(psi)
    for axis in range(3):
        rise = np.roll(psi, -1, axis) - psi
        last = np.moveaxis(rise, axis, 0)[-1]
        last[...] = last - field[axis] * psi.shape[axis] if periodic[axis] else 0.0
        flux = 0.5 * (epsilon + np.roll(epsilon, -1, axis)) * rise
        total += flux - np.roll(flux, 1, axis)
    return total


def laplacians():
    from ludwig_lb.models.electro.spectral import InverseLaplacian
    from mpi4py import MPI

    def solved(f, periodic, **options):
        with ph.Grid(f.shape, periodic, **options) as grid:
            field = grid.field(1, components=1, component_axis=1)
            inverse = InverseLaplacian(field)
            field.interior[:, 0] = f[grid.slices]
            inverse.solve()
            inverse.close()
            return grid.slices, field.interior[:, 0].copy()

    random, ranks = np.random.default_rng(1), ph.world().size
    shapes = [(1, 1, 1), (13, 1, 1), (1, 2, 17), (8, 16, 1), (2, 2, 9), (7, 6, 5), (33, 40, 32)]
    for number, shape in enumerate(shapes):
        f, periodic = random.normal(size=shape), [bool(p) for p in random.integers(2, size=3)]
        _, whole = solved(f, periodic, comm=MPI.COMM_SELF)
        assert np.allclose(divergence(whole, np.ones(shape), periodic), f - f.mean(), 0, 1e-12)
        assert abs(whole.mean()) < 1e-13
        for procs in (None, np.roll((ranks, 1, 1), number).tolist()):
            mine, part = solved(f, periodic, procs=procs)
            assert np.array_equal(part, whole[mine]), (shape, procs)


@pytest.mark.parametrize(
    "ranks",
    [2, pytest.param(3, marks=pytest.mark.slow), pytest.param(8, marks=pytest.mark.thorough)],
)
def test_the_poisson_solver_is_exact_on_any_box_and_partition(ranks):
    on_ranks(ranks, laplacians)


def debye_huckel():
    """A weak wave of charge shrinks by 1 − D (k² + 1/λ²) in each step, along any axis."""
    density, diffusivity, e, k = 1e-3, 0.05, 0.8, 2 * np.pi / 12
    screening = 2 * density * e**2 / (1000.0 * KT)
    factor = 1 - diffusivity * (2 - 2 * np.cos(k) + screening)
    for size in ((12, 2, 3), (2, 12, 1), (1, 3, 12)):
        wave = 1e-5 * np.cos(k * np.indices(size)[size.index(12)])
        still = {"hydrodynamics": False}
        config = salt(size, config=still, species=pair(diffusivity), charge_unit=e)
        (charge,) = after(20, config, "charge", ions=density * np.stack([1 + wave, 1 - wave], -1))
        assert np.allclose(charge / (2 * e * density), wave * factor**20, 0, 1e-13)


def slit(length, density, sigma, config, **options):
    start = lb.InitialIons(kind="gouy_chapman", density=density, sigma=sigma)
    config = {"porous": lb.Porous(structure="wall_x")} | config
    return salt((length, 1, 1), config=config, initial=start, species=pair(0.2), **options)


def gouy_chapman():
    config = slit(50, 4e-3, 0.02, {"hydrodynamics": False})
    psi, ions = (field[:, 0, 0] for field in after(2500, config, "psi", "ions"))
    bulk = np.sqrt(ions[25].prod())
    debye = (8 * np.pi * config.models[0].bjerrum_length * bulk) ** -0.5
    surface = 2 * np.arcsinh(0.02 / (4 * bulk * debye))
    theory = 4 * np.arctanh(np.tanh(surface / 4) * np.exp(-(np.arange(1, 25) - 0.5) / debye))
    assert abs(psi[1:25] - psi[25] - theory).max() < 0.005 * surface
    assert np.ptp(ions[1:-1] * np.exp(psi[1:-1, None] * [1, -1]), axis=0).max() < 1e-4 * bulk


def electro_osmosis():
    width, sigma, field, viscosity = 16, 0.02, 0.01, 1 / 6
    for method in ("phi_gradmu_correction", "stress_divergence"):
        config = slit(width + 2, 0, sigma, {}, applied_field=(0, field, 0), force_method=method)
        u, ions = (values[1:-1, 0, 0, 1] for values in after(1000, config, "vel", "ions"))
        coupling, k = 2 * np.pi * config.models[0].bjerrum_length, 0.1
        for _ in range(100):  # K tan(KW/2) = 2π l σ
            k = 2 / width * np.arctan(coupling * sigma / k)
        cosine = np.cos(k * (np.arange(width) - (width - 1) / 2))
        assert np.allclose(ions, k**2 / (coupling * cosine**2), rtol=0.005)
        theory = KT * field * np.log(np.cos(k * width / 2) / cosine) / (coupling * viscosity)
        if method == "stress_divergence":  # a quarter of the wall's charge acts half a site from it
            theory += KT * field * sigma / (8 * viscosity)
        assert abs(u - theory).max() < 0.01 * abs(theory).max()


def divalent_ions_make_the_box_neutral():
    sphere = lb.Sphere(a0=1.5, r=(4, 4, 4), q=(3.0, 0.0))
    config = {"colloids": lb.Colloids(spheres=(sphere,))}
    (charge,) = after(0, salt((8, 8, 8), config=config, species=pair(0.01, (2, -2))), "charge")
    assert abs(charge.sum()) < 1e-13 and np.isclose(charge[charge > 0].sum(), 6.0)


def capacitor():
    """Across layers of two fluids, εE is uniform."""
    phi = np.tanh(4 * np.sin(2 * np.pi * np.indices((24, 2, 1))[0] / 24))
    epsilon = 1000.0 + 450 * (1 + phi) * 20
    options = {"mixture": OIL_AND_WATER, "permittivity_plus": 19000.0, "applied_field": (0.5, 0, 0)}
    (psi,) = after(1, salt(phi.shape, 0.0, **options), "psi", phi=phi)
    faces = 0.5 * (epsilon + np.roll(epsilon, -1, 0))
    assert np.allclose(-np.diff(psi, axis=0), (0.5 / (1 / faces).mean() / faces)[:-1], 1e-9, 0)


def salty_drop():
    """Gauss's law holds where Ludwig's equation has no solution; what cannot converge stops."""
    drop = replace(OIL_AND_WATER, initial=lb.InitialPhi(kind="drop", drop_radius=3.5))
    options = {"permittivity_plus": 9000.0, "applied_field": (0, 0.1, 0)}
    options |= {"mixture": drop, "species": pair(0.05, solvation=(3.0, -1.0))}
    config = salt((12, 12, 2), **options)
    charge, phi = after(5, config, "charge", "phi")
    (psi,) = after(6, config, "psi")
    flux = divergence(psi, 5000.0 + 4000.0 * phi, field=options["applied_field"])
    assert abs(charge).max() > 1e-5 and abs(flux + charge / KT).max() < 1e-7
    with pytest.raises(ph.Error, match=r"at step \d+, the potential does not converge"):
        after(6, replace(config, match_ludwig=True))
    with pytest.raises(ph.Error, match="at step 1, the potential has not converged in 2 "):
        after(1, salt((12, 12, 2), most_iterations=2, **options))
    with pytest.raises(ph.Error, match=r"φ has reached -1\.3, where the permittivity"):
        after(1, config, phi=np.full(config.size, -1.3))


def solvation_has_one_unit():
    """Ions settle by exp(−s), and φ feels kT times the same s, whatever the unit of charge."""
    size, e = (8, 1, 1), 0.5
    wave = np.cos(2 * np.pi * np.indices(size)[0] / 8)

    def run(steps, name, diffusivity, mobility, match=False, **fields):
        mixture = replace(OIL_AND_WATER, mobility=mobility)
        options = {"mixture": mixture, "species": pair(diffusivity, solvation=(2.0, 2.0))}
        still = {"hydrodynamics": False, "match_ludwig": match}
        return after(steps, salt(size, config=still, charge_unit=e, **options), name, **fields)[0]

    ions = run(200, "ions", 0.2, 0.0, phi=0.5 * wave)[..., 0]
    assert np.ptp(np.log(ions) + 0.5 * wave) < 1e-9
    uneven = {"phi": 0 * wave, "ions": 1e-3 * np.stack([2 + wave, 2 + wave], -1)}
    in_kt = -0.1 * (2 - 2 * np.cos(2 * np.pi / 8)) * 2e-3 * wave
    assert np.allclose(run(1, "phi", 0.0, 0.1, **uneven), KT * in_kt, 0, 1e-20)
    assert np.allclose(run(1, "phi", 0.0, 0.1, match=True, **uneven), in_kt, 0, 1e-16)


def charged_solids():
    solid, sigma = np.zeros((6, 4, 4), np.uint8), np.zeros((6, 4, 4))
    solid[::3, 0, 0], sigma[::3, 0, 0] = 1, (0.1, -0.3)
    porous = {"porous": lb.Porous(structure="file", with_charge=True)}
    config = salt(solid.shape, config=porous, initial=lb.InitialIons(kind="point_charges"))
    lb.write_map(solid, sigma=sigma)
    with lb.prepare(config) as simulation:
        simulation.step(2)
        charge = simulation.gather("charge")
    assert np.array_equal(charge[::3, 0, 0], (0.1, -0.3)) and abs(charge.sum()) < 1e-15


def small_checks():
    debye_huckel()
    divalent_ions_make_the_box_neutral()
    capacitor()
    salty_drop()
    solvation_has_one_unit()
    charged_solids()


def steady_states():
    gouy_chapman()
    electro_osmosis()


def test_screening_permittivity_and_solvation(tmp_path):
    on_ranks(1, small_checks, cwd=tmp_path)


@pytest.mark.slow
def test_the_double_layer_and_the_flow_through_a_slit():
    on_ranks(1, steady_states)


def moving_colloids():
    """Each species is conserved as spheres sweep through it, and the partition does not matter."""
    from mpi4py import MPI

    spheres = (
        lb.Sphere(a0=2.3, r=(11.2, 5.6, 3.1), v=(0.08, 0.03, 0.02), q=(0.5, 0.1)),
        lb.Sphere(a0=1.5, r=(5.1, 1.2, 7.9), v=(-0.03, -0.08, 0.0), q=(0.0, 0.2)),
    )
    box = {"periodic": (1, 1, 0), "walls": lb.Walls(axes=(0, 0, 1))}
    box["colloids"] = lb.Colloids(spheres=spheres, density=100.0)
    for mixture in (None, OIL_AND_WATER):
        options = {"mixture": mixture, "applied_field": (0.05, 0, 0), "substeps": 2}
        config = salt((12, 10, 11), config=box, **options)
        before, solid_before = after(0, config, "ions", "solid")
        ions, solid, psi = after(25, config, "ions", "solid", "psi")
        assert np.count_nonzero(solid != solid_before) > 30
        assert np.allclose(ions.sum(axis=(0, 1, 2)), before.sum(axis=(0, 1, 2)), 1e-13, 0)
        alone = after(25, config, "ions", "psi", comm=MPI.COMM_SELF)
        assert np.allclose(ions, alone[0], 0, 1e-14) and np.allclose(psi, alone[1], 0, 1e-11)


def test_moving_colloids_conserve_each_species():
    on_ranks(2, moving_colloids)


def interrupted(root):
    text = (OURS / "F/own-charged-slit/input").read_text()
    text = re.sub(r"(?m)^(N_cycles|freq_statistics|config_at_end) .*", "", text)

    def ions_after(name, *inputs):
        folder = Path(root, name)
        for lines, *options in inputs:
            if ph.world().rank == 0:
                folder.mkdir(exist_ok=True)
                (folder / "input").write_text(text + lines)
            ph.world().Barrier()
            assert run_command(folder, "input", *options) == 0
        return np.fromfile(folder / "qsi-000000012.001-001")

    straight = ions_after("straight", ["N_cycles 12"])
    resumed = ions_after("resumed", ["N_cycles 7", "--resume"], ["N_cycles 12", "--resume"])
    resized = ions_after("resized", ["N_cycles 12", "--resize", "5:1", "--resize", "8:2"])
    assert np.allclose(resumed, straight, 0, 1e-14) and np.allclose(resized, straight, 0, 1e-14)


@pytest.mark.slow
def test_a_resumed_or_resized_run_keeps_its_ions_and_its_sub_steps(tmp_path):
    on_ranks(2, interrupted, str(tmp_path))


BASE = {
    "size": "8_8_8",
    "N_cycles": "1",
    "free_energy": "fe_electro",
    "temperature": "0.001",
    "electrokinetics_init": "uniform",
    "electrokinetics_init_rho_el": "0.001",
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": None}, "temperature: is required"),
        ({"temperature": "0"}, "temperature: must be above 0"),
        ({"electrokinetics_init": None}, "electrokinetics_init: is required"),
        ({"electrokinetics_init": "unifrom"}, "did you mean uniform"),
        ({"electrokinetics_init": "gouy_chapman"}, "electrokinetics_init_sigma: is required"),
        ({"electrokinetics_init": "point_charges"}, "status_with_sigma"),
        ({"electrokinetics_epsilon1": "-1"}, "electrokinetics_epsilon1: must be above 0"),
        ({"electrokinetics_d1": "-0.1"}, "electrokinetics_d1: cannot be negative"),
        ({"electrokinetics_multisteps": "0"}, "electrokinetics_multisteps: must be from 1"),
        ({"electrokinetics_solver_stencil": "19"}, "must be 7"),
        ({"fe_force_method": "phi_gradmu"}, "phi_gradmu_correction"),
        ({"free_energy": "fe_electro_symmetric"}, "is required for a binary fluid"),
    ],
)
def test_a_bad_key_is_named(change, message):
    lines = [f"{key} {value}" for key, value in (BASE | change).items() if value]
    with pytest.raises(lb.InputError, match=message):
        configure(Input("\n".join(lines), "input"))
