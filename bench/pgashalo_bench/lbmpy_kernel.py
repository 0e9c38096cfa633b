"""Print the MLUPS of lbmpy's in-place D3Q19 kernels: `python lbmpy_kernel.py EDGE`.

This runs in an interpreter that has lbmpy 2, on x86-64. Only the kernel is timed, with no halo, no
boundaries and no force. OMP_NUM_THREADS sets the threads.
"""

import itertools
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

Q = 19
UPDATES = 1e7  # of sites, in a timing
TIMINGS = 9
RELAXATION_RATE = 1.25  # of BGK, the cheapest collision


def lattice(edge: int) -> Any:
    """The fluid at rest, with one ghost layer, and each row's first site on a cache line."""
    row = -(-(edge + 2) // 8) * 8
    size = Q * (edge + 2) ** 2 * row
    raw = np.full(size + 16, 0.0)
    start = (-(raw.ctypes.data // 8) - 1) % 8
    return raw[start : start + size].reshape(Q, edge + 2, edge + 2, row)[..., : edge + 2].T


def mlups(edge: int, pattern: str, lanes: int) -> float:
    import lbmpy
    import pystencils as ps
    from lbmpy.advanced_streaming import get_timesteps

    f = lattice(edge)
    field = ps.Field.create_from_numpy_array("f", f, index_dimensions=1)
    target = ps.Target.X86_AVX512 if lanes == 8 else ps.Target.X86_AVX
    config = ps.CreateKernelConfig(target=target, ghost_layers=1)
    config.cpu.openmp.enable = config.cpu.vectorize.enable = True
    config.cpu.vectorize.lanes = lanes
    config.cpu.vectorize.assume_inner_stride_one = True
    kernels = []
    for timestep in get_timesteps(pattern):
        method = lbmpy.LBMConfig(
            stencil=lbmpy.LBStencil(lbmpy.Stencil.D3Q19),
            method=lbmpy.Method.SRT,
            relaxation_rate=RELAXATION_RATE,
            compressible=True,
            streaming_pattern=pattern,
            timestep=timestep,
        )
        options = lbmpy.LBMOptimisation(symbolic_field=field, cse_global=True)
        rule = lbmpy.create_lb_update_rule(lbm_config=method, lbm_optimisation=options)
        kernels.append(ps.create_kernel(rule, config).compile())

    steps, times = 2 * max(2, int(UPDATES / edge**3 / 2)), []
    for _ in range(1 + TIMINGS):  # the first is a warm-up
        began = time.perf_counter()
        for step in range(steps):
            kernels[step % 2](f=f)
        times.append(time.perf_counter() - began)
    if not np.isfinite(f).all():
        raise SystemExit("the kernel produced non-finite values")
    return edge**3 * steps / statistics.median(times[1:]) / 1e6


if __name__ == "__main__":
    os.environ.setdefault("OMP_PROC_BIND", "true")
    widths = (4, 8) if "avx512f" in Path("/proc/cpuinfo").read_text() else (4,)
    for pattern, lanes in itertools.product(("aa", "esotwist"), widths):
        print(f"{pattern}, {lanes} lanes: {mlups(int(sys.argv[1]), pattern, lanes):.1f} MLUPS")
