"""Finds the owners of global ids, through a directory that is spread over the ranks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import Error
from ..runtime.context import Context

Ids = NDArray[np.int64]

# Ids share a directory rank in runs of this many, so that a rank talks to few others.
DIRECTORY_RUN_BITS = 10

ORPHAN = {"Mesh": "has a ghost with id", "Redistribution": "needs from the sources the id"}


def checked_ids(values: ArrayLike, what: str) -> Ids:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error(f"{what} must be a one-dimensional array of integer ids")
    if array.size and array.max() > np.iinfo(np.int64).max:
        raise Error(f"{what} holds the id {array.max()}, which does not fit in 64 signed bits")
    return array.astype(np.int64)


def _groups(keys: Ids) -> Iterator[tuple[int, Ids]]:
    """Each distinct key, with the positions at which it stands."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def _directory_rank(ids: Ids, size: int, bits: int) -> Ids:
    """The rank that knows the owner of each id. Hashing spreads ids of any pattern evenly."""
    mixed = (ids >> bits).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(33)) % np.uint64(size)).astype(np.int64)


def _find_owners(context: Context, owned: Ids, ghosts: Ids, what: str) -> Ids:
    """For each ghost, its owner and its row there. No rank sees more than its share of the ids."""
    (most,) = context.maximum([len(owned)], what)
    bits = min(DIRECTORY_RUN_BITS, (most // 32).bit_length())
    entries = dict(_groups(_directory_rank(owned, context.size, bits)))
    queries = dict(_groups(_directory_rank(ghosts, context.size, bits)))
    none = np.empty(0, np.int64)
    letters = {
        rank: (owned[rows := entries.get(rank, none)], rows, ghosts[queries.get(rank, none)])
        for rank in entries.keys() | queries.keys()
    }
    received = context.sparse_exchange(letters, what)

    answers = {}
    with context.together(what):
        ids = np.concatenate([none, *(letter[0] for letter in received.values())])
        rows = np.concatenate([none, *(letter[1] for letter in received.values())])
        owners = np.repeat(list(received), [len(letter[0]) for letter in received.values()])
        order = np.argsort(ids, kind="stable")
        ids, places = ids[order], np.column_stack([owners, rows]).astype(np.int64)[order]
        for k in np.flatnonzero(ids[1:] == ids[:-1])[:1]:
            raise Error(
                f"id {ids[k]} is owned twice: by rank {places[k, 0]} and rank {places[k + 1, 0]}"
            )
        for rank, (_, _, wanted) in received.items():
            for orphan in wanted[~np.isin(wanted, ids)][:1]:
                raise Error(f"rank {rank} {ORPHAN[what]} {orphan}, which no rank owns")
            if len(wanted):
                answers[rank] = places[np.searchsorted(ids, wanted)]

    found = np.empty((len(ghosts), 2), np.int64)
    for rank, answer in context.sparse_exchange(answers, what).items():
        found[queries[rank]] = answer
    return found


def matched_rows(
    context: Context, owned: Ids, wanted: Ids, what: str
) -> tuple[dict[int, Ids], dict[int, Ids]]:
    """By rank: the rows of `owned` that it wants, and the rows of `wanted` that it owns."""
    owners, rows = _find_owners(context, owned, wanted, what).T
    incoming = dict(_groups(owners))
    return context.sparse_exchange({r: rows[at] for r, at in incoming.items()}, what), incoming
