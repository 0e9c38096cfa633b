"""What can be wrong with an input."""

from typing import Self

import pgashalo as ph


class InputError(ph.Error):
    """An input that cannot be run. `key` is the key at fault, if there is one."""

    key: str | None = None
    reason = ""
    place: str | None = None

    @classmethod
    def of(cls, key: str | None, reason: str, place: str | None = None) -> Self:
        """The error `place: key: reason`."""
        error = cls(": ".join(part for part in (place, key, reason) if part))
        error.key, error.reason, error.place = key, reason, place
        return error


class InputWarning(UserWarning):
    """A line of an input that does not do what it seems to."""


def require(condition: object, key: str, reason: str) -> None:
    """Refuse `key` unless the condition holds."""
    if not condition:
        raise InputError.of(key, reason)
