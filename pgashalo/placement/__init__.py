"""Load balancing and topology mapping: pure algorithms, which need no MPI."""

from .balancing import Assignment, Balancer, imbalance
from .cuts import bisect, cartesian_cuts, inherit, weighted_partition
from .density import Density
from .governor import Governor
from .graph import Graph
from .machine import Machine
from .mapping import Placement, Traffic, place, traffic
from .matrix_market import read_graph, write_graph
from .picture import draw
from .rankfile import write_rank_file
from .recognition import Stencil, recognise

__all__ = [
    "Assignment",
    "Balancer",
    "Density",
    "Governor",
    "Graph",
    "Machine",
    "Placement",
    "Stencil",
    "Traffic",
    "bisect",
    "cartesian_cuts",
    "draw",
    "imbalance",
    "inherit",
    "place",
    "read_graph",
    "recognise",
    "traffic",
    "weighted_partition",
    "write_graph",
    "write_rank_file",
]
