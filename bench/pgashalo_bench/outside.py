"""Timing another program on this job's cores."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pgashalo as ph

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


def output_of(option: str, command: str, folder: Path, cores: set[int], threads: int = 1) -> str:
    """What the `command` that the user gave as `option` prints, as a job apart from this one."""
    environment = {name: value for name, value in os.environ.items() if not OF_THIS_JOB.match(name)}
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        done = subprocess.run(
            shlex.split(command),
            cwd=folder,
            env=environment | {"OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        raise ph.Error(f"{option}: cannot run {command}: {error.strerror}") from None
    finally:
        os.sched_setaffinity(0, own_cores)
    if done.returncode:
        raise ph.Error(f"{option}: {command} failed: {(done.stdout + done.stderr)[-500:]}")
    return done.stdout


def ludwig_seconds(command: str, folder: Path, cores: set[int]) -> float:
    """Ludwig's time for a step, from its own timer."""
    text = output_of("--ludwig", command, folder, cores)
    found = re.search(r"Time step loop:(?: +\S+){3} +(\S+)", text)
    if not found or "finished normally" not in text:
        raise ph.Error(f"--ludwig: {command} failed: {text[-500:]}")
    return float(found[1])
