"""The C copy and reduction kernels against NumPy. No MPI."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pgashalo.datatypes import CompiledMove, Moves, Strided

UFUNCS = {"sum": np.add, "min": np.minimum, "max": np.maximum, "prod": np.multiply}


@st.composite
def views(draw, shape, dtype):
    """A view of `shape` with random strides, and the array of noise that holds it."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    sizes = [shape[a] * abs(steps[a]) + draw(st.integers(0, 1)) for a in order]
    noise = np.random.default_rng(draw(st.integers(0, 9))).bytes(
        int(np.prod(sizes)) * dtype.itemsize
    )
    base = np.frombuffer(bytearray(noise), dtype).reshape(sizes)
    view = base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return view[tuple(map(slice, shape))], base


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data(), arrays.array_shapes(max_dims=5, max_side=5), st.integers(1, 70))
def test_copies_between_any_strides(data, shape, itemsize):
    dtype = np.dtype(f"V{itemsize}")
    (dst, base), (src, _) = data.draw(views(shape, dtype)), data.draw(views(shape, dtype))
    before = base.copy()
    Moves([CompiledMove.between(Strided.of(dst), Strided.of(src))]).run()
    result = base.tobytes()
    base[...] = before
    dst[...] = src
    assert result == base.tobytes()


@pytest.mark.parametrize("rows", [3, 40])
def test_every_run_length_in_pairs(rows):
    for run in [*range(1, 200), 511, 512, 4095, 4096, 5001]:
        src = np.random.default_rng(run).integers(1, 255, (2, rows, run + 600), np.uint8)
        dst, expected = np.zeros_like(src), np.zeros_like(src)
        expected[..., 3 : run + 3] = src[..., :run]
        pairs = zip(dst[..., 3 : run + 3], src[..., :run], strict=True)
        Moves(CompiledMove.between(Strided.of(d), Strided.of(s)) for d, s in pairs).run()
        assert np.array_equal(dst, expected)


@pytest.mark.parametrize("op", UFUNCS)
def test_reductions_match_numpy(op):
    rng = np.random.default_rng(0)
    for dtype in map(np.dtype, "?bhilBHILefdgFDG"):
        if dtype.kind == "c" and op in ("min", "max"):
            continue
        if dtype.kind in "iu" or dtype == "e":  # every bit pattern, with overflow and NaN
            a, b = np.frombuffer(bytearray(rng.bytes(40_000 * dtype.itemsize)), dtype).reshape(
                2, -1
            )
        else:
            a, b = (rng.integers(-3, 4, (2, 999)) + (2j if dtype.kind == "c" else 0)).astype(dtype)
        if dtype.kind == "f":
            a[:2], b[1:3] = np.nan, np.nan
        with np.errstate(all="ignore"):
            expected = UFUNCS[op](a, b)
        Moves([CompiledMove.between(Strided.of(a), Strided.of(b))]).run(op)
        assert np.array_equal(a, expected, equal_nan=dtype.kind == "f"), dtype
