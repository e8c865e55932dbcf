"""Weights in their saved form, and as torch tensors."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from runout.data.tags import saved

if TYPE_CHECKING:
    from torch import Tensor


def tensor(values: np.ndarray) -> "Tensor":
    import torch

    return torch.from_numpy(values.astype(np.float32))


@saved("vision.affine")
@dataclass(frozen=True)
class Affine:
    """Weights in half precision, with a scale per output. Training uses these too."""

    shares: np.ndarray
    scales: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, weight: np.ndarray, bias: np.ndarray, factor: np.ndarray | float = 1.0) -> "Affine":
        """``factor`` multiplies each output's weights."""
        sizes = np.abs(weight).reshape(len(weight), -1).max(axis=1) + 1e-30
        return cls((weight.T / sizes).T.astype(np.float16, order="C"), sizes * factor, bias)

    @cached_property
    def tensors(self) -> tuple["Tensor", "Tensor"]:
        import torch

        weight = tensor(self.shares) * tensor(self.scales).view(-1, *[1] * (self.shares.ndim - 1))
        layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
        return weight.contiguous(memory_format=layout), tensor(self.bias)
