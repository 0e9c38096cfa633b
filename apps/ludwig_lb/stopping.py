"""What ends a run early without losing it: signals, and a time limit."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

UNFINISHED = 75  # EX_TEMPFAIL: the job can be submitted again

SAVE = signal.SIGUSR1
STOPS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGXCPU)  # what batch systems send before a kill
SIGNALS = (SAVE, *STOPS)

SAFETY = 2.0  # a write may take this many times as long as the slowest so far
SLOWEST_WRITE = 10e6  # bytes a second, until a write has been timed
LEAST_SLACK, MOST_SLACK, SLACK_SHARE = 0.75, 30.0, 0.03  # seconds, for ending the job

_pending: set[signal.Signals] = set()


def listen(signals: Iterable[signal.Signals] = SIGNALS) -> None:
    """Note these signals from now on, for `take_signals`."""
    for number in signals:
        signal.signal(number, lambda caught, _: _pending.add(signal.Signals(caught)))


def take_signals() -> set[signal.Signals]:
    """The signals that this process has had since the last call."""
    taken = set(_pending)
    _pending.difference_update(taken)
    return taken


@contextmanager
def listening() -> Iterator[None]:
    """`listen` for the length of a block. A program's own handling of `STOPS` stays."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.getsignal(number) for number in SIGNALS}
    previous = {n: old for n, old in previous.items() if n == SAVE or old == signal.SIG_DFL}
    listen(previous)
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def slurm_seconds_left() -> float | None:
    """The time until Slurm ends this job, if it runs under Slurm and has a limit."""
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():  # since Slurm 23.02
        return left if (left := int(end) - time.time()) > 0 else None  # else it was extended
    if (job := os.environ.get("SLURM_JOB_ID", "")).isdecimal():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["squeue", "--noheader", "--format=%L", f"--jobs={job}"]
            answer = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
            if found := re.match(r"\s*(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)\s", answer):
                days, hours, minutes, seconds = map(int, found.groups("0"))
                return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    return None


class Deadline:
    """Says when a run of at most `seconds`, of which some are `spent`, has to write and stop."""

    def __init__(self, seconds: float, spent: float = 0.0) -> None:
        self._seconds, self._end = seconds, time.monotonic() + seconds - spent
        self._slack = min(max(SLACK_SHARE * seconds, LEAST_SLACK), MOST_SLACK)
        self._round = 0.0
        self._write: float | None = None

    def note_round(self, seconds: float) -> None:
        """The time from one look at the clock to the next, restart sets aside."""
        self._round = max(self._round, seconds)

    def note_write(self, seconds: float) -> None:
        self._write = max(self._write or 0.0, seconds)

    def _spare(self) -> float:
        return self._end - time.monotonic() - self._slack - SAFETY * self._round

    def wants_trial(self, nbytes: int) -> bool:
        """Whether a set of this size has to be timed now. A long job does so near its end."""
        guess = 1.0 + nbytes / SLOWEST_WRITE
        return self._write is None and self._spare() < min(0.75 * self._seconds, 4 * guess)

    @property
    def near(self) -> bool:
        """Whether another round and a write after it might not fit."""
        return self._spare() < SAFETY * (self._write or 0.0)
