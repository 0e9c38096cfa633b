"""What is known to be wrong with some MPIs' windows, and cannot be found out safely by trying."""

from __future__ import annotations

import glob
import os
import re

from ..runtime.mpi import MPI


def _is_open_mpi() -> bool:
    return MPI.get_vendor()[0] == "Open MPI"


def keeps_records(ranks_on_node: int) -> bool:
    """MPICH keeps a record of each request within a node, until the next flush of any kind."""
    return ranks_on_node > 1 and not _is_open_mpi()


def may_hang_when_freed(win: MPI.Win) -> bool:
    """Open MPI's windows on UCX do between nodes, if UCX goes over TCP."""
    over_tcp = "tcp" in os.environ.get("UCX_TLS", "") or not glob.glob("/sys/class/infiniband/*")
    return _is_open_mpi() and win.Get_name().startswith("ucx") and over_tcp


def compare_and_swap_may_crash() -> bool:
    """Open MPI 4's does within a node."""
    return _is_open_mpi() and MPI.get_vendor()[1] < (5,)


def flushes_all_windows() -> bool:
    """On libfabric, MPICH's flush waits for all transfers, to any rank and in any window."""
    built = re.search(r"Device:\s*ch4:(\w+)", MPI.Get_library_version())
    module = os.environ.get("MPIR_CVAR_CH4_NETMOD") or (built[1] if built else "")
    return MPI.get_vendor()[0] == "Intel MPI" or (not _is_open_mpi() and module == "ofi")
