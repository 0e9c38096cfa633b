"""Files: time series, checkpoints, VTK, and the parallel I/O under them.

Importing this does not start MPI, and neither do `writing`, `write_text` and `check_writable`.
"""

from typing import TYPE_CHECKING, Any

from ..errors import size_text
from ..files import check_writable, write_text, writing

if TYPE_CHECKING:
    from .folder import FileSet, OutputFolder
    from .series import read, write
    from .shared import SharedFile
    from .vtk import VtkArray, VtkWriter

__all__ = [
    "FileSet",
    "OutputFolder",
    "SharedFile",
    "VtkArray",
    "VtkWriter",
    "check_writable",
    "read",
    "size_text",
    "write",
    "write_text",
    "writing",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import folder, series, shared, vtk

        return next(vars(m)[name] for m in (folder, series, shared, vtk) if name in vars(m))
