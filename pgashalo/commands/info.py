"""Show the MPI, the nodes, their shared memory and the vector level."""

from __future__ import annotations

import argparse
import platform
from collections import defaultdict

import mpi4py
import numpy as np

from .. import __version__
from .._native import ffi, lib
from ..errors import size_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def run(args: argparse.Namespace) -> int:
    from ..memory import capacity
    from ..runtime.context import borrowed
    from ..runtime.mpi import MPI, library_name
    from ..transport.choice import transport_name

    with borrowed(None) as context:
        ranks = context.node.size
        node = (
            MPI.Get_processor_name(),
            f"{ranks} rank{'s' * (ranks > 1)}{' (more than cores)' * context.waiter.crowded}, "
            f"vector level {ffi.string(lib.simd_name(lib.simd_level())).decode()}",
            capacity.shared_room(ranks),
            capacity.available_memory(),
        )
        gathered = context.comm.gather(node if context.node.rank == 0 else None)
    transport = transport_name(None)
    if gathered is None:
        return 0

    nodes = [node for node in gathered if node]
    levels = ("single", "funneled", "serialized", "multiple")
    level = next(n for n in levels if getattr(MPI, f"THREAD_{n.upper()}") == MPI.Query_thread())
    print(f"pgashalo       {__version__}")
    packages = f"NumPy {np.__version__}, mpi4py {mpi4py.__version__}"
    print(f"Python         {platform.python_version()}, {packages}")
    print(f"MPI            {library_name()}, thread level {level}")
    print(f"transport      {transport}")
    print(f"ranks          {len(gathered)}")
    print(f"nodes          {len(nodes)}")
    alike = defaultdict(list)
    for name, kind, _, _ in nodes:
        alike[kind].append(name)
    for kind, names in alike.items():
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        print(f"               {', '.join(names[:4])}{more}: {kind}")
    where = " on the node with the least" if len(nodes) > 1 else ""
    room = size_text(min(n[2] for n in nodes))
    print(f"shared memory  {room} usable in {capacity.SHARED_FOLDER}{where}")
    print(f"memory         {size_text(min(n[3] for n in nodes))} free{where}")
    return 0
