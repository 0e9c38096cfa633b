"""lulesh against the 17-digit results of LULESH 2.0 in reference.json."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks
from lulesh import cli
from lulesh.native import available_kernels
from lulesh.options import Options
from lulesh.problem import Problem
from lulesh.results import History, collect_results
from lulesh.simulation import Simulation
from lulesh.state import State

import pgashalo as ph

CASES = json.loads(Path(__file__).with_name("reference.json").read_text())
SERIAL = [n for n, case in enumerate(CASES) if case["ranks"] == 1]
QUICK = [n for n in SERIAL if CASES[n]["cycles"] * CASES[n]["global_edge"] ** 3 < 1e6]
SHORT = [n for n in QUICK if CASES[n]["cycles"] < 100]
LONG = [n for n in SERIAL if n not in QUICK]

TOLERANCES = {
    "origin_energy": 1e-11,
    "internal_energy": 1e-11,
    "kinetic_energy": 1e-11,
    "total_energy": 1e-11,
    "max_pressure": 1e-11,
    "final_time": 1e-11,
    "final_dt": 1e-9,
}
NOISE = {"max_abs_diff", "total_abs_diff", "max_rel_diff"}


def assert_same_physics(results, case):
    assert results["cycles"] == case["cycles"]
    for name, tolerance in TOLERANCES.items():
        assert abs(results[name] - case[name]) <= tolerance * case[name], (name, results, case)
    assert results["max_abs_diff"] <= 1e-11 * case["origin_energy"]


def assert_changes(results, flags):
    """The run has had the sizes that its flags ask for, and has rebalanced only if they do."""
    sizes = [(int(step), int(ranks)) for step, ranks in re.findall(r"(\d+):(\d+)", flags)]
    changes, phases = results["changes"], results["phases"]
    resizes = [c for c in changes if c["old_ranks"] != c["new_ranks"]]
    assert [(c["step"], c["new_ranks"]) for c in resizes] == sizes
    assert resizes == changes or "--rebalance" in flags
    starts = {0: results["ranks"]} | {c["step"]: c["new_ranks"] for c in changes}
    assert [phase["ranks"] for phase in phases] == list(starts.values())
    assert [phase["cycles"] for phase in phases] == np.diff([*starts, results["cycles"]]).tolist()


def solve(folder, numbers, *variants):
    """Run the numbered cases with each variant's flags, and check what --json wrote."""
    comm, path = ph.world(), Path(folder, "results.json")
    for case in (CASES[number] for number in numbers):
        own_ranks = case["ranks"] == comm.size
        flags = ["-s", case["s"]] if own_ranks else ["--edge", case["global_edge"]]
        flags += ["-r", case["regions"], "-b", case["balance"], "-c", case["cost"]]
        flags += ["-i", case["iterations"]] if case["iterations"] else []
        for variant in variants or [""]:
            assert cli.main([*map(str, flags), *variant.split(), "-q", "--json", str(path)]) == 0
            if comm.rank:
                continue
            results = json.loads(path.read_text())
            assert results.keys() == case.keys() | {"elapsed", "phases", "changes", "version"}
            assert_same_physics(results, case)
            assert_changes(results, variant)
            if own_ranks:
                for name in case.keys() - TOLERANCES.keys() - NOISE:
                    assert results[name] == case[name], name
            elif comm.size not in (8, 27):  # the one-rank layout of the regions
                assert results["eos_evaluations_per_cycle"] == case["eos_evaluations_per_cycle"]


KERNELS = [f"--kernels {name}" for name in available_kernels()]
EACH_TRANSPORT = [f"--transport {name}" for name in TRANSPORTS]


def test_one_rank_with_each_build_of_the_kernels(tmp_path):
    on_ranks(1, solve, str(tmp_path), QUICK, *KERNELS)


def test_two_ranks_on_each_transport(tmp_path):
    on_ranks(2, solve, str(tmp_path), SHORT, *EACH_TRANSPORT)


@pytest.mark.slow
def test_more_ranks_than_planes_of_zones(tmp_path):
    on_ranks(5, solve, str(tmp_path), [0])


def test_shrinking_and_growing_on_each_transport(tmp_path):
    schedule = "--resize 0:2 --resize 1:3 --resize 20:1 --resize 21:2 --rebalance 9"
    on_ranks(3, solve, str(tmp_path), [1], *(f"{schedule} {flags}" for flags in EACH_TRANSPORT))


def rebalance_a_costly_region(folder):
    path = Path(folder, "results.json")
    for every in "", "--rebalance 4":
        assert cli.main(f"--edge 16 -i 50 -r 21 -b 3 -c 99 -q --json {path} {every}".split()) == 0
        if ph.world().rank == 0:
            results = json.loads(path.read_text())
            assert_same_physics(results, CASES[9])  # regions change nothing but the cost
            assert_changes(results, every)
            assert bool(results["changes"]) == bool(every)


def test_a_rebalanced_run(tmp_path):
    on_ranks(2, rebalance_a_costly_region, str(tmp_path))


@pytest.mark.slow
def test_long_cases(tmp_path):
    on_ranks(1, solve, str(tmp_path), LONG)


@pytest.mark.slow
def test_eight_ranks(tmp_path):
    on_ranks(8, solve, str(tmp_path), [10, 0])


@pytest.mark.thorough
def test_eight_ranks_become_three_one_and_seven(tmp_path):
    on_ranks(8, solve, str(tmp_path), [3], "--resize 50:3 --resize 120:1 --resize 200:7")


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [3, pytest.param(12, marks=pytest.mark.thorough)])
def test_other_rank_counts_on_each_transport(tmp_path, ranks):
    on_ranks(ranks, solve, str(tmp_path), [0] if ranks > 3 else SHORT, *EACH_TRANSPORT)


@pytest.mark.slow
def test_two_hosts(tmp_path):
    variants = ["--transport auto", "--transport rma", "--transport p2p"]
    variants.append("--resize 5:1 --resize 10:3 --rebalance 4")
    on_ranks(4, solve, str(tmp_path), [0], *variants, two_hosts=True)


@pytest.mark.huge
@pytest.mark.parametrize("number", [n for n in range(len(CASES)) if n not in SERIAL])
def test_cubes_of_ranks(tmp_path, number):
    on_ranks(CASES[number]["ranks"], solve, str(tmp_path), [number], timeout=550)


@pytest.mark.huge
def test_from_cube_to_cube(tmp_path):
    on_ranks(27, solve, str(tmp_path), [12], "--resize 30:8 --resize 150:1", timeout=550)


@pytest.mark.huge
@pytest.mark.parametrize("transport", EACH_TRANSPORT)
@pytest.mark.parametrize("ranks", [2, 3, 5, 12])
def test_every_case_on_other_rank_counts(tmp_path, ranks, transport):
    on_ranks(ranks, solve, str(tmp_path), SERIAL, transport, timeout=550)


@pytest.mark.huge
@pytest.mark.parametrize("transport", ["auto", "rma", "p2p"])
def test_every_case_on_two_hosts(tmp_path, transport):
    flags = f"--transport {transport}"
    on_ranks(2, solve, str(tmp_path), SERIAL, flags, two_hosts=True, timeout=550)


def bisected(shape, owners, random):
    """A seeded partition with one box for each owner, whose cuts need not line up."""
    boxes = [([0, 0, 0], list(shape))]
    while len(boxes) < len(owners):
        low, high = boxes[random.integers(len(boxes))]
        axis = random.integers(3)
        if high[axis] - low[axis] > 1:
            boxes.append((low.copy(), high.copy()))
            high[axis] = boxes[-1][0][axis] = int(random.integers(low[axis] + 1, high[axis]))
    return ph.Partition(shape, [(tuple(low), tuple(high)) for low, high in boxes], owners)


def change_partitions(number, every):
    comm, case, random = ph.world(), CASES[number], np.random.default_rng(6)
    problem = Problem(case["global_edge"], case["regions"], case["balance"], case["cost"])
    options = Options(problem, iterations=case["iterations"])
    state = None
    while not state or state.clock.cycle < case["cycles"]:
        owners = random.permutation(comm.size)[: random.integers(comm.size - 1, comm.size + 1)]
        grid = ph.Grid(problem.shape, partition=bisected(problem.shape, owners.tolist(), random))
        if state:
            old, state = state, State.blank(grid, state.clock)
            for source, target in zip(old.fields, state.fields, strict=True):
                target.scatter(source.gather())
            old.grid.close()
        else:
            state = State.initial(problem, grid)
        simulation = Simulation(problem, state)
        for _ in range(every):
            simulation.step()
        simulation.settle()
    if results := collect_results(options, state, History()):
        assert_same_physics(vars(results), case)
        assert results.eos_evaluations_per_cycle == case["eos_evaluations_per_cycle"]


@pytest.mark.slow
def test_the_state_carries_a_run_across_irregular_partitions():
    on_ranks(4, change_partitions, 1, 12)


def compare_cuts_along_x():
    comm, problem = ph.world(), Problem(33, regions=1, cost=0)
    random = np.random.default_rng(1)
    kick = random.normal(0, 10, (34, 34, 3, 34))  # so that every zone has something to do
    outcomes = []
    for cut, kernels in [(15, None), *((n, k) for n in (1, 32) for k in available_kernels())]:
        partition = ph.Partition.from_cuts([[0, 33], [0, 33], [0, cut, 33]])
        with ph.Grid(problem.shape, partition=partition) as grid:
            state = State.initial(problem, grid)
            state.velocity.scatter(kick)
            state.gas.interior[:, :, 0] += 1e4
            simulation = Simulation(problem, state, kernels=kernels)
            for _ in range(4):
                simulation.step()
            outcomes.append((state.gas.gather(), state.velocity.gather()))
    if comm.rank == 0:
        for outcome in outcomes[1:]:
            for found, expected in zip(outcome, outcomes[0], strict=True):
                np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.kernels
def test_rows_may_end_anywhere_in_a_vector_or_strip():
    on_ranks(2, compare_cuts_along_x)
