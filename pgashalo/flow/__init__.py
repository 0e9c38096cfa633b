"""Tasks that run as soon as their data has arrived.

Each task declares what it reads and writes. The order and the exchanges follow from that.
"""

from .data import Buffers, Reduction
from .graph import Graph
from .tasks import Read, Task

__all__ = ["Buffers", "Graph", "Read", "Reduction", "Task"]
