"""`pgashalo map`."""

import json
import sys

import numpy as np
import pytest
from launch import on_ranks, run

import pgashalo as ph
from pgashalo.commands.cli import main
from pgashalo.placement import Graph, draw, write_graph


def test_json_without_mpi():
    code = "import sys; sys.modules['mpi4py.MPI'] = None\n"
    code += "from pgashalo.commands.cli import main; sys.exit(main())"
    words = ["map", "--stencil", "16x8x4", "--machine", "torus:4x16x8", "--json"]
    result = json.loads(run(sys.executable, "-c", code, *words).stdout)
    coords, dims = np.reshape(result["placement"], (16, 8, 4, 3)), np.array([4, 16, 8])
    assert len(np.unique(coords.reshape(-1, 3), axis=0)) == 512
    for axis in range(3):
        apart = abs(coords - np.roll(coords, 1, axis))
        assert (np.minimum(apart, dims - apart).sum(axis=-1) == 1).all()
    assert result["hop_bytes"] == result["after"]["hop_bytes"] == 6 * 512
    assert result["before"]["hop_bytes"] > result["hop_bytes"]
    assert (result["version"], result["modelled"]) == (1, True)
    figures = {"bytes", "hop_bytes", "hops_per_byte", "off_node_bytes", "busiest_link_bytes"}
    assert set(result) >= {"machine", "tasks", "stencil", "method", "ranks", *figures}
    assert set(result["before"]) == set(result["after"]) >= figures


def test_table_and_rank_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_graph(Graph.stencil((8,), periodic=False, bytes=1000), "chain.mtx")
    words = "--graph chain.mtx --machine mesh:4 --hosts n[1-4] --nodes n1,n4 --ppn 4 --cyclic"
    assert main(["map", *words.split(), "--rankfile", "hosts"]) == 0
    table = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert table[0] == "Tasks: 8, a stencil of 8, not periodic"
    assert table[4:9] == [
        "Modelled, in each step launch order mapped",
        "hop-bytes 42,000 6,000",
        "hops per byte 3.000 0.429",
        "bytes leaving nodes 14,000 2,000",
        "bytes on the busiest link 7,000 1,000",
    ]
    hosts = (tmp_path / "hosts").read_text().split()
    assert hosts in (["n1"] * 4 + ["n4"] * 4, ["n4"] * 4 + ["n1"] * 4)


@pytest.mark.slow
def test_pictures(tmp_path):
    words = ["map", "--stencil", "4x6", "--machine", "mesh:3x8", "--plot", str(tmp_path / "a.png")]
    assert main(words) == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    draw(Graph(3, [], []), tmp_path / "a.svg")
    assert "3 tasks, 0 messages" in (tmp_path / "a.svg").read_text()
    with pytest.raises(ph.Error, match="cannot write"):
        draw(Graph(3, [], []), tmp_path / "a.xyz")


def print_nodes():
    machine = ph.detect_machine()
    if ph.world().rank == 0:
        print(*(machine.hosts[node] for node in machine.node_of), len(machine.nodes))


@pytest.mark.slow
def test_mpiexec_follows_the_rank_file(tmp_path, capsys):
    write_graph(Graph(4, [0, 1], [3, 2]), graph := tmp_path / "pairs.mtx")
    version = run("mpiexec", "--version").stdout
    launcher = "openmpi" if "Open MPI" in version else "impi" if "Intel" in version else "mpich"
    words = f"--machine flat:2 --hosts host-a,host-b --ppn 2 --launcher {launcher} --json".split()
    assert main(["map", *words, "--graph", str(graph), "--rankfile", str(tmp_path / "ranks")]) == 0
    result = json.loads(capsys.readouterr().out)
    options = result["launch"].removeprefix("mpiexec").removesuffix("-n 4")
    order = {"TWO_HOSTS_ORDER": run("sh", "-c", f"echo {options}").stdout}
    *hosts, nodes = on_ranks(4, print_nodes, two_hosts=True, env=order).stdout.split()
    assert hosts == [("host-a", "host-b")[node] for (node,) in result["placement"]]
    assert hosts[0] == hosts[3] != hosts[1] == hosts[2]
    assert nodes == "2"  # so the ranks of a host share memory


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--stencil 4x4 --machine torus:3x3", "2 ranks per node"),
        ("--stencil 4xa --machine torus:4x4", "--stencil takes whole numbers"),
        ("--stencil 4x0 --machine torus:4x4", "at least 1"),
        ("--stencil 9999x9999x9999 --machine torus:4", "do not fit"),
        (f"--stencil {'1x' * 70}2 --machine torus:4", "71 axes"),
        ("--stencil 4 --machine mesh:4 --effort 1e30", "effort must be at most"),
        ("--stencil 4x4 --periodic 1,0,1 --machine torus:4x4", "each of the 2 axes"),
        ("--stencil 4x4 --bytes nan --machine torus:4x4", "finite"),
        ("--stencil 4 --pattern --machine torus:4", "describes a --graph"),
        ("--stencil 2 --machine flat:2 --hosts a:2,b --rankfile hosts", "host name 'a:2'"),
        ("--stencil 4 --machine donut:4", "unknown machine"),
        ("--graph absent.mtx --machine torus:4", "cannot read absent.mtx"),
        ("--stencil 4 --machine torus:4 --rankfile hosts", "give --hosts"),
        ("--stencil 4 --machine torus:4 --hosts n[1-4] --rankfile no/folder", "cannot write"),
    ],
)
def test_refusals(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["map", *words.split()]) == 1
    out, err = capsys.readouterr()
    assert cause in err
    assert not out
