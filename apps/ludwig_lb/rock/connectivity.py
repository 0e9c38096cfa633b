"""Which pores lie on a path through the sample. Voxels connect by their faces.

Each rank numbers the clusters of its own block. The pairs that touch across a block's upper faces
go to rank 0, which joins them. A cluster carries flow if it closes on itself round the lattice
along the axis. In a mirrored image, those are the clusters that reach both ends.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

Pairs = NDArray[np.int64]


def connected(grid: ph.Grid, pores: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
    """Collective: those of this rank's `pores` that wind round the periodic `axis` of `grid`."""
    from scipy import ndimage

    comm = grid.comm
    local, count = ndimage.label(pores) if pores.size else (np.zeros(pores.shape, np.int32), 0)
    first = sum(comm.allgather(count)[: comm.rank])
    with grid.field(halo=((0, 1),) * 3, dtype=np.int64, name="clusters") as clusters:
        np.add(local, first, out=clusters.interior, where=pores, dtype=np.int64)
        with ph.Halo(clusters, stencil="star") as halo:
            halo.exchange()
        joins, wraps = [np.empty((0, 2), np.int64)], [np.empty((0, 2), np.int64)]
        for a in range(3) if pores.size else ():
            last, ghost = np.moveaxis(clusters.data, a, 0)[-2:, :-1, :-1]
            touching = (last > 0) & (ghost > 0)
            at_end = a == axis and grid.slices[a].stop == grid.shape[a]
            pairs = np.column_stack([last[touching], ghost[touching]])
            (wraps if at_end else joins).append(np.unique(pairs, axis=0))
    found = comm.gather((np.concatenate(joins), np.concatenate(wraps)))
    winding = _winding(*map(np.concatenate, zip(*found, strict=True))) if found else None
    numbers = comm.bcast(winding) - first
    flows = np.zeros(count + 1, bool)
    flows[numbers[(numbers > 0) & (numbers <= count)]] = True
    return np.asarray(flows[local])


def _winding(joins: Pairs, wraps: Pairs) -> NDArray[np.int64]:
    """The clusters that lie on a loop which crosses the lattice's end more often one way."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers, places = np.unique(np.concatenate([joins, wraps]).ravel(), return_inverse=True)
    if not len(wraps):
        return numbers[:0]
    inner, outer = np.split(places.reshape(-1, 2).astype(np.int32), [len(joins)])
    graph = coo_array((np.ones(len(inner)), tuple(inner.T)), shape=(len(numbers),) * 2)
    _, group = connected_components(graph, directed=False)
    neighbours = defaultdict(list)
    for below, above in np.unique(group[outer], axis=0).tolist():
        neighbours[below].append((above, 1))
        neighbours[above].append((below, -1))
    turns: dict[int, int] = {}
    winding = []
    for start in neighbours:
        if start not in turns:
            turns[start], reached, winds = 0, [start], False
            for here in reached:  # which grows
                for there, turn in neighbours[here]:
                    reached += [there] * (there not in turns)
                    winds |= turns.setdefault(there, turns[here] + turn) != turns[here] + turn
            winding += reached * winds
    return np.asarray(numbers[np.isin(group, winding)])
