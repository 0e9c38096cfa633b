"""Every model that an input can ask for. They read their keys in this order."""

from .binary import keys as binary

TABLE = (
    binary.READER,  # symmetric, symmetric_lb
)
