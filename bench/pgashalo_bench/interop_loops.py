"""The loops that `pgashalo-bench interop` times: one exchange, made from each language.

Each function takes a halo of a periodic square of cells a rank, with the ranks in a ring along
axis 0. It gives loops by name, which make so many exchanges on an array and return the result.
"""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

import pgashalo as ph

Loop = Callable[[Any, int], Any]
BARE = "no exchange"

C_LOOP = b"""
#include <pgashalo.h>
int loop(int64_t halo, void *array, int calls) {
    int status = 0;
    while (calls-- && !status) status = pgashalo_exchange(halo, &array);
    return status;
}
"""


def _ring() -> tuple[int, int]:
    """The ranks below and above."""
    world = ph.world()
    return (world.rank - 1) % world.size, (world.rank + 1) % world.size


def _python(halo: Any, a: Any, calls: int) -> Any:
    for _ in range(calls):
        halo.exchange(a)
    return a


def from_c(halo: ph.Halo) -> dict[str, Loop]:
    """C's call, which is also Fortran's, beside Python's."""
    with ph.together(), tempfile.TemporaryDirectory() as folder:
        compiler, built = shlex.split(os.environ.get("CC") or "cc"), f"{folder}/loop.so"
        options = ["-O2", "-shared", "-fPIC", f"-I{ph.get_include()}", "-xc", "-", "-o", built]
        subprocess.run([*compiler, *options], input=C_LOOP, check=True)
        library = ctypes.CDLL(built)

    def compiled(a: Any, calls: int) -> Any:
        if status := library.loop(ctypes.c_int64(halo.handle), a.ctypes, calls):
            raise ph.Error(f"the loop in C has failed with status {status}")
        return a

    return {"C": compiled, "Python": lambda a, calls: _python(halo, a, calls)}


def from_numba(halo: ph.Halo) -> dict[str, Loop]:
    """Numba's call, beside Python's and two `sendrecv`s of numba-mpi."""
    import numba

    import pgashalo.interop.numba  # noqa: F401

    compiled, (below, above) = numba.njit(_python), _ring()
    loops: dict[str, Loop] = {
        "Numba": lambda a, calls: compiled(halo, a, calls),
        "Python": lambda a, calls: _python(halo, a, calls),
    }
    if find_spec("numba_mpi"):
        import numba_mpi

        def two_sided(a: Any, calls: int) -> Any:
            for _ in range(calls):
                for row in range(1, len(a) - 1):
                    a[row, 0], a[row, -1] = a[row, -2], a[row, 1]
                numba_mpi.sendrecv(a[-2], above, a[0], below)
                numba_mpi.sendrecv(a[1], below, a[-1], above)
            return a

        loops["numba-mpi"] = numba.njit(two_sided)
    return loops


def from_jax(halo: ph.Halo) -> dict[str, Loop]:
    """A jitted stencil loop on our primitive, on two `sendrecv`s of mpi4jax, and on nothing."""
    import jax

    from pgashalo.interop.jax import exchange

    jax.config.update("jax_enable_x64", True)
    below, above = _ring()

    def looped(fill: Callable[[Any], Any]) -> Loop:
        def step(_: int, u: Any) -> Any:
            u = fill(u)
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            return jax.numpy.pad(0.2 * (u[1:-1, 1:-1] + around), 1)

        steps = jax.jit(lambda u, calls: jax.lax.fori_loop(0, calls, step, u), static_argnums=1)
        return lambda a, calls: np.asarray(steps(a, calls))

    loops = {"JAX": looped(lambda u: exchange(halo, u)), BARE: looped(lambda u: u)}
    if find_spec("mpi4jax"):
        import mpi4jax

        def two_sided(u: Any) -> Any:
            u = u.at[:, 0].set(u[:, -2])
            u = u.at[:, -1].set(u[:, 1])
            u = u.at[0].set(mpi4jax.sendrecv(u[-2], u[0], below, above))
            return u.at[-1].set(mpi4jax.sendrecv(u[1], u[-1], above, below))

        loops["mpi4jax"] = looped(two_sided)
    return loops


def from_torch(halo: ph.Halo) -> dict[str, Loop]:
    """The operator, which makes a new tensor, beside the call that fills one in place."""
    import torch

    from pgashalo.interop.torch import exchange

    def operator(a: Any, calls: int) -> Any:
        x = torch.from_numpy(a)
        for _ in range(calls):
            x = exchange(halo, x)
        return x.numpy()

    return {
        "PyTorch": operator,
        "in place": lambda a, calls: _python(halo, torch.from_numpy(a), calls).numpy(),
    }
