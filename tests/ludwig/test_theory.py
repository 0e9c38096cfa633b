"""The solver against analytic solutions and conservation laws."""

import re

import ludwig_lb as lb
import numpy as np
from launch import on_ranks
from ludwig.serial_model import C
from ludwig_lb import (
    Binary,
    Config,
    InitialFlow,
    InitialPhi,
    OpenEnds,
    Porous,
    Walls,
)
from ludwig_lb.models.binary.config import wetting_h_for_angle

import pgashalo as ph

A, B, KAPPA = -0.0625, 0.0625, 0.16  # an interface 2.3 sites wide
TENSION = np.sqrt(-8 * KAPPA * A**3 / (9 * B**2))


def after(steps, config, *names):
    """Whole fields, on every rank."""
    with lb.Simulation(config) as simulation:
        simulation.step(steps)
        return [ph.world().bcast(simulation.gather(name)) for name in names]


def shear_wave():
    k, wave = 2 * np.pi / 64, InitialFlow(kind="2d_shear_wave")
    for relaxation, viscosity in [("m10", 0.02), ("m10", 0.3), ("bgk", 0.1), ("trt", 0.05)]:
        config = Config(size=(2, 64, 4), viscosity=viscosity, relaxation=relaxation, initial=wave)
        early, late = (abs(after(steps, config, "vel")[0]).max() for steps in (100, 300))
        assert np.isclose(np.log(early / late) / (200 * k**2), viscosity, rtol=0.002)


def channels():
    height, force, viscosity = 16, 1e-6, 1 / 6
    z = np.arange(height) + 0.5
    parabola = force / (2 * viscosity) * z * (height - z)
    channel = {"size": (2, 2, height), "viscosity": viscosity}

    (u,) = after(2500, Config(**channel, force=(force, 0, 0), walls=Walls(axes=(0, 0, 1))), "vel")
    assert abs(u[..., 0] - parabola).max() < 0.002 * parabola.max()

    couette = Walls(axes=(0, 0, 1), speed_bottom=-0.01, speed_top=0.02)
    (u,) = after(2500, Config(**channel, walls=couette), "vel")
    assert abs(u[..., 0] - (-0.01 + 0.03 * z / height)).max() < 1e-8

    # A wall with full slip is a plane of symmetry.
    half = Walls(axes=(0, 0, 1), slip_top=(0, 0, 1))
    config = Config(size=(2, 2, height // 2), force=(force, 0, 0), walls=half)
    (u,) = after(2500, config, "vel")
    assert abs(u[..., 0] - parabola[: height // 2]).max() < 0.002 * parabola.max()


def open_duct():
    """The pressure falls along a square duct by 28.45 η ū / a²."""
    ends = OpenEnds(inflow_u=(0.002, 0, 0))
    config = Config(
        size=(32, 12, 12), periodic=(0, 0, 0), walls=Walls(axes=(0, 1, 1)), open_ends=ends
    )
    rho, u = after(1200, config, "rho", "vel")
    flux = (rho * u[..., 0]).mean(axis=(1, 2))[12:21]
    assert np.allclose(flux, flux[0], rtol=1e-3)
    fall = (rho[12].mean() - rho[20].mean()) / (3 * 8)
    assert np.isclose(fall, 28.45 * config.viscosity * flux[0] / 12**2, rtol=0.02)


def sphere_array():
    """Touching spheres in a simple cubic array feel 42.1 times Stokes' drag (Zick and Homsy)."""
    cell, force = 32, 1e-7
    porous = Porous(structure="simple_cubic", acell=cell)
    config = Config(size=(cell,) * 3, force=(force, 0, 0), porous=porous, viscosity=0.15)
    (u,) = after(700, config, "vel")
    permeability = config.viscosity * u[..., 0].mean() / force
    assert np.isclose(permeability, cell**3 / (6 * np.pi * (cell / 2) * 42.1), rtol=0.05)


def laplace():
    """The pressure in a cylindrical drop is higher by σ/R, which shifts μ by σ/2R."""
    drop = InitialPhi(kind="drop", drop_radius=14.0, drop_amplitude=-1.0)
    binary = Binary(a=A, b=B, kappa=KAPPA, mobility=0.3, advection_order=2, initial=drop)
    phi, rho = after(12000, Config(size=(48, 48, 1), binary=binary), "phi", "rho")
    pressure = rho / 3 + A * phi**2 / 2 + 0.75 * B * phi**4
    inside, outside = (23, 23, 0), (47, 47, 0)
    radius = np.sqrt(((phi - phi[outside]) / (phi[inside] - phi[outside])).sum() / np.pi)
    assert np.isclose(pressure[inside] - pressure[outside], TENSION / radius, rtol=0.04)


def contact_angle():
    """Between two plates a meniscus is an arc, which meets them at the angle asked for."""
    gap, angle = 20, 60.0
    binary = Binary(
        a=A,
        b=B,
        kappa=KAPPA,
        mobility=0.3,
        advection_order=2,
        gradient="3d_27pt_solid",
        wetting_h=wetting_h_for_angle(angle, KAPPA, B),
        initial=InitialPhi(kind="block"),
    )
    config = Config(size=(gap + 2, 1, 64), porous=Porous(structure="wall_x"), binary=binary)
    (phi,) = after(8000, config, "phi")
    x = np.arange(4, gap - 2)
    z = np.array([np.interp(0, phi[i, 0, 38:58], np.arange(38, 58)) for i in x])
    (cx, cz, rest), *_ = np.linalg.lstsq(np.c_[2 * x, 2 * z, 1 + 0 * x], x * x + z * z, rcond=None)
    radius = np.sqrt(rest + cx * cx + cz * cz)
    assert abs(np.degrees(np.arccos(gap / 2 / radius)) - angle) < 3


def conservation():
    """Mass and φ stay, and momentum changes only by the body force, with the solid's counted."""
    for method in ("symmetric", "symmetric_lb"):
        initial = InitialPhi(phi0=0.1, noise=1.0)
        binary = Binary(
            a=A, b=B, kappa=0.04, mobility=0.15, method=method, advection_order=3, initial=initial
        )
        porous = Porous(structure="face_centred_cubic", acell=12)
        config = Config(size=(12, 12, 24), force=(1e-6, 0, -2e-6), porous=porous, binary=binary)
        with lb.Simulation(config) as simulation:
            before = totals(simulation)
            simulation.step(201)
            mass, phi, momentum = totals(simulation)
            lines = re.findall(r"\[(?:total|fluid) *\](.*)", simulation.statistics())
        total, fluid = (np.array(line.split(), float) for line in lines)
        assert np.allclose([mass, phi], before[:2], rtol=0, atol=1e-10)
        assert np.allclose(fluid, momentum, rtol=1e-7, atol=1e-13)
        assert np.allclose(total, 201 * mass * np.array(config.force), rtol=1e-7, atol=1e-11)


def totals(simulation):
    fluid = ~simulation.local("solid")
    dist = simulation.local("dist")[fluid]
    phi = dist[:, 19:] if dist.shape[1] > 19 else simulation.local("phi")[fluid]
    f = dist[:, :19]
    return [ph.world().allreduce(part) for part in (f.sum(), phi.sum(), (f @ C).sum(axis=0))]


def test_a_shear_wave_decays_with_the_viscosity():
    on_ranks(1, shear_wave)


def test_poiseuille_couette_and_slip_profiles():
    on_ranks(1, channels)


def test_the_pressure_drop_of_an_open_duct():
    on_ranks(1, open_duct)


def test_the_permeability_of_a_sphere_array():
    on_ranks(1, sphere_array)


def test_laplaces_law():
    on_ranks(1, laplace)


def test_the_contact_angle():
    on_ranks(1, contact_angle)


def test_conservation():
    on_ranks(2, conservation)
