"""Process sets, their dictionaries, and the policy that sizes them."""

import itertools

import numpy as np
import pytest
from launch import on_ranks

import pgashalo as ph
from pgashalo.elastic.policy import choose_sizes


def holds(members, processes):
    """Check a set, by what its communicator really connects."""
    assert isinstance(members, ph.ProcessSet)
    assert (members.processes, len(members)) == (tuple(processes), len(processes))
    if members.pool.rank in processes:
        assert members.comm.allgather(members.pool.rank) == processes
    else:
        assert members.comm is None


def operations():
    with ph.Pool() as pool:
        a = pool.create("a", [3, 1])
        holds(a, [3, 1])
        if pool.rank == 1:
            a.publish("step", [6])
            a.publish("name", "heat")
        if a.comm:
            a.sync()
            assert a.lookup("step") == [6]
        if pool.rank == 1:
            a.publish("step", [7])
        grown = a.grow(2)
        assert grown.lookup("name") == "heat"
        holds(grown, [3, 1, 0, 2])
        assert pool["a"] is grown
        assert (grown.lookup("step"), grown.lookup("other", None)) == ([7], None)
        left, right = grown.split({"left": 1, "right": 3})
        holds(left, [3])
        holds(right, [1, 0, 2])
        holds(right.sub([0], "fewer"), [1, 2])
        holds(left.add([4, 3], "more"), [3, 4])
        right.publish("step", 8)
        both = right.union(left, "both")
        holds(both, [1, 0, 2, 3])
        assert both.lookup("step") == 8
        both = both.shrink(3)
        holds(both, [1])
        for message, attempt in [
            ("would be empty", lambda: both.shrink(1)),
            ("is closed", lambda: a.grow(1)),
            ("already a set named", lambda: pool.create("left")),
            ("not different processes", lambda: both.add([9])),
            ("the parts have 2", lambda: right.split({"x": 1, "y": 1})),
            ("disagree", lambda: right.shrink(1 + (pool.rank == 4))),
            ("too many", lambda: right.grow(10**6)),
            ("no key 'when'", lambda: right.lookup("when")),
        ]:
            with pytest.raises(ph.Error, match=message):
                attempt()
        if both.comm:
            both.publish("step", 9)
            both.sync()
        if pool.rank == 4:
            both.publish("step", 10)
        assert both.grow(0, "latest").lookup("step") == 10
        pool["latest"].close()
        both.close()
        assert sorted(pool) == ["a", "fewer", "left", "more", "right"]


def sleeping():
    with ph.Pool() as pool:
        team = pool.create("team", 2)
        if team.comm:
            team.publish("step", 40)
            team = team.grow(1)
        else:
            team = pool.sleep()
        assert (team is None) == (pool.rank > 2)
        if team:
            holds(team, [0, 1, 2])
            assert team.lookup("step") == 40


def sharing():
    """Two solvers trade ranks when their costs change, and take their fields along."""
    values = {"air": np.arange(40.0), "sea": -np.arange(40.0)}
    with ph.Pool() as pool:
        fields, sizes = dict.fromkeys(values), []
        for air, sea, cost in [(4, 1, 0), (2, 3, 1e3), (2, 3, 1)]:
            jobs = {"air": air, "sea": sea}
            sets = pool.share({k: ph.Scaling(0, t, change_cost=cost) for k, t in jobs.items()})
            sizes.append({name: members.processes for name, members in sets.items()})
            for name, members in sets.items():
                old, new = fields[name], members.comm and ph.Grid(40, comm=members.comm).field()
                if len(sizes) > 1:
                    with ph.Redistribution(old, new, comm=pool.comm) as plan:
                        plan.exchange()
                elif new:
                    new.scatter(values[name])
                if old:
                    old.grid.close()
                fields[name] = new
        assert sizes[0] == sizes[1] == {"air": (0, 1, 2, 3), "sea": (4,)}
        assert sizes[2] == {"air": (0, 1), "sea": (4, 2, 3)}
        ((name, mine),) = [(name, field) for name, field in fields.items() if field]
        assert (mine.interior == values[name][mine.slices]).all()
        with pytest.raises(ph.Error, match="more than the 5 processes"):
            pool.share({"air": ph.Scaling(least=3), "sea": ph.Scaling(least=3)})


def everything():
    operations()
    sleeping()
    sharing()


def test_sets_on_five_ranks():
    on_ranks(5, everything)


def test_the_policy_finds_the_best_division():
    rng = np.random.default_rng(0)
    for _ in range(30):
        jobs = {name: ph.Scaling(rng.random(), 9 * rng.random(), efficiency=0) for name in "abc"}
        best = min(
            max(job.serial + job.parallel / n for job, n in zip(jobs.values(), sizes, strict=False))
            for sizes in itertools.product(range(1, 9), repeat=3)
            if sum(sizes) <= 10
        )
        sizes = choose_sizes(jobs, 10)
        assert sum(sizes.values()) == 10
        assert max(jobs[name].step_time(n) for name, n in sizes.items()) == pytest.approx(best)


@pytest.mark.parametrize(
    ("job", "size"),
    [
        (ph.Scaling(most=6), 6),
        (ph.Scaling(serial=1, parallel=9), 11),  # its efficiency, 10 / (p + 9), is then a half
        (ph.Scaling(serial=1, parallel=0, memory=10e9, memory_per_process=4e9), 3),
    ],
)
def test_the_policy_keeps_to_the_description(job, size):
    assert choose_sizes({"job": job}, 64) == {"job": size}


@pytest.mark.parametrize(
    "fields",
    [
        {"serial": -1},
        {"memory": 1e308, "memory_per_process": 1e-9},
        {"least": 3, "most": 2},
        {"memory": 9, "memory_per_process": 1, "most": 2},
    ],
)
def test_impossible_descriptions_are_refused(fields):
    with pytest.raises(ph.Error):
        ph.Scaling(**fields)
