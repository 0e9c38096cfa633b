"""An input's keys arrive in the Config that a Python program would write for the same run."""

import math
from dataclasses import replace

import ludwig_lb as lb
import pytest

BASE = "size 16_16_16\nN_cycles 10\n"
MIXTURE = (
    "free_energy symmetric\nsymmetric_a -0.0625\nsymmetric_b 0.0625\nsymmetric_kappa 0.04\n"
    "mobility 0.15\nfd_gradient_calculation 3d_27pt_fluid\n"
)
WALLS = "periodicity 1_1_0\nboundary_walls 0_0_1\n"
RANDOM = (
    "colloid_init input_random\ncolloid_random_no 2\ncolloid_random_dh 0.5\n"
    "colloid_random_a0 1.25\ncolloid_random_ah 1.5\n"
)


@pytest.fixture
def read(tmp_path):
    def config(text):
        (tmp_path / "input").write_text(BASE + text)
        return lb.read_input(tmp_path / "input")

    return config


def test_flow_walls_and_output(read):
    config = read(
        WALLS + "boundary_walls_slip_active yes\ndistribution_initialisation 2d_kelvin_helmholtz\n"
        "2d_kelvin_helmholtz_u0 0.04\n2d_kelvin_helmholtz_delta 0.05\n"
        "2d_kelvin_helmholtz_kappa 80\nconfig_at_end no\nfreq_config 4\nparaview_io_freq 5\n"
        "vel_io_grid 2_1_1\n"
    )
    assert config.initial == lb.InitialFlow(
        kind="2d_kelvin_helmholtz", u0=0.04, delta=0.05, kappa=80
    )
    assert config.walls == lb.Walls(axes=(0, 0, 1), slip_active=True) and config.walls.slip
    split = lb.FileOptions(input_grid=(2, 1, 1), output_grid=(2, 1, 1))
    assert config.output == lb.Output(
        restart_at_end=False, restart_every=4, paraview_every=5, vel=split
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("drop\nphi_init_drop_centred yes", lb.InitialPhi(kind="drop", drop_centred=True)),
        (
            "patches\nphi_init_patch_size 4\nphi_init_patch_vol 0.25",
            lb.InitialPhi(kind="patches", patch_size=4, patch_volume=0.25),
        ),
        ("from_file", lb.InitialPhi(from_file=True)),
    ],
)
def test_the_initial_composition(read, keys, expected):
    binary = read(f"{MIXTURE}phi_initialisation {keys}").binary
    assert binary.initial == expected
    assert binary.width == pytest.approx(math.sqrt(1.28))


def test_a_suspension(read):
    config = read(
        WALLS + RANDOM + "colloid_random_s 0_1_0\ncolloid_random_isfixedrxyz 1_0_0\n"
        "colloid_random_isfixedv 1\ncolloid_random_isfixedw 1\ncolloid_random_isfixeds 1\n"
        "colloid_random_nangles 0\ncolloid_rho0 2\ncolloid_buoyancy 0_0_0.001\n"
        "magnetic_b0 0.1_0_0\nboundary_lubrication_dhnormal 0.2\ncolloid_io_freq 5\n"
        "lennard_jones_on 1\nlj_epsilon 0.1\nlj_sigma 3\nlj_cutoff 4\n"
        "bond_fene_on 1\nbond_fene_k 0.2\nbond_fene_r0 5\nangle_cosine_on 1\nangle_cosine_k 0.3\n"
    )
    free = lb.Sphere(a0=1.25, ah=1.5, s=(0, 1, 0), angle=False)
    sphere = replace(free, fixed_r=(1, 0, 0), fixed_v=(1, 1, 1), fixed_w=True, fixed_s=True)
    assert config.colloids == lb.Colloids(
        spheres=lb.RandomSpheres(sphere=sphere, count=2, clearance=0.5),
        density=2,
        buoyancy=(0, 0, 0.001),
        magnetic_field=(0.1, 0, 0),
        wall_lubrication_offset=0.2,
        write_every=(5,),
        pair=lb.LennardJones(epsilon=0.1, sigma=3, cutoff=4),
        bonds=lb.Bonds(k=0.2, r0=5, angle_k=0.3),
    )


@pytest.mark.parametrize("kinds", [1, 2, 3, 40])
def test_a_table_of_repulsions_knows_its_kinds(kinds):
    law = lb.Repulsion(epsilon=1, sigma=1, nu=1, cutoff=1)
    assert lb.SoftSphere(table=(law,) * (kinds * (kinds + 1) // 2)).kinds == kinds
