"""The serial truth about halos: `numpy.pad` of the global array. Imported inside MPI jobs."""

import numpy as np

import pgashalo as ph

UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum, "prod": np.multiply}


def random_array(rng, shape, dtype):
    """Small whole numbers, so that sums are exact in any order."""
    dtype = np.dtype(dtype)
    if dtype.names:
        array = np.zeros(shape, dtype)
        for name in dtype.names:
            array[name] = random_array(rng, array[name].shape, dtype[name].base)
        return array
    values = rng.integers(
        0, {"b": 2, "f": 8 if dtype.itemsize == 2 else 5000}.get(dtype.kind, 120), shape
    )
    if dtype.kind == "c":
        values = values + 1j * rng.integers(0, 5000, shape)
    return values.astype(dtype)


def spatial_axes(field):
    return [axis for axis in range(len(field.shape)) if axis != field.component_axis]


def padded_index(field):
    """The global array's flat indices with ghosts all round; -1 beyond a wall."""
    index = np.arange(np.prod(field.shape)).reshape(field.shape)
    grid = field.grid
    for k, axis in enumerate(spatial_axes(field)):
        widths = [(0, 0)] * index.ndim
        low, high = widths[axis] = field.halo[k]
        if not grid.periodic[k]:
            index = np.pad(index, widths, constant_values=-1)
            continue
        if field.staggered[k]:  # the last plane is the first one again
            index = np.delete(index, -1, axis)
            widths[axis] = (low, high + 1)
        index = np.pad(index, widths, mode="wrap")
    return index


def block_index(field, padded, box, stencil="box", components=None, shifts=None):
    """For a block's array: the cell that each element mirrors, and masks of owned and filled."""
    window, sides, cells, owned = [slice(None)] * padded.ndim, [], [], True

    def along(axis, values):
        return values.reshape([-1 if a == axis else 1 for a in range(padded.ndim)])

    for k, axis in enumerate(spatial_axes(field)):
        (low, high), extra, n = field.halo[k], int(field.staggered[k]), box.shape[k]
        window[axis] = slice(box.lo[k], box.hi[k] + extra + low + high)
        at = along(axis, np.arange(-low, n + extra + high))
        last = box.hi[k] == field.grid.shape[k] and not field.grid.periodic[k]
        owned = owned & (at >= 0) & (at < n + extra * last)
        sides.append((at >= n + extra).astype(int) - (at < 0))
        cells.append(at)
    index = padded[tuple(window)]
    wanted = np.ones(index.shape, bool)
    if stencil == "star":
        wanted &= sum(side != 0 for side in sides) <= 1
    if components is not None or shifts is not None:
        which = along(field.component_axis, np.arange(field.components))
        chosen = np.zeros(index.shape, bool)
        for direction, subset in (components or {}).items():
            here = sum(side != d for side, d in zip(sides, direction, strict=True)) == 0
            chosen |= here & np.isin(which, subset)
        for k, shift in enumerate(shifts or ()):
            moved = zip(cells, shift, box.shape, strict=True)
            chosen |= (which == k) & (sum((at < c) | (at >= n + c) for at, c, n in moved) == 0)
        wanted &= chosen
    owned = np.broadcast_to(owned, index.shape)
    return index, owned, wanted & ~owned & (index >= 0)


class Expectation:
    """Fills a field with noise, and knows what an exchange or an accumulation must make of it."""

    def __init__(self, field, seed, **options):
        self.field, self.blocks = field, {}
        self.whole = np.zeros(int(np.prod(field.shape)), field.dtype)
        partition, padded = field.grid.partition, padded_index(field)
        for number in range(len(partition)):
            box, rng = partition.box(number), np.random.default_rng([seed, number])
            if not box.size:
                continue
            index, owned, filled = block_index(field, padded, box, **options)
            values = random_array(rng, index.shape, field.dtype)
            self.whole[index[owned]] = values[owned]
            self.blocks[number] = (index, owned, filled, values)
        for block in field.blocks:
            block.data[...] = self.blocks[block.index][3]

    def _compare(self, whole, pick):
        for block in self.field.blocks:
            index, owned, filled, values = self.blocks[block.index]
            expected, mask = values.copy(), pick(owned, filled)
            expected[mask] = whole[index[mask]]
            wrong = np.argwhere(block.data != expected)
            assert not len(wrong), f"{self.field}: block {block.index} is wrong at {wrong[:4]}"

    def check_exchange(self):
        self._compare(self.whole, lambda owned, filled: filled)

    def check_accumulate(self, op):
        whole = self.whole.copy()
        for index, _, filled, values in self.blocks.values():
            if op == "replace":  # for ghosts that mirror different cells
                whole[index[filled]] = values[filled]
            else:
                UFUNCS[op].at(whole, index[filled], values[filled])
        self._compare(whole, lambda owned, filled: owned)


def check_halo(*fields, seed=0, repeats=3, ops=("sum",), **options):
    """Exchange and accumulate `fields`, checking every element. Returns the paths used."""
    geometry = {key: options[key] for key in ("stencil", "components", "shifts") if key in options}

    def fill(step):
        return [Expectation(f, seed + 100 * step + k, **geometry) for k, f in enumerate(fields)]

    with ph.Halo(*fields, **options) as halo:
        for step in range(repeats):
            expectations = fill(step)
            if step == 1:
                halo.start()
                halo.test()
                halo.wait()
            else:
                halo.exchange()
            for expectation in expectations:
                expectation.check_exchange()
        for step, op in enumerate(ops):
            expectations = fill(repeats + step)
            halo.accumulate(op)
            for expectation in expectations:
                expectation.check_accumulate(op)
        return {link.path for link in halo.links}
