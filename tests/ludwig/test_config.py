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


def test_an_emulsion_and_a_layer(read):
    keys = "phi_initialisation emulsion\nphi_init_emulsion_ndrops 2\nphi_init_emulsion_d_centre 7\n"
    start = read(MIXTURE + keys).binary.initial
    assert (start.drops, start.drop_spacing) == (2, 7)
    keys = "phi_initialisation layer_Y\nphi_init_layer_size 0.25\n"
    assert read(MIXTURE + keys).binary.initial.layer_share == 0.25


def test_the_regions_of_a_ternary_fluid(read):
    constants = "kappa1 kappa2 kappa3 alpha mobility_phi mobility_psi"
    keys = "free_energy ternary\nfd_gradient_calculation 3d_7pt_fluid\n"
    keys += "".join(f"ternary_{name} 0.1\n" for name in constants.split())
    tee = "ternary_initialisation 2d_tee\nternary_2d_tee_xf1 0.25\nternary_2d_tee_yf1 0.75\n"
    with pytest.warns(lb.InputWarning, match="only if it is spelt"):
        start = read(keys + tee).models[0].initial
    assert (start.cuts_x, start.cuts_y) == ((0.25,), (0.75,))
    lens = "ternary_initialisation 2d_lens\nternary_2d_lens_centre 8_9\nternary_2d_lens_radius 3\n"
    assert read(keys + lens).models[0].initial.circles == ((8, 9, 3),)


def test_an_electrolyte_of_two_fluids(read):
    own = "epsilon1 300\nepsilon2 500\nmultisteps 2\ndiffacc 0.1\ninit uniform\ninit_rho_el 0.001"
    keys = MIXTURE.replace("free_energy symmetric", "free_energy fe_electro_symmetric")
    keys += "".join(f"electrokinetics_{line}\n" for line in own.splitlines())
    (salt,) = read(keys + "temperature 1e-4\n").models
    assert (salt.permittivity, salt.permittivity_plus) == (300, 500)
    assert (salt.substeps, salt.turnover, salt.mixture.method) == (2, 0.1, "symmetric")
    assert salt.bjerrum_length == pytest.approx(1 / (4 * math.pi * 400 * 1e-4))


def test_a_magnet_a_wetting_map_and_the_files_of_other_quantities(read):
    own = "a0 1.25\nah 1.25\nr 3_3_3\ns 0_0_1\nmagnetic yes\nrng 5"
    keys = "".join(f"colloid_one_{line}\n" for line in own.splitlines())
    ewald = "ewald_sum 1\newald_mu 0.3\newald_rc 8\n"
    (sphere,) = read(f"colloid_init input_one\n{keys}{ewald}").colloids.spheres
    assert (sphere.magnetic, sphere.rng) == (True, 5)
    keys = (
        MIXTURE.replace("_fluid", "_solid")
        + "porous_media_file yes\nporous_media_data status_with_h\n"
    )
    assert read(keys).porous.with_h
    keys = "temperature 1e-4\nfree_energy fe_electro\nelectrokinetics_init uniform\n"
    keys += "electrokinetics_init_rho_el 0.001\npsi_io_freq 5\n"
    assert lb.FileOptions(every=5) in read(keys).output.others.values()
