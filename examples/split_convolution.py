"""Two convolutions in PyTorch, over images that are split between ranks.

    mpiexec -n 2 python examples/split_convolution.py

The output and all gradients are compared with those of the same network on the whole images.
"""

import torch
from torch.nn import functional

import pgashalo as ph
from pgashalo.interop.torch import exchange

IMAGES, CHANNELS, SHAPE = 2, 3, (24, 20)


def main() -> None:
    torch.manual_seed(0)  # so every rank has the same weights and images
    images = torch.rand(IMAGES, CHANNELS, *SHAPE, dtype=torch.float64)
    layers = [torch.nn.Conv2d(CHANNELS, CHANNELS, 5).double() for _ in range(2)]
    weights = [weight for layer in layers for weight in layer.parameters()]

    grid = ph.Grid(SHAPE)
    field = grid.field(halo=2, components=(IMAGES, CHANNELS))
    halo = ph.Halo(field, boundary="reflect")
    mine = (..., *field.slices)

    def run(x: torch.Tensor, split: bool) -> list[torch.Tensor]:
        """The output, and the gradients of its sum of squares."""
        y = x = x.clone().requires_grad_()
        for layer in layers:
            if split:
                y = exchange(halo, functional.pad(y, (2, 2, 2, 2)))
            else:
                y = functional.pad(y, (2, 2, 2, 2), mode="reflect")
            y = torch.tanh(layer(y))
        return [y.detach(), *torch.autograd.grad(y.square().sum(), [x, *weights])]

    output, by_pixel, *by_weight = run(images[mine], split=True)
    by_weight = [torch.from_numpy(grid.comm.allreduce(part.numpy())) for part in by_weight]

    whole_output, whole_by_pixel, *whole_by_weight = run(images, split=False)
    torch.testing.assert_close(
        [output, by_pixel, *by_weight],
        [whole_output[mine], whole_by_pixel[mine], *whole_by_weight],
        rtol=1e-12,
        atol=1e-12,
    )
    if grid.comm.rank == 0:
        print(f"on {grid.comm.size} ranks, the output and the gradients equal the serial ones")


if __name__ == "__main__":
    main()
