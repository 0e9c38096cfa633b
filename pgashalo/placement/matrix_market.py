"""Communication graphs as Matrix Market files: entry (i, j) is the bytes from task i to task j.

SciPy reads them. It takes what it can of a number and skips the rest of the line, so that `1,5`
or Fortran's `1.5D2` would quietly become another number: the lines' form is checked first.
"""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from pgashalo.errors import Error
from pgashalo.files import write_text

from ._reading import read_text
from .graph import MOST_TASKS, Graph

LARGEST_FILE = 4 << 30
NUMBERS = {"pattern": 0, "complex": 2}  # in a value; other fields have one
NUMBER = r"-?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?|nan)"
HINT = "to count each entry as one byte, give --pattern (pattern=True)"


def _matrix(text: str) -> Any:
    """The matrix in `text`, as a COO array. A ValueError says what is wrong."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    text = text.lower().replace("\r\n", "\n").replace("\r", "\n")
    if not (banner := re.match(r"(\s*)%%matrixmarket((?:[ \t]+\S+){4})[ \t]*(\n|\Z)", text)):
        example = "%%MatrixMarket matrix coordinate real general"
        raise ValueError(f"it is not a Matrix Market file, which begins like {example!r}")
    # Every line keeps its number. Integers are read as reals, as which they are often printed.
    head = "%%MatrixMarket" + re.sub(r"\S*integer", "real", banner[2]) + "\n"
    body = "\n" * banner[1].count("\n") + re.sub("%.*", "", text[banner.end() :]) + "\n"
    body = re.sub(r"\+(?<!\S\+)", "", re.sub(r"d(?<=[0-9.]d)", "e", body))
    data = (head + body).encode()
    rows, columns, entries, layout, field, symmetry = mminfo(io.BytesIO(data))
    if rows != columns:
        raise ValueError(f"a graph's matrix must be square, not {rows} by {columns}")
    if not 1 <= rows <= MOST_TASKS:
        raise ValueError(f"the number of tasks must lie between 1 and {MOST_TASKS}, not at {rows}")

    indices, numbers = 2 * (layout == "coordinate"), NUMBERS.get(field, 1)
    form = r"[ \t]+".join(["[0-9]+"] * indices + [NUMBER] * numbers)
    start = body.index("\n", len(body) - len(body.lstrip()))
    if bad := re.compile(rf"\n(?![ \t]*+(?:{form})?[ \t]*+$)(.*)", re.M).search(body, start):
        line = body.count("\n", 0, bad.start()) + 3
        wanted = "a row, a column and " * bool(indices) + ("no", "one", "two")[numbers]
        noun = "numbers" if numbers == 2 else "number"
        raise ValueError(f"line {line}: expected {wanted} {noun}, found {bad[1][:60]!r}")
    if not indices and symmetry != "general":
        entries = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    if (found := sum(map(bool, map(str.strip, io.StringIO(body[start:]))))) != entries:
        raise ValueError(f"the size calls for {entries} entries, but {found} follow")
    return coo_array(mmread(io.BytesIO(data), spmatrix=False))


def read_graph(file: str | os.PathLike[str], *, pattern: bool = False) -> Graph:
    """The graph in a square Matrix Market file, gzipped or not. A pattern's entries are 1 byte.

    With `pattern`, so are those of any matrix, whatever their values.
    """
    path = Path(file)
    try:
        matrix = _matrix(read_text(path, LARGEST_FILE))
    except (ValueError, OverflowError) as error:
        raise Error(f"{path}: {str(error).replace('Line ', 'line ')}") from None
    if pattern:
        matrix.data = np.ones(matrix.nnz)
        matrix.sum_duplicates()
        return Graph(matrix.shape[0], matrix.row, matrix.col)
    if matrix.dtype.kind == "c":
        raise Error(f"{path}: bytes cannot be complex; {HINT}")
    if (bad := ~np.isfinite(matrix.data) | (matrix.data < 0)).any():
        k = bad.argmax()
        raise Error(
            f"{path}: bytes must be finite and not negative, but row {matrix.row[k] + 1}, "
            f"column {matrix.col[k] + 1} has {matrix.data[k]:g}; {HINT}"
        )
    return Graph(matrix.shape[0], matrix.row, matrix.col, matrix.data)


def write_graph(graph: Graph, file: str | os.PathLike[str]) -> None:
    """Save a graph as a Matrix Market file, for `pgashalo map --graph`."""
    entries = zip(graph.sources + 1, graph.targets + 1, graph.bytes, strict=True)
    lines = [
        "%%MatrixMarket matrix coordinate real general",
        "% The bytes that the row's task sends to the column's task in each step.",
        f"{graph.tasks} {graph.tasks} {len(graph.bytes)}",
        *(f"{source} {target} {size:.17g}" for source, target, size in entries),
    ]
    write_text(file, "\n".join(lines) + "\n")
