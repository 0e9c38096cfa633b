"""The solver against a serial model, site by site, and against itself on other partitions."""

import itertools
import os
import re
from dataclasses import replace

import ludwig_lb as lb
import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks
from ludwig.serial_model import Model
from ludwig_lb import (
    Arrhenius,
    Binary,
    Config,
    InitialFlow,
    InitialPhi,
    OpenEnds,
    Porous,
    Walls,
)
from ludwig_lb._native import lib

import pgashalo as ph

FLUID = Config(
    size=(6, 5, 9),
    viscosity=0.07,
    viscosity_bulk=0.2,
    rho0=1.1,
    force=(1e-4, -2e-4, 3e-4),
    initial=InitialFlow(kind="1d_poiseuille", u=(0.03, -0.02, 0.01)),
)
MIXTURE = Binary(a=-0.06, b=0.07, kappa=0.04, mobility=0.15, initial=InitialPhi(noise=1.0))
MAP = Porous(structure="file")
TIGHT = replace(MAP)  # the map of this one has so few pores that only they are stored
SLIP = Walls(axes=(1, 0, 1), slip_bottom=(0.3, 0, 1.0), slip_top=(0.0, 0, 0.6))
MOVING = Walls(axes=(0, 0, 1), speed_bottom=-0.01, speed_top=0.03)
WET = {"gradient": "3d_27pt_solid", "wetting_c": 0.01, "wetting_h": -0.02}


def fluid(**changes):
    return replace(FLUID, **changes)


def mixture(config=FLUID, **changes):
    return replace(config, binary=replace(MIXTURE, **changes))


def duct(axis, **changes):
    walls = Walls(axes=tuple(int(a != axis) for a in range(3)))
    ends = OpenEnds(inflow_u=(0.01, 0.02, -0.01), outflow_rho=1.05)
    return fluid(walls=walls, periodic=(0, 0, 0), open_ends=ends, **changes)


CASES = {
    "m10": fluid(size=(5, 4, 8), pulse_amplitude=(1e-3, 0, 2e-3), pulse_frequency=0.07),
    "bgk": fluid(relaxation="bgk", size=(4, 7, 3)),
    "trt, porous": fluid(relaxation="trt", porous=MAP),
    "flat": fluid(size=(5, 11, 1), porous=MAP),
    "flat, slip": fluid(size=(5, 7, 1), walls=Walls(axes=(0, 1, 0), slip_top=(0, 0.5, 0))),
    "a line": fluid(size=(1, 1, 13)),
    "box": fluid(walls=Walls(axes=(1, 1, 1)), periodic=(0, 1, 0)),
    "one layer": fluid(size=(4, 5, 1), walls=MOVING),
    "moving, porous": fluid(walls=replace(MOVING, axes=(0, 1, 0)), porous=MAP),
    "slip": fluid(walls=SLIP, porous=MAP),
    "open along x": duct(0),
    "open along z": duct(2, porous=MAP),
    "two rates": fluid(relaxation="trt", viscosity_bulk=None, porous=MAP, size=(5, 4, 19)),
    "no force": fluid(viscosity_bulk=None, force=(0, 0, 0), walls=MOVING, size=(4, 5, 33)),
    "no force, bgk": fluid(relaxation="bgk", force=(0, 0, 0), size=(4, 5, 10)),
    "long rows": fluid(size=(5, 4, 27), relaxation="trt", walls=SLIP),
    "long rows, moving": fluid(size=(4, 5, 24), walls=MOVING),
    "many strips": fluid(size=(3, 20, 520), pulse_amplitude=(1e-3, 0, 0), pulse_frequency=0.1),
    "walled mixture": mixture(fluid(size=(4, 5, 17), walls=MOVING), method="symmetric_lb"),
    "solid layers": fluid(size=(4, 5, 18), porous=Porous(structure="wall_z")),
    "tight": fluid(
        size=(9, 8, 21), porous=TIGHT, pulse_amplitude=(1e-3, 0, 0), pulse_frequency=0.1
    ),
    "tight, trt": fluid(size=(14, 9, 10), porous=TIGHT, relaxation="trt", viscosity_bulk=None),
    "tight, sealed": fluid(
        porous=TIGHT, relaxation="bgk", walls=Walls(axes=(0, 1, 1)), periodic=(1, 0, 1)
    ),
    "tight, flat": fluid(size=(25, 30, 1), porous=TIGHT, viscosity_bulk=None, force=(0, 0, 0)),
    "tight, thin": fluid(size=(1, 5, 40), porous=TIGHT),
    "tight, moving": fluid(porous=TIGHT, walls=MOVING),
    "leaking": fluid(periodic=(0, 1, 0), match_ludwig=True),
    "7 points": mixture(gradient="3d_7pt_fluid", advection_order=3),
    "27 points": mixture(
        fluid(relaxation="trt"),
        advection_order=2,
        arrhenius=Arrhenius(eta_plus=0.4, eta_minus=0.02, phistar=0.9),
    ),
    "large planes": mixture(fluid(size=(7, 23, 24), porous=MAP), advection_order=3, **WET),
    "large, open": mixture(duct(0, size=(5, 22, 24)), force_method="phi_gradmu", advection_order=2),
    "open mixture": mixture(duct(1), gradient="3d_27pt_solid"),
    "flat mixture": mixture(fluid(size=(6, 9, 1), porous=MAP), **WET),
    "grad mu": mixture(
        fluid(walls=MOVING, porous=MAP), force_method="phi_gradmu", grad_mu=(1e-3, 2e-3, -1e-3)
    ),
    "wetting": mixture(fluid(porous=MAP, walls=SLIP, periodic=(0, 1, 0)), advection_order=3, **WET),
    "wetted walls": mixture(fluid(walls=MOVING), **WET),
    "wetting map": mixture(fluid(porous=replace(MAP, with_wetting=True)), **WET),
    "symmetric_lb": mixture(fluid(walls=MOVING, porous=MAP), method="symmetric_lb", **WET),
}


def random_map(config):
    random = np.random.default_rng(5)
    solid = random.random(config.size) < (0.65 if config.porous is TIGHT else 0.25)
    solid[:2, :3] = True  # some rows, and on some partitions a block, have no fluid
    return solid, *(0.02 * random.standard_normal(config.size) for _ in "CH")


def build(config, **options):
    solid, c, h = random_map(config)

    def porous(grid):
        wetting = (c[grid.slices], h[grid.slices]) if config.porous.with_wetting else (None, None)
        return solid[grid.slices].astype(np.uint8), *wetting

    return lb.Simulation(config, porous=porous, **options)


def names(config):
    return ["dist", "rho", "vel", *(["phi"] if config.binary else [])]


def numbers(simulation, label):
    line = re.search(rf"\[{label} *\](.*)", simulation.statistics())[1]
    return np.array(re.findall(r"-?\d\.\d+e[-+]\d+", line), float)


def compare_with_the_model():
    for (case, config), match_ludwig in itertools.product(CASES.items(), (False, True)):
        differs = config.relaxation != "m10" or config.needs.sets > 1 or config.open_ends
        if match_ludwig != config.match_ludwig and not differs:
            continue
        with build(config, match_ludwig=match_ludwig) as simulation:
            assert bool(simulation.system.fluid.packed) == (
                "tight" in case and "moving" not in case
            )
            binary, wetting = config.binary, (0.0, 0.0)
            if binary and config.porous:
                by_site = config.porous.with_wetting
                wetting = (
                    random_map(config)[1:] if by_site else (binary.wetting_c, binary.wetting_h)
                )
            start = [simulation.local(name) for name in ("dist", "solid")]
            model = Model(config, *start, binary and simulation.local("phi"), wetting, match_ludwig)
            for steps in (1, 1, 2, 3):
                simulation.step(steps)
                for _ in range(steps):
                    model.step()
                expected = np.concatenate([model.f, model.h], -1), model.rho, model.u, model.phi
                for name, values in zip(names(config), expected, strict=False):
                    error = abs(simulation.local(name) - values)[model.fluid].max()
                    assert error < 1e-14, (case, name, simulation.time, error)
                if config.porous or any(config.walls.axes):
                    walls = numbers(simulation, "walls")
                    assert np.allclose(walls, model.walls, rtol=1e-7, atol=1e-13), case


@pytest.mark.kernels
def test_every_option_agrees_with_a_serial_model():
    on_ranks(1, compare_with_the_model)


def compare_instruction_sets():
    for case, config in CASES.items():
        results = []
        for level in (2, 1, 0):
            lib.simd_use(level)
            with build(config) as simulation:
                for _ in range(1 if level else 4):  # in pairs, and singly
                    simulation.step(4 if level else 1)
                results.append([simulation.local(name) for name in names(config)])
        for result in results[1:]:
            assert all(map(np.array_equal, result, results[0])), case


@pytest.mark.kernels
def test_every_vector_width_gives_the_same_bits():
    on_ranks(1, compare_instruction_sets)


def compare_threads(cases):
    for case, precision in itertools.product(cases, ("double", "single")):
        config, results = CASES[case], []
        if config.binary and precision == "single":
            continue
        size = (13, 24, 24) if config.size[2] > 1 else (150, 40, 1)
        for threads in ("1", "2", "3"):
            os.environ["OMP_NUM_THREADS"] = threads
            with build(replace(config, size=size, precision=precision)) as simulation:
                assert simulation.system.fluid.block.threads == int(threads)
                simulation.step(3)
                simulation.step(3)
                results.append([*map(simulation.local, names(config)), simulation.statistics()])
        for result in results[1:]:
            assert all(map(np.array_equal, result, results[0])), (case, precision)


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param(
            ["slip", "flat", "large planes", "tight"], marks=pytest.mark.kernels, id="some"
        ),
        pytest.param(list(CASES), marks=pytest.mark.thorough, id="all"),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(cases):
    on_ranks(1, compare_threads, cases, env={"OMP_WAIT_POLICY": "passive"})


def compare_precisions():
    for (case, config), level in zip(CASES.items(), itertools.cycle((2, 1, 0))):
        if config.binary:
            continue
        lib.simd_use(level)
        with build(config) as double, build(replace(config, precision="single")) as single:
            (populations,) = single.system.fields()
            with populations:
                assert populations.dtype == np.float32
            for steps in (3, 4):
                double.step(steps)
                single.step(steps)
                for name in names(config):
                    error = abs(single.local(name) - double.local(name)).max()
                    assert 0 < error < (5e-7 if config.match_ludwig else 5e-8), (case, name, error)
            if config.porous or any(config.walls.axes):
                walls = numbers(single, "walls"), numbers(double, "walls")
                assert np.allclose(*walls, rtol=1e-5, atol=1e-6), case
    with pytest.raises(lb.InputError, match="only for a simple fluid"):
        build(replace(CASES["7 points"], precision="single"))


@pytest.mark.kernels
def test_single_precision_follows_double():
    on_ranks(1, compare_precisions)


def balance_pore_space():
    from mpi4py import MPI

    config, comm = fluid(size=(32, 36, 4), porous=MAP), ph.world()
    solid = np.ones(config.size, np.uint8)
    solid[:12, :12], solid[12:, 28:] = 0, random_map(config)[0][12:, 28:]
    options = {"porous": lambda grid: (solid[grid.slices], None, None)}
    with (
        lb.Simulation(config, **options) as shared,
        lb.Simulation(config, MPI.COMM_SELF, **options) as alone,
    ):
        pores = comm.allgather(np.count_nonzero(~shared.local("solid")))
        assert max(pores) < 1.35 * np.mean(pores), pores
        shared.step(5)
        alone.step(5)
        assert np.array_equal(shared.local("dist"), alone.local("dist")[shared.grid.slices])
    with lb.Simulation(replace(config, grid=(comm.size, 1, 1)), **options) as told:
        assert told.grid.local_shape == (32 // comm.size, 36, 4)


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_ranks_get_equal_pore_space(ranks):
    on_ranks(ranks, balance_pore_space)


def outlive_the_communicator():
    comm = ph.world().Dup()
    sphere = lb.Colloids(spheres=(lb.Sphere(a0=1.3, r=(3.0, 3.0, 3.0)),))
    with build(replace(CASES["7 points"], colloids=sphere), comm=comm) as simulation:
        comm.Free()
        simulation.step(2)
        assert "[phi]" in simulation.statistics()
        assert (simulation.gather("phi") is None) == bool(ph.world().rank)


def test_a_simulation_outlives_the_users_communicator():
    on_ranks(2, outlive_the_communicator)


def random_partition(shape, ranks, random):
    """Boxes from cutting at random, often one site thick, with a rank that gets none."""
    boxes = [((0, 0, 0), tuple(shape))]
    while len(boxes) < max(2, ranks - 1):
        lo, hi = boxes.pop(int(np.argmax([np.prod(np.subtract(hi, lo)) for lo, hi in boxes])))
        axis = random.choice(np.flatnonzero(np.subtract(hi, lo) > 1))
        cut = int(random.integers(lo[axis] + 1, hi[axis]))
        boxes.append((lo, (*hi[:axis], cut, *hi[axis + 1 :])))
        boxes.append(((*lo[:axis], cut, *lo[axis + 1 :]), hi))
    return ph.Partition(shape, boxes, random.permutation(ranks)[: len(boxes)].tolist())


def compare_partitions(transport, seed, cases):
    comm = ph.world()
    from mpi4py import MPI

    random = np.random.default_rng(seed)
    for case in cases:
        config = CASES[case]
        if not config.binary and random.random() < 0.4:
            config = replace(config, precision="single")
        partition = random_partition(config.size, comm.size, random)
        grid = ph.Grid(config.size, lb.Simulation.periodicity(config), partition=partition)
        with (
            grid,
            build(config, comm=MPI.COMM_SELF) as alone,
            build(config, grid=grid, transport=transport) as shared,
        ):
            for steps in (3, 1, 2):
                alone.step(steps)
                shared.step(steps)
                for name in (*names(config), "solid"):
                    same = np.array_equal(shared.local(name), alone.local(name)[grid.slices])
                    assert same, (case, name, shared.time)
            for label in ("total", "fluid", "maximum", *(["phi"] if config.binary else [])):
                assert np.allclose(numbers(shared, label), numbers(alone, label), 1e-6, 1e-13), case


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_two_ranks_give_the_same_bits_as_one(transport):
    index = TRANSPORTS.index(transport)
    on_ranks(2, compare_partitions, transport, index, list(CASES)[index::3])


@pytest.mark.parametrize(
    ("ranks", "transport"),
    [
        pytest.param(4, "shm", marks=pytest.mark.slow),
        pytest.param(3, "rma", marks=pytest.mark.slow),
        pytest.param(6, "p2p", marks=pytest.mark.thorough),
    ],
)
def test_irregular_partitions_give_the_same_bits_as_one_rank(ranks, transport):
    on_ranks(ranks, compare_partitions, transport, ranks, list(CASES))


@pytest.mark.slow
def test_two_hosts_give_the_same_bits_as_one_rank():
    on_ranks(4, compare_partitions, "auto", 11, list(CASES)[::2], two_hosts=True)


def continue_from_loaded_fields():
    for case, config in CASES.items():
        with build(config) as first, build(replace(config, start=3)) as second:
            first.step(3)
            for name, x in itertools.product(names(config), (slice(0, 2), slice(2, None))):
                second.load(name, first.local(name, x), x)
            first.load("dist", first.local("dist"))  # between the two sweeps of a pair
            for simulation in (first, second):
                simulation.step(2)
            for name in names(config):
                assert np.array_equal(first.local(name), second.local(name)), (case, name)


@pytest.mark.slow
def test_loaded_fields_continue_as_the_unbroken_run():
    on_ranks(2, continue_from_loaded_fields)


def use_the_interface():
    comm = ph.world()
    with build(replace(CASES["wetting"], grid=(1, 2, 1))) as simulation:
        assert simulation.grid.procs == (1, 2, 1)
        assert "Velocity" not in simulation.statistics()
        simulation.step(2)
        assert (simulation.time, "Velocity" in simulation.statistics()) == (2, True)
        assert 0 < simulation.halo_seconds < 60
        for name in ("rho", "vel", "phi", "dist", "solid"):
            whole, mine = simulation.gather(name), simulation.local(name)
            assert (whole is None) == (comm.rank > 0)
            whole = comm.bcast(whole)
            assert whole.dtype == mine.dtype
            assert np.array_equal(whole[simulation.grid.slices], mine)
        assert not simulation.local("vel")[simulation.local("solid")].any()
        for mistake, message in [
            (lambda: simulation.local("psi"), "no field 'psi'"),
            (lambda: simulation.local("rho", slice(0, 4, 2)), "consecutive"),
            (lambda: simulation.load("dist", np.zeros(3)), "must have the shape"),
            (lambda: simulation.load("solid", np.zeros(3)), "porous"),
            (lambda: simulation.step(-1), "-1 steps"),
        ]:
            with pytest.raises(ph.Error, match=message):
                mistake()
    simulation.close()
    with pytest.raises(ph.Error, match="closed"):
        simulation.step()

    with lb.Simulation(FLUID) as simulation:
        simulation.step(6)
        dist = simulation.local("dist")
        dist[1, 1, 1, 7] = np.nan if comm.rank == 1 else 0.0
        simulation.load("dist", dist)
        with pytest.raises(ph.Error, match="at step 6;"):
            simulation.statistics()
        with pytest.raises(ph.Error, match="at step 7;"):
            simulation.step(10**9)

    with pytest.raises(ph.Error, match=r"size: .*9000×9000×9000 sites needs"):
        lb.Simulation(fluid(size=(9000, 9000, 9000)))
    with pytest.raises(ph.Error, match="no map"):
        lb.Simulation(fluid(porous=MAP))
    with pytest.raises(ph.Error, match="every site of the lattice is solid"):
        lb.Simulation(fluid(size=(2, 4, 4), porous=Porous(structure="wall_x")))
    with ph.Grid(FLUID.size) as grid, pytest.raises(ph.Error, match="periodic"):
        lb.Simulation(FLUID, grid=grid)


def test_the_python_interface_and_its_errors():
    on_ranks(2, use_the_interface)
