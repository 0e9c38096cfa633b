"""The folder that a run writes to, and failures there as `FileError`s on every rank."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING

import pgashalo as ph

from ..errors import FileError, without_rank_0

if TYPE_CHECKING:
    from mpi4py import MPI


def output_folder(path: str | PathLike[str]) -> ph.io.OutputFolder:
    return ph.io.OutputFolder(path, "ludwig-lb")


@contextmanager
def file_errors() -> Iterator[None]:
    """Raise the library's complaints as `FileError`."""
    try:
        yield
    except ph.Error as error:
        if type(error) not in (ph.Error, FileError):
            raise
        raise FileError(without_rank_0(error)) from None


@contextmanager
def reporting(comm: MPI.Intracomm, what: object) -> Iterator[None]:
    """Collective: raise any rank's failure on all. An `OSError`'s message starts with `what`."""
    with file_errors(), ph.together(comm):
        try:
            yield
        except OSError as error:
            raise FileError(f"{what}: {error.strerror or error}") from None
