"""`topology.yaml`, which holds several topologies by name."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from pgashalo.errors import Error

from ..networks import MOST_NODES
from .description import Description, Part, names, number

# For each kind of topology: the key of its list of parts, and the keys of a part, its name first.
KINDS = {
    "tree": ("switches", ("switch", "nodes", "children")),
    "block": ("blocks", ("block", "nodes")),
    "ring": ("rings", ("ring", "nodes")),
    "torus3d": ("toruses", ("name", "nodes", "dims", "regions", "placements")),
}
SHAPES: dict[type, str] = {dict: "keys with values", list: "a list", str: "text"}
NULL, TRUE = ("", "~", "null", "Null", "NULL"), ("true", "yes", "on", "y", "t", "1")


def _as(shape: type, value: Any, what: str, where: str) -> Any:
    """`value`, if it has that shape; an empty one, if it is left out."""
    if value is None or value in NULL:
        return shape()
    if not isinstance(value, shape):
        raise Error(f"{where}: {what} must be {SHAPES[shape]}, not {SHAPES[type(value)]}")
    return value


def _names(entry: dict[str, Any], key: str, where: str) -> list[str]:
    value = entry.get(key)
    lists = value if isinstance(value, list) else [value]
    return names(",".join(_as(str, hosts, key, where) for hosts in lists), where)


def _point(entry: dict[str, Any], key: str, where: str, least: int) -> tuple[int, ...]:
    axes = _as(dict, entry.get(key), key, where)
    return tuple(number(_as(str, axes.get(a, "0"), key, where), key, where, least) for a in "xyz")


def _torus(entry: dict[str, Any], name: str, where: str) -> Part:
    dims = _point(entry, "dims", where, 1)
    if math.prod(dims) > MOST_NODES:
        raise Error(f"{where}: it has more than the {MOST_NODES} nodes that a model may have")
    hosts = np.full(dims, "", object)
    for region in _as(list, entry.get("regions"), "regions", where) or [entry]:
        region = _as(dict, region, "each region", where)
        anchor, size = _point(region, "anchor", where, 0), _point(region, "dims", where, 1)
        box = hosts[tuple(slice(a, a + n) for a, n in zip(anchor, size, strict=True))]
        nodes = _names(region, "nodes", where)
        if box.shape != size or len(nodes) > box.size or (box != "").any():
            raise Error(f"{where}: {len(nodes)} nodes do not fit a free {size} at {anchor}")
        box.T.flat[: len(nodes)] = nodes  # x varies fastest
    return Part(where, name, hosts.ravel().tolist(), dims=dims)


def _loaded(path: Path, text: str) -> list[dict[str, Any]]:
    try:
        import yaml
    except ImportError:
        raise Error(f"{path} needs PyYAML: pip install 'pgashalo[yaml]'") from None
    try:
        content = yaml.load(text, yaml.BaseLoader)  # every scalar stays text, as 010 must
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise Error(f"{path} cannot be read as YAML: {cause}") from None
    listed = _as(list, content, "the topologies", str(path))
    return [_as(dict, entry, "each topology", str(path)) for entry in listed]


def describe(path: Path, text: str, wanted: str | None) -> Description:
    """The topology named `wanted`, or else the cluster's default, or else the first."""
    topologies = _loaded(path, text)
    labels = [_as(str, entry.get("topology"), "topology", str(path)) for entry in topologies]
    defaults = [
        _as(str, t.get("cluster_default"), "cluster_default", str(path)) for t in topologies
    ]
    if not labels:
        return Description()
    if wanted is None:
        wanted = labels[next((k for k, flag in enumerate(defaults) if flag.lower() in TRUE), 0)]
    choice = f"choose one of {', '.join(labels)} with slurm:{path}#NAME"
    if wanted not in labels:
        raise Error(f"{path} has no topology {wanted!r}: {choice}")
    topology, where = topologies[labels.index(wanted)], f"{path}, topology {wanted}"
    kinds = [kind for kind in KINDS if kind in topology]
    if not kinds and "flat" in topology:
        raise Error(f"{where}: it is flat, and names no nodes: use flat:N with hosts, or {choice}")
    if len(kinds) != 1:
        raise Error(f"{where}: it needs exactly one of {', '.join(KINDS)}")
    (kind,) = kinds
    plural, keys = KINDS[kind]
    settings = _as(dict, topology[kind], kind, where)
    if unknown := set(settings) - {plural, "block_sizes"}:
        raise Error(f"{where}: unknown key {min(unknown)!r}")
    sizes = _as(list, settings.get("block_sizes"), "block_sizes", where)
    sizes = [number(_as(str, size, "a block size", where), "block_sizes", where) for size in sizes]
    found = Description(kind, block_sizes=sizes)
    for position, entry in enumerate(_as(list, settings.get(plural), plural, where), 1):
        here = f"{where}, entry {position}"
        entry = _as(dict, entry, f"each of {plural}", here)
        if unknown := set(entry) - set(keys):
            raise Error(f"{here}: unknown key {min(unknown)!r}")
        if not (name := _as(str, entry.get(keys[0]), keys[0], here)):
            raise Error(f"{here}: it needs a name, under {keys[0]!r}")
        if kind == "torus3d":
            found.add(_torus(entry, name, here))
            continue
        nodes, children = _names(entry, "nodes", here), _names(entry, "children", here)
        if nodes and children:
            raise Error(f"{here}: {name} takes either nodes or children, not both")
        found.add(Part(here, name, nodes, children, (len(nodes),) * (kind == "ring")))
    return found
