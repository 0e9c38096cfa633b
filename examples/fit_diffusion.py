"""Fits a diffusion coefficient by gradient descent, through a solver that is split between ranks.

    mpiexec -n 2 python examples/fit_diffusion.py

A blob of dye spreads in a channel, whose lower wall holds a fixed concentration. The coefficient
is recovered from the final picture, and JAX's gradient is checked against finite differences.
"""

import jax
import jax.numpy as jnp
import numpy as np

import pgashalo as ph
from pgashalo.interop.jax import exchange

SHAPE, STEPS = (48, 32), 100
TRUTH, GUESS = 0.17, 0.03  # in cells² a step; the scheme is stable below 0.25
RATE, ROUNDS = 0.15, 60


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    grid = ph.Grid(SHAPE, periodic=(True, False))
    field, comm = grid.field(halo=1), grid.comm
    halo = ph.Halo(field, stencil="star", boundary=(None, (ph.Dirichlet(0.2), ph.Neumann(0))))
    x, y = np.ogrid[field.slices]
    blob = jnp.pad(np.exp(-((x - 22) ** 2 + (y - 12) ** 2) / 18), 1)

    def solve(coefficient: jax.Array) -> jax.Array:
        def step(u: jax.Array, _: None) -> tuple[jax.Array, None]:
            u = exchange(halo, u)
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            return jnp.pad(u[1:-1, 1:-1] + coefficient * (around - 4 * u[1:-1, 1:-1]), 1), None

        return jax.lax.scan(step, blob, length=STEPS)[0][1:-1, 1:-1]

    observed = solve(jnp.array(TRUTH))

    # Each rank differentiates its own part of the misfit. The exchanges carry the rest.
    @jax.jit
    @jax.value_and_grad
    def local_misfit(logarithm: jax.Array) -> jax.Array:
        return jnp.sum((solve(jnp.exp(logarithm)) - observed) ** 2)

    def misfit(logarithm: float) -> tuple[float, float]:
        value, slope = comm.allreduce(np.array(local_misfit(logarithm)))
        return float(value), float(slope)

    logarithm, h = float(np.log(GUESS)), 1e-5
    slope = misfit(logarithm)[1]
    differences = (misfit(logarithm + h)[0] - misfit(logarithm - h)[0]) / (2 * h)
    for _ in range(ROUNDS):
        logarithm -= RATE * misfit(logarithm)[1]
    if comm.rank == 0:
        print(f"slope at the guess {slope:.9f}, by finite differences {differences:.9f}")
        print(f"fitted coefficient {np.exp(logarithm):.9f}, true {TRUTH}")
    np.testing.assert_allclose([slope, np.exp(logarithm)], [differences, TRUTH], rtol=1e-7)


if __name__ == "__main__":
    main()
