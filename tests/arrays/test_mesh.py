"""Unstructured exchanges against a serial table of all ids."""

import sys

import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, mpirun, on_ranks


def random_meshes(transports):
    import pgashalo as ph

    comm = ph.world()
    for seed, transport in enumerate(transports * 2):
        rng = np.random.default_rng(seed)
        count = (3000, 7)[seed % 2]
        ids = rng.choice(2**62, count, replace=False) - 2**61 if seed % 3 else np.arange(count)
        owner = rng.integers(seed % 2 * (comm.size > 1), comm.size, count)  # rank 0 may own none
        # Ghosts may repeat, and may be of the rank's own ids.
        wanted = [rng.integers(0, count, rng.integers(count)) for _ in range(comm.size)]
        mine, ghosts = rng.permutation(np.flatnonzero(owner == comm.rank)), wanted[comm.rank]
        truth = np.random.default_rng(seed).integers(1, 1000, (count, 3))
        with ph.Mesh(ids[mine], ids[ghosts]) as mesh:
            a = mesh.field(dtype="i4")
            b = mesh.wrap(np.zeros((3, len(mesh)))[::-1].T)
            c = mesh.field(components=3)
            halo = ph.Halo(a, b, c, transport=transport)
            pairs = [(a, truth[:, 0]), (b, truth), (c, -truth)]
            for scale in (1, 2, 3):
                for field, table in pairs:
                    field.interior[...] = scale * table[mine]
                halo.exchange()
                for field, table in pairs:
                    assert np.array_equal(field.data, scale * table[np.r_[mine, ghosts]])
            halo.accumulate()
            copies = 1 + np.bincount(np.concatenate(wanted), minlength=count)
            for field, table in pairs:
                assert np.array_equal(field.interior, 3 * (table.T * copies).T[mine])
                assert np.array_equal(field.ghosts, 3 * table[ghosts])


def bad_ids():
    import pgashalo as ph

    rank = ph.world().rank
    cases = {
        "id 5 is owned twice: by rank 0 and rank 1": ([rank + 10, 5], []),
        "rank 1 has a ghost with id 99, which no rank owns": ([rank], [99] * (rank == 1)),
        "rank 1: ghosts must be": ([rank], [0.5] if rank == 1 else []),
    }
    for message, arguments in cases.items():
        with pytest.raises(ph.Error, match=message):
            ph.Mesh(*arguments)
    mesh = ph.Mesh([rank], [0])
    with pytest.raises(ph.Error, match="needs a row for each"):
        mesh.wrap(np.zeros(3))
    with pytest.raises(ph.Error, match="not meshes"):
        ph.Halo(mesh.field(), stencil="star")


def meshes(transports):
    import pgashalo as ph

    random_meshes(transports)
    if ph.world().size > 1:
        bad_ids()


@pytest.mark.parametrize("ranks", [1, 3])
def test_meshes(ranks):
    on_ranks(ranks, meshes, TRANSPORTS)


@pytest.mark.slow
def test_meshes_on_two_hosts():
    on_ranks(4, meshes, ["auto", "rma", "p2p"], two_hosts=True)


def test_the_triangle_mesh_example_converges_at_second_order():
    def error(ranks, refinements):
        script = ROOT / "examples" / "triangle_mesh.py"
        return float(mpirun(ranks, sys.executable, script, refinements).stdout.split()[-1])

    assert 3.5 < error(1, 3) / error(3, 4) < 4.5
