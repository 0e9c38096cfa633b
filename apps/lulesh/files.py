"""Output files that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pgashalo as ph


def _is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or a device, such as /dev/stdout, which must not be replaced."""
    descriptor = path.is_symlink() and str(path.parent) in ("/dev", "/dev/fd")
    return descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _draft(path: Path) -> Path:
    return path.resolve().with_name(f".lulesh-{os.urandom(6).hex()}.part")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ph.Error(f"cannot write {path}: {error.strerror}") from error


def check_writable(path: Path) -> None:
    """Raise `ph.Error` now, before a long run, if `writing(path)` would fail to start."""
    with _explained(path):
        if path.is_dir():
            raise ph.Error(f"cannot write {path}: it is a directory")
        if not _is_stream(path):
            draft = _draft(path)
            draft.touch()
            draft.unlink()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    with _explained(path):
        if _is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        draft = _draft(path)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
