"""What can be wrong with an input, and with the files and particles that it asks for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

import pgashalo as ph


class Refusal(ph.Error):
    """What keeps a run from starting. `key` is the input key that led to it, if there is one."""

    key: str | None = None
    reason = ""
    place: str | None = None

    @classmethod
    def of(cls, key: str | None, reason: str, place: str | None = None) -> Self:
        """The error `place: key: reason`."""
        error = cls(": ".join(part for part in (place, key, reason) if part))
        error.key, error.reason, error.place = key, reason, place
        return error


class InputError(Refusal):
    """An input that cannot be run, with a line for each mistake. `key` is that of the first."""


class FileError(Refusal):
    """A file that cannot be read or written."""


class ColloidError(Refusal):
    """Particles that cannot be where they are, or go on as they do."""


class InputWarning(UserWarning):
    """A line of an input that does not do what it seems to."""


# Keys whose mistakes are known, while an input is read again to find its other mistakes.
EXCUSED: ContextVar[Collection[str]] = ContextVar("excused", default=())


def require(condition: object, key: str, reason: str) -> None:
    """Refuse `key` unless the condition holds."""
    if not condition and key not in EXCUSED.get():
        raise InputError.of(key, reason)


def as_in_ludwig(what: str) -> str:
    """The end of a refusal that `match_ludwig` lifts."""
    return f"; with --match-ludwig {what}, as in Ludwig"


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Put down to `key` any refusal that has none yet."""
    try:
        yield
    except Refusal as error:
        if error.key:
            raise
        raise type(error).of(key, str(error)) from None


def unstable(time: int) -> ph.Error:
    """The error for a state that has turned to NaN."""
    return ph.Error(
        f"the state is not finite (NaN) at step {time}; "
        "a run stays stable with smaller speeds and forces, or a larger viscosity"
    )


def without_rank_0(error: Exception) -> str:
    """The text of a shared error. Rank 0 does much for all, so it is not worth naming."""
    return str(error).removeprefix("on rank 0: ")
