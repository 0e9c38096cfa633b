"""Lattices that store only their pores, against the same ones stored whole."""

import itertools
import os
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.reference import run_command

import pgashalo as ph

ROCK = lb.Config(
    size=(40, 18, 22),
    viscosity=0.07,
    force=(1e-4, -2e-4, 3e-4),
    initial=lb.InitialFlow(kind="1d_poiseuille", u=(0.03, -0.02, 0.01)),
    porous=lb.Porous(structure="file"),
)


def build(config, solid, **options):
    return lb.Simulation(config, porous=lambda grid: (solid[grid.slices], None, None), **options)


def uneven_solid(size):
    """Planes with many pores, with few and with none, so that links reach over varying tiles."""
    random = np.random.default_rng(3)
    shares = random.choice([0.0, 0.05, 0.4, 0.9], size[0])
    shares[[0, -1]] = 0.7
    return (random.random(size) >= shares[:, None, None]).astype(np.uint8)


def compare_with_a_whole_lattice():
    from ludwig_lb.fluid import packed

    solid, ranks = uneven_solid(ROCK.size), ph.world().size
    for axis, (precision, threads) in zip(
        itertools.cycle(range(3)), itertools.product(("double", "single"), "123")
    ):
        os.environ["OMP_NUM_THREADS"] = threads
        config = replace(
            ROCK, precision=precision, grid=tuple(np.roll([ranks, 1, 1], axis).tolist())
        )
        results = []
        for packed.MOST_POROSITY in (0, 1):
            with build(config, solid) as simulation:
                assert bool(simulation.system.fluid.packed) == packed.MOST_POROSITY
                simulation.step(5)
                simulation.step(3)
                walls = ph.world().allreduce(simulation.system.fluid.wall_momentum)
                results.append([walls, *map(simulation.local, ("dist", "rho", "vel"))])
        (walls, *whole), (packed_walls, *pores) = results
        assert all(map(np.array_equal, whole, pores)), (precision, threads)
        assert np.allclose(walls, packed_walls, 1e-12 if precision == "double" else 1e-5, 0)


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.kernels), 2])
def test_packing_changes_no_bit_of_the_fields(ranks):
    on_ranks(ranks, compare_with_a_whole_lattice, env={"OMP_WAIT_POLICY": "passive"})


def measure_memory():
    config = replace(ROCK, size=(64, 64, 64))
    solid = (np.random.default_rng(1).random(config.size) > 0.2).astype(np.uint8)
    build(ROCK, uneven_solid(ROCK.size)).close()  # which imports all that is needed
    tracemalloc.start()
    with build(config, solid) as simulation:
        simulation.step(2)
        used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.2 * 152 < used / solid.size < 55

    solid.tofile("map-000000000.001-001")
    Path("input").write_text("size 64_64_64\nporous_media_file yes\nN_cycles 2\n")
    assert run_command(".", "--check") == 0
    told = float(re.search(r"Memory: +(\S+) MiB", Path("log").read_text())[1]) * 2**20
    assert used < told < 1.2 * used


def test_memory_follows_the_pores_and_check_tells_it(tmp_path):
    on_ranks(1, measure_memory, cwd=tmp_path)


def exceed_the_offsets():
    from ludwig_lb.fluid import packed

    solid = np.ones(ROCK.size, np.uint8)
    solid[25:] = 0
    packed.MOST_SLOTS = 19 * 4000
    with pytest.raises(ph.Error, match=r"rank 1: 5,940 fluid sites .* about 4,000 .* more ranks"):
        build(replace(ROCK, grid=(2, 1, 1)), solid)
    with build(ROCK, solid) as balanced:
        balanced.step(2)


def test_too_many_pores_on_one_rank_are_refused_on_all():
    on_ranks(2, exceed_the_offsets)


def survey_a_lopsided_solid():
    solid, asked = np.ones((64, 64, 64), np.uint8), []
    solid[40:] = 0

    def porous(grid):
        asked.append(grid.local_shape)
        return solid[grid.slices], None, None

    lb.Simulation(replace(ROCK, size=solid.shape, grid=(2, 1, 1)), porous=porous).close()
    assert asked == [(32, 64, 64)]

    for grid, share in ("", 0.5), ("grid 2_1_1", 0.9):
        if ph.world().rank == 0:
            solid.tofile("map-000000000.001-001")
            Path("input").write_text(f"size 64_64_64\nporous_media_file yes\nN_cycles 2\n{grid}\n")
        ph.world().Barrier()
        assert run_command(".", "--check") == 0
        ph.world().Barrier()
        told = re.search(r"(\S+) MiB in all, at most (\S+) MiB", Path("log").read_text())
        assert abs(float(told[2]) / float(told[1]) - share) < 0.05, grid
        ph.world().Barrier()


def test_a_grid_that_stays_reads_its_map_once_and_check_tells_its_fullest_rank(tmp_path):
    on_ranks(2, survey_a_lopsided_solid, cwd=tmp_path)
