"""`ludwig-lb permeability`, against series, Zick and Homsy's arrays, and a serial search."""

import itertools
import json
import math
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import on_ranks
from ludwig.reference import run_command

import pgashalo as ph

# Zick and Homsy (1982), table 2: a simple cubic array's drag over Stokes's, by solid fraction.
DRAG = {0.064: 2.810, 0.125: 4.292, 0.216: 7.442, 0.343: 15.4, 0.45: 28.1}


def duct(width):
    """The permeability of a square duct."""
    series = sum(math.tanh(n * math.pi / 2) / n**5 for n in range(1, 99, 2))
    return width**2 / 12 * (1 - 192 / math.pi**5 * series)


def grains(shape=(9, 7, 6), seed=4, pores=0.7):
    return (np.random.default_rng(seed).random(shape) > pores).astype(np.uint8)


def measure_ducts_and_grains():
    found = lb.permeability(np.zeros((16, 1, 16)), axis=1, voxel_size=2e-6)
    assert isinstance(found, lb.Permeability) and found.steps > 0 and not found.periodic
    assert abs(found.permeability / duct(16) - 1) < 0.005 and found.porosity == 1
    assert found.permeability_m2 == found.permeability * found.voxel_size**2
    assert found.permeability_darcy == found.permeability_m2 / 9.869233e-13

    # The default is the periodic flow in the image and its mirror image, within a solid frame.
    image = grains()
    values = [lb.permeability(image, viscosity=nu).permeability for nu in (0.05, None, 1.0)]
    framed = np.pad(
        np.concatenate([image, image[::-1]]), ((0, 0), (0, 1), (0, 1)), constant_values=1
    )
    values.append(lb.permeability(framed.T, axis=2, periodic=True).permeability * 56 / 42)
    assert max(values) / min(values) < 1 + 1e-4, values


def test_a_duct_matches_its_series_and_the_viscosity_does_not_matter():
    on_ranks(1, measure_ducts_and_grains)


def measure_in_both_precisions():
    double, single = (lb.permeability(grains(), precision=p) for p in ("double", "single"))
    assert 0 < abs(single.permeability / double.permeability - 1) < 1e-4


def test_single_precision_gives_the_same_permeability():
    on_ranks(1, measure_in_both_precisions)


def wall_shift(normal, edge):
    """How far into the fluid the walls of a slit with this normal seem to lie, in voxels."""
    layers, length = round(0.7 * edge), math.hypot(*normal)
    solid = np.tensordot(normal, np.indices([edge if n else 1 for n in normal]), 1) % edge >= layers
    found = lb.permeability(solid, periodic=True, viscosity=0.5, tolerance=1e-4)
    width = layers / length
    return (width - np.cbrt(12 * found.permeability * width / found.porosity)) / 2


def measure_slits():
    # Between aligned walls each voxel has the parabola's value at its centre, 1/24 above its mean.
    assert abs(wall_shift((0, 0, 1), 20) - (14 - np.cbrt(14**3 + 14 / 2)) / 2) < 1e-3
    for normal, edge in ((0, 1, 2), 48), ((0, 1, 3), 66), ((0, 2, 3), 72):
        assert 0.05 < wall_shift(normal, edge) < 0.08


@pytest.mark.slow
def test_aligned_walls_lie_halfway_and_staircases_further_in():
    on_ranks(1, measure_slits)


def measure_spheres(fraction, edge=48):
    radius = edge * (3 * fraction / (4 * math.pi)) ** (1 / 3)
    solid = ((np.indices((edge,) * 3) - (edge - 1) / 2) ** 2).sum(axis=0) < radius**2
    found = lb.permeability(solid, periodic=True, tolerance=1e-3).permeability
    ratio = found / (edge**3 / (6 * math.pi * radius * DRAG[fraction]))
    assert abs(ratio - 1) < 0.02, ratio


MISSED = pytest.mark.xfail(strict=True, reason="a staircase drags more: see docs/ludwig-runs.md")


@pytest.mark.parametrize(
    "fraction",
    [
        pytest.param(0.125, marks=pytest.mark.slow),
        *(pytest.param(c, marks=pytest.mark.thorough) for c in (0.064, 0.343)),
        *(pytest.param(c, marks=[pytest.mark.thorough, MISSED]) for c in (0.216, 0.45)),
    ],
)
def test_sphere_arrays_match_zick_and_homsy(fraction):
    on_ranks(1, measure_spheres, fraction)


@pytest.mark.thorough
@pytest.mark.parametrize("fraction", [0.216, 0.45])
def test_the_arrays_that_miss_match_with_finer_voxels(fraction):
    on_ranks(2, measure_spheres, fraction, 72)


def flowing(pores, periodic):
    """The pores on a loop round axis 0, by a walk from voxel to voxel that counts its turns."""
    seen, found = {}, np.zeros_like(pores)
    for first in map(tuple, np.argwhere(pores)):
        if first not in seen:
            seen[first], cluster, winds = 0, [first], False
            for here in cluster:
                for axis, side in itertools.product(range(3), (-1, 1)):
                    there = list(here)
                    turn, there[axis] = divmod(here[axis] + side, pores.shape[axis])
                    if pores[tuple(there)] and (periodic or not turn or not axis):
                        cluster += [tuple(there)] * (tuple(there) not in seen)
                        turns = seen[here] + turn * (axis == 0)
                        winds |= seen.setdefault(tuple(there), turns) != turns
            found[tuple(np.transpose(cluster))] = winds
    return found


def find_paths():
    from ludwig_lb.rock.connectivity import connected

    shares = set()
    for seed in range(18):
        periodic, procs = bool(seed % 2), np.roll([ph.world().size, 1, 1], seed // 2)
        pores = grains((6, 7, 2 + seed % 5), seed, 0.4) == 0
        with ph.Grid(pores.shape, (True, periodic, periodic), procs=procs) as grid:
            expected = flowing(pores, periodic)
            assert (connected(grid, pores[grid.slices], 0) == expected[grid.slices]).all(), seed
        shares.add(expected.any())
    assert shares == {False, True}


@pytest.mark.slow
def test_connected_pores_are_those_of_a_serial_search():
    on_ranks(3, find_paths)


def command(*words):
    ph.world().Barrier()
    status = run_command(".", "permeability", *map(str, words), "--json", "k.json")
    ph.world().Barrier()
    return status, Path("log").read_text(), json.loads(Path("k.json").read_text())


def read_each_format():
    labels = ["--pore", 3, 7, "--axis", 1, "--tolerance", 0.01]
    expected = lb.permeability(grains((11, 7, 3)), axis=1, tolerance=0.01)
    for words in [
        ["a.npy"],
        ["fortran.NPY"],
        ["a.raw", "--shape", 11, 7, 3],
        ["plain.tif"],
        ["packed.tiff"],
        ["pages.tif"],
        ["slices"],
    ]:
        status, log, found = command(*words, *labels)
        assert status == 0 and "step 100: " in log and "steady" in log, log
        assert found["permeability"] == expected.permeability > 0, words
        assert found["connected_porosity"] == expected.connected_porosity < found["porosity"]
        assert found["shape"] == list(expected.shape) and found["axis"] == expected.axis
    status, log, found = command("blocked.npy", "--voxel-size", 1e-6)
    assert status == 0 and "no connected path" in log and found["porosity"] == 0.75
    assert found["permeability"] == found["permeability_darcy"] == found["steps"] == 0
    assert "No voxel has the label 0" in command("a.npy")[1]
    for words, cause in [
        (["absent.npy"], "No such file"),
        (["a.raw"], "give --shape"),
        (["a.raw", "--shape", *[10**6] * 3], "has 231 bytes"),
        (["a.npy", "--shape", 3, 7, 11], "has the shape (11, 7, 3)"),
        (["short.npy"], "truncated"),
        (["flat.npy"], "three axes"),
        (["colour.tif"], "in colour"),
        (["false.tif"], "as TIFF"),
        (["blocked.npy", "--periodic", "--pore", 0, 1], "nothing resists"),
    ]:
        status, log, _ = command(*words)
        assert status == 1 and cause in log and log.count("\n") == 1, log


@pytest.mark.slow
def test_every_format_gives_one_result_and_bad_images_are_named(tmp_path, monkeypatch):
    import tifffile

    monkeypatch.chdir(tmp_path)
    solid = grains((11, 7, 3))
    image = np.where(solid, 9, np.where(grains(solid.shape, 5), 3, 7)).astype(np.uint8)
    np.save("a.npy", image)
    with open("fortran.NPY", "wb") as file:
        np.save(file, np.asfortranarray(image, ">i2"))
    image.tofile("a.raw")
    tifffile.imwrite("plain.tif", image.astype("u2"), photometric="minisblack", byteorder=">")
    tifffile.imwrite("packed.tiff", image, photometric="rgb", compression="zlib")
    Path("slices").mkdir()
    for number, layer in enumerate(image):
        tifffile.imwrite("pages.tif", layer, append=True)
        tifffile.imwrite(f"slices/z{number}.tif", layer)
    np.save("blocked.npy", np.indices((4, 4, 4))[0] == 2)
    np.save("flat.npy", image[0])
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    tifffile.imwrite("colour.tif", np.zeros((2, 5, 5, 3), "u1"), photometric="rgb")
    Path("false.tif").write_text("no picture")
    on_ranks(2, read_each_format, cwd=tmp_path)
