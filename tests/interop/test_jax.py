"""The JAX primitive, against `jnp.pad` on the whole array and JAX's own derivatives of that."""

import gc
import runpy
import time
import weakref

import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, on_ranks
from test_docs import run_examples_of

import pgashalo as ph

SHAPE = (8, 6)
WHOLE, DIRECTION = np.random.default_rng(0).random((2, *SHAPE))


def load():
    import jax

    from pgashalo.interop.jax import exchange

    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy, exchange


def channel(**options):
    grid = ph.Grid(SHAPE, periodic=(True, False), procs=(0, 1))
    u = grid.field(halo=1)
    return ph.Halo(u, boundary=(None, (ph.Dirichlet(1.5), ph.Neumann(-2))), **options), u.slices


def padded(xp, x):
    x = xp.concatenate([3 - x[:, :1], x, x[:, -1:] - 2], axis=1)
    return xp.concatenate([x[-1:], x, x[:1]])


def derivatives(jax, fill, x, direction):
    """Results of a nonlinear stencil under each transformation, all in one program."""
    jnp = jax.numpy

    def step(x, _):
        u = fill(x)
        return jnp.sin(u[:-2, :-2] * u[2:, 1:-1] + u[1:-1, 2:]), None

    def steps(x):
        return jax.lax.scan(step, x, length=3)[0]

    gradient = jax.grad(lambda x: jnp.sum(jax.checkpoint(steps)(x) ** 2))
    both = jnp.stack([x, direction], axis=1)
    return jax.jvp(steps, (x,), (direction,)), jax.vmap(gradient, 1, 1)(both)[:, 1]


def transformations(transports):
    jax, jnp, exchange = load()
    serial = jax.jit(lambda *xs: derivatives(jax, lambda x: padded(jnp, x), *xs))(WHOLE, DIRECTION)
    for transport in transports:
        halo, mine = channel(transport=transport, timeout=100)
        rows = slice(mine[0].start, mine[0].stop + 2)
        x = jnp.asarray(np.pad(WHOLE[mine], 1))
        y, pull = jax.vjp(lambda x, halo=halo: exchange(halo, x), x)
        assert np.array_equal(y, padded(np, WHOLE)[rows]) and not np.asarray(x)[0].any()
        back = np.array(y)
        halo.adjoint(back)
        assert np.array_equal(pull(y)[0], back)
    found = jax.jit(lambda *xs: derivatives(jax, lambda x: exchange(halo, jnp.pad(x, 1)), *xs))
    results = found(WHOLE[mine], DIRECTION[mine])
    halo.exchange()  # while XLA's may be in flight
    halo.close()  # and this lets them finish
    for ours, theirs in zip(*map(jax.tree.leaves, (results, serial)), strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs)[mine], rtol=1e-12, atol=1e-13)
    with pytest.raises(jax.errors.JaxRuntimeError, match="this Halo is closed"):
        jax.block_until_ready(found(WHOLE[mine], DIRECTION[mine]))


def mismatches():
    jax, jnp, exchange = load()
    rank, x = ph.world().rank, np.ones((6, 8))

    def fails(call, match):
        with pytest.raises(jax.errors.JaxRuntimeError, match=match):
            jax.block_until_ready(call())

    def used():
        halo = channel()[0]
        exchange(halo, x)
        return halo

    halo = used()
    with pytest.raises(ph.Error, match=r"shape \(5, 8\).*shape \(6, 8\)"):
        exchange(halo, x[1:])
    if rank:  # tracing more often is no mismatch
        jax.make_jaxpr(jax.grad(lambda x: exchange(halo, x).sum()))(x)
    # Nor is a result that only one rank's loss depends on.
    slope = jax.jit(jax.grad(lambda x: [exchange(halo, x)[0, 3], x[2, 2]][rank]))(x)
    assert np.argwhere(slope).tolist() == [[], [[2, 2], [4, 3]]][rank]

    # Each rank differentiates another of two exchanges, whose gradients would fit each other.
    pulls = [jax.vjp(lambda x: exchange(halo, x), x)[1] for _ in range(2)]
    fails(lambda: pulls[rank](x), r"ranks disagree.*derives from call \d+;.*derives from call")
    fails(lambda: exchange(halo, x), "ranks disagree")

    halo = used()
    pull = jax.vjp(lambda x: exchange(halo, x), x)[1]
    fails(lambda: pull(x) if rank else exchange(halo, x), r"disagree(?=.*a gradient).*an exchange")
    halos = used(), used()
    fails(lambda: exchange(halos[rank], x), r"disagree.*Halo number \d+;.*Halo number")
    halo = used()
    fails(lambda: jax.vmap(lambda x: exchange(halo, x))(np.stack([x] * (2 + rank))), "batch of 3")

    halo = channel(timeout=0.5)[0]
    jax.make_jaxpr(lambda x: exchange(halo, x))(x)
    if rank == 0:
        fails(lambda: exchange(halo, x), r"timed out after 0\.5 s.*waits for rank 1")
    dropped, halo = weakref.ref(used()), used()
    gc.collect()
    assert dropped() is None

    # Rank 0 leaves the program while its exchanges are still to run.
    slowly = jax.jit(lambda x: jax.lax.fori_loop(0, 50, lambda _, x: exchange(halo, x), x))
    slowly = slowly.lower(x).compile()
    time.sleep(0.3 * rank)
    y = slowly(jnp.asarray(x))
    assert rank == 0 or np.asarray(y)[0, 1] == 1


def on_one_node():
    transformations(TRANSPORTS)
    runpy.run_path(ROOT / "examples/fit_diffusion.py")["main"]()
    run_examples_of("jax")
    mismatches()


@pytest.mark.slow
def test_transformations_the_example_and_mismatches(tmp_path):
    done = on_ranks(2, on_one_node, env={"XDG_CACHE_HOME": str(tmp_path)}, timeout=240)
    assert "fitted coefficient 0.1700000" in done.stdout
    assert len(list(tmp_path.glob("pgashalo/*"))) == 1


@pytest.mark.thorough
def test_between_two_hosts_and_without_a_cache():
    env = {"XDG_CACHE_HOME": "/dev/null/none"}
    on_ranks(2, transformations, TRANSPORTS[1:], two_hosts=True, env=env, timeout=240)


def other_forms():
    jax, jnp, exchange = load()
    rank = ph.world().rank
    rng = np.random.default_rng(rank)
    grid = ph.Grid((12, 8), periodic=(False, True), blocks=(1, 2))
    fields = [grid.field(halo=2, dtype=dtype) for dtype in (complex, np.int8, jnp.bfloat16)]
    ids = np.arange(30)
    mesh = ph.Mesh(ids[rank::3], ids[(rank + 1) % 3 : 12 : 3])
    planes = ph.Grid((9, 9), periodic=True).field(halo=((1, 0), (2, 1)))
    for halo in [
        ph.Halo(*fields, boundary=ph.Constant(3)),
        ph.Halo(mesh.field(components=2)),
        ph.Halo(planes, schedule="planes"),
    ]:
        own = [[b.data for b in f.blocks] if f in fields else f.data for f in halo.fields]
        given = jax.tree.map(lambda a: rng.integers(9, size=a.shape).astype(a.dtype), own)
        filled, back = (jax.tree.map(np.array, given) for _ in range(2))
        halo.exchange(*filled)
        halo.adjoint(*back)
        results, pull = jax.vjp(jax.jit(lambda *xs, halo=halo: exchange(halo, *xs)), *given)
        tree = jax.tree.structure(results)
        seeds = [
            np.zeros(a.shape, jax.dtypes.float0) if a.dtype == np.int8 else a
            for a in jax.tree.leaves(given)
        ]
        pairs = map(jax.tree.leaves, ((results, pull(tree.unflatten(seeds))), (filled, back)))
        for ours, theirs in zip(*pairs, strict=True):
            assert ours.dtype == jax.dtypes.float0 or np.array_equal(ours, theirs)

    # Second derivatives, and exchanges that only their effect keeps in order.
    halo, mine = channel()

    def curvature(fill, x, v):
        loss = lambda x: jnp.sum(fill(x)[:-2, :-2] ** 3 * fill(jnp.cos(x))[2:, 2:])  # noqa: E731
        twice = jax.grad(lambda x: jnp.vdot(jax.grad(loss)(x), v))(x)
        return jnp.stack([jax.jvp(jax.grad(loss), (x,), (v,))[1], twice])

    found = jax.jit(lambda *xs: curvature(lambda x: exchange(halo, jnp.pad(x, 1)), *xs))
    serial = jax.jit(lambda *xs: curvature(lambda x: padded(jnp, x), *xs))(WHOLE, DIRECTION)
    np.testing.assert_allclose(found(WHOLE[mine], DIRECTION[mine]), serial[:, *mine], rtol=1e-11)

    @jax.jit
    def unequal_work(x, heavy):
        late = x + 0 * jnp.linalg.matrix_power(heavy, 64).sum()
        return exchange(halo, x if rank else late), exchange(halo, 2 * (late if rank else x))

    first, second = unequal_work(np.ones(halo.fields[0].data.shape), np.eye(300))
    assert (first[0, 1], second[0, 1]) == (1, 2)

    def squares(x):
        return jax.lax.scan(lambda x, _: (exchange(halo, x) ** 2, None), x, length=77)[0].sum()

    saved = jax.tree.leaves(jax.vjp(jax.checkpoint(squares), jnp.zeros_like(first))[1])
    assert sum(np.size(x) for x in saved) <= first.size + 77


@pytest.mark.thorough
def test_blocks_meshes_types_second_derivatives_and_order(tmp_path):
    on_ranks(3, other_forms, env={"XDG_CACHE_HOME": str(tmp_path)}, timeout=300)


def refusals():
    import jax

    from pgashalo.interop.jax import exchange

    grid = ph.Grid((4,), periodic=True)
    with pytest.raises(ph.Error, match="jax_enable_x64"):
        exchange(ph.Halo(grid.field(halo=1)), np.zeros(6))
    with pytest.raises(ph.Error, match=r"needs a C compiler.*no-such-compiler"):
        exchange(ph.Halo(grid.field(halo=1, dtype="f4")), jax.numpy.zeros(6))


@pytest.mark.thorough
def test_single_precision_and_a_missing_compiler_are_named(tmp_path):
    on_ranks(1, refusals, env={"XDG_CACHE_HOME": str(tmp_path), "CC": "no-such-compiler"})
