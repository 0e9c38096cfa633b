"""Where Ludwig's numbers are wrong, ours are right unless `match_ludwig` asks for Ludwig's."""

import itertools
import re
from dataclasses import replace

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig_lb.models.binary.config import wetting_h_for_angle

import pgashalo as ph

WET = lb.Binary(a=-0.0625, b=0.0625, kappa=0.04, mobility=0.15, gradient="3d_27pt_solid")
UNIFORM = lb.InitialPhi(phi0=1.0, noise=0.0)
SPHERE = lb.Sphere(a0=2.3, r=(5.13, 5.37, 5.71))


def after(steps, name, config, **options):
    with lb.Simulation(config, **options) as simulation:
        simulation.step(steps)
        return simulation.local(name)


def momentum(simulation):
    return np.array(re.search(r"\[total *\](.*)", simulation.statistics())[1].split(), float)


def trt_gives_a_slit_its_exact_profile():
    y = np.arange(4) + 0.5
    slit = lb.Config(size=(1, 4, 1), walls=lb.Walls(axes=(0, 1, 0)), force=(1e-6, 0, 0))
    for viscosity in (0.05, 0.2, 1.0):
        config = replace(slit, relaxation="trt", viscosity=viscosity)
        exact = 1e-6 * y * (4 - y) / (2 * viscosity)
        np.testing.assert_allclose(after(800, "vel", config)[0, :, 0, 0], exact, rtol=1e-7)
    assert abs(after(800, "vel", config, match_ludwig=True)[0, :, 0, 0] / exact - 1).max() > 0.05


def held_spheres_conserve_momentum_along_their_free_axes():
    moving = replace(SPHERE, v=(0.01, -0.02, 0.005), w=(0.004, 0.0, 0.01))
    for fixed_v, fixed_w, fixed_r in itertools.product([(0, 0, 0), (1, 0, 1)], (0, 1), (0, 1)):
        sphere = replace(moving, fixed_v=fixed_v, fixed_w=bool(fixed_w), fixed_r=(fixed_r,) * 3)
        config = lb.Config(size=(10, 10, 10), colloids=lb.Colloids(spheres=(sphere,)))
        with lb.Simulation(config) as simulation:
            before = momentum(simulation)
            simulation.step(20)
            free, (now,) = np.logical_not(fixed_v), simulation.local("colloids")
            np.testing.assert_allclose(momentum(simulation)[free], before[free], rtol=2e-7)
            moved = (19 * np.array(sphere.v) * (not fixed_r))[~free]
            np.testing.assert_allclose((now["r"] - sphere.r)[~free], moved, atol=1e-13)
    spinning = lb.Colloids(spheres=(replace(SPHERE, w=(0, 0, 0.01), fixed_w=True),))
    for match_ludwig in (False, True):
        with lb.Simulation(replace(config, colloids=spinning, match_ludwig=match_ludwig)) as run:
            run.step(20)
            assert (abs(momentum(run)).max() > 1e-12) == match_ludwig


def every_force_acts_on_a_suspension():
    colloids = lb.Colloids(spheres=(SPHERE,), gravity=(0, 0, -0.01))
    forces = {"force": (1e-6, 0, 0), "pulse_amplitude": (0, 2e-6, 0), "pulse_frequency": 0.01}
    with lb.Simulation(lb.Config(size=(10, 10, 10), colloids=colloids, **forces)) as simulation:
        simulation.step(10)
        pulses = np.sin(0.02 * np.pi * np.arange(1, 11)).sum()
        np.testing.assert_allclose(momentum(simulation), (1e-2, 2e-3 * pulses, 0), 1e-7, 1e-12)


def touching_spheres_stay_at_rest_in_a_dense_fluid():
    spheres = tuple(lb.Sphere(a0=2.3, r=(x, 5.0, 5.0)) for x in (3.15, 7.85))
    config = lb.Config(size=(12, 9, 9), rho0=2.0, colloids=lb.Colloids(spheres=spheres))
    assert abs(after(3, "colloids", config)["v"]).max() < 1e-15
    assert abs(after(3, "colloids", config, match_ludwig=True)["v"]).max() > 1e-4


def solids_go_on_through_open_ends():
    duct = lb.Config(
        size=(8, 4, 6),
        periodic=(0, 0, 0),
        walls=lb.Walls(axes=(0, 1, 1)),
        open_ends=lb.OpenEnds(inflow_u=(0.01, 0, 0)),
    )
    lined = replace(duct, size=(8, 6, 6), porous=lb.Porous(structure="wall_y"))
    assert np.array_equal(after(40, "vel", lined)[:, 1:-1], after(40, "vel", duct))


def a_plug_flows_between_walls_with_free_slip():
    speed, free = (0.02, 0.0, 0.0), (0.0, 1.0, 1.0)
    duct = lb.Config(
        size=(8, 3, 4),
        periodic=(0, 0, 0),
        walls=lb.Walls(axes=(0, 1, 1), slip_bottom=free, slip_top=free),
        open_ends=lb.OpenEnds(inflow_u=speed),
        initial=lb.InitialFlow(kind="3d_uniform_u", u=speed),
    )
    with lb.Simulation(duct) as simulation:
        simulation.step(31)
        assert abs(simulation.local("vel") - speed).max() < 1e-15
        assert abs(momentum(simulation) - 96 * np.array(speed)).max() < 1e-12


def a_map_must_close_the_axes_that_are_not_periodic():
    config = lb.Config(size=(4, 4, 4), periodic=(1, 1, 0), porous=lb.Porous(structure="file"))
    solid = np.zeros(config.size, np.uint8)
    solid[:, :, ::3] = 1
    assert after(9, "dist", config, porous=lambda _: (solid, None, None)).sum() == pytest.approx(64)
    solid[2, 1, 3] = 0
    with pytest.raises(lb.InputError, match=r"periodicity: .* ends of z"):
        lb.Simulation(config, porous=lambda _: (solid, None, None))


def flat_walls_are_wetted_as_porous_ones_are():
    for method in ("symmetric", "symmetric_lb"):
        h = wetting_h_for_angle(60, WET.kappa, WET.b)
        binary = replace(WET, method=method, wetting_h=h, wetting_c=0.002, initial=UNIFORM)
        lined = lb.Config(size=(2, 2, 10), binary=binary, porous=lb.Porous(structure="wall_z"))
        walled = lb.Config(size=(2, 2, 8), binary=binary, walls=lb.Walls(axes=(0, 0, 1)))
        phi = after(30, "phi", walled)
        np.testing.assert_allclose(phi, after(30, "phi", lined)[:, :, 1:-1], atol=1e-14)
        assert (
            abs(phi - 1).max() > 0.01 > abs(after(30, "phi", walled, match_ludwig=True) - 1).max()
        )


def a_moving_wall_treats_both_phases_alike():
    walls = lb.Walls(axes=(0, 0, 1), speed_top=0.05)
    config = lb.Config(size=(8, 2, 4), walls=walls, binary=replace(WET, method="symmetric_lb"))
    results = []
    for sign in (1, -1):
        with lb.Simulation(config) as simulation:
            simulation.load("phi", sign * 10 * simulation.local("phi"))
            simulation.step(20)
            results.append(sign * simulation.local("phi"))
    np.testing.assert_allclose(*results, atol=1e-15)


def the_wetting_of_a_sphere_acts_or_is_refused():
    colloids = lb.Colloids(spheres=(replace(SPHERE, h=0.01),))
    binary, porous = replace(WET, initial=UNIFORM), lb.Porous(structure="wall_z")
    config = lb.Config(size=(10, 10, 11), binary=binary, colloids=colloids, porous=porous)
    assert abs(after(3, "phi", config) - 1).max() > 1e-3
    assert abs(after(3, "phi", config, match_ludwig=True) - 1).max() < 1e-14
    with pytest.raises(lb.InputError, match=r"must be 3d_27pt_solid .* colloids"):
        lb.Simulation(replace(config, binary=replace(binary, gradient="3d_27pt_fluid")))


def records_that_ask_for_more_are_remarked_on():
    pair = (replace(SPHERE, bonds=(2,), b1=0.1), lb.Sphere(a0=1.0, r=(9.5, 1, 1), bonds=(1,)))
    with lb.Simulation(lb.Config(size=(10, 10, 10), colloids=lb.Colloids(spheres=pair))) as run:
        bonds, swimming = run.notices()
        assert "bond_fene_on" in bonds
        assert "not active" in swimming


def too_many_spheres_are_refused_at_once():
    spheres = lb.RandomSpheres(sphere=lb.Sphere(a0=0.1), count=10**12)
    with pytest.raises(ph.Error, match="with 1000000000000 spheres"):
        lb.Simulation(lb.Config(size=(10**4,) * 3, colloids=lb.Colloids(spheres=spheres)))


def check_all():
    trt_gives_a_slit_its_exact_profile()
    held_spheres_conserve_momentum_along_their_free_axes()
    every_force_acts_on_a_suspension()
    touching_spheres_stay_at_rest_in_a_dense_fluid()
    solids_go_on_through_open_ends()
    a_plug_flows_between_walls_with_free_slip()
    a_map_must_close_the_axes_that_are_not_periodic()
    flat_walls_are_wetted_as_porous_ones_are()
    a_moving_wall_treats_both_phases_alike()
    the_wetting_of_a_sphere_acts_or_is_refused()
    records_that_ask_for_more_are_remarked_on()
    too_many_spheres_are_refused_at_once()


def test_the_defaults_are_right():
    on_ranks(1, check_all)
