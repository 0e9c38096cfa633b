"""Liquid crystals, emulsions and polar fluids: inputs, starts, partitions, files and pictures."""

import os
import re
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, on_ranks
from ludwig import compare
from ludwig.crystals import BLUE_PHASE, EMULSION, POLAR, between_walls, uniaxial
from ludwig.reference import OURS, run_command
from ludwig_lb import reading
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.models.table import lc_droplet, liquid_crystal, polar

import pgashalo as ph

CRYSTAL = """size 8_6_4; N_cycles 4; free_energy lc_blue_phase; lc_a0 0.05; lc_gamma 3.1; lc_q0 0.2;
    lc_kappa0 0.02; lc_kappa1 0.02; lc_xi 0.7; lc_Gamma 0.4; lc_q_initialisation o8m;
    lc_q_init_amplitude -0.2; fd_gradient_calculation 3d_7pt_solid;"""
DROP = f"""{CRYSTAL} free_energy lc_droplet; A -0.06; B 0.06; K 0.05; mobility 0.05; lc_droplet_W 0;
    lc_droplet_gamma 2.6; lc_droplet_delta 0.25; fd_gradient_calculation 3d_7pt_fluid;"""
ASTER = """size 8_6_4; N_cycles 4; free_energy polar_active; polar_active_a -0.1;
    polar_active_b 0.1; polar_active_k 0.02; polar_active_zeta 0; polar_active_lambda 0;
    polar_active_initialisation aster; fd_gradient_calculation 3d_7pt_fluid;"""
WALLS = "boundary_walls 0_0_1; periodicity 1_1_0;"
SPHERE = """size 12_12_12; colloid_init input_one; colloid_one_a0 2.3; colloid_one_ah 2.3;
    colloid_one_r 6.6_6_6; colloid_one_v 0.1_0_0; colloid_gravity 4_0_0;"""


def text_of(lines):
    """An input from lines that end in semicolons. The last of a key counts, and `-` removes it."""
    keys = dict(line.split() for line in lines.split(";") if line.strip())
    return "".join(f"{key} {value}\n" for key, value in keys.items() if value != "-")


def configure(lines):
    entries = Input(text_of(lines), "in")
    return reading.configure(entries), entries.warnings


@pytest.mark.parametrize(
    ("lines", "key"),
    [
        *((f"{CRYSTAL} {key} -", key) for key in ("lc_a0", "lc_Gamma", "lc_q_init_amplitude")),
        (f"{CRYSTAL} fd_gradient_calculation -", "fd_gradient_calculation"),
        (f"{CRYSTAL} lc_kappa1 0.03", "lc_kappa1"),
        (f"{CRYSTAL} lc_q_initialisation o8", "lc_q_initialisation"),
        (f"{CRYSTAL} lc_q_initialisation nematic; lc_init_nematic 0_0_0", "lc_init_nematic"),
        (f"{CRYSTAL} lc_q_initialisation bp3; lc_init_bp3 4_3_2", "lc_init_bp3"),
        (f"{CRYSTAL} lc_q_init_rectangle_min 1_1_1", "lc_q_init_rectangle_max"),
        (f"{CRYSTAL} lc_init_redshift 0", "lc_init_redshift"),
        (f"{CRYSTAL} fd_gradient_calculation_q 2d_5pt_fluid", "fd_gradient_calculation_q"),
        (f"{CRYSTAL} fd_advection_scheme_order 5", "fd_advection_scheme_order"),
        (f"{CRYSTAL} fe_force_method phi_gradmu", "fe_force_method"),
        (f"{CRYSTAL} lc_wall_anchoring planar; lc_wall_anchoring_w1 1", "lc_wall_anchoring_w2"),
        (f"{CRYSTAL} lc_wall_anchoring fixed; lc_wall_anchoring_w1 1", "lc_wall_fixed_orientation"),
        (f"{CRYSTAL} lc_coll_anchoring fixed; lc_coll_anchoring_w1 1", "lc_coll_anchoring"),
        (
            f"{CRYSTAL} lc_anchoring_method two; lc_coll_anchoring normal;lc_anchoring_strength -1",
            "lc_anchoring_strength",
        ),
        (
            f"{CRYSTAL} {WALLS} lc_wall_anchoring normal; lc_wall_anchoring_w1 1; lc_gamma 2",
            "lc_gamma",
        ),
        (f"{DROP} lc_droplet_W -", "lc_droplet_W"),
        (f"{DROP} lc_droplet_delta -2", "lc_droplet_delta"),
        (f"{DROP} {SPHERE}", "colloid_init"),
        (f"{ASTER} polar_active_initialisation -", "polar_active_initialisation"),
        (f"{ASTER} fd_gradient_calculation 3d_7pt_solid", "fd_gradient_calculation"),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_a_bad_or_missing_key_is_named(lines, key):
    with pytest.raises(lb.InputError) as caught:
        configure(lines)
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (f"{CRYSTAL} lc_redshift_update yes", "lc_redshift_update: taken as on"),
        (f"{CRYSTAL} lc_active_zeta1 0.1", "without lc_activity"),
        (f"{CRYSTAL} lc_anchoring_strength 0.1", "without lc_anchoring_method two"),
        (f"{CRYSTAL} {WALLS} fd_gradient_calculation 3d_7pt_fluid", "nothing is anchored"),
        (f"{CRYSTAL} electric_e0 0_0_1", "lc_dielectric_anisotropy is 0"),
        (f"{CRYSTAL} lc_q_initialisation random; random_seed 5", "lc_q_init_seed does"),
        (f"{DROP} lc_activity yes", "lc_droplet_active_zeta1"),
        (f"{ASTER} polar_active_klc 0.1", "no effect"),
    ],
    ids=lambda value: value if ";" not in value else "",
)
def test_a_key_that_misleads_draws_a_warning(lines, words):
    (warning,) = configure(lines)[1]
    assert words in warning


def test_the_keys_fill_the_settings():
    active = "lc_activity yes; lc_active_zeta0 0.3; lc_init_redshift 0.9; lc_anchoring_method two;"
    lines = f"{CRYSTAL} {active} lc_coll_anchoring planar; lc_anchoring_strength_wall 0.2"
    (crystal,) = configure(lines)[0].models
    assert (crystal.zeta0, crystal.redshift) == (0.3, 0.9)
    assert crystal.anchored and not crystal.relaxed
    assert crystal.wall_anchoring == lb.Anchoring(kind="planar", w1=0.2, w2=0.2)
    assert crystal.colloid_anchoring == lb.Anchoring(kind="planar")
    assert configure(DROP)[0].models[0].ordered_gamma == 3.1


def test_a_run_names_the_faults_that_it_corrects():
    def faults(lines):
        config, _ = configure(lines)
        return " ".join(config.models[0].departures(config))

    field = "lc_dielectric_anisotropy 20; electric_e0 0_0.1_0; electric_e0_frequency 0.03;"
    assert configure(CRYSTAL + field)[0].models[0].electric_frequency == 0.03
    assert faults(CRYSTAL + WALLS + field) == faults(DROP) == faults(ASTER) == ""
    assert "N_start twice" in faults(f"{CRYSTAL} {field} N_start 5")
    assert "sliding wall" in faults(f"{CRYSTAL} {WALLS} boundary_speed_top 0.01")
    assert "torque" in faults(CRYSTAL + SPHERE) and "torque" in faults(ASTER + SPHERE)
    assert "electric field" in faults(DROP + field) and "through solids" in faults(ASTER + WALLS)


def test_the_manual_lists_every_key():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/liquid-crystals.md").read_text()))
    keys = {key for model in (liquid_crystal, lc_droplet, polar) for key in model.READER.keys}
    assert {key for key in keys - listed if "_io_" not in key} == set()


def test_the_order_and_the_director():
    random = np.random.default_rng(1)
    n = random.normal(size=(50, 3))
    n /= np.linalg.norm(n, axis=1, keepdims=True)
    biaxial, oblate = random.normal(size=(50, 5)), uniaxial(-0.3, n)
    q = np.concatenate([uniaxial(0.4, n), uniaxial(1e-200, np.eye(3)), biaxial, oblate])
    order, director = lb.order_and_director(q)
    assert np.allclose(order[:50], 0.4) and np.allclose(np.abs((director[:50] * n).sum(axis=1)), 1)
    assert np.allclose(director[50:53], np.eye(3))
    tensors = q[:, [0, 1, 2, 1, 3, 4, 2, 4, 0]].reshape(-1, 3, 3)
    tensors[:, 2, 2] = -q[:, 0] - q[:, 3]
    assert np.allclose(order, 1.5 * np.linalg.eigvalsh(tensors)[:, -1], rtol=1e-11, atol=0)
    assert np.allclose(np.einsum("sab,sb->sa", tensors, director), order[:, None] / 1.5 * director)
    assert np.allclose(np.linalg.norm(director, axis=1), 1)
    order, director = lb.order_and_director([[0] * 5, [np.nan] * 5])
    assert order[0] == 0 and not director[0].any() and np.isnan(order[1])


def every_start():
    _, *starts = (OURS / "D/textures.log").read_text().split("\nstart ")
    assert len(starts) == 24
    for start in starts:
        kind, bp3 = start.split()[:2]
        initial = lb.InitialQ(kind=kind, amplitude=0.3, bp3=tuple(map(int, bp3.split("_"))))
        config = lb.Config(size=(12, 10, 14), models=(replace(BLUE_PHASE, initial=initial),))
        with lb.Simulation(config) as simulation:
            report = simulation.statistics()
        if ph.world().rank == 0:
            density = re.search(r"\[rho\].*\n", report)[0]  # the floors grow with its first number
            Path("theirs").write_text(density + start)
            Path("ours").write_text(report[: report.index("Momentum")])
            assert not compare.differences(*map(compare.statistics, ("theirs", "ours"))), kind


def start_of(**options):
    crystal = replace(BLUE_PHASE, initial=lb.InitialQ(**options))
    with lb.Simulation(lb.Config(size=(8, 8, 8), models=(crystal,))) as simulation:
        return ph.world().bcast(simulation.gather("q"))


def the_starts_options():
    plain, turned = start_of(kind="o2"), start_of(kind="o2", euler_angles=(90, 0, 0))
    assert np.allclose(turned[:7, :7], np.rot90(plain[:7, :7]))  # about the site (4, 4)
    assert not np.allclose(start_of(kind="random"), start_of(kind="random", seed=14))
    assert not np.allclose(start_of(kind="bp3"), start_of(kind="bp3", bp3_seed=14))
    order, _ = lb.order_and_director(start_of(block_min=(2, 3, 4), block_max=(3, 5, 9)))
    expected = np.full((8, 8, 8), 0.5)
    expected[1:3, 2:5, 3:] = 0.015
    assert np.allclose(order, expected)


def starts():
    every_start()
    the_starts_options()


def test_the_starts(tmp_path):
    on_ranks(2, starts, cwd=tmp_path)


ANCHORED = replace(
    BLUE_PHASE,
    gradient="s7_anchoring",
    wall_anchoring=lb.Anchoring(kind="planar", w1=0.01, w2=0.01),
)
SIZE = (9, 19, 35)  # rows longer than a stretch, and of no whole number of vectors
VARIED = [
    lb.Config(size=SIZE, models=(replace(BLUE_PHASE, redshift_update=True, zeta2=0.002),)),
    lb.Config(
        size=(7, 6, 9),
        models=(replace(ANCHORED, zeta2=0.002, force_method="relaxation_antisymmetric"),),
        **between_walls((1, 1, 1)),
    ),
    lb.Config(size=(300, 7, 1), models=(replace(BLUE_PHASE, gradient="2d_tomita_fluid"),)),
    lb.Config(size=(10, 9, 11), models=(EMULSION,)),
    lb.Config(size=(10, 9, 11), models=(replace(POLAR, swim=0.02),), **between_walls((0, 1, 0))),
]


def fields(config, comm, transport=None):
    with lb.Simulation(config, comm, transport) as simulation:
        simulation.step(5)
        names = [name for name in ("dist", "phi", "q", "p") if name in config.quantities]
        return [simulation.gather(name) for name in names]


def same_bits(transports):
    from ludwig_lb.models.liquid_crystal import _native
    from mpi4py import MPI

    world, widest = ph.world(), _native.lib.simd_level()
    for n, config in enumerate(VARIED):
        expected = fields(config, MPI.COMM_SELF)
        for axis in range(3):
            grid = tuple(world.size if a == axis else 1 for a in range(3))
            os.environ["OMP_NUM_THREADS"] = str(1 + (axis == n % 3))
            _native.lib.simd_use(axis)
            found = fields(replace(config, grid=grid), world, transports[axis % len(transports)])
            assert world.rank or all(map(np.array_equal, found, expected)), (n, grid)
        _native.lib.simd_use(widest)
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.mark.parametrize("ranks", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_the_bits_depend_on_no_partition_transport_thread_count_or_processor(ranks):
    on_ranks(ranks, same_bits, list(TRANSPORTS))


def submit(folder, lines):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "input").write_text(text_of(lines))
    assert run_command(folder) == 0, Path(folder, "log").read_text()


def restarts():
    """Order 3 reads Q inside the sphere, so its file must keep that; order 2 marks it as Ludwig."""
    field = "lc_dielectric_anisotropy 20; electric_e0 0_0.1_0; electric_e0_frequency 0.03;"
    runs = {
        "order 3": f"{CRYSTAL} {SPHERE} {field} fd_advection_scheme_order 3; q_io_freq 2;",
        "order 2": f"{CRYSTAL} {SPHERE} fd_advection_scheme_order 2; q_io_format ascii;",
        "still": f"{CRYSTAL} hydrodynamics off; lc_redshift_update 1;",
        "emulsion": DROP,
        "polar": f"{ASTER} leslie_ericksen_gamma 0.3;",
    }
    for name, lines in runs.items():
        submit(f"{name} whole", f"{lines} N_cycles 8; freq_statistics 8; q_io_freq -")
        submit(name, lines)
        submit(name, f"{lines} N_start 4")
        (whole,) = Path(f"{name} whole").glob("[pq]-000000008.*")
        read = np.loadtxt if "ascii" in lines else np.fromfile
        assert np.allclose(read(whole), read(Path(name, whole.name)), rtol=0, atol=1e-14), name
        assert (read(whole) == 1e-5).any() == (name == "order 2")
    Path("still", "q-000000008.001-001").rename("still/q-000000000.001-001")
    submit("still", f"{runs['still']} lc_q_initialisation from_file; N_cycles 0; config_at_end no")
    logs = [Path(name, "log").read_text() for name in ("still", "still whole")]
    assert re.findall(r"\[Qxy.*", logs[0])[0] == re.findall(r"\[Qxy.*", logs[1])[-1]


@pytest.mark.slow
def test_restarts(tmp_path):
    on_ranks(1, restarts, cwd=tmp_path)


def frames_and_pictures():
    from matplotlib.image import imread

    twist = "lc_q_initialisation twist; lc_q_init_amplitude 0.2; N_cycles 1; paraview_io_freq 1"
    submit(".", f"{CRYSTAL} {twist}")
    frame = Path("paraview/fluid-000000000.vti").read_bytes()
    assert all(f'Name="{name}"'.encode() in frame for name in ("q", "order", "director"))
    assert b'Scalars="order"' in frame
    submit(".", ASTER)
    for name in ("q-000000001", "p-000000004"):
        assert run_command(".", "plot", f"{name}.001-001") == 0
        marks = imread(f"{name}.png")[80:-80, 80:300, :3].max(axis=-1) < 0.1
        assert 0.005 < marks.mean() < 0.3


@pytest.mark.slow
def test_frames_and_pictures_have_the_order_and_the_director(tmp_path):
    on_ranks(1, frames_and_pictures, cwd=tmp_path)
