"""Residual networks (He and others 2016), run from their weights alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runout.data.tags import saved
from runout.vision._weights import Affine

if TYPE_CHECKING:
    from torch import Tensor

# From the names of transformers to those of timm and torchvision.
_RENAMES = (
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.", "layer.0."),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
)


@saved("vision.convolution")
@dataclass(frozen=True)
class Convolution:
    """A convolution with its batch normalisation folded in."""

    kernels: Affine
    stride: int

    @classmethod
    def of(cls, arrays: Mapping[str, Any], name: str, norm: str, stride: int) -> "Convolution":
        scale = arrays[f"{norm}.weight"] / np.sqrt(arrays[f"{norm}.running_var"] + 1e-5)
        bias = arrays[f"{norm}.bias"] - scale * arrays[f"{norm}.running_mean"]
        return cls(Affine.of(arrays[f"{name}.weight"], bias, scale), stride)

    def __call__(self, x: "Tensor") -> "Tensor":
        from torch.nn.functional import conv2d

        _, inputs, _, side = self.kernels.shares.shape
        return conv2d(x, *self.kernels.tensors, self.stride, side // 2, groups=x.shape[1] // inputs)


@saved("vision.residual_block")
@dataclass(frozen=True)
class ResidualBlock:
    steps: tuple[Convolution, ...]
    shortcut: Convolution | None

    def __call__(self, x: "Tensor") -> "Tensor":
        y = x
        for step in self.steps[:-1]:
            y = step(y).relu_()
        return self.steps[-1](y).add_(self.shortcut(x) if self.shortcut else x).relu_()


@saved("vision.resnet")
@dataclass(frozen=True)
class ResNet:
    stem: Convolution
    stages: tuple[tuple[ResidualBlock, ...], ...]

    multiple: ClassVar[int] = 16

    @classmethod
    def of(cls, given: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> "ResNet":
        arrays = {}
        for name, array in given.items():
            for old, new in _RENAMES:
                name = re.sub(old, new, name)
            arrays[name] = array

        def residual(stage: int, place: int) -> ResidualBlock:
            at = f"layer{stage}.{place}"
            halves = not place and (stage > 1 or config.get("downsample_in_first_stage"))
            stride, steps = 2 if halves else 1, 2 + (f"{at}.conv3.weight" in arrays)
            strided = 1 if config.get("downsample_in_bottleneck") else steps - 1
            own = (
                Convolution.of(arrays, f"{at}.conv{k}", f"{at}.bn{k}", stride ** (k == strided))
                for k in range(1, steps + 1)
            )
            names = (f"{at}.downsample.0", f"{at}.downsample.1")
            projects = f"{names[0]}.weight" in arrays
            return ResidualBlock(
                (*own,), Convolution.of(arrays, *names, stride) if projects else None
            )

        def stage(number: int) -> tuple[ResidualBlock, ...]:
            places = takewhile(lambda k: f"layer{number}.{k}.conv1.weight" in arrays, count(1))
            return tuple(residual(number, place) for place in (0, *places))

        return cls(Convolution.of(arrays, "conv1", "bn1", 2), tuple(map(stage, range(1, 5))))

    def maps(self, x: "Tensor") -> list["Tensor"]:
        """The feature map of each stage: 1 x channels x rows x columns."""
        from torch.nn.functional import max_pool2d

        maps = [max_pool2d(self.stem(x).relu_(), 3, 2, 1)]
        for stage in self.stages:
            maps.append(maps[-1])
            for residual in stage:
                maps[-1] = residual(maps[-1])
        return maps[1:]

    def embedding(self, x: "Tensor") -> "Tensor":
        """Pooled features of all stages. Max pooling keeps small defects visible."""
        import torch

        maps = self.maps(x)
        pooled = [each.mean((0, 2, 3)) for each in maps]
        pooled += [each.amax((0, 2, 3)) for each in maps[:3]]
        return torch.cat(pooled).sqrt()

    def patches(self, x: "Tensor") -> "Tensor":
        """The middle stages' features, averaged over neighbours (Roth and others 2022)."""
        import torch
        from torch.nn.functional import avg_pool2d, interpolate, normalize

        fine, coarse = (avg_pool2d(m, 3, 1, 1, count_include_pad=False) for m in self.maps(x)[1:3])
        coarse = interpolate(coarse, fine.shape[2:], mode="bilinear")
        return torch.cat([normalize(fine), normalize(coarse)], dim=1)

    def for_patches(self) -> "ResNet":
        return replace(self, stages=self.stages[:3])
