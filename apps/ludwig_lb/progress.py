"""How far a run is, on stderr."""

import sys
import time

FIRST_REPORT = 3.0  # seconds; a shorter run says nothing
TERMINAL_INTERVAL = 1.0
LONGEST_INTERVAL = 60.0


def duration(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02d}:{rest % 60:02d}"


class Progress:
    """One line that is redrawn on a terminal; elsewhere, as under mpirun, ever rarer lines."""

    def __init__(self, first: int, last: int, sites: int) -> None:
        self._first, self._last, self._sites = first, last, sites
        self._terminal = sys.stderr.isatty()
        self._began = time.monotonic()
        self._previous = (first, self._began)
        self._due = self._began + FIRST_REPORT
        self._drawn = False

    def update(self, step: int) -> None:
        now = time.monotonic()
        if now < self._due or step in (self._previous[0], self._last):
            return
        rate = (step - self._previous[0]) / (now - self._previous[1])
        done = (step - self._first) / (self._last - self._first)
        line = (
            f"step {step} of {self._last} ({done:.0%}), {rate * self._sites / 1e6:.1f} MLUPS, "
            f"{duration((self._last - step) / rate)} left"
        )
        self.clear()
        print(line, end="" if self._terminal else "\n", file=sys.stderr, flush=True)
        self._drawn = self._terminal
        self._previous = (step, now)
        slowing = min(LONGEST_INTERVAL, max(FIRST_REPORT, (now - self._began) / 4))
        self._due = now + (TERMINAL_INTERVAL if self._terminal else slowing)

    def clear(self) -> None:
        """Wipe the terminal's line, before other output."""
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False
