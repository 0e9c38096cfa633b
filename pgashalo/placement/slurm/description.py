"""What a topology says, whichever kind of file it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pgashalo.errors import Error

from .hostlist import expand_hosts

LARGEST_FILE = 256 << 20


class Part(NamedTuple):
    """A switch, a block, a ring or a torus. The last two have `dims`, and nodes in C order."""

    where: str
    name: str
    nodes: Sequence[str]  # "" where a torus has no node
    children: Sequence[str] = ()
    dims: tuple[int, ...] = ()


@dataclass
class Description:
    """One topology. `kind` is "tree", "block", "ring" or "torus3d"."""

    kind: str = "tree"
    parts: list[Part] = field(default_factory=list)
    block_sizes: Sequence[int] = ()
    runs: list[list[str]] = field(default_factory=list)  # the nodes of blocks that Slurm has joined
    _places: dict[str, str] = field(default_factory=dict)

    def add(self, part: Part) -> None:
        """Keep `part`, if its name is new."""
        if part.name in self._places:
            earlier = self._places[part.name]
            raise Error(f"{part.where}: {part.name} is already defined ({earlier})")
        self._places[part.name] = part.where
        self.parts.append(part)


def names(hosts: str, where: str) -> list[str]:
    """The names in a host list, which may be empty."""
    try:
        return [] if hosts == "(null)" else expand_hosts(hosts)
    except Error as error:
        raise Error(f"{where}: {error}") from None


def number(text: str, what: str, where: str, least: int = 1) -> int:
    """`text` as an integer."""
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= least):
        raise Error(f"{where}: {what} takes integers of at least {least}, not {text!r}")
    return int(text)
