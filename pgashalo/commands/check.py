"""Verify halos, segments, atomics and files on this job's nodes, or soak one transport."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from ..errors import Error, RankLeft, Timeout

TRANSPORTS = ("auto", "shm", "rma", "p2p")
SOAK_REPORTS = 10
LONGEST_PATIENCE = 86400.0
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)

NO_WINDOWS = (
    "set PGASHALO_RMA=0: halos then use shared memory within a node and messages between nodes, "
    "and only a Segment between nodes is lost"
)
CURES = {
    "auto": NO_WINDOWS,
    "shm": "give /dev/shm more room, or set PGASHALO_TRANSPORT=p2p",
    "p2p": "MPI's own messages fail, so check the MPI and its network with `python -m mpi4py.bench "
    "pingpong`",
    "files": "name with --folder one that every node shares and may write",
}
# For "rma", "segments" and "atomics": other ways in which each MPI can serve its windows.
WINDOW_CURES = {
    "Open MPI": "try OMPI_MCA_osc=^ucx, or ^ucx,rdma; before version 5, between nodes without "
    "RDMA, with MPI4PY_RC_THREAD_LEVEL=serialized",
    "MPICH": "try the other network module, MPIR_CVAR_CH4_NETMOD=ofi or ucx",
    "Intel MPI": "try another provider, such as FI_PROVIDER=tcp",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--transport", choices=TRANSPORTS, help="check this one alone, and no files")
    add(
        "--soak",
        nargs="?",
        type=int,
        const=1_000_000,
        metavar="N",
        help="do N checked exchanges (default: a million), and fail if memory grows",
    )
    add("--folder", help="where to try files (default: the working folder, if it may be written)")
    add("--timeout", type=float, default=120, help="seconds after which a trial has hung (120)")


def _cure(name: str) -> str:
    from ..runtime.mpi import MPI

    return CURES.get(name) or (
        f"{WINDOW_CURES.get(MPI.get_vendor()[0], 'try another MPI')}; or {NO_WINDOWS}"
    )


def _verdict(name: str, problem: object) -> str:
    return f"{name:5} FAILED: {problem}\n      Cure: {_cure(name)}."


@contextlib.contextmanager
def _watched(name: str, seconds: float) -> Iterator[None]:
    """Name the cure also if MPI hangs or crashes, as broken windows do. The job then ends."""

    def end(problem: object) -> NoReturn:
        os.write(2, f"{_verdict(name, problem)}\n".encode())
        os._exit(1)

    # Python's own handlers would run only after MPI has returned.
    crashed = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda n: end(signal.strsignal(n)))
    handle = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        ("signal", ctypes.CDLL(None))
    )
    timer = threading.Timer(seconds, end, [f"no end after {seconds:g} s"])
    timer.start()
    for number in CRASHES:
        handle(number, crashed)
    try:
        yield
    except (Timeout, RankLeft) as error:  # on this rank alone, so there is no going on together
        end(error)
    finally:
        timer.cancel()
        for number in CRASHES:
            handle(number, None)


def _say(text: str) -> None:
    from ..runtime.mpi import world

    if world().rank == 0:
        print(text, flush=True)


def _soak(count: int, transport: str | None) -> int:
    from .trials import soak

    if count < SOAK_REPORTS:
        raise Error(f"--soak needs at least {SOAK_REPORTS} exchanges")
    for report, well in soak(count, SOAK_REPORTS, transport):
        _say(report)
        if not well:
            break
    _say("ok" if well else "FAILED")
    return int(not well)


def _programme(args: argparse.Namespace) -> Iterator[tuple[str, Callable[[str], str], str, object]]:
    """Each trial's name, its function and that one's argument, and any reason to skip it."""
    from ..runtime.context import borrowed
    from . import trials

    with borrowed(None) as context:
        across = context.node.size < context.size
        writable = context.comm.bcast(os.access(".", os.W_OK))
    no_windows = os.environ.get("PGASHALO_RMA") == "0" and "PGASHALO_RMA=0 forbids windows"
    if chosen := args.transport:
        yield chosen, trials.halos, chosen, None
    else:
        unfit = {
            "shm": across and "it cannot cross nodes, and auto has used it within them",
            "rma": no_windows,
        }
        yield from ((name, trials.halos, name, unfit.get(name)) for name in TRANSPORTS)
    if chosen != "p2p":
        yield "segments", trials.segments, chosen or "auto", across and no_windows
        yield "atomics", trials.atomics, chosen or "auto", across and no_windows
    if args.folder or not chosen:
        read_only = not (args.folder or writable) and "this folder is read-only: give --folder"
        yield "files", trials.files, args.folder or ".", read_only


def run(args: argparse.Namespace) -> int:
    from ..runtime.mpi import world

    if args.soak is not None:
        return _soak(args.soak, args.transport)
    if not 0 < args.timeout <= LONGEST_PATIENCE:
        raise Error(f"--timeout must be above 0 and at most {LONGEST_PATIENCE:g} seconds")
    if world().size == 1:
        _say("One rank has no links to check: run this under mpiexec, as your jobs are.")
    failed = False
    for name, trial, argument, unfit in _programme(args):
        try:
            with _watched(name, args.timeout):
                _say(f"{name:5} " + (f"skipped: {unfit}" if unfit else f"ok ({trial(argument)})"))
        except Error as error:
            _say(_verdict(name, error))
            failed = True
    return int(failed)
