"""`topology.conf`, and the output of `scontrol show topology`, which has the same form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from pgashalo.errors import Error

from .._reading import read_text
from .description import LARGEST_FILE, Description, Part, names, number

# By a line's first key: the kind of topology, and the keys that may follow.
LINES = {
    "switchname": ("tree", {"nodes", "switches", "linkspeed", "level"}),
    "blockname": ("block", {"nodes", "blockindex", "blocksize"}),
    "aggregatedblock": ("block", {"nodes", "blockindex", "blocksize"}),
    "ringname": ("ring", {"nodes", "ringindex", "ringsize"}),
    "blocksizes": (None, set()),
}
DEEPEST_INCLUDE = 32


def _entries(
    path: Path, text: str, including: tuple[Path, ...] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each entry stands, and its settings under lower-case keys."""
    including, pending = (*including, path.resolve()), ""
    for row, raw in enumerate([*text.splitlines(), ""], 1):
        line, pending = pending + raw.partition("#")[0].rstrip(), ""
        where = f"{path}, line {row}"
        if line.endswith("\\"):
            pending = line[:-1]
        elif match := re.fullmatch(r"\s*include\s+(.+)", line, re.IGNORECASE):
            other = path.parent / match[1]
            if other.resolve() in including or len(including) > DEEPEST_INCLUDE:
                raise Error(f"{where}: {other} includes itself, or is nested too deeply")
            yield from _entries(other, read_text(other, LARGEST_FILE), including)
        elif words := re.sub(r" ?=(?: (?!\w+ ?=))?", "=", " ".join(line.split())).split():
            entry: dict[str, str] = {}
            for word in words:
                key, equals, value = word.partition("=")
                if not equals or key.lower() in entry:
                    raise Error(f"{where}: expected Key=value with each key once, found {word!r}")
                entry[key.lower()] = value.strip('"')
            first, name = next(iter(entry.items()))
            if first not in LINES or not name:
                expected = "SwitchName=, BlockName= or RingName="
                raise Error(f"{where}: expected {expected} and a name, found {words[0]!r}")
            if unknown := set(entry) - LINES[first][1] - {first}:
                raise Error(f"{where}: unknown key {min(unknown)!r}")
            yield where, entry


def describe(path: Path, text: str) -> Description:
    """The topology in `text`, which is that of the file `path`."""
    found, kinds = Description(), set()
    for where, entry in _entries(path, text):
        first, name = next(iter(entry.items()))
        if (kind := LINES[first][0]) is None:
            found.block_sizes = [number(size, "BlockSizes", where) for size in name.split(",")]
            continue
        found.kind = kind
        kinds.add(kind)
        if len(kinds) > 1:
            raise Error(f"{where}: the file mixes {' and '.join(sorted(kinds))} topologies")
        nodes, children = (names(entry.get(key, ""), where) for key in ("nodes", "switches"))
        if nodes and children and "level" not in entry:
            raise Error(f"{where}: {name} takes either Nodes= or Switches=, not both")
        if "blocksize" in entry:  # `scontrol` then lists the larger blocks itself
            found.block_sizes = [1]
        if first == "aggregatedblock":
            found.runs.append(nodes)
        else:
            found.add(Part(where, name, nodes, children, (len(nodes),) * (kind == "ring")))
    return found
