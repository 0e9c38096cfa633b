"""Communication graphs as Matrix Market files: entry (i, j) is the bytes from task i to task j."""

from __future__ import annotations

import math
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgashalo.errors import Error

from ._checks import read_text, write_text
from .graph import MOST_TASKS, Graph

Columns = list[tuple[str, type]]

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


def _rows(lines: list[str], first: int) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line after the `first` few, blanks and comments aside."""
    for number, line in enumerate(lines[first:], first + 1):
        if words := line.partition("%")[0].split():
            yield number, words


def _size(words: list[str], sparse: bool, mirrored: bool) -> tuple[int, int]:
    """The numbers of tasks and of entries."""
    if len(words) != 2 + sparse:
        raise ValueError(f"expected the numbers of rows, columns{' and entries' * sparse}")
    tasks, columns = (_whole(word, "the number of tasks", 1, MOST_TASKS) for word in words[:2])
    if columns != tasks:
        raise ValueError(f"a graph's matrix must be square, not {tasks} by {columns}")
    if sparse:
        return tasks, _whole(words[2], "the number of entries", 0, math.inf)
    return tasks, tasks * (tasks + 1) // 2 if mirrored else tasks**2


def _plain_entries(lines: list[str], columns: Columns, tasks: int) -> NDArray[np.void] | None:
    """The entries as NumPy reads them, which is far faster; None if any needs a closer look."""
    try:
        with warnings.catch_warnings(action="error"):
            table = np.loadtxt(lines, np.dtype(columns), comments="%", ndmin=1)
    except (ValueError, Warning):
        return None
    for name, kind in columns:
        low, high = (1, tasks) if kind is int else (0, sys.float_info.max)
        if not low <= table[name].min() <= table[name].max() <= high:
            return None
    return table


def _entry(words: list[str], columns: Columns, tasks: int) -> tuple[float, ...]:
    if len(words) != len(columns):
        raise ValueError(f"expected {len(columns)} numbers, found {len(words)}")
    return tuple(
        _whole(word, f"a {name}", 1, tasks) if kind is int else _bytes(word)
        for word, (name, kind) in zip(words, columns, strict=True)
    )


def read_graph(file: str | os.PathLike[str]) -> Graph:
    """The graph in a square Matrix Market file, gzipped or not. A pattern's entries are 1 byte."""
    path = Path(file)
    lines = read_text(path).splitlines()
    layout, field, symmetry = _header(next(filter(str.strip, lines), ""), path)
    sparse, mirrored, sized = layout == "coordinate", symmetry == "symmetric", field != "pattern"
    columns: Columns = [("row", int), ("column", int)] if sparse else []
    columns += [("bytes", float)] * sized
    number, words = size_line, _ = next(_rows(lines, 0), (0, []))
    if not words:
        raise Error(f"{path} ends before the line that gives its size")
    try:
        tasks, entries = _size(words, sparse, mirrored)
        table = _plain_entries(lines[size_line:], columns, tasks)
        if table is None:
            found = []
            for number, words in _rows(lines, size_line):  # noqa: B007 (the handler names the line)
                found.append(_entry(words, columns, tasks))
            table = np.array(found, np.dtype(columns))
    except ValueError as error:
        raise Error(f"{path}, line {number}: {error}") from None
    if len(table) != entries:
        raise Error(f"{path}: the size calls for {entries} entries, but {len(table)} follow")
    if sparse:
        sources, targets = table["row"] - 1, table["column"] - 1
    else:  # column after column; if symmetric, from the diagonal down
        targets, sources = np.triu_indices(tasks, 0 if mirrored else -tasks)
    sizes = table["bytes"] if sized else np.ones(entries)
    if mirrored:
        return Graph(tasks, np.r_[sources, targets], np.r_[targets, sources], np.tile(sizes, 2))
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
