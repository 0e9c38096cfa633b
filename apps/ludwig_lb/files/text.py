"""Numbers in a text file, however they are spread over its lines. No MPI."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import webencodings

from ..errors import FileError
from .layout import Reals

CHUNK_BYTES = 1 << 18
LONGEST_WORD = 256


class Numbers:
    """A file that is read in order, in bounded memory. `hint` says how to read a binary one."""

    def __init__(self, path: Path, hint: str) -> None:
        self.path, self._hint = path, hint
        self.count = 0  # taken so far
        self._chunks, self._ready = self._parsed(), np.empty(0)

    def take(self, count: int) -> Reals:
        """The next `count` numbers, or as many as are left."""
        parts, have = [self._ready], len(self._ready)
        while have < count and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            have += len(chunk)
        taken, self._ready = np.split(np.concatenate(parts), [count])
        self.count += len(taken)
        return taken

    def total(self) -> int:
        """How many numbers the file has. None can be taken afterwards."""
        while len(self.take(CHUNK_BYTES)):
            pass
        return self.count

    def refusal(self, number: int, reason: str) -> FileError:
        """The error for the word of that number, from 0, with its line."""
        line = 1
        for text in self._pieces():
            for row in text.replace("\r\n", "\n").replace("\r", "\n").split("\n"):
                if number < len(words := row.split()):
                    word = words[number]
                    hint = "" if word.isprintable() and "\ufffd" not in word else f"; {self._hint}"
                    return FileError(f"{self.path}: {reason}: {word[:30]!r} on line {line}{hint}")
                number, line = number - len(words), line + 1
            line -= 1  # the next piece goes on in this row
        return FileError(f"{self.path}: {reason}")

    def _pieces(self) -> Iterator[str]:
        """The text, cut neither within a word nor within a line's end."""
        with self.path.open("rb") as file:
            rest = ""
            decoded, _ = webencodings.iter_decode(
                iter(partial(file.read, CHUNK_BYTES), b""), "utf-8"
            )
            for text in itertools.chain(decoded, " "):
                text = rest + text
                tail = text[-LONGEST_WORD:]
                rest = "\r" if tail[-1] == "\r" else "" if tail[-1].isspace() else tail.split()[-1]
                rest = rest if len(rest) < LONGEST_WORD else ""
                yield text[: len(text) - len(rest)]

    def _parsed(self) -> Iterator[Reals]:
        seen = 0
        for text in self._pieces():
            words = text.split()
            try:
                numbers = _floats(words, text)
            except ValueError:
                bad = next(k for k, word in enumerate(words) if not _is_number(word))
                raise self.refusal(seen + bad, "holds something other than numbers") from None
            seen += len(words)
            yield numbers


def _floats(words: list[str], text: str) -> Reals:
    if "_" in text or max(map(len, words), default=0) >= LONGEST_WORD:  # Python takes 1_0 for 10
        raise ValueError(text)
    return np.fromiter(map(float, words), float, len(words))


def _is_number(word: str) -> bool:
    try:
        _floats([word], word)
    except ValueError:
        return False
    return True
