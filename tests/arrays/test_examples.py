"""The examples of boundaries and coarsening, against serial solutions that know no pgashalo."""

import runpy

import numpy as np
from launch import ROOT, on_ranks


def serial_shallow_water(shape, steps, g=1.0, f=0.05, nu=0.1, dt=0.2):
    nx, ny = shape
    x, y = np.ogrid[:nx, :ny]
    h = 1 + 0.2 * np.exp(-((x - nx / 3) ** 2 + (y - ny / 2) ** 2) / 20)
    u, v = np.zeros((nx + 1, ny)), np.zeros((nx, ny + 1))

    def rate(u, v, h, f):
        """For the inner faces across the first axis."""
        beyond = np.hstack([-u[:, :1], u, -u[:, -1:]])[1:-1]
        friction = np.diff(u, 2, 0) + np.diff(beyond, 2, 1)
        turned = (v[1:, 1:] + v[1:, :-1] + v[:-1, 1:] + v[:-1, :-1]) / 4
        return -g * np.diff(h, axis=0) + f * turned + nu * friction

    def outflow(u, h):
        return np.diff(np.pad(u[1:-1] * (h[1:] + h[:-1]) / 2, ((1, 1), (0, 0))), axis=0)

    for _ in range(steps):
        du, dv = rate(u, v, h, f), rate(v.T, u.T, h.T, -f).T
        u[1:-1] += dt * du
        v[:, 1:-1] += dt * dv
        h = h - dt * (outflow(u, h) + outflow(v.T, h.T).T)
    return h


def both():
    h = runpy.run_path(ROOT / "examples" / "shallow_water.py")["simulate"]((19, 14), 80)
    expected = serial_shallow_water((19, 14), 80)
    assert np.abs(h - expected[h.slices]).max() < 1e-13 and np.ptp(expected) > 0.01

    cells = 32
    u, history = runpy.run_path(ROOT / "examples" / "multigrid.py")["solve"](cells, 14)
    assert max(np.divide(history[1:], history[:-1])) < 0.25
    # The sine is an eigenvector of the five-point Laplacian.
    wave = np.sin(np.pi * (np.arange(cells) + 0.5) / cells)
    exact = np.outer(wave, wave) * np.pi**2 / (2 * cells * np.sin(np.pi / 2 / cells)) ** 2
    assert np.abs(u - exact[u.slices]).max() < 1e-9


def test_shallow_water_and_multigrid():
    on_ranks(3, both)
