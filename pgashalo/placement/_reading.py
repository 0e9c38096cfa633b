"""The text of the files that describe machines and graphs."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path

import webencodings

from pgashalo.errors import Error, size_text

CHUNK = 1 << 20
GZIP_MARK = b"\x1f\x8b"


def read_text(path: Path, most: int) -> str:
    """A file or a pipe, gzipped or not, of at most `most` bytes."""
    data = bytearray()
    try:
        with open(path, "rb") as file:
            stream = gzip.open(file) if file.peek().startswith(GZIP_MARK) else file  # noqa: SIM115
            while chunk := stream.read(CHUNK):
                if len(data) + len(chunk) > most:
                    raise Error(f"{path} holds more than {size_text(most)}, which is the limit")
                data += chunk
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return str(webencodings.decode(data, "utf-8")[0])
