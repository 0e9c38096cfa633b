"""What people look at in a liquid crystal: its scalar order and its director."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def order_and_director(q: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """S and n of Q ≈ S (nn − I/3), from an array whose last axis is xx, xy, xz, yy, yz.

    S is 3/2 of Q's largest eigenvalue, and n its unit eigenvector. As n and −n are the same
    state, the largest component of n is made positive. Where Q is 0 or not finite, so is n.
    """
    xx, xy, xz, yy, yz = np.moveaxis(np.asarray(q, np.float64), -1, 0)
    tensor = np.stack([xx, xy, xz, xy, yy, yz, xz, yz, -xx - yy], -1).reshape(*xx.shape, 3, 3)
    finite = np.isfinite(tensor).all(axis=(-1, -2))
    values, vectors = np.linalg.eigh(np.where(finite[..., None, None], tensor, 0.0))
    order, n = np.where(finite, 1.5 * values[..., -1], np.nan), vectors[..., -1]
    largest = np.take_along_axis(n, np.abs(n).argmax(axis=-1)[..., None], -1)
    return order, n * np.sign(largest * order[..., None])
