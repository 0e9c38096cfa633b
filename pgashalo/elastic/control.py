"""The control directory, through which a running job is asked for a new size. No MPI here.

The job keeps job.json up to date. A client drops request-ID.json; the job takes it away, and
leaves answer-ID.json. Every file is a JSON object with a "version", and appears whole.
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import socket
import stat
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Error
from ..files import Draft, try_lock, write_at

VERSION = 1
STATUS, LOCK = "job.json", ".lock"
LONGEST_FILE = 4096
POLL_SECONDS = 0.02


class Request(NamedTuple):
    """A request that a job has taken: a size, or what is wrong with it."""

    ticket: str
    ranks: int
    fault: str | None


class Folder:
    """An open control directory. All access goes through one descriptor, checked once open."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._lock: int | None = None
        try:
            if create:
                with contextlib.suppress(FileExistsError):
                    path.mkdir(0o700, parents=True)
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise Error(f"cannot open the control directory {path}: {error.strerror}") from None
        if fault := self.fault():
            self.close()
            raise Error(fault)

    def fault(self) -> str | None:
        """Why the directory cannot be trusted, if it cannot."""
        status = os.fstat(self._descriptor)
        if status.st_uid != os.geteuid():
            return f"the control directory {self.path} belongs to another user"
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return f"others can write to the control directory {self.path}: chmod it to 700"
        return None

    def tickets(self, kind: str) -> list[str]:
        """The IDs of the requests or of the answers, oldest first."""
        names = sorted(os.listdir(self._descriptor))
        return [
            n[len(kind) + 1 : -5] for n in names if n.startswith(f"{kind}-") and n.endswith(".json")
        ]

    def read(self, name: str) -> dict[str, Any] | None:
        """A file's content, or None if there is no such file."""
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, dir_fd=self._descriptor)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid():
                    raise Error(f"{name} is not a plain file of the job's owner")
                content = json.loads(os.read(descriptor, LONGEST_FILE))
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError) as error:
            raise Error(f"{name} cannot be read as JSON: {error}") from None
        if not isinstance(content, dict) or content.get("version") != VERSION:
            raise Error(f'{name} is not a JSON object with "version": {VERSION}')
        return content

    def write(self, name: str, **content: Any) -> None:
        """Make a file appear whole."""
        with Draft(name, dir_fd=self._descriptor, mode=0o600) as draft:
            write_at(draft.descriptor, json.dumps({"version": VERSION, **content}).encode(), 0)
            draft.commit(durable=False)

    def claim(self) -> bool:
        """Lock the directory until `close`, and say whether no other job has. A kill unlocks it."""
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        while self._lock is None:
            lock = os.open(LOCK, flags, 0o600, dir_fd=self._descriptor)
            taken = try_lock(lock) is False
            if not taken and os.fstat(lock).st_nlink:  # or its last holder has just removed it
                self._lock = lock
                break
            os.close(lock)
            if taken:
                return False
        return True

    def remove(self, name: str) -> bool:
        """Delete a file, and say whether it was this call that did so."""
        try:
            os.unlink(name, dir_fd=self._descriptor)
        except OSError:
            return False
        return True

    def running_job(self) -> dict[str, Any] | None:
        """The status of the job that listens here. One on another host is taken to be alive."""
        status = self.read(STATUS)
        if status and status.get("host") == socket.gethostname():
            return status if _is_alive(status.get("pid")) else None
        return status

    def close(self) -> None:
        """Let go of the directory."""
        if self._lock is not None:
            self.remove(LOCK)
            os.close(self._lock)
        os.close(self._descriptor)


def _is_alive(pid: Any) -> bool:
    try:
        if not isinstance(pid, int) or pid < 1:
            return False
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    try:  # a process that has ended, but that nobody has waited for, still takes signals
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return True


class Listener:
    """A job's end. Once it is made, no trouble with the directory can stop the job."""

    def __init__(self, path: Path, ranks: int, most: int) -> None:
        self._folder = folder = Folder(path, create=True)
        self._most = most
        self._ignored: set[str] = set()
        try:
            free, other = folder.claim(), folder.running_job()
            # Without the lock, a job that was killed on another host looks like one that runs.
            if other and (not free or other.get("host") == socket.gethostname()):
                raise Error(
                    f"process {other.get('pid')} on {other.get('host')} already listens there"
                )
            if not free:
                raise Error("another job already listens there")
            for kind in ("request", "answer"):  # they were meant for an earlier job
                for ticket in folder.tickets(kind):
                    folder.remove(f"{kind}-{ticket}.json")
            self._announce(ranks, 0)
        except (Error, OSError) as error:
            folder.close()
            raise Error(f"cannot use the control directory {path}: {error}") from None
        self._finalizer = weakref.finalize(self, _withdraw, folder, os.getpid())

    def _announce(self, ranks: int, step: int) -> None:
        where = {"host": socket.gethostname(), "pid": os.getpid()}
        self._folder.write(STATUS, **where, ranks=ranks, most=self._most, step=step)

    def announce(self, ranks: int, step: int) -> None:
        """Say which size the job has had since `step`."""
        with contextlib.suppress(OSError):
            self._announce(ranks, step)

    def requests(self) -> Iterator[Request]:
        """Take the waiting requests, one by one."""
        try:
            fault, tickets = self._folder.fault(), self._folder.tickets("request")
        except OSError:
            return
        for ticket in tickets:
            name, content, problem = f"request-{ticket}.json", None, fault
            if ticket in self._ignored:
                continue
            try:
                content = None if fault else self._folder.read(name)
            except Error as error:
                problem = str(error)
            if not self._folder.remove(name):
                self._ignored.add(ticket)
                if not problem:  # its sender has withdrawn it
                    continue
            ranks = (content or {}).get("ranks")
            if not problem and (type(ranks) is not int or ranks < 1):
                problem = f"the size must be an integer of at least 1, not {ranks!r}"
            yield Request(ticket, 0 if problem else int(ranks or 0), problem)

    def answer(self, ticket: str, done: bool, message: str) -> None:
        """Tell a request's sender what became of it."""
        with contextlib.suppress(OSError):
            self._folder.write(f"answer-{ticket}.json", done=done, message=message[:1000])

    def close(self) -> None:
        """Stop listening, as happens also when the job is dropped."""
        self._finalizer()


def _withdraw(folder: Folder, pid: int) -> None:
    if os.getpid() == pid:  # and not a forked child
        folder.remove(STATUS)
        folder.close()


def status_of(folder: Folder) -> dict[str, Any]:
    """The status of the job that listens in `folder`."""
    status = folder.running_job()
    if status is None:
        raise Error(f"no running job listens in {folder.path}")
    return status


def ask(folder: Folder, ranks: int, timeout: float) -> str:
    """Ask the job for `ranks` ranks, and return its answer. A refusal is raised."""
    status_of(folder)
    ticket = f"{time.time_ns()}-{secrets.token_hex(4)}"
    request, reply = f"request-{ticket}.json", f"answer-{ticket}.json"
    deadline = time.monotonic() + timeout
    try:
        folder.write(request, ranks=ranks)
        while True:
            running = folder.running_job()
            if answer := folder.read(reply):
                folder.remove(reply)
                if not answer.get("done"):
                    raise Error(str(answer.get("message")))
                return str(answer.get("message"))
            if not running:
                raise Error("the job ended before it could change its size")
            if time.monotonic() > deadline:
                fate = "is withdrawn" if folder.remove(request) else "is being carried out"
                raise Error(f"the job has not answered in {timeout:g} s; the request {fate}")
            time.sleep(POLL_SECONDS)
    except OSError as error:
        raise Error(f"cannot write to {folder.path}: {error.strerror}") from None
    finally:
        folder.remove(request)
