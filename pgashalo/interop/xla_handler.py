"""Compiles xla_handler.c on first use, so that the wheel builds without JAX."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._native import ffi, lib
from ..errors import Error
from ..files import locked, writing

SOURCE = Path(__file__).with_suffix(".c")


def _compile(include: Path, target: Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-O2", "-shared", "-fPIC", f"-I{include}", str(SOURCE), f"-o{target}"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        problem = (done.stderr.strip() or f"status {done.returncode}") if done.returncode else ""
    except OSError as error:
        problem = str(error)
    if problem:
        raise Error(
            "JAX's first exchange on a machine needs a C compiler, which CC may name. "
            f"`{shlex.join(command)}` has failed: {problem}"
        )


def _kept_path(include: Path) -> Path:
    """Where the build for this source, this JAX and this kind of machine is kept."""
    texts = SOURCE.read_bytes(), (include / "xla/ffi/api/c_api.h").read_bytes()
    digest = hashlib.sha256(repr((texts, platform.machine(), platform.libc_ver())).encode())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgashalo"
    return folder / f"xla-{digest.hexdigest()[:20]}.so"


def _library(include: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as scratch:
        fresh = Path(scratch, "handler.so")
        # A cache that cannot be used, or no home for one, only costs each rank a compilation.
        with suppress(OSError, RuntimeError):
            kept = _kept_path(include)
            with suppress(OSError):
                return ctypes.CDLL(str(kept))
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(kept.with_suffix(".lock")):
                with suppress(OSError):  # another rank has been quicker
                    return ctypes.CDLL(str(kept))
                _compile(include, fresh)
                with suppress(Error), writing(kept) as file:
                    file.write(fresh.read_bytes())
            return ctypes.CDLL(str(kept))
        if not fresh.exists():
            _compile(include, fresh)
        return ctypes.CDLL(str(fresh))


def handler(include: str) -> Any:
    """The handler for the XLA whose headers are in `include`, as a ctypes function."""
    library = _library(Path(include))
    target = ffi.cast("uintptr_t", ffi.addressof(lib, "ph_exchange_stamped"))
    ctypes.c_void_p.in_dll(library, "pgashalo_xla_target").value = int(target)
    return library.pgashalo_xla_handler
