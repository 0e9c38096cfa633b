"""Communication graphs as Matrix Market files: entry (i, j) is the bytes from task i to task j."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np

from pgashalo.errors import Error

from ._checks import read_text, write_text
from .graph import MOST_TASKS, Graph

HEADER = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "integer", "pattern"),
    "symmetry": ("general", "symmetric"),
}


def _header(line: str, path: Path) -> list[str]:
    banner, *words = line.lower().split() or [""]
    if banner != "%%matrixmarket" or len(words) != len(HEADER):
        example = "%%MatrixMarket matrix coordinate real general"
        raise Error(f"{path} is not a Matrix Market file: it should begin like {example!r}")
    for word, (what, known) in zip(words, HEADER.items(), strict=True):
        if word not in known:
            raise Error(f"{path}: a graph's {what} must be {' or '.join(known)}, not {word!r}")
    if words[1:3] == ["array", "pattern"]:
        raise Error(f"{path}: an array cannot be a pattern")
    return words[1:]


def _whole(word: str, what: str, low: int, high: float) -> int:
    if not (word.isascii() and word.isdigit()):
        raise ValueError(f"{what} must be a whole number, not {word!r}")
    if not low <= int(word) <= high:
        raise ValueError(f"{what} must lie between {low} and {high}, not at {word}")
    return int(word)


def _bytes(word: str) -> float:
    try:
        size = float(word.lower().replace("d", "e"))
    except ValueError:
        raise ValueError(f"{word!r} is not a number") from None
    if not 0 <= size < math.inf:
        raise ValueError(f"bytes must be finite and not negative, not {word}")
    return size


def read_graph(file: str | os.PathLike[str]) -> Graph:
    """The graph in a square Matrix Market file, gzipped or not. A pattern's entries are 1 byte."""
    path = Path(file)
    lines = [(k, line) for k, line in enumerate(read_text(path).splitlines(), 1) if line.strip()]
    layout, field, symmetry = _header(lines[0][1] if lines else "", path)
    rows = [(k, words) for k, line in lines[1:] if (words := line.partition("%")[0].split())]
    if not rows:
        raise Error(f"{path} ends before the line that gives its size")
    sparse, mirrored = layout == "coordinate", symmetry == "symmetric"
    sources, targets, sizes = [], [], []
    number, words = rows[0]
    try:
        if len(words) != 2 + sparse:
            raise ValueError(f"expected the numbers of rows, columns{' and entries' * sparse}")
        tasks, columns = (_whole(word, "the number of tasks", 1, MOST_TASKS) for word in words[:2])
        if columns != tasks:
            raise ValueError(f"a graph's matrix must be square, not {tasks} by {columns}")
        entries = tasks * (tasks + 1) // 2 if mirrored else tasks**2
        if sparse:
            entries = _whole(words[2], "the number of entries", 0, math.inf)
        if entries != len(rows) - 1:
            raise ValueError(f"the size calls for {entries} entries, but {len(rows) - 1} follow")
        width = 2 * sparse + (field != "pattern")
        for number, words in rows[1:]:  # noqa: B007 (the handler names the line)
            if len(words) != width:
                raise ValueError(f"expected {width} numbers, found {len(words)}")
            if sparse:
                sources.append(_whole(words[0], "a row", 1, tasks) - 1)
                targets.append(_whole(words[1], "a column", 1, tasks) - 1)
            sizes.append(1.0 if field == "pattern" else _bytes(words[-1]))
    except ValueError as error:
        raise Error(f"{path}, line {number}: {error}") from None
    if not sparse:  # column after column; if symmetric, from the diagonal down
        stored = np.triu_indices(tasks, 0 if mirrored else -tasks)
        targets, sources = (index.tolist() for index in stored)
    if mirrored:
        return Graph(tasks, sources + targets, targets + sources, sizes * 2)
    return Graph(tasks, sources, targets, sizes)


def write_graph(graph: Graph, file: str | os.PathLike[str]) -> None:
    """Save a graph as a Matrix Market file, for `pgashalo map --graph`."""
    entries = zip(graph.sources + 1, graph.targets + 1, graph.bytes, strict=True)
    lines = [
        "%%MatrixMarket matrix coordinate real general",
        "% The bytes that the row's task sends to the column's task in each step.",
        f"{graph.tasks} {graph.tasks} {len(graph.bytes)}",
        *(f"{source} {target} {size:.17g}" for source, target, size in entries),
    ]
    write_text(Path(file), "\n".join(lines) + "\n")
