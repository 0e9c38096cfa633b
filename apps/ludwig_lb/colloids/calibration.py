"""Measuring a sphere's hydrodynamic radius, by dragging it through a periodic box."""

import math

import numpy as np
from numpy.typing import NDArray

from ..config import Config

REYNOLDS = 0.05
SAMPLES_PER_STOKES_TIME = 50
DIRECTION = np.array([0.502274083742018, -0.105061333197473, -0.858302313330149])


def hasimoto(radius: float, length: float) -> float:
    """The factor by which its periodic images slow a sphere in a cubic box."""
    x = radius / length
    return 1.0 - 2.837 * x + 4.19 * x**3 - 27.4 * x**6


class Calibration:
    """The force that drives a sphere of nominal `radius`, and the samples of its motion."""

    def __init__(self, config: Config, radius: float) -> None:
        self._viscosity, self._radius, self._length = config.viscosity, radius, config.size[0]
        speed = REYNOLDS * config.viscosity / (radius * config.rho0)
        drag = 6.0 * math.pi * config.viscosity * radius * speed
        self.force = drag / hasimoto(radius, config.size[2]) * DIRECTION
        self._first = int(config.size[2] ** 2 / config.viscosity)  # when momentum has diffused
        self._interval = max(1, int(radius / speed) // SAMPLES_PER_STOKES_TIME)
        self.samples = 0
        self.sums = np.zeros((2, 3))

    def due(self, time: int) -> bool:
        return time >= self._first and time % self._interval == 0

    def sample(self, force: NDArray[np.float64], velocity: NDArray[np.float64]) -> None:
        """Note the fluid's force on the sphere, and its velocity relative to the fluid."""
        self.samples += 1
        self.sums += force, velocity

    def report(self) -> str:
        if not self.samples:
            return f"Calibration has no result: its measurements start at step {self._first}."
        force, speed = np.linalg.norm(self.sums / self.samples, axis=1).tolist()
        mobility, radius = 6.0 * math.pi * self._viscosity * speed / force, self._radius
        for _ in range(10):  # 6πηaU = F k(a/L), solved for a
            radius = 1.0 / (mobility - (hasimoto(radius, self._length) - 1.0) / radius)
        rows = {
            "Actual force": force,
            "Actual speed": speed,
            "Hasimoto correction (a/L)": hasimoto(radius, self._length),
            "Input radius": self._radius,
            "Hydrodynamic radius": radius,
        }
        lines = [f"{name + ':':<27}{value:11.4e}" for name, value in rows.items()]
        count = f"{'Number of measurements:':<27}{self.samples:11d}"
        return "\n".join(["Calibration result", count, *lines])
