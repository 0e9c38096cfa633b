"""Load balancing and topology mapping: pure algorithms, which need no MPI."""

from .balancing import Assignment, Balancer, imbalance
from .cuts import bisect, cartesian_cuts, inherit
from .density import Density
from .governor import Governor
from .graph import Graph
from .machine import Machine

__all__ = [
    "Assignment",
    "Balancer",
    "Density",
    "Governor",
    "Graph",
    "Machine",
    "bisect",
    "cartesian_cuts",
    "imbalance",
    "inherit",
]
