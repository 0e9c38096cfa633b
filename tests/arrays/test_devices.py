"""Arrays that lend NumPy no memory, as those on a GPU do not."""

import numpy as np
import pytest
from launch import on_ranks


def same_as_on_the_host(there, back, crossed):
    """Each call must give the same on a device as on the host, and move only the faces."""
    import pgashalo as ph

    grid, rank = ph.Grid((40, 30), (True, False)), ph.world().rank
    u = grid.field(halo=2, components=2)
    halo = ph.Halo(u, boundary=(None, (ph.Dirichlet(1.5), "reflect")))
    ids = np.arange(200)
    rows = ph.Mesh(ids[rank::2], ids[1 - rank : 12 : 2]).field(components=2)
    on_mesh = ph.Halo(rows)

    def by_direction(x):
        halo.start(x)
        while halo.wait_any():
            pass

    for field, call in [
        (u, halo.exchange),
        (u, by_direction),
        (u, halo.adjoint),
        (u, lambda x: halo.accumulate("max", x)),
        (u, lambda x: halo.exchange(x, width=1)),
        (u, lambda x: grid.exchange(x, boundary="edge")),
        (rows, on_mesh.exchange),
        (rows, on_mesh.adjoint),
    ]:
        host = np.random.default_rng(rank).random(field.data.shape)
        x, mixed = there(host), host.copy() if rank else there(host)
        call(host)
        crossed.clear()
        call(x)
        assert 0 < sum(crossed) < 0.7 * host.size and len(list(filter(None, crossed))) <= 1 + (
            field is rows
        )
        assert np.array_equal(back(x), host)
        call(mixed)
        assert np.array_equal(mixed if rank else back(mixed), host)
    x = there(np.ones(rows.data.shape))
    scattered = ph.Halo(ph.Mesh(ids[rank::2], ids[1 - rank : 24 : 4]).field(components=2))
    scattered.start_accumulate("sum", x)
    x[1, :] = 7.0  # a row that no neighbour has, between two that one has
    scattered.wait()
    assert back(x)[:3, 0].tolist() == [2, 7, 2]
    with pytest.raises(ph.Error, match=r"dtype float32.*dtype float64"):
        halo.exchange(there(u.data.astype("f4")))


def strict_arrays():
    import array_api_strict as xp

    host, device, *_ = xp.__array_namespace_info__().devices()
    kind, crossed = type(xp.zeros(1)), []
    lend = kind.__dlpack__

    def refusing(self, **options):
        if self.device != host:
            raise BufferError("this memory is on another device")
        crossed.append(self.size)
        return lend(self, **options)

    kind.__dlpack__ = refusing
    kind.__dlpack_device__ = lambda self: (1, 0) if self.device == host else (2, 0)
    same_as_on_the_host(
        lambda a: xp.asarray(a, device=device, copy=True),
        lambda x: np.from_dlpack(x.to_device(host)),
        crossed,
    )


def test_array_api_stricts_second_device():
    on_ranks(2, strict_arrays)


def torch_tensors():
    import torch

    import pgashalo as ph

    grid = ph.Grid((4, 4), periodic=True)
    plain = torch.zeros([n + 2 for n in grid.local_shape]).T.contiguous().T
    plain[1:-1, 1:-1] = 1
    grid.exchange(plain)
    assert plain.all()
    with pytest.raises(ph.Error, match="detach"):
        grid.exchange(plain.requires_grad_())

    crossed = []

    class Remote(torch.Tensor):
        """It claims to be on a GPU, and lends only copies."""

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, dl_device=None, **options):
            if dl_device != (1, 0):
                raise BufferError("this memory is on another device")
            crossed.append(self.numel())
            return self.as_subclass(torch.Tensor).clone().__dlpack__(**options)

    same_as_on_the_host(
        lambda a: torch.tensor(a).as_subclass(Remote),
        lambda x: x.as_subclass(torch.Tensor).numpy(),
        crossed,
    )
    ones = torch.ones(plain.shape, dtype=torch.bfloat16)
    ph.Halo(grid.wrap(ones.clone(), 1)).accumulate("sum", ones.as_subclass(Remote))
    assert ones[1, 1].item() == 4


@pytest.mark.slow
def test_pytorch_as_it_is_and_as_if_on_a_gpu():
    on_ranks(2, torch_tensors)
