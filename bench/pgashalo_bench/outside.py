"""Timing another program on this job's cores."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pgashalo as ph

SAMPLE_SECONDS = 0.3  # between looks at a job's memory, each of which takes a few milliseconds
OF_THIS_JOB = re.compile(r"PMIX?_|HYDRA_|HYDI_|MPI_LOCAL|MPIR_|OMPI_(?!ALLOW)|PRTE_")


@contextmanager
def others_asleep() -> Iterator[set[int]]:
    """Collective: ranks sleep until all have left the block. It is given the job's cores."""
    comm = ph.world()
    cores = set().union(*comm.allgather(os.sched_getaffinity(0)))
    with ph.together():
        try:
            yield cores
        finally:
            barrier = comm.Ibarrier()
            while not barrier.Test():
                time.sleep(0.02)


def resident_bytes(process: int | str = "self") -> int:
    """A process's resident memory, with each shared page divided among those that map it."""
    with suppress(OSError):  # it has ended
        if found := re.search(r"Pss:\s*(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text()):
            return 1024 * int(found[1])
    return 0


def _family(process: int) -> Iterator[int]:
    yield process
    with suppress(OSError):
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            yield from _family(int(child))


def output_of(
    option: str, command: str, folder: Path, cores: set[int], threads: int = 1
) -> tuple[str, int]:
    """What the `command` that the user gave as `option` prints, as a job apart from this one; and
    the most memory that its processes on this node were seen to hold."""
    environment = {name: value for name, value in os.environ.items() if not OF_THIS_JOB.match(name)}
    own_cores, memory = os.sched_getaffinity(0), 0
    os.sched_setaffinity(0, cores)
    try:
        job = subprocess.Popen(
            shlex.split(command),
            cwd=folder,
            env=environment | {"OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    except OSError as error:
        raise ph.Error(f"{option}: cannot run {command}: {error.strerror}") from None
    finally:
        os.sched_setaffinity(0, own_cores)
    while job.returncode is None:
        memory = max(memory, sum(map(resident_bytes, _family(job.pid))))
        with suppress(subprocess.TimeoutExpired):
            text = job.communicate(timeout=SAMPLE_SECONDS)[0]
    if job.returncode:
        raise ph.Error(f"{option}: {command} failed: {text[-500:]}")
    return text, memory


def run_ludwig(command: str, folder: Path, cores: set[int]) -> tuple[float, int]:
    """Ludwig's time for a step, from its own timer, and its memory."""
    text, memory = output_of("--ludwig", command, folder, cores)
    found = re.search(r"Time step loop:(?: +\S+){3} +(\S+)", text)
    if not found or "finished normally" not in text:
        raise ph.Error(f"--ludwig: {command} failed: {text[-500:]}")
    return float(found[1]), memory
