"""Magnetic dipoles and subgrid particles, against what theory knows of them."""

import itertools
from dataclasses import replace

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks

import pgashalo as ph


def ewald(size, r, s, cutoff, sharpness=5.0, match_ludwig=False):
    """The loads on all dipoles and their energy, from a share of them on each rank."""
    from ludwig_lb.models.dipoles.ewald import Ewald

    comm, dipoles = ph.world(), lb.Dipoles(strength=1.5, cutoff=cutoff, sharpness=sharpness)
    mine = np.array_split(np.arange(len(r)), comm.size)[comm.rank]
    total = Ewald(dipoles, size, dipoles.highest_modes(size, match_ludwig))
    loads, energy = total.interact(comm, np.array(r, float)[mine], np.array(s, float)[mine])
    return np.concatenate(comm.allgather(loads)), comm.allreduce(energy)


def dipoles():
    random, size = np.random.default_rng(2), (10, 12, 25)
    r, s = 0.5 + random.random((7, 3)) * size, random.normal(size=(7, 3))
    loads, energy = ewald(size, r, s, 5.0)
    for cutoff in (3.0, 4.1):  # the splitting does not matter
        others, same = ewald(size, r, s, cutoff)
        assert np.isclose(same, energy, 1e-7, 0) and np.allclose(others, loads, 0, 1e-8)
    assert abs(ewald(size, r, s, 5.0, match_ludwig=True)[1] / energy - 1) > 1e-4
    assert abs(loads[:, :3].sum(axis=0)).max() < 1e-14

    # The force and the torque are the slopes of the energy.
    step = np.zeros((7, 3))
    step[3] = 1e-5 * random.normal(size=3)
    for change, load in (((step, 0), loads[3, :3]), ((0, np.cross(step, s)), loads[3, 3:])):
        up, down = (ewald(size, r + c * change[0], s + c * change[1], 5.0)[1] for c in (1, -1))
        assert np.isclose((down - up) / 2, load @ step[3], 1e-5, 0)

    # A cubic lattice of parallel dipoles has only the Lorentz field, and a near pair is a pair.
    corners = list(itertools.product((1, 5), repeat=3))
    _, energy = ewald((8, 8, 8), corners, [(0.6, 0, 0.8)] * 8, 4.0)
    assert np.isclose(energy / 8, -2 * np.pi / 3 * 1.5**2 / 4**3, 1e-7, 0)
    loads, _ = ewald((40, 40, 40), [(1, 1, 1), (3, 1, 1)], [(1, 0, 0)] * 2, 20.0, 2.5)
    assert np.isclose(loads[0, 0], 6 * 1.5**2 / 2**4, 1e-4, 0)


def bead(r, **options):
    return lb.Sphere(**{"a0": 0.0, "ah": 0.2, "al": 1.5, "subgrid": True, "r": r} | options)


def run(config, steps):
    with lb.Simulation(config) as simulation:
        simulation.step(steps)
        return [ph.world().bcast(simulation.gather(name)) for name in ("colloids", "vel")]


def settling():
    """A subgrid particle falls at Hasimoto's speed, and hands its whole weight to the fluid."""
    weight, length = 1e-4, 12
    colloids = lb.Colloids(spheres=(bead((6.4, 12.3, 0.7)),), gravity=(weight, 0, 0))
    (particle,), u = run(lb.Config(size=(length,) * 3, colloids=colloids), 120)
    speed = weight / np.pi * (1 / 0.2 - 2.837 / length)
    assert np.isclose(particle["v"][0], speed, 0.025, 0) and abs(u.sum(axis=(0, 1, 2))).max() < 1e-7


def carried():
    """In a uniform flow the weights add up to one, wherever the particle is."""
    flow = lb.InitialFlow(kind="3d_uniform_u", u=(0.05, -0.03, 0.02))
    colloids = lb.Colloids(spheres=(bead((4.4, 0.6, 1.0)), bead((4.4, 0.6, 1.1))))
    particles, _ = run(lb.Config(size=(4, 3, 1), initial=flow, colloids=colloids), 11)
    assert np.allclose(particles["v"], flow.u, 0, 1e-15)
    assert np.allclose(particles["r"][0], (0.9, 3.3, 1.2), 0, 1e-13)


def jostled():
    """With noise, U has the variance 2kTξ, and each seed gives a sample of its own."""
    beads = lb.RandomSpheres(sphere=bead((0, 0, 0), ah=0.01), count=500)
    config = lb.Config(size=(8, 8, 8), colloids=lb.Colloids(spheres=beads))
    samples = [
        run(replace(config, models=(lb.Noise(temperature=1e-6, seed=seed),)), 2)[0]["v"].ravel()
        for seed in (13, 14)
    ]
    variance = 2e-6 * (1 / 0.01 - 1 / 1.5) / np.pi
    assert all(np.isclose(v.var(), variance, 0.12, 0) for v in samples)
    assert abs(np.corrcoef(*samples)[0, 1]) < 0.1


def refusals():
    def refused(message, sphere, *models, **options):
        colloids = lb.Colloids(spheres=(sphere,))
        with pytest.raises(ph.Error, match=message):
            lb.Simulation(lb.Config(size=(8, 8, 8), colloids=colloids, models=models, **options))

    centre, ions = (4, 4, 4), lb.Electrolyte(temperature=1e-4)
    sphere = lb.Sphere(a0=2.0, r=centre)
    refused("needs ah and al above 0", bead(centre, al=0.0))
    refused("ah cannot exceed al", bead(centre, ah=2.0), lb.Noise(temperature=1e-5))
    refused("to hold a charge, it must be resolved", bead(centre, q=(1.0, 0.0)), ions)
    refused("cannot be negative", replace(sphere, q=(-1.0, 0.0)), ions)
    refused("at most half the box", sphere, lb.Dipoles(strength=1, cutoff=4.5))
    refused("wave vectors", sphere, lb.Dipoles(strength=1, cutoff=0.01))
    walls = lb.Walls(axes=(0, 0, 1))
    refused("periodic on every axis", sphere, lb.Dipoles(strength=1, cutoff=4), walls=walls)


def subgrid_particles():
    settling()
    carried()
    jostled()
    refusals()


def test_the_ewald_sum():
    on_ranks(2, dipoles)


@pytest.mark.slow
def test_subgrid_particles():
    on_ranks(2, subgrid_particles)
