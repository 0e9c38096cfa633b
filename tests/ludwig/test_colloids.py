"""Suspensions against conservation laws, theory and direct sums, however the ranks share them."""

import itertools
import json
import math
import re
from dataclasses import replace

import ludwig_lb as lb
import numpy as np
import pytest
from launch import TRANSPORTS, mpirun, on_ranks

import pgashalo as ph

slow = pytest.mark.slow
SOFT = lb.SoftSphere(table=(lb.Repulsion(epsilon=0.004, sigma=0.3, nu=2, cutoff=0.8),))
FILMS = lb.Lubrication(normal_cutoff=0.7, tangential_cutoff=0.5)
WETTED = lb.Binary(a=-0.00625, b=0.00625, kappa=0.004, mobility=1.25, gradient="3d_27pt_solid")


def suspension(size, *spheres, fluid=None, **options):
    colloids = lb.Colloids(spheres=spheres, **options)
    return lb.Config(size=size, viscosity=0.1, colloids=colloids, **(fluid or {}))


def crowd(cells, spacing, radius, seed=1, **properties):
    """Spheres that jostle, each from its own cell of a cubic lattice."""
    rng, play = np.random.default_rng(seed), 0.5 * spacing - radius - 0.15
    return [
        lb.Sphere(
            a0=radius,
            r=tuple(0.5 + spacing * (np.array(cell) + 0.5) + rng.uniform(-play, play, 3)),
            v=tuple(rng.uniform(-0.04, 0.04, 3)),
            w=tuple(rng.uniform(-0.01, 0.01, 3)),
            **properties,
        )
        for cell in itertools.product(*map(range, cells))
    ]


def swimmer(x, direction):
    return lb.Sphere(a0=2.3, r=(x, 6.5, 6.4), m=(direction, 0, 0), active=True, b1=0.05, b2=0.02)


STREAM = {"initial": lb.InitialFlow(kind="3d_uniform_u", u=(0.05, -0.04, 0.03))}
CROWD = crowd((3, 2, 2), 5, 1.77, h=0.001)
AWKWARD = {
    "corners": suspension(
        (12, 12, 12),
        lb.Sphere(a0=2.3, r=(6.5, 6.5, 6.5)),
        lb.Sphere(a0=1.25, r=(0.5, 0.5, 0.5), v=(-0.02, 0, 0.02)),
        gravity=(0.2, -0.3, 0),
    ),
    "larger than a block": suspension(
        (16, 14, 14), lb.Sphere(a0=6.2, r=(8.2, 7.3, 13.9), w=(0, 0.002, 0)), fluid=STREAM
    ),
    "squirmers that meet": suspension(
        (16, 12, 12), swimmer(5.9, 1), swimmer(11.1, -1), pair=SOFT, lubrication=FILMS
    ),
    "a crowd": suspension((15, 10, 10), *CROWD, pair=SOFT, lubrication=FILMS, fluid=STREAM),
    "rarely rebuilt": suspension((15, 10, 10), *CROWD, pair=SOFT, rebuild_every=4, fluid=STREAM),
    "between walls": suspension(
        (15, 10, 10),
        *CROWD,
        pair=SOFT,
        gravity=(0, 0, -0.05),
        wall_repulsion=SOFT.table[0],
        wall_lubrication_cutoff=0.5,
        fluid={"walls": lb.Walls(axes=(0, 0, 1), speed_top=0.02), "periodic": (1, 1, 0)},
    ),
    "wetted": suspension((15, 10, 10), *CROWD, pair=SOFT, fluid={**STREAM, "binary": WETTED}),
    "two sets": suspension(
        (15, 10, 10),
        *CROWD,
        pair=SOFT,
        fluid={**STREAM, "binary": replace(WETTED, method="symmetric_lb")},
    ),
}


def line(simulation, label):
    text = re.search(rf"\[{label} *\](.*)", simulation.statistics())[1]
    return np.array(re.findall(r"-?\d\.\d+e[-+]\d+", text), float)


def state_after(config, steps, **options):
    with lb.Simulation(config, **options) as simulation:
        simulation.step(steps)
        return [simulation.gather(name) for name in ("colloids", "dist", "solid")]


def compare_with_one_rank(grids, transport, steps=30):
    from mpi4py import MPI

    for (name, config), grid in zip(AWKWARD.items(), itertools.cycle(grids)):
        particles, dist, solid = state_after(replace(config, grid=grid), steps, transport=transport)
        if ph.world().rank == 0:
            alone, alone_dist, alone_solid = state_after(config, steps, comm=MPI.COMM_SELF)
            assert (solid == alone_solid).all(), name
            assert np.abs(particles["r"] - [s.r for s in config.colloids.spheres]).max() > 0.05
            for field in ("index", "r", "v", "w", "m", "delta_phi"):
                np.testing.assert_allclose(particles[field], alone[field], 0, 1e-12, err_msg=name)
            np.testing.assert_allclose(dist[~solid], alone_dist[~solid], 0, 1e-13, err_msg=name)


@pytest.mark.parametrize(
    ("grids", "transport"),
    [
        pytest.param([(2, 1, 1), (1, 2, 1), (1, 1, 2)], "auto", marks=pytest.mark.kernels),
        pytest.param([(2, 2, 2), (8, 1, 1), (1, 4, 2)], "auto", marks=pytest.mark.thorough),
        *(pytest.param([(1, 1, 3), (3, 1, 1)], name, marks=slow) for name in TRANSPORTS[1:]),
    ],
    ids=["two", "eight", "three-rma", "three-p2p"],
)
def test_awkward_suspensions_do_not_depend_on_the_ranks(grids, transport):
    on_ranks(math.prod(grids[0]), compare_with_one_rank, grids, transport, timeout=400)


def totals(simulation):
    """Mass beyond the rest density, momentum and φ, summed from the fields and the particles."""
    dist, solid, particles = (simulation.gather(n) for n in ("dist", "solid", "colloids"))
    phi = simulation.gather("phi") if simulation.config.binary else np.zeros(simulation.config.size)
    if dist is None:
        return None
    moving = [c for c in itertools.product((1, 0, -1), repeat=3) if 0 < np.dot(c, c) <= 2]
    f = dist[~solid]
    momentum = (f[:, 1:19] @ moving).sum(axis=0)
    momentum += 4 / 3 * math.pi * particles["a0"] ** 3 @ particles["v"]
    composition = (f[:, 19:].sum() if f.shape[1] > 19 else phi[~solid].sum()) + sum(
        particles["delta_phi"]
    )
    return np.array([(f[:, :19].sum(axis=1) - 1).sum(), *momentum, composition])


def conserve():
    for name, config in AWKWARD.items():
        with lb.Simulation(config) as simulation:
            before, reported = totals(simulation), line(simulation, "total")
            covered = simulation.local("solid")
            simulation.step(60)
            assert simulation.grid.comm.allreduce((covered != simulation.local("solid")).sum())
            after = totals(simulation)
            if any(config.walls.axes):  # their share is known only from the statistics
                np.testing.assert_allclose(line(simulation, "total"), reported, 2e-7, 1e-11)
                assert np.abs(line(simulation, "walls")).max() > 1
            elif before is not None:
                np.testing.assert_allclose(after, before, rtol=0, atol=2e-11, err_msg=name)


def test_mass_momentum_and_composition_are_conserved():
    on_ranks(2, conserve)


def mean_speed(config, settling, steps):
    """Of the first sphere through the fluid."""
    with lb.Simulation(config) as simulation:
        simulation.step(settling)
        samples = []
        for _ in range(steps // 10):
            simulation.step(10)
            flow = simulation.gather("vel")[~simulation.gather("solid")].mean(axis=0)
            samples.append(simulation.gather("colloids")["v"][0] - flow)
    return np.mean(samples, axis=0)


def settle_and_swim():
    ball, eta = lb.Sphere(a0=2.3, r=(6.1, 6.2, 6.3)), 1 / 6
    config = replace(suspension((24, 24, 24), ball, calibration=True), viscosity=eta)
    with lb.Simulation(config) as simulation:
        simulation.step(6000)
        radius = float(re.search(r"Hydrodynamic radius: +(\S+)", simulation.calibration())[1])
    assert 2.1 < radius < 2.5

    force, x = np.array([0.02, 0.01, -0.03]), radius / 32
    config = replace(suspension((32, 32, 32), ball, gravity=tuple(force)), viscosity=eta)
    hasimoto = force / (6 * math.pi * eta * radius) * (1 - 2.837 * x + 4.19 * x**3 - 27.4 * x**6)
    error = np.linalg.norm(mean_speed(config, 800, 1200) - hasimoto) / np.linalg.norm(hasimoto)
    print(f"calibrated radius {radius}; the speed differs from Hasimoto's by {error:.2%}")
    assert error < 0.01

    squirmer = lb.Sphere(a0=4.77, r=(9.1, 9.2, 9.3), m=(0, 0.6, 0.8), active=True, b1=0.015)
    speed = mean_speed(suspension((28, 28, 28), squirmer), 300, 300)
    np.testing.assert_allclose(speed, 2 / 3 * 0.015 * np.array(squirmer.m), atol=3e-4)


@slow
def test_hasimotos_drag_and_a_squirmers_speed():
    print(on_ranks(1, settle_and_swim).stdout)


def search_pairs():
    size, law = np.array([36, 16, 12]), lb.Yukawa(epsilon=0.3, kappa=0.6, cutoff=5.5)
    spheres = crowd(size // 4, 4, 1.25)
    config = suspension(tuple(size), *spheres, pair=law, fluid={"grid": (3, 1, 1)})
    with lb.Simulation(config) as simulation:
        simulation.step(25)
        reported = re.search(r"Pair potential energy is: +(\S+)", simulation.statistics())[1]
        assert 0 < len(simulation.local("colloids")) < 0.4 * len(spheres)
        particles = simulation.gather("colloids")
    if particles is not None:
        assert particles["index"].tolist() == list(range(1, len(spheres) + 1))
        i, j = np.triu_indices(len(particles), 1)
        apart = particles["r"][i] - particles["r"][j]
        r = np.linalg.norm(apart - size * np.round(apart / size), axis=1)
        r, cut = r[r < law.cutoff], law.cutoff
        at_cut = math.exp(-law.kappa * cut) / cut
        energy = np.exp(-law.kappa * r) / r - at_cut * (1 - (r - cut) * (law.kappa + 1 / cut))
        assert float(reported) == pytest.approx(law.epsilon * energy.sum(), rel=1e-7)


def test_the_cell_lists_find_what_a_search_of_all_pairs_does():
    on_ranks(3, search_pairs)


def meet_refusals():
    box, walled = (12, 12, 12), {"walls": lb.Walls(axes=(0, 0, 1))}

    def at(x, y=6, z=6, **properties):
        return lb.Sphere(**{"a0": 1.5, "r": (x, y, z), **properties})

    bonds = lb.Bonds(k=1e-4, r0=4)
    many = lb.RandomSpheres(sphere=at(0), count=40)
    refused = {
        "colloid_three_r: colloids 2 and 3 overlap": suspension(box, at(6, 2), at(5.5), at(7.5)),
        "colloid_two_r: colloids 1 and 2 overlap": suspension(box, at(1), at(12)),
        "colloid_two_r: colloid 2: the centre is outside": suspension(box, at(3), at(12.5)),
        "colloids 1, 2: the centre is outside": suspension(box, at(0.4), at(6, -3)),
        "colloid 1 overlaps a wall": suspension(box, at(6, 6, 1.9), fluid=walled),
        "colloid 1 overlaps the porous": suspension(
            box, at(2), fluid={"porous": lb.Porous(structure="wall_x")}
        ),
        "colloid 1: too large for the box": suspension(box, at(6, a0=6)),
        "colloid 1: a squirmer needs an axis": suspension(box, at(6, active=True)),
        "1 is bonded to 2, but 2 is not": suspension(box, at(4, bonds=(2,)), at(7.5), bonds=bonds),
        "reach 900 sites": suspension(
            box, at(2), at(6), pair=lb.Yukawa(epsilon=1, kappa=1, cutoff=900)
        ),
        r"colloid_init: colloids \d+ and \d+ overlap": lb.Config(
            size=box, colloids=lb.Colloids(spheres=many)
        ),
    }
    for message, config in refused.items():
        with pytest.raises(lb.ColloidError, match=message):
            lb.Simulation(config)

    parting = at(4, bonds=(2,), v=(-0.3, 0, 0)), at(7.95, bonds=(1,), v=(0.3, 0, 0))
    stopped = {
        "at step 2, colloid 1 would move more than": suspension(box, at(6, v=(3, 0, 0))),
        "at step 2, the bond between colloids [12] and [12]": suspension(
            box, *parting, bonds=bonds
        ),
    }
    for message, config in stopped.items():
        with lb.Simulation(config) as simulation, pytest.raises(lb.ColloidError, match=message):
            simulation.step(3)


def test_impossible_particles_are_named_on_every_rank():
    on_ranks(2, meet_refusals)


@slow
def test_the_benchmark_times_a_peer_from_the_same_start(tmp_path):
    peer = tmp_path / "peer"
    peer.write_text(
        "#!/bin/sh\ngrep -q from_file input && test $(head -n 1 config.cds.init.001-001) = 8 &&\n"
        "echo 'Time step loop: 0.1 0.3 0.4 0.2 (2 calls)' && echo 'Ludwig finished normally.'\n"
    )
    peer.chmod(0o755)
    options = ["--edge", 16, 24, "--steps", 2, "--ludwig", peer, "--json", "--plot", "plot.png"]
    small, large = json.loads(
        mpirun(2, "pgashalo-bench", "colloids", *options, cwd=tmp_path).stdout
    )["rows"]
    assert (small["spheres"], large["spheres"]) == (8, 27)
    assert small["ratio"] == pytest.approx(200 / small["ms_a_step"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["peer", "plot.png"]
