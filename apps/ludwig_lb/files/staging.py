"""Files that appear together and whole, or not at all.

Each is written under a hidden name. Once all are complete, a journal lists them and they are
renamed, the first one last: nothing can restart without that one, so a set is never taken for whole
too early. If the job dies between two renames, the next one finishes them from the journal.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import FileError
from .parallel import SharedFile, reporting

if TYPE_CHECKING:
    from mpi4py import MPI

PREFIX = ".ludwig-lb."
JOURNAL = ".ludwig-lb-journal"
JOURNAL_HEADER = "ludwig-lb journal 1"


class Staging:
    """The files of one set, while they are written. Every method is collective."""

    def __init__(self, comm: MPI.Intracomm, folder: Path, durable: bool) -> None:
        self.comm = comm
        self.folder = folder
        self.durable = durable
        self.names: list[str] = []

    @contextmanager
    def shared(self, name: str, size: int) -> Iterator[SharedFile]:
        """A file that the ranks write together."""
        self.names.append(name)
        with SharedFile(self.comm, self.folder / (PREFIX + name), size, self.folder / name) as file:
            yield file
            if self.durable:
                file.sync()

    def text(self, name: str, text: str) -> None:
        """A small file, from rank 0."""
        self.names.append(name)
        with reporting(self.comm, f"{self.folder / name}: cannot write it"):
            if self.comm.rank == 0:
                self._write(self.folder / (PREFIX + name), text)

    def _write(self, path: Path, text: str) -> None:
        with path.open("w", encoding="utf-8") as file:
            file.write(text)
            if self.durable:
                file.flush()
                os.fsync(file.fileno())

    def commit(self) -> None:
        with reporting(self.comm, f"{self.folder / self.names[0]}: cannot write it"):
            if self.comm.rank == 0:
                draft = self.folder / (PREFIX + JOURNAL)
                self._write(draft, "\n".join([JOURNAL_HEADER, *self.names]))
                draft.replace(self.folder / JOURNAL)
                finish_renaming(self.folder)


@contextmanager
def staged(comm: MPI.Intracomm, folder: Path, durable: bool = False) -> Iterator[Staging]:
    """Collective: write a set of files. A `durable` one is on the disk before it is named."""
    with reporting(comm, f"{folder}: cannot write there"):
        if comm.rank == 0:
            folder.mkdir(parents=True, exist_ok=True)
            finish_renaming(folder)
            _discard(folder)
    staging = Staging(comm, folder, durable)
    try:
        yield staging
        staging.commit()
    except FileError:
        if comm.rank == 0 and not (folder / JOURNAL).exists():
            _discard(folder)
        raise


def finish_renaming(folder: Path) -> None:
    """Give the files that the journal lists their names, if there is a journal."""
    journal = folder / JOURNAL
    if not journal.exists():
        return
    header, *names = journal.read_text(encoding="utf-8").split("\n")
    if header == JOURNAL_HEADER:
        waiting = [name for name in names if (folder / (PREFIX + name)).exists()]
        if len(waiting) > 1:
            (folder / waiting[0]).unlink(missing_ok=True)  # never old and new files in one set
        for name in reversed(waiting):
            (folder / (PREFIX + name)).replace(folder / name)
    journal.unlink()


def _discard(folder: Path) -> None:
    """Remove what an unfinished write left."""
    for path in folder.glob(PREFIX + "*"):
        with suppress(OSError):
            path.unlink()
