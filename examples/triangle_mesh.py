"""Finite elements on a triangle mesh of the sphere: solve u - Δu = 13 xyz, whose answer is xyz.

    mpiexec -n 3 python examples/triangle_mesh.py [REFINEMENTS]

Each rank takes some triangles. A vertex on a border is owned by one rank and is a ghost on the
others, so a matrix product is an exchange, a loop over the local triangles, and an accumulate.
"""

import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

Array = NDArray[Any]


def sphere(refinements: int) -> tuple[Array, Array]:
    """Vertices and triangles: an icosahedron whose faces are cut in four, again and again."""
    golden = (1 + 5**0.5) / 2
    points = np.array(
        [np.roll([0, a, b * golden], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
    )
    near = np.linalg.norm(points[:, None] - points, axis=2) < 2.1
    faces = np.array([t for t in itertools.combinations(range(12), 3) if near[np.ix_(t, t)].all()])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    for _ in range(refinements):
        sides = np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
        edges, which = np.unique(sides, axis=0, return_inverse=True)
        corners = np.hstack([faces, len(points) + which.reshape(-1, 3)])
        faces = corners[:, [[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]].reshape(-1, 3)
        middles = points[edges].sum(axis=1)
        points = np.vstack([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points, faces


comm = ph.world()
points, faces = sphere(int(sys.argv[1]) if len(sys.argv) > 1 else 4)

# Triangles are dealt out by latitude. A vertex belongs to the lowest rank that uses it.
parts = np.array_split(faces[np.argsort(points[faces, 2].sum(axis=1))], comm.size)
owner = np.empty(len(points), int)
for rank in reversed(range(comm.size)):
    owner[parts[rank]] = rank
used = np.unique(parts[comm.rank])
mesh = ph.Mesh(owned=used[owner[used] == comm.rank], ghosts=used[owner[used] != comm.rank])
ids = np.concatenate([mesh.owned, mesh.ghosts])
row_of = np.empty(len(points), int)
row_of[ids] = np.arange(len(ids))
triangles, points = row_of[parts[comm.rank]], points[ids]

# Linear elements: the stiffness follows from the edges opposite the corners; the mass is lumped.
opposite = points[np.roll(triangles, 1, axis=1)] - points[np.roll(triangles, -1, axis=1)]
area = np.linalg.norm(np.cross(opposite[:, 0], opposite[:, 1]), axis=1)[:, None, None] / 2
mass = area / 3 * np.eye(3)
stiffness = opposite @ opposite.transpose(0, 2, 1) / (4 * area)

x, y = mesh.field(name="x"), mesh.field(name="y")
x_halo, y_halo = ph.Halo(x), ph.Halo(y)


def product(elements: Array, vector: Array) -> Array:
    x.interior[...] = vector
    x_halo.exchange()
    local = np.einsum("tij,tj->ti", elements, x.data[triangles])
    y.data[...] = np.bincount(triangles.ravel(), local.ravel(), len(mesh))
    y_halo.accumulate()
    return y.interior.copy()


def dot(a: Array, b: Array) -> float:
    return float(comm.allreduce(a @ b))


# Conjugate gradients.
exact = points[: len(mesh.owned)].prod(axis=1)
u, residual = np.zeros_like(exact), product(mass, 13 * exact)
direction, norm = residual.copy(), dot(residual, residual)
goal = 1e-20 * norm
while norm > goal:
    image = product(mass + stiffness, direction)
    step = norm / dot(direction, image)
    u += step * direction
    residual -= step * image
    norm, previous = dot(residual, residual), norm
    direction = residual + norm / previous * direction

error = (dot(u - exact, u - exact) / dot(exact, exact)) ** 0.5
if comm.rank == 0:
    print(f"{len(faces)} triangles on {comm.size} ranks: relative error {error:.6e}")
mesh.close()
