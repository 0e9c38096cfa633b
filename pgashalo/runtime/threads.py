"""How many threads a rank's kernels should use. Importing this does not start MPI."""

import os

from ..errors import Error

MOST_THREADS = 4096


def kernel_threads() -> int:
    """The threads that `OMP_NUM_THREADS` gives this rank: one if it is unset."""
    text = os.environ.get("OMP_NUM_THREADS", "")
    outermost = text.partition(",")[0].strip() or "1"
    if not (outermost.isdecimal() and len(outermost) < 9 and 1 <= int(outermost) <= MOST_THREADS):
        raise Error(f"OMP_NUM_THREADS must be a number from 1 to {MOST_THREADS}, not {text!r}")
    return int(outermost)
