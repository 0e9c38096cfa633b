"""Checked exchanges over RMA, with random delays, in a compiled loop. `make soak` runs it.

usage: mpiexec -n 2 python tests/soak/soak.py EXCHANGES

It fails on a wrong byte, or if memory grows after the first tenth.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pgashalo as ph
from pgashalo import _native
from pgashalo.notify import set_jitter

HERE = Path(__file__).resolve().parent
PARTS, GROWTH_LIMIT = 10, 1 << 20
SHARES = {3: 0.6, 50: 0.35, 300: 0.05}  # by a row's length: one block, several, and a Get


def compiled_loop():
    ctypes.CDLL(_native.__file__, os.RTLD_GLOBAL)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-shared", "-fPIC", f"-I{HERE.parents[1]}"]
        subprocess.run(["cc", *flags, HERE / "soak.c", "-o", f"{folder}/soak.so"], check=True)
        loop = ctypes.CDLL(f"{folder}/soak.so").soak
    wide = loop.restype = ctypes.c_int64
    loop.argtypes = [wide, ctypes.c_void_p, wide, ctypes.c_int, wide, wide]
    return loop


def main(count):
    comm, loop, began = ph.world(), compiled_loop(), time.monotonic()
    grids = {n: ph.Grid((4, n), periodic=(True, False), procs=(2, 1)) for n in SHARES}
    fields = {n: grid.field(halo=(1, 0), dtype=np.uint64) for n, grid in grids.items()}
    halos = {n: ph.Halo(u, transport="rma", timeout=60) for n, u in fields.items()}
    set_jitter(4.02e-6)  # most delays spin, and the longest sleep
    done = wrong = first = 0
    for _ in range(PARTS):
        for n, share in SHARES.items():
            end = done + round(count * share / PARTS)
            wrong += abs(loop(halos[n].handle, fields[n].data.ctypes.data, n, comm.rank, done, end))
            done = end
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        first = first or resident
        faults, growth = np.max(comm.allgather((wrong, resident - first)), axis=0)
        if comm.rank == 0:
            seconds = time.monotonic() - began
            print(f"{done} in {seconds:.0f} s: {faults} wrong, grew by {growth} B", flush=True)
        if faults or growth > GROWTH_LIMIT:
            sys.exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]))
