"""What the calls hand back: the public classes, holding what their docstrings say."""

import pytest
from launch import on_ranks

import pgashalo as ph
from pgashalo import placement


def handed_back(folder):
    import ludwig_lb as lb

    comm = ph.world()
    grid = ph.Grid((8, 8))
    u = grid.field(halo=1)
    assert isinstance(u, ph.Field)
    mesh = ph.Mesh([comm.rank], [1 - comm.rank])
    v = mesh.field()
    assert isinstance(v, ph.MeshField) and v.mesh is mesh and list(mesh.owned) == [comm.rank]
    assert list(ph.Mailbox([1, 0]).neighbours) == [0, 1]

    graph = ph.flow.Graph()
    assert isinstance(graph.task(lambda u: None, u), ph.flow.Task)
    assert isinstance(graph.reduce(lambda u: 0.0, u), ph.flow.Reduction)
    assert isinstance(graph.buffers(3), ph.flow.Buffers)

    assert ph.Scaling(memory=10, memory_per_process=4).fewest == 3
    pool = ph.Pool()
    assert not pool.spawned
    pool.close()

    batches = []
    with ph.Job(ph.Schedule(resize={7: 1}), report=None) as job:
        assert not job.spawned
        for _ in job.phases(lambda comm: ph.Grid(8, comm=comm).field()):
            step = job.step
            while not job.due(step, 12) and step < 12:
                batches.append((job.comm.size, min(5, job.next_stop - step, 12 - step)))
                step += batches[-1][1]
    assert batches == [(2, 5), (2, 2), (1, 5)][: 3 - comm.rank]

    speed = lb.run(lb.Simulation(lb.Config(size=(8, 8, 8), steps=10)), folder)
    assert speed.mlups == pytest.approx(8**3 * 10 / speed.seconds / 1e6)
    assert 0 < speed.halo_share < 1


def test_objects_of_a_job(tmp_path):
    on_ranks(2, handed_back, str(tmp_path))


def test_results_of_the_pure_algorithms():
    assert isinstance(placement.Balancer([3, 1], [0, 1], 2).balance(), placement.Assignment)
    ring = placement.traffic(placement.Graph.stencil((4,)), placement.Machine("mesh:4"))
    assert isinstance(ring, placement.Traffic) and (ring.bytes, ring.hop_bytes) == (8, 12)
    with pytest.raises(ph.Error, match="positive horizon"):
        placement.Governor(horizon=0)
