"""Kernels in C and Fortran, built as users build theirs."""

import ctypes
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, on_ranks, require, run

import pgashalo as ph

HERE, INCLUDE = Path(__file__).parent, Path(ph.get_include())
BUILDS = {
    "c": ["cc", "-std=c99", "-pedantic", "-I", INCLUDE, HERE / "calls.c"],
    "fortran": ["gfortran", "-std=f2018", INCLUDE / "pgashalo.f90", HERE / "calls.f90"],
}


def halo_calls(kernel, grid, transport):
    whole = np.arange(48.0).reshape(grid.shape)
    u, rank = grid.field(halo=1), grid.comm.rank
    u.interior[...] = whole[u.slices]
    a, b = -u.data, np.ones_like(u.data)
    with ph.Halo(u, transport=transport, timeout=60) as halo:
        handle = ctypes.c_int64(halo.handle)
        assert kernel.halo_calls(handle, a.ctypes, b.ctypes) == 0
        expected = np.pad(whole, 1, "wrap")[4 * rank : 4 * rank + 6]
        assert np.array_equal(u.data, expected) and np.array_equal(a, -expected)
        assert b[1:3, 1:3].tolist() == [[7, 3], [3, 1]]
        assert rank or kernel.time_out(handle) == 0
        grid.comm.Barrier()
        halo.exchange() if rank else halo.wait()
    return handle.value


def all_calls(language, transports):
    grid = ph.Grid((8, 6), periodic=True, procs=(2, 1))
    kernel, rank = ctypes.CDLL("./calls.so"), grid.comm.rank
    false = [0, -1, 2**62, *(halo_calls(kernel, grid, transport) for transport in transports)]
    for transport in sorted(set(transports) - {"p2p"}):
        with ph.Segment(16, transport=transport, timeout=60) as segment:
            values = np.array([rank + 1.0, rank + 5.0, 0.0])
            false.append(segment.handle)
            assert kernel.segment_calls(ctypes.c_int64(false[-1]), 1 - rank, values.ctypes) == 0
            assert [*segment.data.view(float), values[2]] == [2 - rank, 6 - rank, rank + 5]
    assert [kernel.refused(ctypes.c_int64(handle)) for handle in false] == [0] * len(false)
    runpy.run_path(ROOT / "examples/compiled/heat.py")["main"](language)


@pytest.mark.parametrize("language", BUILDS)
@pytest.mark.parametrize("two_hosts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_call_and_the_example(language, two_hosts, tmp_path):
    require(shutil.which(BUILDS[language][0]), f"{BUILDS[language][0]} is not installed")
    run(*BUILDS[language], "-Wall", "-Werror", "-shared", "-fPIC", "-o", "calls.so", cwd=tmp_path)
    transports = TRANSPORTS[two_hosts:]
    done = on_ranks(2, all_calls, language, transports, cwd=tmp_path, two_hosts=two_hosts)
    assert f"in {language}: the same as NumPy's" in done.stdout


def test_the_module_binds_the_whole_header_with_the_same_constants():
    header, module = ((INCLUDE / name).read_text() for name in ("pgashalo.h", "pgashalo.f90"))
    declared = set(re.findall(r"(pgashalo_\w+)\(", header))
    assert declared == set(re.findall(r"function (pgashalo_\w+)", module))
    enums = " ".join(re.findall(r"(?s)enum \{.*?\}", header)), module
    assert len({tuple(re.findall(r"PGASHALO_\w+", text)) for text in enums}) == 1


def test_no_library_is_needed_and_a_missing_one_is_named():
    code = """if True:
        import sys
        sys.modules.update(numba=None, jax=None, torch=None)
        import pgashalo as ph
        assert ph.get_include() and "mpi4py.MPI" not in sys.modules
        for name in ("numba", "jax", "torch"):
            try:
                __import__(f"pgashalo.interop.{name}")
            except ImportError as error:
                print(isinstance(error, ph.Error), error)
    """
    named = re.findall(r"True .* needs (\w+),.* \[(\w+)\]", run(sys.executable, "-c", code).stdout)
    assert named == [("Numba", "numba"), ("JAX", "jax"), ("PyTorch", "torch")]
