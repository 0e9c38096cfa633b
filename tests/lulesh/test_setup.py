"""Options, regions and the report: the parts of lulesh that need no MPI."""

import ctypes
import dataclasses
import json
import platform
from pathlib import Path

import numpy as np
import pytest
from lulesh import report
from lulesh.clock import Clock
from lulesh.options import build_parser, options_of
from lulesh.problem import Problem, nearest_edge
from lulesh.regions import deal_regions
from lulesh.results import Results

import pgashalo as ph

CASES = json.loads(Path(__file__).with_name("reference.json").read_text())


def parse(words, ranks):
    return options_of(build_parser().parse_args(words), ranks)


def regions_of(problem, box=None):
    box = box or [slice(0, problem.edge)] * 3
    out = np.full([part.stop - part.start for part in box], -1, np.int32)
    deal_regions(problem, box, out)
    return out


@pytest.mark.parametrize("case", CASES)
def test_regions_are_the_references(case):
    flags = f"-s {case['s']} -r {case['regions']} -b {case['balance']} -c {case['cost']}"
    problem = parse(flags.split(), case["ranks"]).problem
    regions, s = regions_of(problem), case["s"]
    sizes = np.bincount(regions[:s, :s, :s].ravel(), minlength=problem.regions)
    assert sizes.tolist() == case["region_sizes_rank0"]
    work = sum(np.isin(regions, which).sum() * times for which, times in problem.cost_classes)
    assert work == case["eos_evaluations_per_cycle"]


@pytest.mark.kernels
@pytest.mark.parametrize("tiles", [1, 3])
def test_a_zones_region_does_not_depend_on_its_block(tiles):
    problem, random = Problem(12, tiles=tiles), np.random.default_rng(0)
    whole = regions_of(problem)
    for _ in range(50):
        box = tuple(slice(*sorted(random.choice(13, 2, replace=False).tolist())) for _ in "zyx")
        assert np.array_equal(regions_of(problem, box), whole[box])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's rand")
def test_the_first_region_of_each_tile_follows_glibc():
    libc = ctypes.CDLL(None)
    firsts = regions_of(Problem(6, regions=1000, balance=0, tiles=6)).ravel()
    for rank, region in enumerate(firsts):
        libc.srand(rank)
        assert region == (libc.rand() + rank) % 1000


@pytest.mark.parametrize(("regions", "balance"), [(11, 10), (2, 30), (5, 200), (3, 2**40)])
def test_weights_beyond_32_bits_keep_their_distribution(regions, balance):
    zones = regions_of(Problem(100, regions, balance)).ravel()
    runs = zones[np.r_[True, np.diff(zones) != 0]]
    assert len(runs) > 20000
    after_last = runs[1:][runs[:-1] == regions - 1]
    weights = (np.arange(1, regions) / (regions - 1)) ** float(balance)
    found = np.bincount(after_last, minlength=regions - 1) / len(after_last)
    np.testing.assert_allclose(found, weights / weights.sum(), atol=0.02)


def test_nearest_edge():
    for ranks in range(1, 70):
        for size in (1, 2, 7, 30):
            best = min(range(1, 200), key=lambda edge: abs(edge**3 - size**3 * ranks))
            assert nearest_edge(size, ranks) == best
    assert nearest_edge(10**18, 27000) == 30 * 10**18


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-s 0", "-s: the number of zones along a rank's edge must be at least 1, not 0"),
        ("-s -1", "at least 1, not -1"),
        ("-s 2.5", "must be an integer, not '2.5'"),
        ("-s", "-s: expected one argument"),
        ("--edge 0", "--edge: .* at least 1"),
        ("-s 3 --edge 6", "not allowed with"),
        ("-r 0", "-r: the number of regions must be at least 1"),
        ("-r 3000000000", "at most 2147483647"),
        ("-b -1", "-b: the regions' imbalance must be at least 0"),
        ("-c -1", "-c: the regions' extra cost must be at least 0"),
        ("-i -1", "-i: the number of cycles must be at least 0"),
        ("-f 0", "-f: the number of plot files"),
        ("--q-limit nan", "positive number"),
        ("--resize 5", "expected STEP:RANKS"),
        ("--resize 5:0", "1 rank or more"),
        ("--rebalance 0", "1 step or more"),
        ("-x", "unrecognized arguments: -x"),
    ],
)
def test_bad_flags_are_named(flags, cause):
    with pytest.raises(ph.Error, match=cause):
        parse(flags.split(), 1)


def test_a_size_on_ranks_that_form_no_cube_is_explained():
    text = report.header(parse(["-s", "30"], 2))
    assert "Total number of elements: 54872" in text
    assert "global edge 38 is the nearest to 30^3 zones per rank" in text
    assert "nearest" not in report.header(parse(["--edge", "30"], 2))
    assert report.header(parse(["--edge", "10"], 8)) == report.header(parse(["-s", "5"], 8))


def test_the_summary_is_the_references():
    assert report.summary(Results(**CASES[10], elapsed=0.13122537)).splitlines() == [
        "Run completed:",
        "   Problem size        =  5",
        "   MPI tasks           =  8",
        "   Iteration count     =  231",
        "   Final Origin Energy =  2.720531e+04",
        "   Testing Plane 0 of Energy Array on rank 0:",
        "        MaxAbsDiff   = 4.547474e-12",
        "        TotalAbsDiff = 1.296030e-11",
        "        MaxRelDiff   = 2.111048e-15",
        "",
        "Elapsed time         =       0.13 (s)",
        "Grind time (us/z/c)  =  4.5446016 (per dom)  (0.13122537 overall)",
        "FOM                  =  1760.3303 (z/s)",
    ]


def test_counts_beyond_32_bits():
    assert "elements: 19683000000 " in report.header(parse(["-s", "90"], 27000))
    huge = {"ranks": 27000, "s": 90, "global_edge": 2700, "cycles": 1000}
    results = dataclasses.replace(Results(**CASES[0], elapsed=729.0), **huge)
    assert "=          1 (per dom)" in report.summary(results)
    assert "FOM                  =   27000000 (z/s)" in report.summary(results)


@pytest.mark.parametrize("flags", ["", "-q", "-q -p"])
def test_long_runs_show_progress_unless_quiet(flags, monkeypatch, capsys):
    seconds = iter([0, 1, 6, 7])
    monkeypatch.setattr(report, "monotonic", lambda: next(seconds))
    progress = report.Progress(parse(flags.split(), 1))
    for cycle in 1, 2, 3:
        progress.update(Clock(dt=1e-3, time=cycle * 1e-3, cycle=cycle))
    expected = "" if flags else "lulesh: cycle 2, time 2.000e-03, 20.0% done after 6 s\n"
    assert capsys.readouterr() == ("", expected)
