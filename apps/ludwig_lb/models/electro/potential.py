"""The electric potential ψ, in units of kT/e, and Gauss's law for it."""

import math
from typing import Any

import numpy as np

import pgashalo as ph
from ludwig_lb.fluid.block import Block
from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.models.electro import krylov
from ludwig_lb.models.electro._native import lib
from ludwig_lb.models.electro.config import Electrolyte
from ludwig_lb.models.electro.spectral import InverseLaplacian

TOLERANCE = 1e-12  # of an iteration, relative to the potential
ROUND_OFF = 30.0  # the true residual may exceed the iteration's own by this factor
UNSOLVABLE = 1e-6  # the share of the sources that Ludwig's equation may leave unbalanced
BOTH = lib.ELECTRO_SOURCES | lib.ELECTRO_OPERATOR


class Potential:
    """ψ = χ + ramp, where the ramp is that of the applied field. So χ is periodic, with no jump.

    `c` is the kernels' `electro`, which gets χ and the field. Building and `solve` are collective.
    """

    def __init__(self, block: Block, electrolyte: Electrolyte, c: Any, match_ludwig: bool) -> None:
        self._block, self._electrolyte, self._c = block, electrolyte, c
        self._centred = match_ludwig
        self._box = block.box()
        self._applied = np.where(block.grid.periodic, electrolyte.applied_field, 0.0)
        layers = electrolyte.reach
        self.chi, field = block.shared("psi", 1, layers)
        self._halo = block.halo(field, stencil="box" if layers > 1 else "star", boundary="edge")
        c.chi, c.applied = self.chi.c, self._applied.tolist()
        self._work = self.chi
        if electrolyte.contrast:
            self._work, field = block.shared("residual", 1, 1)
        self._pointers = self.chi.pointer, self._work.pointer
        self.inverse = InverseLaplacian(field, block.transport)
        self.iterations = 0  # of the last solve

    def ramp(self, *at: Any) -> Array:
        """The applied part of ψ at these coordinates, which may lie beyond the box."""
        terms = zip(self._applied, at, self._block.grid.shape, strict=True)
        return np.asarray(sum(field * (0.5 * (n + 1) - x) for field, x, n in terms))

    def read(self, x: slice) -> Array:
        return np.asarray(self.chi.interior[0, x] + self.ramp(*self._block.coordinates(x)))

    def write(self, x: slice, psi: Array | float) -> None:
        self.chi.interior[0, x] = psi - self.ramp(*self._block.coordinates(x))

    def exchange(self) -> None:
        self._halo.exchange()

    def solve(self, time: int) -> None:
        """Find χ, ghosts included, from the ions and from φ with its ghosts."""
        if self._electrolyte.contrast:
            with np.errstate(all="ignore"):
                self._iterate(time)
        else:
            self._gauss(lib.ELECTRO_SOURCES)
            self.inverse.solve()
        self.exchange()

    def _gauss(self, terms: int) -> Array:
        lib.electro_gauss(self._c, terms, self._centred, *self._pointers, self._box)
        return np.asarray(self._work.interior[0])

    def _correction(self, chi: Array, terms: int = lib.ELECTRO_OPERATOR) -> Array:
        """What a uniform permittivity would add to `chi`, to satisfy these terms."""
        self.chi.interior[0] = chi
        self.exchange()
        residual = self._gauss(terms)
        self.inverse.solve()
        return residual.copy()

    def _iterate(self, time: int) -> None:
        block, budget = self._block, self._electrolyte.most_iterations
        chi = self.chi.interior[0].copy()
        chi -= block.total(np.array([chi.sum()]))[0] / math.prod(block.grid.shape)
        self.iterations, goal = 0, 0.0
        while True:
            error = self._correction(chi, BOTH)
            norms = np.sqrt(block.total(np.array([np.vdot(error, error), np.vdot(chi, chi)])))
            goal = goal or TOLERANCE * norms.max()
            if not norms[0] > goal * (ROUND_OFF if self.iterations else 1.0):
                break  # also for NaN, which the step reports
            if self.iterations >= budget:
                raise ph.Error(
                    f"at step {time}, the potential has not converged in {budget} iterations "
                    f"(electrokinetics_maxits): its error is {norms[0] / norms.max():.1e} of it"
                )
            self.iterations += krylov.improve(
                chi, -error, self._correction, block.total, goal, budget - self.iterations
            )
        if self._centred:
            self._require_balance(time)

    def _require_balance(self, time: int) -> None:
        """Ludwig's operator is no divergence, so even a neutral box may have no solution."""
        excess = self._gauss(BOTH).sum()
        sources = np.square(self._gauss(lib.ELECTRO_SOURCES)).sum()
        excess, sources = self._block.total(np.array([excess, sources]))
        sources = math.sqrt(sources * math.prod(self._block.grid.shape))
        if abs(excess) > UNSOLVABLE * sources > 0:
            raise ph.Error(
                f"at step {time}, the potential does not converge: Ludwig's equation for a varying "
                f"permittivity leaves {abs(excess) / sources:.1e} of the sources unbalanced; "
                "ours, without --match-ludwig, always has a solution"
            )
