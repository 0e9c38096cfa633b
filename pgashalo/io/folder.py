"""A program's output folder: one job at a time, and sets of files that appear together.

Each file of a set is written under a hidden name. Once all are complete, a journal lists them and
they are renamed, the first one last: it is the one by which readers find the set, so a set is never
taken for whole too early. If the job dies between two renames, the next one finishes them.
"""

from __future__ import annotations

import os
import resource
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import Error, size_text
from ..files import PathName, explained, locked, sync_folder, try_lock, write_at
from ..runtime.context import communicator, together
from ..runtime.mpi import MPI
from .shared import SharedFile

# A claim is touched this often, which shows that its job lives where locks do not reach.
PULSE_SECONDS, PULSES_MISSED = 2.0, 3

_claimed: set[str] = set()  # by this process


class OutputFolder:
    """The folder `path`, as the program `program` writes to it. Its hidden files bear that name.

    `files` is collective. One rank calls the other methods for the job.
    """

    def __init__(self, path: PathName, program: str) -> None:
        self.path, self._program = Path(path), program
        self._journal = self.path / f".{program}-journal"
        self._header = f"{program} journal 1"
        self._claim = self.path / f".{program}-job"

    def _explained(self) -> AbstractContextManager[None]:
        return explained(f"{self.path}: cannot write there")

    def _draft(self, name: str) -> Path:
        return self.path / f".{self._program}.{name}"

    def _turn(self) -> AbstractContextManager[int]:
        return locked(self.path / f".{self._program}-set")

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keep the program's other jobs from writing here; raise `Error` if one is at work.

        The claim ends with the block, or with the process however that ends.
        """
        if (key := os.path.realpath(self._claim)) in _claimed:
            yield
            return
        with ExitStack() as stack:
            with self._explained():
                self.path.mkdir(parents=True, exist_ok=True)
                self._refuse_if_taken()
                try:
                    descriptor = stack.enter_context(locked(self._claim, wait=False))
                except BlockingIOError:
                    raise self._taken() from None
                holder = f"process {os.getpid()} on {os.uname().nodename}\n"
                os.ftruncate(descriptor, 0)
                with suppress(OSError):  # a full disk gets a better message than this one
                    write_at(descriptor, holder.encode(), 0)
            over = threading.Event()
            pulse = threading.Thread(target=_pulse, args=(descriptor, over), daemon=True)
            pulse.start()
            _claimed.add(key)
            try:
                yield
            finally:
                _claimed.discard(key)
                over.set()
                pulse.join()

    def _taken(self) -> Error:
        holder = ""
        with suppress(OSError):
            holder = self._claim.read_text(errors="replace").strip()
        return Error(
            f"another {self._program} job{holder and f' ({holder})'} is writing to "
            f"{self.path.resolve()}, and the two would replace each other's files: give each job "
            "a folder of its own"
        )

    def _refuse_if_taken(self) -> None:
        def look() -> tuple[bool | None, bool, int]:
            with self._claim.open("rb+") as file:  # opened anew, to get past a network's cache
                here = file.read().endswith(os.fsencode(f" on {os.uname().nodename}\n"))
                return try_lock(file.fileno()), here, os.fstat(file.fileno()).st_mtime_ns

        if os.path.realpath(self._claim) in _claimed:
            return
        with suppress(FileNotFoundError):
            free, here, changed = look()
            if free is False:
                raise self._taken()
            patience = PULSES_MISSED * PULSE_SECONDS
            recent = time.time() - changed / 1e9 < 100 * patience  # the clocks may differ
            deadline = time.monotonic() + (patience if recent and not (free and here) else 0)
            while time.monotonic() < deadline:
                time.sleep(PULSE_SECONDS / 10)
                if look()[2] != changed:
                    raise self._taken()

    def free_bytes(self) -> int:
        """The room that the folder's disk has left."""
        with self._explained():
            path = self.path.absolute()
            usage = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists()))
        return usage.free if usage.total else sys.maxsize  # some file systems do not say

    def require_room(self, nbytes: int, what: str, largest_file: int = 0) -> None:
        """Raise `Error` now, naming `what`, if so many more bytes cannot be written here."""
        if nbytes > (free := self.free_bytes()):
            raise Error(
                f"No space for {what}: it takes {size_text(nbytes)}, and the disk of "
                f"{self.path.resolve()} has only {size_text(free)} free"
            )
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if limit != resource.RLIM_INFINITY and largest_file > limit:
            raise Error(
                f"{what} has a file of {size_text(largest_file)}, which does not fit this job's "
                f"limit of {size_text(limit)} (ulimit -f)"
            )

    def recover(self) -> None:
        """Complete a set whose job died while naming its files. Call it before reading here."""
        if self._journal.exists():
            with self._explained(), self._turn():
                self._finish_renaming()

    def _finish_renaming(self) -> None:
        if not self._journal.exists():
            return
        header, *names = self._journal.read_text(encoding="utf-8").split("\n")
        if header == self._header:
            waiting = [name for name in names if self._draft(name).exists()]
            if len(waiting) > 1:  # never old and new files in one set
                (self.path / waiting[0]).unlink(missing_ok=True)
            for name in reversed(waiting):
                self._draft(name).replace(self.path / name)
        self._journal.unlink()

    def _discard(self) -> None:
        """Remove what an unfinished write left."""
        if not self._journal.exists():
            for path in self.path.glob(self._draft("*").name):
                with suppress(OSError):
                    path.unlink()

    @contextmanager
    def files(self, comm: MPI.Comm | None = None, *, durable: bool = False) -> Iterator[FileSet]:
        """Write a set of files, which appear together if the block ends well. Collective.

        A failure or a kill leaves the folder's files as they were. A `durable` set is on the disk
        before it is named.
        """
        ranks = communicator(comm)
        files = FileSet(ranks, self.path, self._draft(""), durable)
        with ExitStack() as stack:
            with together(ranks), self._explained():
                if ranks.rank == 0:
                    self.path.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(self._turn())
                    self._refuse_if_taken()
                    self._finish_renaming()
                    self._discard()
                    stack.callback(self._discard)
            yield files
            with together(ranks), self._explained():
                if ranks.rank == 0 and files.names:
                    draft = self._draft(self._journal.name)
                    _write_text(draft, "\n".join([self._header, *files.names]), durable)
                    draft.replace(self._journal)
                    self._finish_renaming()
                    if durable:
                        sync_folder(self.path)
                stack.close()


def _pulse(descriptor: int, over: threading.Event) -> None:
    while not over.wait(PULSE_SECONDS):
        with suppress(OSError):
            os.utime(descriptor)


def _write_text(path: Path, text: str, durable: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())


class FileSet:
    """The files of one set, while they are written: see `OutputFolder.files`. Collective.

    `names` lists them. Add first the one by which readers find the set.
    """

    def __init__(self, comm: MPI.Intracomm, folder: Path, prefix: Path, durable: bool) -> None:
        self.comm, self.folder = comm, folder
        self.names: list[str] = []
        self._prefix, self._durable = prefix, durable

    @contextmanager
    def _adding(self, name: str) -> Iterator[Path]:
        with together(self.comm), explained(f"{self.folder / name}: cannot write it"):
            if not name or "/" in name or "\n" in name or name in self.names:
                raise Error(f"the files of a set need plain, different names, not {name!r}")
            if self.comm.rank == 0 and (self.folder / name).is_dir():
                raise OSError("it is a directory")
            yield Path(f"{self._prefix}{name}")
        self.names.append(name)

    def shared(self, name: str, size: int) -> SharedFile:
        """A file of `size` bytes, for the ranks to write together in a `with` block."""
        with self._adding(name) as draft:
            if self.comm.rank == 0:
                with draft.open("wb") as file:
                    file.truncate(size)
        shown = self.folder / name
        return SharedFile(draft, self.comm, writable=True, durable=self._durable, name=shown)

    def place(self, name: str) -> Path:
        """The path at which other code, such as `save_checkpoint`, is to write a file."""
        with self._adding(name) as draft:
            pass
        return draft

    def abandon(self) -> None:
        """Let the files so far be removed at the end, and not named."""
        self.names.clear()

    def text(self, name: str, text: str) -> None:
        """A small file, with rank 0's text."""
        with self._adding(name) as draft:
            if self.comm.rank == 0:
                _write_text(draft, text, self._durable)
