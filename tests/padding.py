"""The serial truth about boundary rules: the global array, padded one axis and layer at a time."""

import numpy as np

import pgashalo as ph

NUMPY_MODES = ("edge", "symmetric", "reflect")


class Padded:
    """Random values for a field of up to one component axis, and what an exchange makes of them."""

    def __init__(self, field, rules, seed, stencil="box", widths=None):
        self.field, self.stencil, self.widths = field, stencil, widths or field.halo
        self.axes = [a for a in range(len(field.shape)) if a != field.component_axis]
        self.seed, grid = seed, field.grid
        shape = list(field.shape)
        for axis, (low, high) in zip(self.axes, field.halo, strict=True):
            shape[axis] += low + high
        self.before = np.random.default_rng(seed).integers(-99, 99, shape).astype(field.dtype)
        for k, axis in enumerate(self.axes):
            if grid.periodic[k]:
                self.before = self.before.take(self.extended(k) + field.halo[k][0], axis)
        self.after, self.written = self.before.copy(), np.ones(shape, bool)
        for k in range(len(self.axes)):
            if not grid.periodic[k]:
                self.pad(k, rules[k])

    def extended(self, k):
        """The point that stands for each place along an axis: wrapped, or else the nearest."""
        field, cells = self.field, self.field.grid.shape[k]
        at = np.arange(-field.halo[k][0], field.shape[self.axes[k]] + field.halo[k][1])
        return at % cells if field.grid.periodic[k] else at.clip(0, field.shape[self.axes[k]] - 1)

    def pad(self, k, pair):
        field, axis = self.field, self.axes[k]
        (low, high), n = field.halo[k], field.shape[axis]
        window = [slice(None)] * self.after.ndim
        for later, a in enumerate(self.axes[k + 1 :], k + 1):
            if not field.grid.periodic[later]:
                window[a] = slice(field.halo[later][0], field.halo[later][0] + field.shape[a])
        layers = np.moveaxis(self.after[tuple(window)], axis, 0)

        def face(rule):
            shape = [1 if a == axis else length for a, length in enumerate(field.shape)]
            value = np.broadcast_to(rule.value, shape[:axis] + shape[axis + 1 :]).reshape(shape)
            for other, a in enumerate(self.axes):
                value = value if a == axis else value.take(self.extended(other), a)
            return np.moveaxis(value[tuple(window)], axis, 0)[0].astype(field.dtype)

        def layer(i):
            rule, wall = pair[i >= n], (n - 1 if i >= n else 0)
            if 0 <= i < n or rule in (None, "given"):
                return layers[i + low]
            if rule == "edge" or (rule == "reflect" and n == 1):
                return layer(wall)
            if isinstance(rule, ph.Constant):
                return face(rule)
            if rule == "symmetric" or (rule != "reflect" and not field.staggered[k]):
                wall += 0.5 if i >= n else -0.5
            image = int(2 * wall - i)
            if isinstance(rule, ph.Dirichlet):
                return 2 * face(rule) - layer(image)
            return layer(image) + (face(rule) * abs(image - i) if rule not in NUMPY_MODES else 0)

        for i in [*range(-low, 0), *range(n, n + high)]:
            layers[i + low] = layer(i)
            np.moveaxis(self.written, axis, 0)[i + low] &= pair[i >= n] is not None
        if pair[0] == pair[1] and pair[0] in NUMPY_MODES and low == high:
            widths = [(low, high)] + [(0, 0)] * (layers.ndim - 1)
            assert np.array_equal(layers, np.pad(layers[low : low + n], widths, pair[0]))

    def block(self, block):
        """A block's array before and after. What the block has no say in begins as noise."""
        field, window = self.field, [slice(None)] * self.after.ndim
        own, within = np.ones((2, *block.data.shape), bool)
        sides = np.zeros(block.data.shape, int)
        for k, axis in enumerate(self.axes):
            (low, high), extra = field.halo[k], field.staggered[k]
            lo, hi, wall = block.box.lo[k], block.box.hi[k], not field.grid.periodic[k]
            window[axis] = slice(lo, hi + extra + low + high)
            at = np.arange(lo - low, hi + extra + high)
            at = at.reshape([-1 if a == axis else 1 for a in range(self.after.ndim)])
            own &= (at >= lo) | (wall and lo == 0)
            own &= (at < hi) | (wall and hi == field.grid.shape[k])
            sides += (at < lo) | (at >= hi + extra)
            within &= (at >= lo - self.widths[k][0]) & (at < hi + extra + self.widths[k][1])
        window = tuple(window)
        noise = np.random.default_rng([self.seed, block.index]).integers(100, 120, block.data.shape)
        before = np.where(own, self.before[window], noise).astype(field.dtype)
        filled = self.written[window] & within & ((self.stencil == "box") | (sides <= 1))
        return before, np.where(filled, self.after[window], before)
