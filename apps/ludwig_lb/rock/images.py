"""Segmented images, of which each rank reads its own boxes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pgashalo as ph

from ..errors import FileError
from ..files.access import file_errors, reporting

if TYPE_CHECKING:
    from mpi4py import MPI

TIFF = (".tif", ".tiff")
SLAB_VOXELS = 1 << 20

Consume = Callable[[int, ph.Box, NDArray[Any]], None]


class Image(Protocol):
    """A three-dimensional array of labels."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def read(self, comm: MPI.Intracomm, boxes: Sequence[ph.Box], consume: Consume) -> None:
        """Collective: call `consume(k, part, labels)` for parts that make up each of `boxes`."""


@dataclass(frozen=True)
class InMemory:
    """An array that every rank has, or has mapped."""

    array: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def read(self, comm: MPI.Intracomm, boxes: Sequence[ph.Box], consume: Consume) -> None:
        for k, box in enumerate(boxes):
            for part in box.slabs(SLAB_VOXELS):
                consume(k, part, self.array[part.slices])


@dataclass(frozen=True)
class Contiguous:
    """An array that lies in a file as it would in memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False

    def read(self, comm: MPI.Intracomm, boxes: Sequence[ph.Box], consume: Consume) -> None:
        order = slice(None, None, -1 if self.fortran else 1)

        def turned(box: ph.Box) -> ph.Box:
            return ph.Box(box.lo[order], box.hi[order])

        def take(k: int, part: ph.Box, data: NDArray[np.uint8]) -> None:
            labels = data.view(self.dtype)[..., 0]
            consume(k, turned(part), labels.T if self.fortran else labels)

        with file_errors(), ph.io.SharedFile(self.path, comm) as file:
            wanted = list(map(turned, boxes))
            file.read(self.offset, self.shape[order], self.dtype.itemsize, wanted, take)


@dataclass(frozen=True)
class Pages:
    """Slices along axis 0, each a page of a TIFF file. One page may also hold them all."""

    pages: Sequence[tuple[Path, int]]
    shape: tuple[int, ...]

    def read(self, comm: MPI.Intracomm, boxes: Sequence[ph.Box], consume: Consume) -> None:
        depth = self.shape[0] // len(self.pages)
        mine: dict[Path, list[tuple[int, ph.Box]]] = {}
        for n, (path, number) in enumerate(self.pages):
            layer = ph.Box((n * depth, 0, 0), ((n + 1) * depth, *self.shape[1:]))
            if any(layer.intersection(box).size for box in boxes):
                mine.setdefault(path, []).append((number, layer))
        with reporting(comm, self.pages[0][0]):
            for path, wanted in mine.items():
                with _tiff(path) as file:
                    for number, layer in wanted:
                        labels = file.pages[number].asarray().reshape(layer.shape)
                        for k, box in enumerate(boxes):
                            if (part := layer.intersection(box)).size:
                                consume(k, part, labels[part.within(layer.lo)])


@contextmanager
def _tiff(path: Path) -> Iterator[Any]:
    try:
        import tifffile
    except ImportError:
        raise FileError("TIFF images need tifffile: pip install 'pgashalo[io]'") from None
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except (ph.Error, OSError):
        raise
    except Exception as error:  # each codec has its own
        raise FileError(f"{path}: cannot read it as TIFF: {error}") from None


def _stack(name: Path, paths: Sequence[Path]) -> Image:
    shapes: list[tuple[int, ...]] = []
    pages = []
    for path in paths:
        with _tiff(path) as file:
            series, count = file.series[0], len(file.pages)
            # tifffile itself stores an array of 3 or 4 slices, or columns, as a colour picture.
            if "S" in series.axes and not (series.kind == "shaped" and series.ndim == 3):
                raise FileError(
                    f"{path}: is in colour, but a segmented image has one label a voxel"
                )
            if len(paths) == len(file.series) == 1 and series.ndim > 2:
                if series.dataoffset is not None and series.ndim == 3:
                    dtype = series.dtype.newbyteorder(file.byteorder)
                    return Contiguous(path, series.dataoffset, series.shape, dtype)
                return Pages([(path, number) for number in range(count)], series.shape)
            shapes += [page.shape for page in file.pages]
            pages += [(path, number) for number in range(count)]
    if len(set(shapes)) > 1:
        raise FileError(f"{name}: its slices differ in shape: {sorted(set(shapes))}")
    return Pages(pages, (len(pages), *shapes[0]))


def _by_number(path: Path) -> list[str]:
    """A key that puts slice 2 before slice 10."""
    return [word.zfill(20) if word.isdecimal() else word for word in re.split(r"(\d+)", path.name)]


def _described(path: Path, shape: Sequence[int] | None) -> Image:
    if path.is_dir():
        files = [p for p in path.iterdir() if p.suffix.lower() in TIFF and p.name[0] != "."]
        if not files:
            raise FileError(f"{path}: is a folder without TIFF slices")
        return _stack(path, sorted(files, key=_by_number))
    size = path.stat().st_size
    if path.suffix.lower() in TIFF:
        return _stack(path, [path])
    if path.suffix.lower() == ".npy":
        try:
            mapped = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise FileError(f"{path}: is truncated, or no .npy file of numbers: {error}") from None
        fortran = not mapped.flags.c_contiguous
        return Contiguous(path, mapped.offset, mapped.shape, mapped.dtype, fortran)
    if shape is None:
        raise FileError(f"{path}: is neither .npy nor TIFF; for raw bytes, give --shape N0 N1 N2")
    if size != math.prod(shape):
        raise FileError(
            f"{path}: has {size} bytes, but --shape {' '.join(map(str, shape))} takes "
            f"{math.prod(shape)}, at one byte a voxel"
        )
    return Contiguous(path, 0, tuple(shape), np.dtype(np.uint8))


def open_image(
    comm: MPI.Intracomm, source: ArrayLike | str | PathLike[str], shape: Sequence[int] | None
) -> Image:
    """Collective: an array that all ranks have, or a file of which rank 0 reads the header."""
    image: Image | None = None
    if isinstance(source, str | PathLike):
        name = str(source)
        with reporting(comm, f"{name}: cannot read it"):
            if comm.rank == 0:
                image = _described(Path(source), shape)
        image = comm.bcast(image)
        dtype = getattr(image, "dtype", np.dtype(np.uint8))
    else:
        name, image = "the image", InMemory(np.asarray(source))
        dtype = image.array.dtype
    assert image
    shapes = set(comm.allgather(image.shape))
    if len(shapes) > 1:
        raise FileError(f"{name}: every rank must have all of it, but they have {sorted(shapes)}")
    if len(image.shape) != 3 or 0 in image.shape:
        raise FileError(f"{name}: needs three axes with voxels, but has the shape {image.shape}")
    if dtype.kind not in "biuf":
        raise FileError(f"{name}: its labels must be numbers, not {dtype}")
    if shape is not None and tuple(shape) != image.shape:
        raise FileError(f"{name}: has the shape {image.shape}, but --shape says {tuple(shape)}")
    return image
