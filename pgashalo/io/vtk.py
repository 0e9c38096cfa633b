"""VTK's XML files, with raw arrays after the text, written by all ranks together."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import DTypeLike

from ..datatypes import Array
from ..errors import Error
from ..files import explained
from ..geometry.box import Box
from ..runtime.context import together
from .folder import FileSet

LENGTH = np.dtype(np.uint64)  # each array starts with its size in bytes
OPENING, CLOSING = b'<AppendedData encoding="raw">\n_', b"\n</AppendedData>\n</VTKFile>\n"
KINDS = {"f": "Float", "i": "Int", "u": "UInt"}

Sections = Mapping[str, Sequence["VtkArray"]]


@dataclass(frozen=True)
class VtkArray:
    """An array for a VTK file, of which this rank has `boxes`. A grid's axes are (z, y, x).

    `values(box)` returns a part of one of the boxes, with any components last.
    """

    name: str
    dtype: DTypeLike
    boxes: Sequence[Box]
    values: Callable[[Box], Array]
    components: int = 1


def _described(parent: Element, tag: str, array: VtkArray) -> Element:
    dtype = np.dtype(array.dtype)
    if dtype.kind not in KINDS or dtype.char in "eg" or not dtype.isnative:
        raise Error(f"VTK has no type for the {dtype} of {array.name!r}")
    kind, components = f"{KINDS[dtype.kind]}{8 * dtype.itemsize}", str(array.components)
    return SubElement(parent, tag, Name=array.name, type=kind, NumberOfComponents=components)


def _document(kind: str, **attributes: str) -> tuple[Element, Element]:
    order = f"{sys.byteorder.title()}Endian"
    root = Element("VTKFile", type=kind, version="1.0", byte_order=order, header_type="UInt64")
    return root, SubElement(root, kind, attributes)


def _text(root: Element) -> str:
    ElementTree.indent(root, "")
    return f'<?xml version="1.0"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _extent(points: Box) -> str:
    return " ".join(f"{a} {b - 1}" for a, b in reversed(list(zip(*points, strict=True))))


def _part(array: VtkArray, box: Box) -> VtkArray:
    """What `array` has within `box`, counted from its corner."""
    boxes = [box.intersection(mine).shifted(-a for a in box.lo) for mine in array.boxes]
    return replace(array, boxes=boxes, values=lambda part: array.values(part.shifted(box.lo)))


class VtkWriter:
    """Adds files that ParaView opens to a `FileSet`. Every call is collective.

    ParaView first shows the first array of one component, and the first of three.
    """

    def __init__(self, files: FileSet) -> None:
        self._files = files

    def image(
        self,
        name: str,
        shape: Sequence[int],
        point_data: Sequence[VtkArray],
        origin: Sequence[float] = (0, 0, 0),
    ) -> None:
        """A `.vti` file of `shape` points, a unit apart. `origin` is the first's (x, y, z)."""
        extent = _extent(Box((0, 0, 0), tuple(shape)))
        place = " ".join(map(str, origin))
        root, body = _document("ImageData", WholeExtent=extent, Origin=place, Spacing="1 1 1")
        piece = SubElement(body, "Piece", Extent=extent)
        self._write(name, root, piece, {"PointData": point_data}, {"PointData": shape})

    def structured(
        self,
        name: str,
        shape: Sequence[int],
        positions: VtkArray,
        point_data: Sequence[VtkArray] = (),
        cell_data: Sequence[VtkArray] = (),
        slabs: int = 1,
    ) -> None:
        """A `.pvts` file of `shape` cells, and a `.vts` file for each of its `slabs` along z."""
        sections = {"Points": [positions], "PointData": point_data, "CellData": cell_data}
        slabs = max(1, min(slabs, shape[0]))
        cuts = [shape[0] * number // slabs for number in range(slabs + 1)]
        pieces = {
            f"{PurePath(name).stem}.{k:03}.vts": Box((cuts[k], 0, 0), (cuts[k + 1], *shape[1:]))
            for k in range(slabs)
        }
        nodes = [(0, 1)] * 3
        whole = _extent(Box((0, 0, 0), tuple(shape)).grown(nodes))
        root, body = _document("PStructuredGrid", WholeExtent=whole)
        for section, arrays in sections.items():
            parent = SubElement(body, f"P{section}")
            for array in arrays:
                _described(parent, "PDataArray", array)
        for source, cells in pieces.items():
            SubElement(body, "Piece", Extent=_extent(cells.grown(nodes)), Source=source)
        self._files.text(name, _text(root))
        for source, cells in pieces.items():
            boxes = dict.fromkeys(sections, cells.grown(nodes)) | {"CellData": cells}
            parts = {key: [_part(a, boxes[key]) for a in sections[key]] for key in sections}
            root, body = _document("StructuredGrid", WholeExtent=_extent(boxes["Points"]))
            piece = SubElement(body, "Piece", Extent=_extent(boxes["Points"]))
            self._write(source, root, piece, parts, {key: box.shape for key, box in boxes.items()})

    def points(
        self, name: str, count: int, positions: VtkArray, point_data: Sequence[VtkArray] = ()
    ) -> None:
        """A `.vtp` file of `count` particles. The arrays' boxes have one axis."""
        root, body = _document("PolyData")
        piece = SubElement(body, "Piece", NumberOfPoints=str(count), NumberOfVerts=str(count))
        vertices = [
            VtkArray("connectivity", np.int64, positions.boxes, lambda b: np.r_[b.slices]),
            VtkArray("offsets", np.int64, positions.boxes, lambda b: np.r_[b.slices] + 1),
        ]
        sections = {"PointData": point_data, "Points": [positions], "Verts": vertices}
        self._write(name, root, piece, sections, dict.fromkeys(sections, (count,)))

    def collection(self, name: str, time: float, file: str) -> None:
        """The time series `name`, a `.pvd` file: its entries before `time`, and then `file`."""
        root, body = _document("Collection")
        path = self._files.folder / name
        with together(self._files.comm), explained(f"{path}: cannot read it"):
            if self._files.comm.rank == 0 and path.exists():
                try:
                    listed = ElementTree.parse(path).iterfind("Collection/DataSet")
                    body.extend([e for e in listed if float(e.get("timestep", 0)) < time])
                except (ElementTree.ParseError, ValueError) as error:
                    raise OSError(f"it is damaged: {error}") from None
        SubElement(body, "DataSet", timestep=str(time), part="0", file=file)
        self._files.text(name, _text(root))

    def _write(
        self,
        name: str,
        root: Element,
        piece: Element,
        sections: Sections,
        shapes: Mapping[str, Sequence[int]],
    ) -> None:
        placed, size = [], 0
        for section, arrays in sections.items():
            parent = SubElement(piece, section)
            for array in arrays:
                role = {1: "Scalars", 3: "Vectors"}.get(array.components)
                if role and section.endswith("Data"):
                    parent.attrib.setdefault(role, array.name)
                _described(parent, "DataArray", array).attrib |= {
                    "format": "appended",
                    "offset": str(size),
                }
                shape, record = shapes[section], np.dtype(array.dtype).itemsize * array.components
                placed.append((array, size + LENGTH.itemsize, shape, record))
                size += LENGTH.itemsize + math.prod(shape) * record
        head = _text(root).removesuffix("</VTKFile>\n").encode() + OPENING
        frame = {0: head, len(head) + size: CLOSING}
        for _, start, shape, record in placed:
            length = np.array(math.prod(shape) * record, LENGTH).tobytes()
            frame[len(head) + start - len(length)] = length
        with self._files.shared(name, len(head) + size + len(CLOSING)) as file:
            file.write_bytes(frame)
            for array, start, shape, record in placed:
                file.write(len(head) + start, shape, record, array.boxes, _typed(array))


def _typed(array: VtkArray) -> Callable[[int, Box], Array]:
    return lambda _, box: np.asarray(array.values(box), array.dtype)
