"""The exceptions, and the way that their messages give sizes."""


class Error(Exception):
    """The base of every error that pgashalo raises."""


class Timeout(Error, TimeoutError):
    """A wait ran out of time. The operation is still under way, and can be waited for again."""


class RankLeft(Error):
    """A rank that this one is waiting for has ended its program."""


def size_text(nbytes: float) -> str:
    """A number of bytes as people read it."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if nbytes < 1024:
            return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"
        nbytes /= 1024
    return f"{nbytes:.3g} EiB"
