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
    from .context import together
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
    "Error",
    "Field",
    "Grid",
    "Halo",
    "Mailbox",
    "Mesh",
    "MeshField",
    "Partition",
    "Plan",
    "RankLeft",
    "Segment",
    "Timeout",
    "abort_on_exception",
    "communication_graph",
    "detect_machine",
    "flow",
    "require_memory",
    "together",
    "world",
]

_MODULES = {
    "Block": "field",
    "Box": "partition",
    "Field": "field",
    "Grid": "grid",
    "Halo": "halo",
    "Mailbox": "mailbox",
    "Mesh": "mesh",
    "MeshField": "mesh",
    "Partition": "partition",
    "Plan": "plan",
    "communication_graph": "topology",
    "detect_machine": "topology",
    "Segment": "segments.segment",
    "require_memory": "segments.capacity",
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
