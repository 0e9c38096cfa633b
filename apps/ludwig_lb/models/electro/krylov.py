"""Stabilised biconjugate gradients, for vectors that are shared among the ranks."""

import math
from collections.abc import Callable

import numpy as np

from ludwig_lb.fluid.d3q19 import Array

Operator = Callable[[Array], Array]
Total = Callable[[Array], Array]


def improve(x: Array, r: Array, apply: Operator, total: Total, goal: float, budget: int) -> int:
    """Collective: add to `x` the solution of `apply`(y) = `r`, and return the iterations taken.

    It ends when the residual's norm is below `goal`, at a breakdown, or after `budget` iterations,
    so the caller checks the result. `total` adds arrays over the ranks. `r` is overwritten.
    """

    def dots(*pairs: tuple[Array, Array]) -> list[float]:
        return [float(dot) for dot in total(np.array([np.vdot(a, b) for a, b in pairs]))]

    shadow, direction = r.copy(), r.copy()
    (overlap,) = dots((shadow, r))
    for iteration in range(1, budget + 1):
        image = apply(direction)
        (reach,) = dots((shadow, image))
        if not reach or not math.isfinite(alpha := overlap / reach):
            return iteration
        x += alpha * direction
        r -= alpha * image
        turned = apply(r)
        along, length = dots((turned, r), (turned, turned))
        if not along or not length:
            return iteration
        omega = along / length
        x += omega * r
        r -= omega * turned
        before, (overlap, square) = overlap, dots((shadow, r), (r, r))
        if not overlap or not square > goal * goal:
            return iteration
        direction -= omega * image
        direction *= overlap / before * alpha / omega
        direction += r
    return budget
