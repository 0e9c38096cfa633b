"""The two-sided halo update of halo_in_c.c, compiled for this processor and this job's MPI."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import pgashalo as ph

from .halo_case import Block, Exchanger

FLAGS = ["-O3", "-march=native", "-shared", "-fPIC"]


@functools.cache
def _compiled() -> ctypes.CDLL | str:
    """The library, or why there is none."""
    beside_python = shutil.which("mpicc", path=Path(sys.executable).parent)
    compiler = shlex.split(os.environ.get("MPICC", "")) or [beside_python or "mpicc"]
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "halo_in_c.so")
        command = [*compiler, *FLAGS, str(Path(__file__).with_suffix(".c")), "-o", str(built)]
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
            library = ctypes.CDLL(str(built))
        except OSError as error:
            return str(error)
        except subprocess.CalledProcessError as error:
            return error.stderr.decode(errors="replace").strip().partition("\n")[0] or str(error)
    library.halo_create.restype = ctypes.c_void_p
    return library if library.halo_mpi_is_running() else f"{compiler[0]} is another MPI's"


def lacking() -> str | None:
    """What keeps any rank from running the peer. Collective."""
    built = _compiled()
    problems = ph.world().allgather(built if isinstance(built, str) else None)
    return next((f"this MPI's mpicc, on PATH or in MPICC ({p})" for p in problems if p), None)


def two_sided(block: Block, cleanup: ExitStack) -> Exchanger:
    """Persistent requests, axis by axis, with packing written by hand."""
    library, u = _compiled(), np.empty(block.shape)
    assert isinstance(library, ctypes.CDLL)
    sizes = ctypes.c_long(block.edge), ctypes.c_long(block.components)
    halo = ctypes.c_void_p(library.halo_create(block.comm.py2f(), u.ctypes, *sizes))
    cleanup.callback(library.halo_free, halo)
    return u, functools.partial(library.halo_exchange, halo)
