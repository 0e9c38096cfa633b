"""One-sided halo exchange for NumPy arrays, inside ordinary mpi4py programs.

Names are imported when they are first used, so that importing the package does not start MPI.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import Error, RankLeft, Timeout
from .runtime import abort as _abort
from .runtime.abort import abort_on_exception

if TYPE_CHECKING:
    from . import flow, io
    from .arrays.boundaries import Constant, Dirichlet, Neumann
    from .arrays.field import Block, Field
    from .arrays.grid import Grid
    from .arrays.halo import Halo
    from .arrays.mesh import Mesh, MeshField
    from .arrays.redistribution import Redistribution
    from .arrays.slide import Slide
    from .arrays.sliding_halo import SlidingHalo
    from .arrays.topology import communication_graph, detect_machine
    from .elastic.director import Change
    from .elastic.job import Job
    from .elastic.move import Move
    from .elastic.policy import Scaling
    from .elastic.pool import Pool, ProcessSet
    from .elastic.schedule import Schedule
    from .geometry.box import Box
    from .geometry.partition import Partition
    from .interop import get_include
    from .io.checkpoint import inspect_checkpoint, load_checkpoint, save_checkpoint
    from .memory.capacity import require_memory
    from .plan.mailbox import Mailbox
    from .plan.plan import Plan
    from .runtime.console import Console
    from .runtime.context import together
    from .runtime.mpi import world
    from .runtime.threads import kernel_threads
    from .segments import Segment

__version__ = "0.2.0.dev0"

__all__ = [
    "Block",
    "Box",
    "Change",
    "Console",
    "Constant",
    "Dirichlet",
    "Error",
    "Field",
    "Grid",
    "Halo",
    "Job",
    "Mailbox",
    "Mesh",
    "MeshField",
    "Move",
    "Neumann",
    "Partition",
    "Plan",
    "Pool",
    "ProcessSet",
    "RankLeft",
    "Redistribution",
    "Scaling",
    "Schedule",
    "Segment",
    "Slide",
    "SlidingHalo",
    "Timeout",
    "abort_on_exception",
    "communication_graph",
    "detect_machine",
    "flow",
    "get_include",
    "inspect_checkpoint",
    "io",
    "kernel_threads",
    "load_checkpoint",
    "require_memory",
    "save_checkpoint",
    "together",
    "world",
]

_MODULES = {
    "Block": "arrays.field",
    "Box": "geometry.box",
    "Change": "elastic.director",
    "Console": "runtime.console",
    "Constant": "arrays.boundaries",
    "Dirichlet": "arrays.boundaries",
    "Neumann": "arrays.boundaries",
    "Field": "arrays.field",
    "Grid": "arrays.grid",
    "Halo": "arrays.halo",
    "Job": "elastic.job",
    "Mailbox": "plan.mailbox",
    "Mesh": "arrays.mesh",
    "MeshField": "arrays.mesh",
    "Move": "elastic.move",
    "Partition": "geometry.partition",
    "Plan": "plan.plan",
    "Pool": "elastic.pool",
    "ProcessSet": "elastic.pool",
    "Redistribution": "arrays.redistribution",
    "Scaling": "elastic.policy",
    "Schedule": "elastic.schedule",
    "Slide": "arrays.slide",
    "SlidingHalo": "arrays.sliding_halo",
    "communication_graph": "arrays.topology",
    "detect_machine": "arrays.topology",
    "Segment": "segments",
    "get_include": "interop",
    "inspect_checkpoint": "io.checkpoint",
    "kernel_threads": "runtime.threads",
    "load_checkpoint": "io.checkpoint",
    "require_memory": "memory.capacity",
    "save_checkpoint": "io.checkpoint",
    "together": "runtime.context",
    "world": "runtime.mpi",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("flow", "io"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_abort.install()
