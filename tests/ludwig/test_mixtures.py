"""Smectics, surfactants, ternary fluids and the binary fluid's options, against theory."""

from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.crystals import between_walls, numbers
from ludwig.mixtures import BINARY, SMECTIC, SURFACTANT, TERNARY, state, state_after

import pgashalo as ph


def smectic_growth():
    smectic = replace(SMECTIC, b=0.0, gradient="3d_7pt_fluid")
    config = lb.Config(size=(2, 3, 20), hydrodynamics=False, models=(smectic,))
    for k in 2 * np.pi / np.array([20, 10, 4]):
        wave = np.broadcast_to(np.sin(k * np.arange(20)), config.size)
        with lb.Simulation(config) as simulation:
            simulation.load("phi", wave)
            simulation.step(10)
            phi = simulation.local("phi")
        q = 2 - 2 * np.cos(k)
        factor = 1 - smectic.mobility * q * (smectic.a + smectic.kappa * q + smectic.c * q * q)
        np.testing.assert_allclose(phi, factor**10 * wave, atol=1e-14)


def ternary_tension():
    """Each pair has one flat interface, of the tension α (κ_i + κ_j) / 6."""
    ternary = replace(TERNARY, alpha=2.0, mobility_phi=1.0, mobility_psi=0.25)
    config = lb.Config(size=(64, 1, 1), hydrodynamics=False, models=(ternary,))
    side = 0.5 + 0.5 * np.tanh((np.abs(np.arange(64) - 31.5) - 16) / 5)[:, None, None, None]
    pure = np.array([(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0)])
    for i, j in [(0, 1), (0, 2), (1, 2)]:
        with lb.Simulation(config) as simulation:
            simulation.load("phi", side * pure[i] + (1 - side) * pure[j])
            simulation.step(1000)
            tension = numbers(simulation, "surf/fl/tot")[-1] / 2
            assert np.allclose(simulation.local("fractions").sum(axis=-1), 1)
        assert np.isclose(tension, 2.0 * (ternary.kappa[i] + ternary.kappa[j]) / 6, rtol=0.015)


def langmuir_isotherm():
    """At equilibrium, θ ln(ψ/(1 − ψ)) − ½ε|∇φ|² is the same everywhere."""
    start = lb.InitialPhi(kind="block_X", block_width=12)
    soap = replace(SURFACTANT, beta=0.0, w=0.0, theta=0.002, mobility_psi=10.0, initial=start)
    soap = replace(soap, mobility_phi=1.0)
    phi, psi = state_after(800, lb.Config(size=(24, 1, 1), hydrodynamics=False, models=(soap,)))[
        "phi"
    ][:, 0, 0].T
    slope = (np.roll(phi, -1) - np.roll(phi, 1)) / 2
    odds = psi / (1 - psi) * np.exp(-0.5 * soap.epsilon * slope**2 / soap.theta)
    assert psi.max() > 1.3 * psi.min() and np.ptp(odds) < 0.005 * odds.mean()


def the_stress_is_that_of_the_free_energy():
    """For smooth fields −∇·P is −Σ φ∇μ, unless the pressure is Ludwig's."""
    angle = 2 * np.pi * np.arange(96)[:, None, None] / 96
    phi = 0.3 * np.sin(angle) + 0.2 * np.cos(2 * angle)
    pair = np.stack([phi, 0.3 + 0.1 * np.cos(angle)], axis=-1)
    stiff = [
        (replace(SMECTIC, a=0.0, kappa=-0.2, c=5.0, mobility=0.0), phi),
        (replace(SURFACTANT, kappa=2.0, epsilon=1.0, beta=1.0), pair),
        (replace(TERNARY, alpha=5.0), pair),
    ]

    def force(model, fields, method, **options):
        config = lb.Config(size=(96, 1, 1), models=(replace(model, force_method=method),))
        with lb.Simulation(config, **options) as simulation:
            simulation.load("phi", fields)
            simulation.step(1)
            u = simulation.local("vel")[:, 0, 0, 0]
        return u - u.mean()

    for model, fields in stiff:
        expected = force(model, fields, "phi_gradmu")
        if isinstance(model, lb.Ternary):  # its pressure is that of the three fractions: ρ = 1
            expected = fractions_force(model, fields)
        error, ludwigs = (
            abs(force(model, fields, "stress_divergence", match_ludwig=match) - expected).max()
            for match in (False, True)
        )
        assert error < 0.03 * abs(expected).max() < ludwigs / 5, (model, error, ludwigs)


def fractions_force(ternary, fields):
    """Half of −Σ C∇μ, which is the velocity of the first step."""
    phi, psi = fields[:, 0, 0].T
    c = np.array([(1 + phi - psi) / 2, (1 - phi - psi) / 2, psi])
    curvature = np.roll(c, 1, 1) - 2 * c + np.roll(c, -1, 1)
    mu = np.array(ternary.kappa)[:, None] * (
        c * (1 - c) * (1 - 2 * c) - ternary.alpha**2 * curvature
    )
    return -0.25 * (c * (np.roll(mu, -1, 1) - np.roll(mu, 1, 1))).sum(axis=0)


def inflow():
    """A uniform mixture that is fed with itself stays so, but for its compression."""
    start = lb.InitialPhi(phi0=0.5, noise=0.0)
    fed = replace(BINARY, a=0.1, mobility=0.5, advection_order=1, inflow_phi=0.5, initial=start)
    duct = lb.Config(
        size=(8, 4, 4),
        periodic=(0, 0, 0),
        walls=lb.Walls(axes=(0, 1, 1)),
        open_ends=lb.OpenEnds(inflow_u=(0.02, 0, 0)),
        binary=replace(fed, gradient="3d_27pt_solid", force_method="no_force"),
    )
    ours, ludwigs = (abs(state_after(300, duct, match_ludwig=m)["phi"] - 0.5).max() for m in (0, 1))
    assert ours < 0.02 < 0.25 * ludwigs, (ours, ludwigs)


def one_layer_is_like_many():
    phi = np.random.default_rng(3).uniform(-1, 1, (6, 5, 1))

    def flow(depth, match):
        config = lb.Config(size=(6, 5, depth), binary=BINARY, match_ludwig=match)
        with lb.Simulation(config) as simulation:
            simulation.load("phi", np.broadcast_to(phi, config.size))
            simulation.step(3)
            return simulation.local("vel")[:, :, 0]

    ours, ludwigs = (abs(flow(1, match) - flow(4, match)).max() for match in (False, True))
    assert ours < 1e-15 and ludwigs > 1e-5


def what_solids_hold_has_no_effect():
    pores = lb.Porous(structure="wall_y")

    def flow(buried, match):
        config = lb.Config(size=(10, 8, 2), porous=pores, models=(TERNARY,), match_ludwig=match)
        with lb.Simulation(config) as simulation:
            solid, phi = simulation.local("solid"), simulation.local("phi")
            phi[:, 0] = buried
            simulation.load("phi", phi)
            simulation.step(2)
            return simulation.local("vel")[~solid]

    ours, ludwigs = (abs(flow(0.1, match) - flow(0.7, match)).max() for match in (False, True))
    assert ours == 0 and ludwigs > 1e-5


def totals():
    sphere = lb.Sphere(a0=2.3, ah=2.3, r=(5.2, 5.4, 5.1), v=(0.08, 0.03, 0))
    moving = {"size": (10, 10, 10), "colloids": lb.Colloids(spheres=(sphere,))}
    for model in (SURFACTANT, TERNARY):
        with lb.Simulation(lb.Config(**moving, models=(model,))) as simulation:
            covered = simulation.local("solid")
            before = simulation.local("phi")[~covered].sum(axis=0)
            simulation.step(12)
            assert (simulation.local("solid") != covered).any()
            after = simulation.local("phi")[~simulation.local("solid")].sum(axis=0)
        np.testing.assert_allclose(after, before, atol=1e-11)

    # Changes of a tenth of the last digit are lost, unless the sums are compensated.
    ripple = 1 + 1e-12 * np.cos(np.pi * np.arange(4))[:, None, None]
    for conservation, decay in [(0, 1.0), (1, np.exp(-0.004))]:
        slow = replace(BINARY, a=1.0, b=0.0, kappa=0.0, mobility=1e-5, conservation=conservation)
        with lb.Simulation(lb.Config(size=(4, 1, 1), hydrodynamics=False, binary=slow)) as run:
            run.load("phi", ripple)
            run.step(100)
            assert np.isclose(np.ptp(run.local("phi")) / np.ptp(ripple), decay, atol=5e-4)


def files(folder):
    """A map with H alone wets as one with C = 0 does; a ternary fluid starts from any step."""
    solid = np.zeros((6, 4, 4), np.uint8)
    solid[0] = 1
    wet, found = replace(BINARY, gradient="3d_27pt_solid"), []
    for data, kind in [({"h": 0.01}, "with_wetting"), ({"sigma": 0.01}, "with_h")]:
        lb.write_map(solid, folder=folder, **data)
        porous = lb.Porous(structure="file", **{kind: True})
        with lb.prepare(lb.Config(size=solid.shape, binary=wet, porous=porous), folder) as run:
            run.step(3)
            found.append(state(run))
    np.testing.assert_equal(*found)

    for model, stem in [(SURFACTANT, "surfactant1"), (TERNARY, "phi")]:
        config = lb.Config(size=(8, 8, 1), models=(model,))
        with lb.Simulation(config) as simulation:
            simulation.step(3)
            lb.write_restart(simulation, folder)
            phi = simulation.local("phi")
        assert (np.fromfile(Path(folder, f"{stem}-000000003.001-001")) == phi.ravel()).all()
    with lb.prepare(replace(config, start=3), folder) as simulation:
        assert numbers(simulation, "surf/fl/tot")[0] == 0  # the step of Ludwig's opening report
    again = replace(TERNARY, initial=lb.InitialTernary(kind="from_file", step=3))
    with lb.prepare(replace(config, models=(again,)), folder) as simulation:
        assert simulation.time == 0 and (simulation.local("phi") == phi).all()


def calibration():
    """A chequerboard decays at the rate 8M (2|A| + 8K/3) a step, which must stay below 2."""
    drop = lb.InitialPhi(kind="drop", drop_radius=10)
    binary = replace(BINARY, kappa=0.1, mobility=0.55, calibration=True, initial=drop)
    config = lb.Config(size=(32, 32, 1), hydrodynamics=False, binary=binary)
    with lb.Simulation(config) as simulation:
        simulation.step(2000)
        radius, measured, theory = numbers(simulation, "sigma")
    assert np.isclose(theory, np.sqrt(-8 * binary.kappa * binary.a**3 / (9 * binary.b**2)))
    assert 9 < radius < 10 and np.isclose(measured, theory, rtol=0.05), (radius, measured, theory)


def instability():
    wild = replace(SURFACTANT, mobility_psi=1e4)
    with pytest.raises(ph.Error, match="not finite"):
        state_after(20, lb.Config(size=(8, 8, 1), hydrodynamics=False, models=(wild,)))


def everything(folder):
    smectic_growth()
    ternary_tension()
    langmuir_isotherm()
    the_stress_is_that_of_the_free_energy()
    inflow()
    one_layer_is_like_many()
    what_solids_hold_has_no_effect()
    totals()
    files(folder)
    calibration()
    instability()


def test_against_theory(tmp_path):
    on_ranks(1, everything, str(tmp_path))


def cut_anywhere():
    sphere = lb.Colloids(spheres=(lb.Sphere(a0=1.8, ah=1.8, r=(4.2, 4.4, 4.1), v=(0.08, 0, 0)),))
    wet = replace(TERNARY, h1=-0.001, h2=0.002, conservation=2)
    noisy = replace(BINARY, method="symmetric_noise", gradient="3d_27pt_solid")
    duct = between_walls((0, 1, 1)) | {"periodic": (0, 0, 0), "open_ends": lb.OpenEnds()}
    for axis, options in enumerate(
        [
            {"models": (replace(SMECTIC, inflow_phi=0.3),), **duct},
            {"models": (wet,), **between_walls((1, 1, 1))},
            {"models": (noisy, lb.Noise(temperature=1e-5)), "colloids": sphere},
        ]
    ):
        config = lb.Config(size=(9, 9, 9), **options)
        cuts = [[0, 9]] * 3
        cuts[axis] = [0, 4, 8, 9]
        cut = state_after(9, config, ph.Partition.from_cuts(cuts))
        for name, values in state_after(9, config).items():
            np.testing.assert_allclose(cut[name], values, rtol=0, atol=1e-14, err_msg=name)


@pytest.mark.slow
def test_the_fields_do_not_depend_on_the_partition():
    on_ranks(3, cut_anywhere)
