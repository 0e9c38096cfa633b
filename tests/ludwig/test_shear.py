"""Lees-Edwards planes: exact flows, conservation, and any partition."""

import json
import os
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.crystals import BLUE_PHASE, EMULSION, POLAR, between_walls
from ludwig.mixtures import BINARY, NOISY_BINARY, SMECTIC, SURFACTANT, TERNARY, state, state_after
from ludwig.serial_model import C

import pgashalo as ph

PLANES = lb.LeesEdwards(planes=2, speed=0.09, time_offset=-40, initial_profile=True)
SWAYING = replace(PLANES, planes=3, period=17)
BATH = lb.Noise(temperature=1e-5)
SIZE = (12, 7, 3)
FLUIDS = [
    (BATH,),
    (NOISY_BINARY, BATH),
    (replace(BLUE_PHASE, zeta2=0.001, redshift_update=True, noise=True), BATH),
    (TERNARY,),
    (replace(BINARY, method="symmetric_lb"), BATH),
    (SMECTIC,),
    (SURFACTANT,),
    (EMULSION,),
    (POLAR,),
]


def unrolled_speed(simulation, planes):
    """u_y along x, in the frame of the first slab."""
    length = simulation.config.size[0]
    crossed = np.searchsorted(planes.layers(length), np.arange(1, length + 1))
    return simulation.local("vel")[:, 0, 0, 1] + planes.velocity(simulation.time) * crossed


def linear_profile():
    for planes, steps in [(PLANES, 3), (lb.LeesEdwards(planes=3, speed=-0.02), 150)]:
        with lb.Simulation(lb.Config(size=(12, 3, 2), models=(planes,))) as simulation:
            simulation.step(steps)
            slopes = np.diff(unrolled_speed(simulation, planes))
        assert np.allclose(slopes, planes.planes * planes.speed / 12, rtol=1e-3)


def stokes_layer():
    """Beside an oscillating plane, u = ∓(U/2) Re[exp(iΩt) sinh k(L/2 − d) / sinh(kL/2)]."""
    planes, viscosity = lb.LeesEdwards(speed=0.01, period=200), 1 / 6
    with lb.Simulation(lb.Config(size=(24, 1, 1), models=(planes,))) as simulation:
        simulation.step(430)
        u = simulation.local("vel")[12:, 0, 0, 1]
    omega, distance = 2 * np.pi / planes.period, np.arange(12) + 0.5
    k = np.sqrt(1j * omega / viscosity)
    wave = np.exp(1j * omega * 429.5) * np.sinh(k * (12 - distance)) / np.sinh(12 * k)
    assert abs(u + 0.5 * planes.speed * wave.real).max() < 0.01 * planes.speed


def conservation_and_rest():
    for models in FLUIDS:
        box = lb.Config(size=SIZE, models=models)
        sheared = replace(box, models=(*models, PLANES))
        first, last = state_after(0, sheared), state_after(6, sheared)
        for name in {"phi"} & set(first) if first["dist"].shape[-1] == 19 else ():
            assert abs(last[name].sum((0, 1, 2)) - first[name].sum((0, 1, 2))).max() < 1e-12
        gain = (last["dist"] - first["dist"])[..., :19].sum((0, 1, 2))
        assert abs(gain.sum()) < 1e-12
        assert abs(gain @ C)[[0, 2]].max() < 1e-12, models

        if models[0] is not TERNARY:  # whose force is another one without planes
            resting = state_after(4, replace(box, models=(*models, replace(PLANES, speed=0.0))))
            for name, values in state_after(4, box).items():
                np.testing.assert_allclose(resting[name], values, atol=1e-14, err_msg=name)


def a_pattern_is_carried():
    """Without diffusion, stripes across y tilt with the flow, through the planes as elsewhere."""
    planes = replace(PLANES, speed=0.05, time_offset=0)
    passive = replace(BINARY, mobility=0.0, advection_order=4, force_method="no_force")
    x, y = np.arange(16)[:, None] + 0.5, np.arange(32)
    speed = 2 * 0.05 / 16 * x - 0.05 * np.searchsorted(planes.layers(16), x)
    with lb.Simulation(lb.Config(size=(16, 32, 1), models=(passive, planes))) as simulation:
        simulation.load("phi", np.broadcast_to(np.sin(2 * np.pi * y / 32)[:, None], (16, 32, 1)))
        simulation.step(101)  # the first has no flow
        phi = simulation.local("phi")[..., 0]
    assert abs(phi - np.sin(2 * np.pi * (y - 100 * speed) / 32)).max() < 0.003


def a_field_acts_at_once():
    """Planes at rest change nothing, also in the step in which Ludwig's force has no field yet."""
    crystal = replace(BLUE_PHASE, dielectric_anisotropy=30.0, electric_field=(0.1, 0.0, 0.05))
    box = lb.Config(size=SIZE, models=(crystal,))
    resting = replace(box, models=(crystal, replace(PLANES, speed=0.0)))
    expected = state_after(1, box)["vel"]
    ours, ludwigs = (state_after(1, resting, match_ludwig=m)["vel"] for m in (False, True))
    assert abs(ours - expected).max() < 1e-15 and abs(ludwigs - expected).max() > 1e-4


def restarts(folder):
    for planes in (PLANES, SWAYING):
        config = lb.Config(size=SIZE, models=(BINARY, planes))
        with lb.Simulation(config) as simulation:
            simulation.step(5)
            lb.write_restart(simulation, folder)
        with lb.prepare(replace(config, start=5), folder) as simulation:
            simulation.step(4)
            np.testing.assert_equal(state(simulation), state_after(9, config))
    described = json.loads(Path(folder, "phi-metadata.001-001").read_text())["coords"]
    assert described["lees_edwards"] == {
        "Number of planes": 3,
        "Shear type": "OSCILLATORY",
        "Period (timesteps)": 17,
        "Reference time": -40,
        "Plane speed": 0.09,
    }


def refusals():
    sphere = lb.Colloids(spheres=(lb.Sphere(a0=1.3, ah=1.3, r=(2, 2, 2)),))
    for reason, changes in {
        "must divide": {"size": (13, 8, 8)},
        "two layers": {"size": (2, 8, 8)},
        "no walls": between_walls((0, 1, 0)),
        "particles": {"colloids": sphere},
        "porous": {"porous": lb.Porous(structure="wall_z")},
    }.items():
        with pytest.raises(lb.InputError, match=f"N_LE_plane.*{reason}"):
            lb.Simulation(lb.Config(**{"size": (8, 8, 8), "models": (PLANES,)} | changes))


def theory(folder):
    linear_profile()
    stokes_layer()
    a_pattern_is_carried()
    a_field_acts_at_once()
    restarts(folder)
    refusals()


def test_exact_flows_and_restarts(tmp_path):
    on_ranks(1, theory, str(tmp_path))


@pytest.mark.slow
def test_every_fluid_is_conserved_and_feels_no_plane_at_rest():
    on_ranks(1, conservation_and_rest)


def partitions(configs):
    """Cuts on a plane, a layer from one, along the planes and across z give the same bits."""
    inner = range(1, ph.world().size)
    for number, (size, models, walls) in enumerate(configs):
        config = lb.Config(size=size, models=models, **between_walls(walls))
        cuts = [[0, n] for n in size]
        axis, first = [(0, 2), (1, 1), (0, 3), (2, 0), (0, 1)][number % 5]
        cuts[axis][1:1] = [first + n for n in inner]
        cut = state_after(7, config, ph.Partition.from_cuts(cuts))
        np.testing.assert_equal(cut, state_after(7, config), err_msg=str(config))


def some_partitions():
    partitions([(SIZE, (*models, PLANES), (0, 0, 0)) for models in FLUIDS[1:3]])


def more_partitions():
    walls = [(0, 0, 1), (1, 0, 0), (0, 0, 0)]
    configs = [(SIZE, (*models, SWAYING), walls[n % 3]) for n, models in enumerate(FLUIDS)]
    fast = replace(PLANES, time_offset=-175)  # it passes from one window of rows to the next
    configs += [((6, 48, 24), (BINARY, fast), (0, 0, 0))] * 3  # the potentials are in a ring
    partitions(configs)


def thread_counts():
    """The collision joins the mixture's pass in all parts of the block, in one, and in none."""
    states = []
    for threads in "123":
        os.environ["OMP_NUM_THREADS"] = threads
        states.append(state_after(5, lb.Config(size=(20, 24, 24), models=(BINARY, PLANES))))
        np.testing.assert_equal(states[-1], states[0])


def test_the_fields_do_not_depend_on_the_threads():
    on_ranks(1, thread_counts, env={"OMP_WAIT_POLICY": "passive"})


def test_the_fields_do_not_depend_on_the_partition():
    on_ranks(2, some_partitions)


@pytest.mark.thorough
def test_nor_on_three_ranks_with_walls_and_oscillation():
    on_ranks(3, more_partitions)
