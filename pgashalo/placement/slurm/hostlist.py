"""Slurm's host lists."""

from __future__ import annotations

import itertools
import math
import re

from pgashalo.errors import Error

from ..networks import MOST_NODES


def _numbers(ranges: str, hosts: str) -> list[str]:
    numbers: list[str] = []
    for item in ranges.split(","):
        if not (match := re.fullmatch(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*", item)):
            raise Error(f"host list {hosts!r}: {item!r} is neither a number nor a range")
        first, last = int(match[1]), int(match[2] or match[1])
        if not 0 <= last - first < MOST_NODES - len(numbers):
            raise Error(f"host list {hosts!r}: the range {item} is reversed or too long")
        numbers += [f"{number:0{len(match[1])}}" for number in range(first, last + 1)]
    return numbers


def expand_hosts(hosts: str) -> list[str]:
    """The names in a host list such as `n[01-04,09],rack[1-2]gpu[0-3]`."""
    if re.search(r"[\[\]]", re.sub(r"\[[^\[\]]*\]", "", hosts)):
        raise Error(f"host list {hosts!r} has unbalanced brackets")
    names: list[str] = []
    for word in re.findall(r"(?:\[[^\]]*\]|[^,\s\[])+", hosts):
        pieces = re.split(r"\[([^\]]*)\]", word)
        choices = [_numbers(piece, hosts) if k % 2 else [piece] for k, piece in enumerate(pieces)]
        if len(names) + math.prod(map(len, choices)) > MOST_NODES:
            raise Error(f"host list {hosts!r} has more than {MOST_NODES} names")
        names += map("".join, itertools.product(*choices))
    return names
