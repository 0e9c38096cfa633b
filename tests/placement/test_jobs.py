"""Placement in running jobs: detecting nodes, arranging grids, and the contention benchmark."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun, on_ranks
from pgashalo_bench.pairings import PATTERNS

import pgashalo as ph
from pgashalo.placement import Graph, Machine, recognise, traffic


def exchanged_halo(grid):
    """A halo whose ghosts have been checked against the whole periodic array."""
    whole = np.arange(np.prod(grid.shape), dtype=float).reshape(grid.shape)
    u = grid.field(halo=1)
    u.interior[...] = whole[u.slices]
    halo = ph.Halo(u, stencil="box")
    halo.exchange()
    with_ghosts = tuple(slice(s.start, s.stop + 2) for s in u.slices)
    assert (u.data == np.pad(whole, 1, "wrap")[with_ghosts]).all()
    return halo


def grids_on_a_model():
    comm = ph.world()
    assert len(ph.detect_machine().nodes) == 1
    assert ph.detect_machine(network="slurm:topology.conf").nodes.tolist() == [2]
    with ph.Grid((40,), periodic=True) as grid:
        assert grid.coords == (comm.rank,)
    machine = Machine("torus:4", nodes=[0, 2, 1, 3])
    with ph.Grid((40,), periodic=True, machine=machine) as grid:
        graph = ph.communication_graph(exchanged_halo(grid))
    assert graph.bytes.tolist() == [8] * 8
    assert traffic(graph, machine).hops_per_byte == 1
    assert recognise(graph) is not None
    with ph.Grid((8, 8), machine="torus:2x2", blocks=(2, 1)) as grid:
        assert len(grid.partition) == 8

    sent, received = np.zeros(comm.rank + 1), np.zeros((comm.rank - 1) % 4 + 1)
    with ph.Plan([((comm.rank + 1) % 4, sent)], [((comm.rank - 1) % 4, received)]) as plan:
        graph = ph.communication_graph(plan, plan)
    assert (graph.targets.tolist(), graph.bytes.tolist()) == ([1, 2, 3, 0], [16, 32, 48, 64])

    for options, cause in [
        ({"machine": Machine("torus:3")}, "has 3 ranks"),
        ({"machine": "torus:x"}, "not a positive integer"),
        ({"machine": 4}, "must be a placement.Machine"),
        ({"machine": machine, "procs": (4,)}, "cannot reorder"),
        ({"machine": machine if comm.rank else None}, "disagree on the machine"),
        ({"procs": (4,) if comm.rank else None}, "disagree"),
    ]:
        with pytest.raises(ph.Error, match=cause):
            ph.Grid((40,), **options)
    with pytest.raises(ph.Error, match="no node named"):
        ph.detect_machine(comm, "flat:2", hosts="elsewhere[1-2]")


def test_grids_on_a_model(tmp_path):
    fabrics = f"SwitchName=far Nodes=far[1-2]\nSwitchName=near Nodes={socket.gethostname()}"
    (tmp_path / "topology.conf").write_text(fabrics)
    on_ranks(4, grids_on_a_model, cwd=tmp_path)


def interface_bytes():
    """What has crossed the link between the two hosts, by the kernel's count."""
    line = next(x for x in Path("/proc/net/dev").read_text().splitlines() if "mpi0:" in x)
    counters = line.partition(":")[2].split()
    return int(counters[0]) + int(counters[8])


def dealt_round_robin():
    world = ph.world()
    half = world.size // 2
    comm = world.Split(0, world.rank % half * 2 + world.rank // half)
    machine = ph.detect_machine(comm)
    assert (machine.node_of.tolist(), machine.hosts) == ([0, 1] * half, ["host-a", "host-b"])
    named = ph.detect_machine(comm, "mesh:4", hosts="host-b,x,y,host-a")
    assert named.hops(0, [1, 2]).tolist() == [3, 0]
    with pytest.raises(ph.Error, match="2 nodes"):
        ph.detect_machine(comm, "flat:1")

    counted, shape = {}, (64 * half, 32, 32)
    for order, procs in [("launch", (world.size, 1, 1)), ("bricks", None)]:
        with ph.Grid(shape, periodic=True, comm=comm, procs=procs) as grid:
            assert grid.procs == (world.size, 1, 1)
            assert procs is None or grid.coords == (comm.rank, 0, 0)
            halo = exchanged_halo(grid)
            modelled = 50 * traffic(ph.communication_graph(halo), machine).off_node_bytes
            comm.Barrier()
            before = interface_bytes()
            comm.Barrier()
            for _ in range(50):
                halo.exchange()
            comm.Barrier()
            counted[order] = interface_bytes() - before
            assert modelled <= counted[order] < 1.5 * modelled
    assert counted["bricks"] < 1.2 / half * counted["launch"]
    if comm.rank == 0:
        print(counted)


@pytest.mark.slow
def test_bricks_send_less_over_the_wire():
    print(on_ranks(4, dealt_round_robin, two_hosts=True).stdout)


@pytest.mark.parametrize(
    ("spec", "slots", "most"),
    [("torus:8x3", 1, 2), ("mesh:3x8", 2, 8), ("tree:3x4", 2, 8), ("flat:3", 4, 4)],
)
def test_contention_patterns(spec, slots, most):
    machine = Machine(spec, ranks_per_node=slots, cyclic=True)
    cases = {name: dict(pattern(machine, 99, 1)) for name, pattern in PATTERNS.items()}
    for pairs in (pairs for found in cases.values() for pairs in found.values()):
        assert len(np.unique(pairs)) == 2 * len(pairs) > 0
    assert sorted(cases["one-to-each"].values()) == [[(0, r)] for r in range(1, machine.ranks)]
    near, random = (machine.hops(*np.transpose(pairs)) for pairs in cases["all-pairs"].values())
    assert len(near) == len(random) == machine.ranks // 2
    assert near.mean() < random.mean()
    for case, pairs in cases["equal-distance"].items():
        assert {f"{hops} hops" for hops in machine.hops(*np.transpose(pairs))} == {case}
    sharing = [
        traffic(Graph(machine.ranks, *np.transpose(pairs)), machine).busiest_link_bytes
        for pairs in cases["one-link"].values()
    ]
    assert sharing == list(range(1, most + 1))


QUICK = ["pgashalo-bench", "contention", "--sizes", "8", "4096", "--repeats=1", "--seconds=.001"]


def test_contention_table():
    lines = mpirun(2, *QUICK).stdout.splitlines()
    assert "modelled" in lines[0]
    assert len(set(map(len, lines[1:]))) == 1
    assert {line.split()[0] for line in lines[2:]} == set(PATTERNS)


@pytest.mark.slow
def test_contention_across_hosts(tmp_path):
    plot = tmp_path / "contention.png"
    result = json.loads(mpirun(4, *QUICK, "--json", "--plot", plot, two_hosts=True).stdout)
    rows = {(r["pattern"], r["case"]): r for r in result["rows"] if r["bytes"] == 4096}
    assert result["nodes"] == 2
    assert [rows["one-to-each", f"0 with {rank}"]["hops"] for rank in (1, 2, 3)] == [0, 2, 2]
    assert rows["one-link", "2 across"]["sharing"] == 2
    assert all(row["time_us"] > 0 for row in rows.values())
    assert plot.read_bytes().startswith(b"\x89PNG")
    alone = mpirun(1, *QUICK, check=False)
    assert alone.returncode
    assert "at least 2 ranks" in alone.stderr
