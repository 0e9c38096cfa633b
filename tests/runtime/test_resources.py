"""Limits: small shared memory, MPI's windows, leaks, and living beside the program's own MPI."""

import os
import sys
import time
import tracemalloc

import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, on_ranks, require, run


def cramped():
    from oracle import check_halo

    import pgashalo as ph

    grid = ph.Grid((8, 1000, 500), periodic=True, procs=(2, 1, 1))
    fields = [grid.field(halo=(1, 0, 0)) for _ in range(3)]  # 46 MiB each
    for k, field in enumerate(fields):
        field.data[...] = k
    wide = ph.Halo(*fields)
    assert {link.path for link in wide.links} == {"p2p"}
    with pytest.raises(ph.Error, match="--shm-size"):
        ph.Halo(*fields, transport="shm")
    for halo in (wide, ph.Halo(*fields, transport="rma")):
        for step in range(3):
            fields[-1].interior[...] = step
            halo.exchange()
            assert (fields[-1].data == step).all()
    tall = ph.Grid((40_000, 400), procs=(2, 1)).field(halo=1)
    assert {link.path for link in ph.Halo(tall).links} == {"staged"}
    assert "direct" in check_halo(ph.Grid((20, 60), procs=(2, 1)).field(halo=1))


def in_small_shared_memory(function, *prefix):
    enter = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0), "sh", "-c"]
    enter += ['mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"]
    require(run(*enter, "true", check=False).returncode == 0, "cannot mount a private /dev/shm")
    code = f"import runpy; runpy.run_path({__file__!r})[{function.__name__!r}]()"
    return run(*enter, "mpiexec", "-n", 2, *prefix, sys.executable, "-c", code)


def spare_bytes_without_room():
    import pgashalo as ph
    from pgashalo.memory.shared import SharedWindow, address_of, commit

    context = ph.Grid(2).inner.context
    part = SharedWindow.allocate(context, 0, spare=100 << 20).part(context.rank)
    commit(address_of(part), 1 << 20)
    part[: 1 << 20] = 1
    context.comm.Barrier()
    with pytest.raises(ph.Error, match="no room"):
        commit(address_of(part), len(part))
    del part


def test_a_full_folder_is_an_error_on_old_kernels(tmp_path):
    shim = tmp_path / "old_kernel.so"
    run("cc", "-shared", "-fPIC", "-o", shim, ROOT / "tests" / "native" / "old_kernel.c")
    in_small_shared_memory(spare_bytes_without_room, "env", f"LD_PRELOAD={shim}")


def test_64_mib_of_shared_memory():
    result = in_small_shared_memory(cramped)
    assert result.stderr.count("does not fit in shared memory") == 1
    assert "--shm-size" in result.stderr


def usage():
    with open("/proc/self/statm") as statm, open("/proc/self/maps") as maps:
        return np.array(
            [len(os.listdir("/proc/self/fd")), len(list(maps)), int(statm.read().split()[1]) * 4]
        )


def create_and_close(rounds):
    import pgashalo as ph

    comm = ph.world().Dup()  # unlike the world's, its private copies are made anew each time
    for k in range(rounds):
        if k == 200:
            before = usage()
        with ph.Grid((8, 64), periodic=(True, False), comm=comm, procs=(2, 1)) as grid:
            u = grid.field(halo=1)
            u.interior[...] = k
            ph.Halo(u, transport=TRANSPORTS[k % 3]).exchange()
            assert u.data[0, 1] == k
    descriptors, mappings, kibibytes = usage() - before
    assert descriptors <= 0 and mappings < 10 and kibibytes < 3000, (
        descriptors,
        mappings,
        kibibytes,
    )
    assert not [
        name
        for name in os.listdir("/dev/shm")
        if name.startswith(f"pgashalo-{grid.inner.context.token}")
    ]


@pytest.mark.parametrize(
    "rounds",
    [pytest.param(400, marks=pytest.mark.slow), pytest.param(5200, marks=pytest.mark.thorough)],
)
def test_nothing_leaks(rounds):
    on_ranks(2, create_and_close, rounds, timeout=400)


def many_alive():
    import pgashalo as ph
    from pgashalo.runtime.context import handles_in_use

    grid = ph.Grid(16, periodic=True)
    u, before = grid.field(halo=1), handles_in_use()
    halos = [ph.Halo(u, transport="rma") for _ in range(2200)]
    assert handles_in_use() - before < 8
    shared = [ph.Halo(grid.field(halo=1)) for _ in range(2200)]
    shared[-1].exchange()
    for halo in halos[-200::2]:
        halo.close()
    halos.append(ph.Halo(u, transport="rma"))
    u.interior[...] = 1
    halos[-1].exchange()
    assert u.data.all()
    grid.close()


@pytest.mark.slow
def test_more_live_plans_than_mpich_has_windows():
    on_ranks(2, many_alive, timeout=400)


def dropped_fields_are_freed():
    import pgashalo as ph

    grid = ph.Grid(16, periodic=True)
    before = usage()
    for _ in range(100):
        ph.Halo(grid.field(halo=1), transport="shm").exchange()
    assert (usage() - before)[1] < 10


def beside_the_program():
    from mpi4py import MPI
    from oracle import check_halo

    import pgashalo as ph

    world = MPI.COMM_WORLD
    for comm in (world, world.Split(world.rank == 1, -world.rank)):
        box = np.zeros(1, "i8")
        anything = comm.Irecv(box, MPI.ANY_SOURCE, MPI.ANY_TAG)
        with ph.Grid((6, 20), periodic=True, comm=comm) as grid:
            u = grid.field(halo=1)
            for transport in TRANSPORTS:
                check_halo(u, transport=transport)
            u.gather()
            assert not anything.Test()
            comm.Barrier()
            sends = [
                comm.Isend(np.array([tag]), (comm.rank + 1) % comm.size, tag) for tag in range(40)
            ]
            check_halo(u, transport="p2p")
        anything.Wait()
        for tag in range(1, 40):
            comm.Recv(box, MPI.ANY_SOURCE, MPI.ANY_TAG)
            assert box[0] == tag
        MPI.Request.Waitall(sends)
    dropped_fields_are_freed()

    # A wait on shared memory keeps the program's own large message moving.
    halo = ph.Halo(ph.Grid(9, periodic=True).field(halo=1), timeout=30)
    message = np.ones((1 << 20, 2))
    every_other = MPI.DOUBLE.Create_vector(1 << 20, 1, 2).Commit()
    sending = world.Isend([message, 1, every_other], 1) if world.rank == 0 else MPI.Request()
    if world.rank == 1:
        world.Recv([message, 1, every_other], 0)
    halo.exchange()
    sending.Wait()
    every_other.Free()


def test_the_programs_messages_and_communicators_are_left_alone():
    on_ranks(3, beside_the_program)


def plan_one_rank(side):
    """Plan the middle rank's halo among side³, and count the Python calls that it takes."""
    from pgashalo.geometry.partition import Partition
    from pgashalo.geometry.stencil import GhostStencil

    def plan():
        partition = Partition.regular((32 * side,) * 3, (side,) * 3)
        return GhostStencil(partition, (True,) * 3, ((1, 1),) * 3, (False,) * 3).patches(
            side**3 // 2
        )

    began = time.process_time()
    outgoing, incoming = plan()
    seconds, calls = time.process_time() - began, []
    assert len(outgoing) == len(incoming) == 26
    sys.setprofile(lambda *_: calls.append(None))
    plan()
    sys.setprofile(None)
    tracemalloc.start()
    plan()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, len(calls), peak


def test_planning_does_not_grow_with_the_rank_count():
    (_, few_calls, few_bytes), (_, calls, peak) = plan_one_rank(5), plan_one_rank(100)
    assert calls < 1.1 * few_calls and peak < 1.5 * few_bytes and peak < 10e6
    assert "mpi4py.MPI" not in sys.modules
