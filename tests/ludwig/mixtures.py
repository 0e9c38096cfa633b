"""Small mixtures for the tests to vary, and ways to run them."""

from dataclasses import replace

import ludwig_lb as lb

import pgashalo as ph

ROUGH = lb.InitialPhi(noise=0.8)
BINARY = lb.Binary(a=-0.0625, b=0.0625, kappa=0.04, mobility=0.15, advection_order=3, initial=ROUGH)
NOISY_BINARY = replace(BINARY, method="symmetric_noise")
SMECTIC = lb.Brazovskii(
    a=-0.005, b=0.005, kappa=-0.006, c=0.0076, mobility=0.25, advection_order=5, initial=ROUGH
)
SURFACTANT = lb.Surfactant(
    a=-0.02,
    b=0.02,
    kappa=0.06,
    theta=0.0006,
    epsilon=0.02,
    beta=0.01,
    w=0.002,
    psi0=0.2,
    mobility_phi=0.15,
    mobility_psi=0.5,
    initial=lb.InitialPhi(kind="drop", drop_radius=3),
)
TERNARY = lb.Ternary(
    kappa=(0.01, 0.02, 0.05),
    alpha=1.0,
    mobility_phi=0.15,
    mobility_psi=0.1,
    initial=lb.InitialTernary(kind="2d_double_emulsion"),
)


def whole(simulation, name):
    """A quantity, on every rank."""
    return simulation.grid.comm.bcast(simulation.gather(name))


def state(simulation):
    """All that a restart set holds."""
    quantities = simulation.config.quantities
    return {name: whole(simulation, name) for name in quantities if quantities[name].restart}


def state_after(steps, config, partition=None, **options):
    """On a partition of the world's ranks, or else on this rank alone."""
    world = ph.world()
    comm = world if partition else world.Split(world.rank)
    periodic = lb.Simulation.periodicity(config)
    with (
        ph.Grid(config.size, periodic, comm=comm, partition=partition) as grid,
        lb.Simulation(config, grid=grid, **options) as simulation,
    ):
        simulation.step(steps)
        return state(simulation)
