"""Muon (Jordan and others, 2024) for convolution kernels; PyTorch's own takes only matrices."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 4


class Muon:
    """Momentum whose step is made orthogonal, so that weak directions learn as fast as strong."""

    def __init__(self, kernels: list[nn.Parameter], decay: float) -> None:
        self.kernels, self.decay = kernels, decay
        self.momenta = [torch.zeros_like(kernel) for kernel in kernels]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
            assert kernel.grad is not None
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
            step = orthogonalise(ahead.flatten(1)).view(kernel.shape)
            kernel.mul_(1 - rate * self.decay).sub_(step, alpha=rate)


def orthogonalise(matrix: Tensor) -> Tensor:
    """The same singular vectors with singular values near 1, by Newton and Schulz's iteration."""
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * (gram @ gram)) @ matrix
    return matrix
