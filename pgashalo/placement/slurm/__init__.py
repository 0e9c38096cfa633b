"""Slurm's descriptions of a cluster's network."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path

from pgashalo.errors import Error

from .._reading import read_text
from ..networks import Lattice, Tree
from . import conf, topology_yaml
from .description import LARGEST_FILE, Description
from .trees import tree_of

CONF, YAML = "topology.conf", "topology.yaml"


def _described(file: str) -> Description:
    """Read the file that Slurm would."""
    name = None
    if "#" in file and not os.path.exists(file):
        file, _, name = file.rpartition("#")
    path = Path(file)
    if os.path.isdir(path):
        path /= YAML if os.path.exists(path / YAML) else CONF
    elif path.name == CONF and os.path.exists(path.with_name(YAML)):
        path = path.with_name(YAML)
        warnings.warn(f"{path} is read in place of {CONF}, as Slurm does", stacklevel=5)
    text = read_text(path, LARGEST_FILE)
    if path.suffix in (".yaml", ".yml") or re.match(r"(?:\s|#.*+)*+[-%\[]", text):
        return topology_yaml.describe(path, text, name)
    if name is not None:
        raise Error(f"{path} holds one topology, without a name: leave out #{name}")
    return conf.describe(path, text)


def read_topology(file: str, member: object = None) -> tuple[Lattice | Tree, list[str]]:
    """The network that a file describes, and its nodes' names, with "" for a place without one.

    Rings and tori are not joined to each other: of several, it is the one with the node `member`.
    """
    description = _described(file)
    parts = [part for part in description.parts if any(part.nodes)]
    if not parts:
        raise Error(f"{file} names no nodes")
    if description.kind in ("tree", "block"):
        return tree_of(description, file)
    if len(parts) > 1:
        known = {member, member.partition(".")[0]} if isinstance(member, str) else set()
        if not (holding := [part for part in parts if known.intersection(part.nodes)]):
            raise Error(
                f"{file}: nothing joins {parts[0].name} and {parts[1].name}; "
                "allocate the nodes of one, by their names"
            )
        parts = holding
    where, name, hosts, _, dims = parts[0]
    if len(set(filter(None, hosts))) < sum(map(bool, hosts)):
        raise Error(f"{where}: {name} lists a node twice")
    return Lattice(dims, [True] * len(dims)), list(hosts)
