"""The PyTorch operator, against slices of the whole tensor and autograd's derivatives of those."""

import runpy

import numpy as np
import pytest
from launch import ROOT, TRANSPORTS, on_ranks
from test_docs import run_examples_of

import pgashalo as ph

SHAPE = (8, 6)


def channel(**options):
    u = ph.Grid(SHAPE, periodic=(True, False), procs=(0, 1)).field(halo=1)
    return ph.Halo(u, boundary=(None, (ph.Dirichlet(1.5), ph.Neumann(-2))), **options), u.slices


def compare(transport, transform):
    """`transform(f, x, v)` of a nonlinear stencil f must be the same split as whole."""
    import torch

    from pgashalo.interop.torch import exchange

    halo, mine = channel(transport=transport, timeout=100)

    def stencil(u):
        return torch.sin(u[:-2, :-2] * u[2:, 1:-1] + u[1:-1, 2:])

    def whole(x):
        x = torch.cat([3 - x[:, :1], x, x[:, -1:] - 2], dim=1)
        return stencil(torch.cat([x[-1:], x, x[:1]]))

    def split(x):
        return stencil(exchange(halo, torch.nn.functional.pad(x, (1, 1, 1, 1))))

    x, v = torch.from_numpy(np.random.default_rng(0).random((2, *SHAPE)))
    ours = transform(lambda x: split(split(x)), x[mine], v[mine], True)
    theirs = transform(lambda x: whole(whole(x)), x, v, False)
    torch.testing.assert_close(list(ours), [t[mine] for t in theirs], rtol=1e-11, atol=1e-12)


def by_autograd(f, x, v, _):
    import torch

    y = f(x := x.clone().requires_grad_())
    (slope,) = torch.autograd.grad(y, x, v, create_graph=True)
    return y, slope, *torch.autograd.grad(slope, x, v)


def by_func(f, x, v, _):
    import torch

    slopes = torch.vmap(torch.func.grad(lambda x: f(x).sum()), 2, 2)(torch.stack([x, v], 2))
    return *torch.func.jvp(f, (x,), (v,)), slopes


def compiled(backend):
    def by_compiler(f, x, v, split):
        import torch

        f = torch.compile(f, backend=backend, fullgraph=True) if split else f
        y = f(x := x.clone().requires_grad_())
        return y, *torch.autograd.grad(y, x, v)

    return by_compiler


def bfloat16():
    import torch

    from pgashalo.interop.torch import exchange

    grid = ph.Grid((8,), periodic=True)
    x = torch.tensor([0, 1.5, 2, 3, 2.0**100, 0], dtype=torch.bfloat16)  # too much for float16
    halo, filled = ph.Halo(grid.wrap(own := x.clone(), 1)), [2.0**100, 1.5, 2, 3, 2.0**100, 1.5]
    halo.exchange()
    halo.exchange(given := x.clone())
    grid.exchange(unplanned := x.clone())
    assert own.tolist() == given.tolist() == unplanned.tolist() == filled
    halo.accumulate("sum", given)
    assert given.tolist()[1:-1] == [3, 2, 3, 2.0**101]
    y = exchange(halo, x.requires_grad_())
    y.backward(own)
    assert y.tolist() == filled and x.grad.tolist() == [0, 3, 2, 3, 2.0**101, 0]
    with pytest.raises(ph.Error, match="detach"):
        halo.exchange(x)
    with pytest.raises(ph.Error, match="resolve_neg"):
        halo.exchange(torch.ones(x.shape, dtype=torch.complex64).conj().imag)


def mismatches():
    import torch

    from pgashalo.interop.torch import exchange

    rank, x = ph.world().rank, torch.ones(6, 8, dtype=torch.float64, requires_grad=True)
    halo = channel()[0]
    with pytest.raises(ph.Error, match=r"dtype float32.*dtype float64"):
        exchange(halo, x.float())
    results = exchange(halo, x), exchange(halo, 2 * x)
    with pytest.raises(ph.Error, match=r"ranks disagree.*from call \d;.*from call \d"):
        results[rank].sum().backward()
    with pytest.raises(ph.Error, match="an earlier exchange has failed"):
        exchange(halo, x)
    y = exchange(halo := channel()[0], x)
    with pytest.raises(ph.Error, match=r"disagree(?=.*a gradient).*an exchange"):
        y.sum().backward() if rank else exchange(halo, x)
    y = exchange(channel()[0], x)  # the result keeps its halo
    if rank == 0:
        with pytest.raises(ph.RankLeft, match="rank 1 has left"):
            y.sum().backward()


def on_one_node():
    for transport in TRANSPORTS:
        compare(transport, by_autograd)
    compare("auto", by_func)
    compare("auto", compiled("aot_eager"))
    bfloat16()
    runpy.run_path(ROOT / "examples/split_convolution.py")["main"]()
    run_examples_of("torch")
    mismatches()


@pytest.mark.slow
def test_derivatives_bfloat16_the_example_and_mismatches():
    assert "equal the serial ones" in on_ranks(2, on_one_node, timeout=240).stdout


def on_two_hosts():
    for transport in TRANSPORTS[1:]:
        compare(transport, by_autograd)
    compare("auto", compiled("inductor"))


@pytest.mark.thorough
def test_between_two_hosts_and_with_the_default_compiler(tmp_path):
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    on_ranks(2, on_two_hosts, two_hosts=True, env=env, timeout=550)
