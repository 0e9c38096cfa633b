"""The ways in from other languages and libraries: C, Fortran, Numba, JAX and PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import Error


class Missing(Error, ImportError):
    """An optional library is not installed."""


def get_include() -> str:
    """The folder that holds `pgashalo.h` and the Fortran module `pgashalo.f90`. It needs no MPI."""
    return str(Path(__file__).with_name("include"))


@contextmanager
def needing(library: str, extra: str) -> Iterator[None]:
    """Explain a failure of the imports in the block, which are of an optional `library`."""
    try:
        yield
    except ImportError as error:
        raise Missing(
            f"pgashalo.interop.{extra} needs {library}, which cannot be imported ({error}): "
            f"install pgashalo with the extra [{extra}]",
            name=extra,
        ) from error
