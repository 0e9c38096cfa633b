"""Liquid crystals and polar fluids, against answers that need no Ludwig."""

import math
from dataclasses import replace

import ludwig_lb as lb
import numpy as np
from launch import on_ranks
from ludwig.crystals import BLUE_PHASE, EMULSION, POLAR, between_walls, numbers, uniaxial

NEMATIC = lb.LiquidCrystal(a0=1.0, gamma=3.0, kappa=0.05, xi=0.7, rotational_diffusion=0.5)
ORDER = 0.5  # at γ = 3
# The difference across a solid face is w₁/κ times the misfit, so 2κ holds Q at the face itself.
HELD = lb.Anchoring(kind="fixed", w1=2 * NEMATIC.kappa, director=(0, 1, 0))
CELL = replace(NEMATIC, gradient="3d_7pt_solid", wall_anchoring=HELD)


def cell(crystal, length, **options):
    """A simulation between two walls across x."""
    size, walls = (length, 1, 1), between_walls((1, 0, 0))
    return lb.Simulation(lb.Config(size=size, models=(crystal,), **walls, **options))


def set_angles(simulation, angles, towards):
    """Turn the director from y towards another axis."""
    n = np.outer(np.cos(angles), [0, 1, 0]) + np.outer(np.sin(angles), np.eye(3)[towards])
    simulation.load("q", uniaxial(ORDER, n)[:, None, None])


def threshold(growth_rate, expected):
    """Where a rate that is linear in its argument is 0, from both sides of the expected place."""
    below, above = growth_rate(0.9 * expected), growth_rate(1.1 * expected)
    assert below < 0 < above
    return expected * (0.9 + 0.2 * below / (below - above))


def growth_rate(simulation, mode, towards, entry):
    with simulation:
        set_angles(simulation, 1e-5 * mode, towards)
        amplitudes = []
        for _ in range(2):
            simulation.step(400)
            amplitudes.append(simulation.local("q")[:, 0, 0, entry] @ mode)
    return math.log(amplitudes[1] / amplitudes[0]) / 400


def bulk_order():
    start = lb.InitialQ(amplitude=0.3, director=(1, 2, 2))
    for gamma in (2.5, 3.0, 4.0):
        crystal = replace(NEMATIC, gamma=gamma, initial=start)
        with lb.Simulation(lb.Config(size=(2, 2, 2), models=(crystal,))) as simulation:
            simulation.step(600)
            order = 0.25 + 0.75 * math.sqrt(1 - 8 / (3 * gamma)) if gamma > 8 / 3 else 0.0
            assert np.allclose(simulation.local("order"), order, rtol=0, atol=1e-10)
            if order:
                assert np.allclose(simulation.local("director"), np.array([1, 2, 2]) / 3)


def freedericksz_threshold():
    """The twist of a cell sets in where ε E² = κ S (π/L)²."""
    length = 16
    mode = np.sin(np.pi * (np.arange(length) + 0.5) / length)

    def rate(square):
        field = (0, 0, math.sqrt(square))
        crystal = replace(CELL, dielectric_anisotropy=12 * math.pi, electric_field=field)
        return growth_rate(cell(crystal, length, hydrodynamics=False), mode, towards=2, entry=4)

    expected = CELL.kappa * ORDER * (math.pi / length) ** 2
    assert abs(threshold(rate, expected) / expected - 1) < 0.01


def cholesteric_pitch():
    """Between walls that leave its azimuth free, a uniform director winds up to the rate q₀."""
    planar = lb.Anchoring(kind="planar", w1=0.05)
    for q0, gradient in [(0.04, "3d_7pt_solid"), (-0.03, "s7_anchoring")]:
        crystal = replace(CELL, q0=q0, kappa=0.1, gradient=gradient, wall_anchoring=planar)
        with cell(crystal, 10, hydrodynamics=False) as simulation:
            set_angles(simulation, np.zeros(10), towards=2)
            simulation.step(2000)
            n = simulation.local("director")[:, 0, 0]
        assert np.allclose(np.diff(np.arctan(n[:, 2] / n[:, 1])), q0, rtol=0.005)


def best_redshift():
    """A helix of the wrong pitch is rescaled to the right one, up to the stencil's sin 2k / 2k."""
    k = 2 * math.pi / 32
    crystal = replace(NEMATIC, q0=0.8 * k, redshift_update=True)
    with lb.Simulation(lb.Config(size=(32, 1, 1), models=(crystal,))) as simulation:
        set_angles(simulation, k * np.arange(32), towards=2)
        simulation.step(1)
        assert math.isclose(numbers(simulation, "fe")[-1], 0.8 * 2 * k / math.sin(2 * k))


def spontaneous_flow():
    """An active channel starts to flow where ζ₁ = κ (2Γη + b²)(2π/L)² / b.

    The director tilts at ½ b times the shear rate, with b = ξ (2 + S)/3 − S. b² is its backflow.
    """
    length, viscosity = 32, 0.5
    mode = np.sin(2 * np.pi * (np.arange(length) + 0.5) / length)
    for xi in (0.0, 1.2):  # one starts to flow when contractile, the other when extensile
        b = xi * (2 + ORDER) / 3 - ORDER
        friction = 2 * CELL.rotational_diffusion * viscosity + b * b
        expected = CELL.kappa * friction * (2 * math.pi / length) ** 2 / b

        def rate(zeta, xi=xi):
            simulation = cell(replace(CELL, xi=xi, zeta1=zeta), length, viscosity=viscosity)
            return growth_rate(simulation, mode, towards=0, entry=1)

        assert abs(threshold(rate, expected) / expected - 1) < 0.03


def polar_order():
    polar = replace(POLAR, a=-0.2, b=0.8, initial="from_code")
    with lb.Simulation(lb.Config(size=(2, 3, 2), models=(polar,))) as simulation:
        simulation.step(300)
        assert np.allclose(simulation.local("p"), (0.5, 0, 0), rtol=0, atol=1e-12)


def emulsions_between_walls():
    """Which Ludwig cannot run. φ and the momentum are kept, and without flow the energy falls."""
    crystal = replace(EMULSION.crystal, gradient="s7_anchoring", wall_anchoring=lb.Anchoring())
    binary = replace(EMULSION.binary, gradient="3d_27pt_solid")
    emulsion = replace(EMULSION, crystal=crystal, binary=binary)
    config = lb.Config(size=(10, 9, 8), models=(emulsion,), **between_walls((0, 0, 1)))
    for flowing in (True, False):
        with lb.Simulation(replace(config, hydrodynamics=flowing)) as simulation:
            total, energies = simulation.local("phi").sum(), []
            for _ in range(4):
                simulation.step(10)
                energies.append(numbers(simulation, "fe")[1])
            assert abs(simulation.local("phi").sum() - total) < 1e-11
            assert np.abs(numbers(simulation, "total")).max() < 1e-12
            assert (np.abs(numbers(simulation, "walls")).max() > 1e-3) == flowing
            assert (np.diff(energies) < 0).all()


def theory():
    bulk_order()
    freedericksz_threshold()
    cholesteric_pitch()
    best_redshift()
    spontaneous_flow()
    polar_order()
    emulsions_between_walls()


def test_known_answers():
    on_ranks(1, theory)


def both_ways(measure, config):
    """What `measure` finds by default, and with Ludwig's faults."""
    results = []
    for match in (False, True):
        with lb.Simulation(config, match_ludwig=match) as simulation:
            results.append(measure(simulation))
    return results


def a_cell_that_moves_as_a_whole():
    """There is no shear in it, so nothing turns the director."""
    speed, crystal = 0.02, replace(CELL, wall_anchoring=lb.Anchoring(w1=0.01))
    config = lb.Config(
        size=(2, 8, 2),
        models=(replace(crystal, initial=lb.InitialQ(director=(0, 1, 0))),),
        initial=lb.InitialFlow(kind="3d_uniform_u", u=(speed, 0, 0)),
        **between_walls((0, 1, 0), speed_bottom=speed, speed_top=speed),
    )

    def tilt(simulation):
        simulation.load("vel", np.broadcast_to([speed, 0, 0], (2, 8, 2, 3)))
        simulation.step(20)
        return np.abs(simulation.local("director")[..., 0]).max()

    ours, ludwigs = both_ways(tilt, config)
    assert ours < 1e-12 and ludwigs > 0.05


def angular_momentum_is_kept():
    """A twisted shell of nematic turns the sphere within it one way, and the fluid the other."""
    edge, radius = 26, 4.3
    centre = np.full(3, 0.5 * (edge + 1))
    x = np.moveaxis(np.mgrid[(slice(1, edge + 1),) * 3], 0, -1) - centre
    distance = np.linalg.norm(x, axis=-1)
    angle = 0.4 * np.cos(0.5 * np.pi * np.minimum(distance / 10.5, 1)) ** 2
    q = uniaxial(ORDER, np.stack([np.cos(angle), np.sin(angle), 0 * angle], -1))
    config = lb.Config(
        size=(edge,) * 3,
        models=(NEMATIC,),
        colloids=lb.Colloids(spheres=(lb.Sphere(a0=radius, r=tuple(centre)),)),
    )

    def spins(simulation):
        from ludwig_lb.fluid.d3q19 import C

        simulation.load("q", q)
        simulation.step(1)
        momentum = (simulation.local("dist") @ C) * ~simulation.local("solid")[..., None]
        inertia = 0.4 * (4 / 3 * np.pi * radius**3) * radius**2
        return np.cross(x, momentum)[..., 2].sum(), inertia * simulation.local("colloids")["w"][
            0, 2
        ]

    (fluid, sphere), ludwigs = both_ways(spins, config)
    assert abs(fluid + sphere) < 1e-10 * abs(sphere)
    assert abs(sum(ludwigs)) > 0.9 * abs(sphere)


def momentum_is_kept_under_relaxation():
    crystal = replace(BLUE_PHASE, gradient="3d_7pt_solid", force_method="relaxation_antisymmetric")
    colloids = lb.Colloids(spheres=(lb.Sphere(a0=2.3, r=(5.1, 4.2, 6.4)),))

    def drift(simulation):
        simulation.step(5)
        return np.abs(numbers(simulation, "total")).max()

    ours, ludwigs = both_ways(
        drift, lb.Config(size=(11,) * 3, models=(crystal,), colloids=colloids)
    )
    assert ours < 1e-12 and ludwigs > 1e-3


def a_periodic_edge_is_like_any_other_place():
    edge, crystal = 10, replace(BLUE_PHASE, gradient="3d_7pt_solid")
    q, errors = np.random.default_rng(2).uniform(-0.1, 0.1, (edge, edge, edge, 5)), []
    for match in (False, True):
        results = []
        for shift in (0, 4):
            sphere = lb.Sphere(a0=2.3, r=(2.6 + shift, 5.2, 5.4), v=(0.2, 0, 0))
            config = lb.Config(
                size=(edge,) * 3,
                models=(crystal,),
                hydrodynamics=False,
                colloids=lb.Colloids(spheres=(sphere,)),
            )
            with lb.Simulation(config, match_ludwig=match) as simulation:
                simulation.load("q", np.roll(q, shift, 0))
                simulation.step(6)
                results.append(np.roll(simulation.local("q"), -shift, 0))
        errors.append(np.abs(results[0] - results[1]).max())
    assert errors[0] < 1e-15 and errors[1] > 1e-5


def an_alternating_field_keeps_its_phase():
    field = {
        "dielectric_anisotropy": 20.0,
        "electric_field": (0, 0.1, 0),
        "electric_frequency": 0.03,
    }
    config = lb.Config(size=(2, 2, 2), models=(replace(NEMATIC, **field),), hydrodynamics=False)
    with lb.Simulation(config) as unbroken:
        unbroken.step(7)
        saved = unbroken.local("q")
        unbroken.step(5)
        expected = unbroken.local("q")

    def error(simulation):
        simulation.load("q", saved)
        simulation.step(5)
        return np.abs(simulation.local("q") - expected).max()

    ours, ludwigs = both_ways(error, replace(config, start=7))
    assert ours == 0 and ludwigs > 1e-4


def an_emulsion_feels_the_field():
    """Where φ is 1 throughout, it is the liquid crystal with γ₀ + 2δ."""
    crystal = replace(NEMATIC, dielectric_anisotropy=20.0, electric_field=(0.1, 0.1, 0))
    config = lb.Config(size=(2, 2, 2), models=(crystal,))
    with lb.Simulation(config) as pure:
        pure.step(10)
        expected = pure.local("q")
    binary = replace(EMULSION.binary, initial=lb.InitialPhi(phi0=1.0, noise=0.0))
    emulsion = replace(EMULSION, crystal=replace(crystal, gamma=2.5), binary=binary)

    def error(simulation):
        simulation.step(10)
        return np.abs(simulation.local("q") - expected).max()

    ours, ludwigs = both_ways(error, replace(config, models=(emulsion,)))
    assert ours < 1e-14 and ludwigs > 1e-3


def swimmers_stop_at_a_wall():
    polar = replace(POLAR, alignment=0, rotational_diffusion=0, swim=0.02, initial="from_code")
    config = lb.Config(size=(8, 1, 1), models=(polar,), **between_walls((1, 0, 0)))

    def loss(simulation):
        simulation.step(10)
        return 8 - simulation.local("p")[..., 0].sum()

    ours, ludwigs = both_ways(loss, config)
    assert abs(ours) < 1e-13 and ludwigs > 0.05


def corrections():
    a_cell_that_moves_as_a_whole()
    angular_momentum_is_kept()
    momentum_is_kept_under_relaxation()
    a_periodic_edge_is_like_any_other_place()
    an_alternating_field_keeps_its_phase()
    an_emulsion_feels_the_field()
    swimmers_stop_at_a_wall()


def test_ludwigs_faults_are_corrected_by_default():
    on_ranks(1, corrections)
