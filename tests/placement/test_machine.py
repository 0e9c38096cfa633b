"""The machine model against explicit networks, and the files that describe machines and graphs."""

import collections
import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from pgashalo import Error
from pgashalo.placement import Graph, Machine, read_graph, traffic, write_graph, write_rank_file

TOPOLOGY = """\
# Two spines over three leaves, one of them a level further down
SwitchName=leaf0 Nodes=n[01-03]
switchname=leaf1 nodes=n[04-05],gpu1  LinkSpeed=100
SwitchName=leaf2 \\
    Nodes=rack[1-2]n[8-9]
SwitchName=extra Switches=leaf2
SwitchName=spine0 Switches=leaf[0-1],extra
SwitchName=spine1 Switches=leaf[0-1],extra   # a twin
"""


def saved(folder, text, name="topology.conf"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(folder / name)


def walk(here, goal, dims, wraps):
    """The links of a route along one axis after another; rings here are odd, so there is one."""
    here = list(here)
    for axis, n in enumerate(dims):
        while (ahead := goal[axis] - here[axis]) != 0:
            before, upwards = tuple(here), ahead % n < n / 2 if wraps[axis] else ahead > 0
            here[axis] = (here[axis] + (1 if upwards else -1)) % n
            yield before, tuple(here)


@pytest.mark.parametrize(
    ("spec", "wraps"),
    [("torus:5x3x7", [1, 1, 1]), ("mesh:4x6", [0, 0]), ("torus:5x4mx3", [1, 0, 1])],
)
def test_lattices_agree_with_walking_the_routes(spec, wraps):
    rng = np.random.default_rng(0)
    machine = Machine(spec, ranks_per_node=2, nodes=rng.permutation(24)[:20])
    graph = Graph(40, *rng.integers(0, 40, (2, 200)), rng.random(200))
    links, leaving = collections.Counter(), 0
    for a, b, size in zip(graph.sources, graph.targets, graph.bytes, strict=True):
        route = list(walk(machine.coords(a), machine.coords(b), machine.dims, wraps))
        assert machine.hops(a, b) == len(route)
        assert machine.rank(machine.coords(a), a % 2) == a
        links.update(dict.fromkeys(route, size))
        leaving += size * bool(route)
    model = traffic(graph, machine)
    assert (model.hop_bytes, model.busiest_link_bytes, model.off_node_bytes) == pytest.approx(
        (links.total(), max(links.values()), leaving)
    )


def test_the_far_side_of_a_ring_is_reached_both_ways():
    assert traffic(Graph(4, [0], [2], 10), Machine("torus:4")).busiest_link_bytes == 5


def test_trees():
    fat = Machine("fattree:2x3x4", ranks_per_node=2, cyclic=True)
    assert (fat.kind, fat.dims, fat.ranks) == ("tree", (2, 3, 4), 48)
    assert fat.hops(0, [24, 1, 4, 12]).tolist() == [0, 2, 4, 6]
    assert fat.coords(47).tolist() == [1, 2, 3]
    assert fat.rank((1, 2, 3)) == 23
    across = Graph(8, range(4), range(4, 8))
    assert traffic(across, Machine("fattree:2x4")).busiest_link_bytes == 1
    assert traffic(across, Machine("tree:2x4")).busiest_link_bytes == 4


def test_nodes_from_labels_and_rank_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    machine = Machine.from_nodes("babbc")
    assert (machine.node_of.tolist(), machine.hosts) == ([0, 1, 0, 0, 2], ["b", "a", "c"])
    for launcher, command in [
        ("mpich", "mpiexec -f 'my ranks'"),
        ("impi", "mpiexec -machinefile 'my ranks'"),
        ("srun", "SLURM_HOSTFILE='my ranks' srun --distribution=arbitrary"),
    ]:
        assert write_rank_file(machine, [1, 0, 3], "my ranks", launcher) == f"{command} -n 3"
        assert (tmp_path / "my ranks").read_text() == "a\nb\nb\n"
    assert "-rankmap $(cat f.rankmap)" in write_rank_file(machine, [0, 2, 1, 3, 4], "f")
    assert (tmp_path / "f.rankmap").read_text() == "0,0,1,0,3\n"
    write_rank_file(machine, [2, 1, 3], "f", "openmpi")
    assert not (tmp_path / "f.rankmap").exists()
    assert (tmp_path / "f").read_text() == "rank 0=b slot=0\nrank 1=a slot=0\nrank 2=b slot=1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_slurm_topology(tmp_path, encoding):
    file = saved(tmp_path, TOPOLOGY.replace("\n", "\r\n").encode(encoding))
    assert Machine(file).hosts[4:] == ["n05", "gpu1", "rack1n8", "rack1n9", "rack2n8", "rack2n9"]
    machine = Machine(f"slurm:{file}", nodes="n[02-03],gpu1,rack2n[8-9]")
    assert machine.hops(0, range(5)).tolist() == [0, 2, 4, 5, 5]
    assert machine.hops(3, 4) == 2
    assert [machine.rank(machine.coords(rank)) for rank in range(5)] == list(range(5))
    assert machine.with_ranks(["gpu1.cluster", "n04"]).hops(0, 1) == 2
    # Three messages leave leaf0, shared between the two spines.
    assert traffic(Graph(6, [0, 1, 2], [3, 4, 5]), Machine(file)).busiest_link_bytes == 1.5


def test_slurm_blocks_includes_and_separate_fabrics(tmp_path):
    saved(tmp_path, "".join(f"BlockName=b{k} Nodes=n{k}[0-1]\n" for k in range(4)), "blocks")
    machine = Machine(saved(tmp_path, "Include blocks\nBlockSizes=2,4\n"))
    assert machine.hops(0, [1, 2, 4]).tolist() == [2, 4, 6]
    file = saved(tmp_path, "SwitchName=a Nodes=a[1-2]\nSwitchName=b Nodes=b[1-2]\n")
    assert Machine(file, nodes="b1,b2").hops(0, 1) == 2
    with pytest.raises(Error, match="no switch joins a1 and b1"):
        Machine(file)
    overlapping = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\nSwitchName=c Switches=a,b"
    with pytest.warns(UserWarning, match="overlap"):
        Machine(saved(tmp_path, overlapping))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no nodes"),
        ("SwitchName=a Nodes=n[3-1]", "line 1: .*reversed"),
        ("SwitchName=a Nodes=n[1-3", "unbalanced"),
        ("SwitchName=a Nodes=n[0-99999999999]", "too long"),
        ("SwitchName=a", "names no nodes"),
        ("SwitchName=a Nodes=n Switches=b", "either Nodes= or Switches="),
        ("SwitchName=a Nodes=n\nBlockName=b Nodes=m", "line 2: .*mixes"),
        ("BlockName=a Nodes=n\nBlockSizes=1,x", "line 2: BlockSizes"),
        ("RingName=a Nodes=n,m,n", "a node twice"),
        ("RingName=a Nodes=n\nRingName=b Nodes=m", "nothing joins a and b"),
        ("- topology: t\n  flat: true", "flat:N with hosts"),
        ("- topology: t\n  tree: [", "as YAML: .*line 2"),
        ("- topology: t\n  tree: {switches: [{switch: s, node: n}]}", "unknown key 'node'"),
        ("- topology: t\n  tree: {switches: s}", "switches must be a list"),
        ("- torus3d: {toruses: [{name: p, dims: {x: 1, y: 1, z: 1}, nodes: 'n,m'}]}", "not fit"),
        ("SwitchName=a Nodes=n Colour=red", "unknown key 'colour'"),
        ("Nodes=n1", "expected SwitchName"),
        ("SwitchName=a Nodes=n\nSwitchName=a Nodes=m", "line 2: a is already defined"),
        ("SwitchName=a Nodes=n\nSwitchName=b Switches=a,c", "line 2: switch c is not defined"),
        ("SwitchName=a Nodes=n\nSwitchName=b Switches=a,b", "loop"),
        ("Include topology.conf", "includes itself"),
    ],
)
def test_bad_topologies_are_refused(tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        Machine(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("ring:4", {}, "unknown machine"),
        ("torus", {}, "unknown machine"),
        ("torus:4x0", {}, "'0' is not a positive"),
        ("mesh:4xx4", {}, "'' is not a positive"),
        ("torus:9999x9999x9999", {}, "more than"),
        ("slurm:absent", {}, "cannot read absent"),
        ("torus:4", {"ranks_per_node": 0}, "ranks per node"),
        ("torus:4", {"ranks_per_node": [1, 2]}, "2 entries for 4 nodes"),
        ("torus:4", {"nodes": "2-4"}, "nodes 0 to 3, not 4"),
        ("torus:4", {"nodes": [1, 1]}, "node 1 twice"),
        ("torus:4", {"nodes": []}, "no nodes"),
        ("torus:4x4", {"nodes": [(1, 4)]}, "no node at"),
        ("torus:4", {"nodes": "n1"}, "no node named 'n1'"),
        ("torus:4", {"hosts": "n[1-3]"}, "4 different host names"),
    ],
)
def test_bad_machines_are_refused(spec, options, cause):
    with pytest.raises(Error, match=cause):
        Machine(spec, **options)


def distances(spec, **options):
    machine = Machine(spec, **options)
    ranks = np.argsort([machine.hosts[node] for node in machine.node_of])
    return machine.hops(ranks[0], ranks).tolist()


YAML = """\
# Several ways to see eight nodes
---
- topology: plain
  flat: true
- topology: switches
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[0-2]
      - switch: s0
        nodes: n[0-3]
      - switch: s1
      - switch: s2
        nodes: n[4-7]
- topology: blocks
  cluster_default: true
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: b0, nodes: "n[0-1]"}
      - {block: b1, nodes: null}
      - {block: b2, nodes: "n[2-3]"}
      - {block: b3, nodes: "n[4-5]"}
- topology: rings
  ring:
    rings: [{ring: r0, nodes: "n[0-2]"}, {ring: r1, nodes: "n[3-7]"}]
- topology: torus
  torus3d:
    toruses:
      - {name: pod, dims: {x: 4, y: 2, z: 1}, nodes: "n[0-7]"}
      - name: sparse
        dims: {x: 1, y: 6, z: 2}
        regions:
          - {anchor: {x: 0, y: 0, z: 0}, dims: {x: 1, y: 1, z: 2}, nodes: "m[0-1]"}
          - {anchor: {x: 0, y: 4, z: 1}, dims: {x: 1, y: 1, z: 1}, nodes: m2}
"""
TWO_SWITCHES = [0, 2, 2, 2, 4, 4, 4, 4]


def test_topology_yaml(tmp_path):
    file = saved(tmp_path, YAML.replace("\n", "\r\n").encode("utf-16"), "topology.yaml")
    assert distances(file) == distances(f"slurm:{tmp_path}") == TWO_SWITCHES
    assert distances(f"slurm:{file}#blocks") == [0, 2, 5, 5, 5, 5]
    assert distances(f"slurm:{file}#rings", nodes="n[3-7]") == [0, 1, 2, 2, 1]
    assert distances(f"slurm:{file}#torus", nodes="n[0-7]") == [0, 1, 2, 1, 1, 2, 3, 2]
    assert distances(f"slurm:{file}#torus", nodes="m[0-2]") == [0, 1, 3]
    with pytest.raises(Error, match=r"no topology 'x': choose one of plain, switches"):
        Machine(f"slurm:{file}#x")
    with pytest.warns(UserWarning, match="in place of topology.conf"):
        assert distances(saved(tmp_path, "SwitchName=outdated Nodes=n[0-7]")) == TWO_SWITCHES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "SwitchName=s0 Nodes=n[0-3]\nSwitchName=s1\nSwitchName=s2 Nodes = n[4-7]\n"
            "SwitchName=s3 Nodes= LinkSpeed=1\nSwitchName=s4 Switches=s3\n"
            "SwitchName=top Switches=s[0-2],s4",
            TWO_SWITCHES,
        ),
        (
            "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[0-7] Switches=s[0-2]\n"
            "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[0-3]\n"
            "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=(null)\n"
            "SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[4-7]",
            TWO_SWITCHES,
        ),
        (
            "".join(f"BlockName=b{k} BlockIndex={k} Nodes=n{k} BlockSize=1\n" for k in range(8))
            + "AggregatedBlock=b[0-3] BlockIndex=8 Nodes=n[0-3] BlockSize=4\n"
            + "AggregatedBlock=b[4-7] BlockIndex=9 Nodes=n[4-7] BlockSize=4\n",
            [0, 4, 4, 4, 6, 6, 6, 6],
        ),
        (
            "".join(f"BlockName=b{k} Nodes=n{k:02}\n" for k in range(64)),
            [0, 4] + [6] * 2 + [8] * 4 + [10] * 8 + [12] * 48,
        ),
        ("RingName=r Nodes=n[0-4]", [0, 1, 2, 2, 1]),
        (YAML, TWO_SWITCHES),
    ],
    ids=["empty switches", "scontrol tree", "scontrol blocks", "default sizes", "ring", "yaml"],
)
def test_slurms_forms(tmp_path, text, expected):
    assert distances(f"slurm:{saved(tmp_path, text, 'output')}") == expected


@pytest.mark.parametrize("name", ["a\nb", "a\n", "a:2", "a#", "a b", "a,b", "a*2", "+n0", "-o", ""])
def test_a_host_name_cannot_change_a_rank_files_meaning(tmp_path, name):
    file = Path(saved(tmp_path, "earlier", "ranks"))
    for launcher in ("mpich", "openmpi", "impi", "srun"):
        with pytest.raises(Error, match="cannot stand in a rank file"):
            write_rank_file(Machine("flat:2", hosts=["n-1.x_y", name]), [0, 1], file, launcher)
    assert file.read_text() == "earlier"


def test_a_rank_file_and_its_map_are_replaced_together(tmp_path):
    machine, file = Machine.from_nodes("aba"), Path(saved(tmp_path, "earlier", "f"))
    (tmp_path / "f.rankmap").mkdir()
    with pytest.raises(Error, match=r"cannot write .*f\.rankmap"):
        write_rank_file(machine, [0, 1, 2], file)
    assert (file.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)


def dense(graph):
    matrix = np.zeros((graph.tasks, graph.tasks))
    matrix[graph.sources, graph.targets] = graph.bytes
    return matrix


def test_matrix_market_agrees_with_scipy(tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "graph.mtx"
    matrix = rng.integers(0, 3, (6, 6)) * (1 - np.eye(6, dtype=int))
    forms = itertools.product(
        [matrix, matrix.astype(np.uint32), matrix / 7, matrix + matrix.T],
        [np.array, scipy.sparse.coo_array],
    )
    for values, form in forms:
        scipy.io.mmwrite(file, form(values))
        assert dense(read_graph(file)) == pytest.approx(values)
    scipy.io.mmwrite(file, scipy.sparse.coo_array(values), field="pattern", symmetry="symmetric")
    as_on_windows = b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n\r\n")
    file.write_bytes(gzip.compress(as_on_windows))
    assert (dense(read_graph(file)) == (values > 0)).all()
    file.write_text("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1.5D2 % Fortran\n")
    assert dense(read_graph(file)).tolist() == [[0, 150], [0, 0]]
    file.write_text("\n%%MATRIXMARKET Matrix Coordinate Integer General\n2 2 1\n%\n\t1 2 +1.5E+2")
    assert dense(read_graph(file)).tolist() == [[0, 150], [0, 0]]
    for signed, form in itertools.product(
        [-matrix, matrix - matrix.T, matrix * 1j], [np.array, scipy.sparse.coo_array]
    ):
        scipy.io.mmwrite(file, form(signed))
        assert (dense(read_graph(file, pattern=True)) == (signed != 0)).all()
        with pytest.raises(Error, match="give --pattern"):
            read_graph(file)
    write_graph(Graph(6, *np.nonzero(matrix), matrix[matrix > 0] / 7), file)
    assert (scipy.io.mmread(file).toarray() == matrix / 7).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("coordinate complex general\n2 2 0", "complex"),
        ("coordinate real", "not a Matrix Market file"),
        ("coordinate real general\n% nothing", "Premature EOF"),
        ("coordinate real general\n2 3 0", "square"),
        ("coordinate real general\n0 0 0", "number of tasks"),
        ("coordinate real general\n99999999999 99999999999 0", "number of tasks"),
        ("coordinate real general\n2 2 2\n1 2 1", "2 entries, but 1 follow"),
        ("coordinate real general\n2 2 1\n0 1 1", "line 3: Row index out of bounds"),
        (
            "coordinate real general\n2 2 1\n1 1.5 1",
            "line 3: expected a row, a column and one number",
        ),
        ("coordinate real general\n2 2 1\n1 2", "found '1 2'"),
        ("coordinate real general\n2 2 1\n\n1 2 3 4", "line 4: .*found '1 2 3 4'"),
        ("coordinate real general\n2 2 999999999999\n1 2 1", "entries, but 1 follow"),
        ("array real symmetric\n2 2\n1\n2", "3 entries, but 2 follow"),
        ("coordinate real general\n2 2 1\n1 2 -4", "not negative"),
        ("coordinate real general\n2 2 1\n1 2 nan", "finite"),
        ("coordinate real general\n2 2 1\n1 2 1,5", "found '1 2 1,5'"),
        ("coordinate real general\n2 2 2\n1 2 1e308\n2 1 1e308", "too large"),
    ],
)
def test_bad_graphs_are_refused(tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        read_graph(saved(tmp_path, f"%%MatrixMarket matrix {text}\n", "graph.mtx"))
