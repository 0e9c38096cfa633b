"""One-sided halo exchange for NumPy arrays, inside ordinary mpi4py programs.

Names are imported when they are first used, so that importing the package does not start MPI.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import abort as _abort
from .abort import abort_on_exception
from .errors import Error, RankLeft, Timeout

if TYPE_CHECKING:
    from . import flow
    from .console import Console
    from .context import together
    from .elastic.checkpoint import inspect_checkpoint, load_checkpoint, save_checkpoint
    from .elastic.director import Change
    from .elastic.job import Job
    from .elastic.move import Move
    from .elastic.policy import Scaling
    from .elastic.pool import Pool, ProcessSet
    from .elastic.redistribution import Redistribution
    from .elastic.schedule import Schedule
    from .field import Block, Field
    from .grid import Grid
    from .halo import Halo
    from .mailbox import Mailbox
    from .mesh import Mesh, MeshField
    from .mpi import world
    from .partition import Box, Partition
    from .plan import Plan
    from .segments.capacity import require_memory
    from .segments.segment import Segment
    from .topology import communication_graph, detect_machine

__version__ = "0.1.0"

__all__ = [
    "Block",
    "Box",
    "Change",
    "Console",
    "Error",
    "Field",
    "Grid",
    "Halo",
    "Job",
    "Mailbox",
    "Mesh",
    "MeshField",
    "Move",
    "Partition",
    "Plan",
    "Pool",
    "ProcessSet",
    "RankLeft",
    "Redistribution",
    "Scaling",
    "Schedule",
    "Segment",
    "Timeout",
    "abort_on_exception",
    "communication_graph",
    "detect_machine",
    "flow",
    "inspect_checkpoint",
    "load_checkpoint",
    "require_memory",
    "save_checkpoint",
    "together",
    "world",
]

_MODULES = {
    "Block": "field",
    "Box": "partition",
    "Change": "elastic.director",
    "Console": "console",
    "Field": "field",
    "Grid": "grid",
    "Halo": "halo",
    "Job": "elastic.job",
    "Mailbox": "mailbox",
    "Mesh": "mesh",
    "MeshField": "mesh",
    "Move": "elastic.move",
    "Partition": "partition",
    "Plan": "plan",
    "Pool": "elastic.pool",
    "ProcessSet": "elastic.pool",
    "Redistribution": "elastic.redistribution",
    "Scaling": "elastic.policy",
    "Schedule": "elastic.schedule",
    "communication_graph": "topology",
    "detect_machine": "topology",
    "Segment": "segments.segment",
    "inspect_checkpoint": "elastic.checkpoint",
    "load_checkpoint": "elastic.checkpoint",
    "require_memory": "segments.capacity",
    "save_checkpoint": "elastic.checkpoint",
    "together": "context",
    "world": "mpi",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "flow":
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_abort.install()
