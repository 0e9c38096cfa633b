"""A file is replaced whole or not at all.

It is written as a hidden draft beside its target, and renamed once it is complete. The writer holds
a lock on its draft, which the system drops however the writer ends. So a later writer in that
folder can tell the drafts of killed jobs from live ones, and removes them.
"""

from __future__ import annotations

import fcntl
import os
import secrets
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from .errors import Error

PathName = str | os.PathLike[str]

PREFIX, SUFFIX = ".pgashalo-", ".part"
# Some cluster file systems have no locks, or keep them within a node. There, only age shows that
# another host's draft of another file is abandoned.
ABANDONED_SECONDS = 3600.0
SWEEP_REST = 20  # a folder that took t seconds to list is not listed again for this many t

_last_sweep: tuple[object, float] = (None, 0.0)  # the folder, and when it is next due


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn an `OSError` in the block into `Error("what: cause")`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Error):
            raise
        cause = os.strerror(error.errno) if error.errno else error
        raise Error(f"{what}: {cause}") from error


def try_lock(descriptor: int) -> bool | None:
    """Whether the lock on an open file was free, and is now ours; None if there are no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def sync_folder(folder: PathName, dir_fd: int | None = None) -> None:
    """Make a folder's names outlast a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY, dir_fd=dir_fd)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _tag(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _sweep(target: Path, dir_fd: int | None) -> None:
    """Remove the drafts that dead writers left in the folder of `target`."""
    global _last_sweep
    began, folder = time.monotonic(), (target.parent, dir_fd)
    if _last_sweep[0] == folder and began < _last_sweep[1]:
        return
    names = []
    with suppress(OSError):
        names = os.listdir(target.parent if dir_fd is None else dir_fd)
    _last_sweep = folder, began + SWEEP_REST * (time.monotonic() - began)
    ours = _tag(os.uname().nodename), _tag(target.name)
    for name in names:
        if name.startswith(PREFIX) and name.endswith(SUFFIX):
            with suppress(OSError):
                path, flags = target.with_name(name), os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                descriptor = os.open(path, flags, dir_fd=dir_fd)
                try:
                    free = try_lock(descriptor)
                    old = time.time() - os.fstat(descriptor).st_mtime > ABANDONED_SECONDS
                    if (free and any(tag in name for tag in ours)) or (old and free is not False):
                        os.unlink(path, dir_fd=dir_fd)
                finally:
                    os.close(descriptor)


class Draft:
    """A new, empty file at `path`, which `commit` puts in the place of `target`.

    Any process may open `path` and write. Closing a draft without a commit removes it. A link at
    `target` is followed and an earlier file's permissions are kept, unless `target` is a name in
    the open folder `dir_fd`. Failures are `OSError`s.
    """

    def __init__(self, target: PathName, *, dir_fd: int | None = None, mode: int = 0o666) -> None:
        self.target = Path(os.path.realpath(target) if dir_fd is None else target)
        self._dir_fd, self._kept_mode = dir_fd, None
        if dir_fd is None:
            with suppress(FileNotFoundError):
                earlier = self.target.stat().st_mode
                if stat.S_ISDIR(earlier):
                    raise OSError("it is a directory, not a regular file")
                if not stat.S_ISREG(earlier):
                    raise OSError("it is not a regular file")
                if not os.access(self.target, os.W_OK):  # a rename would not ask
                    raise OSError("it is write-protected")
                self._kept_mode = stat.S_IMODE(earlier)
                mode = self._kept_mode | stat.S_IRUSR | stat.S_IWUSR
        _sweep(self.target, dir_fd)
        stem = f"{PREFIX}{_tag(os.uname().nodename)}-{_tag(self.target.name)}"
        while True:  # again if another's sweep came between making the file and locking it
            self.path = self.target.with_name(f"{stem}-{secrets.token_hex(4)}{SUFFIX}")
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            self.descriptor = os.open(self.path, flags, mode, dir_fd=dir_fd)
            if try_lock(self.descriptor) is not False and os.fstat(self.descriptor).st_nlink:
                break
            os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def commit(self, durable: bool = True) -> None:
        """Replace the target. If `durable`, the bytes reach the disk before the name does."""
        if self._kept_mode is not None:
            with suppress(PermissionError):  # a file system without permissions
                os.fchmod(self.descriptor, self._kept_mode)
        if durable:
            os.fsync(self.descriptor)
        os.replace(self.path, self.target, src_dir_fd=self._dir_fd, dst_dir_fd=self._dir_fd)
        if durable:
            sync_folder(self.target.parent, self._dir_fd)

    def close(self) -> None:
        """Remove the draft, unless it was committed."""
        if self.descriptor >= 0:
            with suppress(OSError):
                os.unlink(self.path, dir_fd=self._dir_fd)
            descriptor, self.descriptor = self.descriptor, -1
            os.close(descriptor)


def _is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or a device, such as /dev/stdout, which must not be replaced."""
    descriptor = path.is_symlink() and str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    return descriptor or (path.exists() and not path.is_file() and not path.is_dir())


@contextmanager
def writing(path: PathName) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends well. Not collective.

    A failure to write raises `Error`, and leaves any earlier file as it was. A pipe or a device,
    such as /dev/stdout, is written directly.
    """
    with explained(f"cannot write {path}"):
        if _is_stream(Path(path)):
            with open(path, "ab") as stream:
                yield stream
        else:
            with Draft(path) as draft:
                with open(os.dup(draft.descriptor), "wb") as file:
                    yield file
                draft.commit()


def write_text(path: PathName, text: str) -> None:
    """Replace the file `path` by `text` in UTF-8, whole or not at all. Not collective."""
    with writing(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def check_writable(path: PathName) -> None:
    """Raise `Error` now, before a long run, if `writing(path)` could not begin."""
    with explained(f"cannot write {path}"):
        if not _is_stream(Path(path)):
            Draft(path).close()


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """`os.pwrite`, until all of `data` is written."""
    left = memoryview(data)
    while left:
        written = os.pwrite(descriptor, left, offset)
        left, offset = left[written:], offset + written


def read_at(descriptor: int, into: memoryview, offset: int) -> None:
    """`os.preadv`, until `into` is full."""
    while into:
        if not (count := os.preadv(descriptor, [into], offset)):
            raise OSError(f"it is cut short, at byte {os.fstat(descriptor).st_size}")
        into, offset = into[count:], offset + count


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[int]:
    """Hold the lock file `path`, which exists for that long, and yield its descriptor.

    Unless it may `wait` for another holder, it raises `BlockingIOError`. Where the file system has
    no locks it keeps nobody out.
    """
    while True:  # again if the last holder has removed the file meanwhile
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            if try_lock(descriptor) is False:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    break
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
    try:
        yield descriptor
    finally:
        with suppress(OSError):
            path.unlink()
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may have the file open too
        os.close(descriptor)
