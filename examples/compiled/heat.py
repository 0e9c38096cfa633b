"""The heat equation on a torus, with the time loop in C or in Fortran.

    mpiexec -n 2 python examples/compiled/heat.py c|fortran

Python makes the grid and the halo, and calls the kernel once. The result is compared with NumPy's.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pgashalo as ph

HERE, INCLUDE = Path(__file__).resolve().parent, Path(ph.get_include())
BUILDS: dict[str, list[str | Path]] = {
    "c": ["cc", "-I", INCLUDE, HERE / "heat.c"],
    "fortran": ["gfortran", INCLUDE / "pgashalo.f90", HERE / "heat.f90"],
}
SHAPE, PAIRS = (48, 40), 50


def main(language: str) -> None:
    grid = ph.Grid(SHAPE, periodic=True)
    u, v = (grid.field(halo=1, order="C" if language == "c" else "F") for _ in range(2))
    halo = ph.Halo(u, stencil="star")
    serial = np.random.default_rng(0).random(SHAPE)
    u.interior[...] = serial[u.slices]

    with ph.together(), tempfile.TemporaryDirectory() as folder:
        options = ["-O2", "-shared", "-fPIC", "-o", "heat.so"]  # and nothing to link
        subprocess.run([*BUILDS[language], *options], cwd=folder, check=True)
        kernel = ctypes.CDLL(f"{folder}/heat.so")
    arrays = u.data.ctypes, v.data.ctypes
    if status := kernel.heat(ctypes.c_int64(halo.handle), *grid.local_shape, *arrays, PAIRS):
        raise RuntimeError(f"the kernel has failed with status {status}")

    for _ in range(2 * PAIRS):
        serial = 0.2 * sum((np.roll(serial, k, axis) for axis in (0, 1) for k in (1, -1)), serial)
    if (whole := u.gather()) is not None:
        np.testing.assert_allclose(whole, serial, rtol=1e-13)
        print(f"{2 * PAIRS} steps in {language}: the same as NumPy's")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in BUILDS:
        sys.exit(__doc__)
    main(sys.argv[1])
