"""Thermal noise, against statistical mechanics."""

from dataclasses import replace

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.crystals import BLUE_PHASE, numbers
from ludwig.mixtures import NOISY_BINARY, state, state_after, whole

KT = 1e-5
BATH = lb.Noise(temperature=KT)


def power_by_wavenumber(simulation, sample, samples, interval):
    """The mean |Fourier amplitude|² of a field, per site, and Σ(2 − 2 cos k), for each k but 0."""
    power = 0.0
    for _ in range(samples):
        simulation.step(interval)
        power = power + np.abs(np.fft.fftn(sample(), axes=(0, 1, 2), norm="ortho")) ** 2
    k = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in power.shape[:3]), indexing="ij")
    return power.reshape(-1, *power.shape[3:])[1:] / samples, np.reshape(k, (3, -1))[:, 1:]


def fluid_temperatures(config):
    """j²/ρ₀ in kT, for each shell of wavenumbers."""
    with lb.Simulation(config) as simulation:
        simulation.step(50)
        power, k = power_by_wavenumber(simulation, lambda: simulation.local("vel"), 120, 4)
    shell = np.minimum(np.linalg.norm(k, axis=0) // 1.2, 3)
    return np.array([power[shell == n].mean() for n in range(4)]) * config.rho0 / KT


def equipartition():
    box = lb.Config(size=(7, 9, 7), viscosity=0.2, viscosity_bulk=0.4, models=(BATH,))
    for relaxation, rho0 in [("m10", 1.0), ("bgk", 1.5), ("trt", 0.7)]:
        found = fluid_temperatures(replace(box, relaxation=relaxation, rho0=rho0))
        assert np.allclose(found, 1, atol=0.06), (relaxation, found)
    assert np.allclose(fluid_temperatures(replace(box, rho0=2, match_ludwig=True)), 0.5, atol=0.03)
    assert fluid_temperatures(replace(box, models=(replace(BATH, ghost_modes=False),)))[-1] < 0.6


def fluctuations_of_the_fields():
    """In one phase, each wave of φ has the energy kT/2, and so has each component of Q."""
    mixed = replace(NOISY_BINARY, a=0.2, b=0.0, kappa=0.05, mobility=0.1, gradient="3d_7pt_fluid")
    mixed = replace(mixed, initial=lb.InitialPhi(noise=0.0))
    still = {"size": (6, 6, 6), "hydrodynamics": False}
    bath = replace(BATH, fluid=False)
    with lb.Simulation(lb.Config(**still, models=(mixed, bath))) as simulation:
        simulation.step(100)
        power, k = power_by_wavenumber(simulation, lambda: simulation.local("phi"), 100, 15)
        assert abs(simulation.local("phi").sum()) < 1e-15
    stiffness = mixed.a + mixed.kappa * (2 - 2 * np.cos(k)).sum(axis=0)
    rate = mixed.mobility * (np.sin(k) ** 2).sum(axis=0) * stiffness
    energies = power * stiffness * (1 - rate / 2) / KT  # less the error of Euler's step
    for soft in (True, False):
        assert np.isclose(
            energies[(rate > 1e-9) & ((stiffness < 0.5) == soft)].mean(), 1, atol=0.06
        )

    start = lb.InitialQ(kind="nematic", amplitude=0.0)
    isotropic = replace(BLUE_PHASE, a0=1.0, gamma=1.5, kappa=0.0, noise=True, initial=start)
    with lb.Simulation(lb.Config(**still | {"size": (16,) * 3}, models=(isotropic, bath))) as run:
        run.step(40)
        xx, xy, xz, yy, yz = np.moveaxis(run.local("q"), -1, 0)
    stiffness = isotropic.a0 * (1 - isotropic.gamma / 3)
    components = [(xx + yy) * np.sqrt(1.5), *(q * np.sqrt(2) for q in ((xx - yy) / 2, xy, xz, yz))]
    scale = stiffness * (1 - isotropic.rotational_diffusion * stiffness / 2) / KT
    assert np.allclose(np.cov(np.reshape(components, (5, -1))) * scale, np.eye(5), atol=0.08)


def a_uniform_mixture_rests_at_a_wall():
    uniform = replace(
        NOISY_BINARY, gradient="3d_27pt_solid", initial=lb.InitialPhi(phi0=0.5, noise=0)
    )
    walled = {"size": (8, 2, 2), "walls": lb.Walls(axes=(1, 0, 0)), "periodic": (0, 1, 1)}
    config = lb.Config(**walled, models=(uniform, lb.Noise(temperature=0.0)))
    assert np.ptp(state_after(5, config)["phi"]) < 1e-15
    assert np.ptp(state_after(5, config, match_ludwig=True)["phi"]) > 1e-4


def streams(folder):
    def kicks(seed, **options):
        config = lb.Config(size=(12, 12, 12), models=(replace(BATH, seed=seed),))
        with lb.Simulation(config, **options) as simulation:
            simulation.load("dist", rest)
            simulation.step(1)
            return simulation.local("dist") - rest

    with lb.Simulation(lb.Config(size=(12, 12, 12), models=(BATH,))) as simulation:
        rest = simulation.local("dist")
        first_site = simulation.local("noise")[0, 0, 0].tolist()
        assert first_site == [2628476883, 582468047, 1253984471, 522067963]
    samples = [kicks(13), kicks(14), kicks(15), kicks(13, time=7), kicks(13, time=8)]
    for n, one in enumerate(samples):
        for other in samples[:n]:  # also one site along, as Ludwig's next seed would be
            for shift in (-1, 0, 1):
                assert abs(np.corrcoef(one.ravel(), np.roll(other, shift, 0).ravel())[0, 1]) < 0.03
    assert (kicks(14) == samples[1]).all()

    config = lb.Config(size=(5, 4, 6), models=(NOISY_BINARY, BATH))
    with lb.Simulation(config) as simulation:
        total = simulation.local("phi").sum()
        simulation.step(3)
        lb.write_restart(simulation, folder)
        simulation.step(4)
        unbroken = state(simulation)
    assert abs(unbroken["phi"].sum() - total) < 1e-14
    with lb.prepare(replace(config, start=3), folder) as simulation:
        simulation.step(4)
        np.testing.assert_equal(state(simulation), unbroken)
    next(folder.glob("noise-*")).unlink()
    with pytest.raises(lb.FileError, match="noise-000000003"):
        lb.prepare(replace(config, start=3), folder)
    branch = replace(config, start=3, models=(NOISY_BINARY, replace(BATH, reseed=True)))
    with lb.prepare(branch, folder) as simulation:
        simulation.step(4)
        assert (whole(simulation, "noise") != unbroken["noise"]).all()
    with pytest.raises(lb.InputError, match="needs Noise"):
        lb.Simulation(replace(config, models=(NOISY_BINARY,)))


def everything(folder):
    from pathlib import Path

    equipartition()
    fluctuations_of_the_fields()
    a_uniform_mixture_rests_at_a_wall()
    streams(Path(folder))


def test_temperatures_and_streams(tmp_path):
    on_ranks(1, everything, str(tmp_path))


def lubricated_spheres():
    """Friction without its noise would freeze the motions that it damps. They are held in place."""
    held = {"a0": 1.3, "ah": 1.5, "fixed_r": (1, 1, 1)}
    spheres = lb.Sphere(r=(2.05, 3.2, 2.5), **held), lb.Sphere(r=(2.05, 6.25, 2.5), **held)
    films = {"lubrication": lb.Lubrication(normal_cutoff=0.7, tangential_cutoff=0.7)}
    colloids = lb.Colloids(spheres=spheres, density=20.0, wall_lubrication_cutoff=0.7, **films)
    walled = {"walls": lb.Walls(axes=(1, 0, 0)), "periodic": (0, 1, 1)}
    config = lb.Config(size=(6, 10, 5), viscosity=0.1, colloids=colloids, models=(BATH,), **walled)
    speeds = []
    with lb.Simulation(config) as simulation:
        for _ in range(500):
            simulation.step(6)
            speeds.append(simulation.local("colloids")["v"])
        assert abs(numbers(simulation, "total")).max() < 1e-12
    one, other = np.moveaxis(speeds, 1, 0) * np.sqrt(20 * 4 / 3 * np.pi * 1.3**3 / KT)
    found = np.mean((one[:, 1] - other[:, 1]) ** 2) / 2, np.mean([one[:, 0] ** 2, other[:, 0] ** 2])
    print(found)
    assert np.allclose(found, 1, atol=0.25), found


@pytest.mark.slow
def test_lubrication_has_its_noise():
    on_ranks(1, lubricated_spheres)


def brownian_sphere():
    """D is kT times the mobility, which is 1/(6πηa) times Hasimoto's factor for a periodic box."""
    edge, radius, viscosity, kt, lag, pull = 10, 2.3, 0.2, 1e-4, 40, np.array([0.03, 0.02, 0.01])
    spheres = (lb.Sphere(a0=radius, ah=radius, r=(5.3, 5.6, 5.1)),)

    def path(samples, models=(), **forces):
        colloids = lb.Colloids(spheres=spheres, **forces)
        config = lb.Config(size=(edge,) * 3, viscosity=viscosity, colloids=colloids, models=models)
        places = []
        with lb.Simulation(config) as simulation:
            for _ in range(samples):
                simulation.step(lag)
                places.append(simulation.local("colloids")["r"][0])
        return np.unwrap(places, period=edge, axis=0)

    mobility = (
        np.diff(path(25, gravity=tuple(pull)), axis=0).mean(axis=0) @ pull / (pull @ pull) / lag
    )
    share = radius / edge
    hasimoto = 1 - 2.837 * share + 4.19 * share**3 - 27.4 * share**6
    stokes = mobility * 6 * np.pi * viscosity * radius / hasimoto

    places = path(400, (lb.Noise(temperature=kt),))
    once, twice = (np.mean((places[n:] - places[:-n]) ** 2) for n in (1, 2))
    einstein = (twice - once) / (2 * lag) / (kt * mobility)
    print(stokes, einstein)
    assert np.allclose([stokes, einstein], 1, atol=0.15), (stokes, einstein)


@pytest.mark.slow
def test_a_sphere_diffuses_as_stokes_and_einstein_say():
    on_ranks(1, brownian_sphere)
