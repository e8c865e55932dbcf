"""Vision transformers (ViT and DINOv2), run from their weights alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from runout.data.tags import saved
from runout.vision._weights import Affine, tensor

if TYPE_CHECKING:
    from torch import Tensor

_NAMES = {
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
}


@saved("vision.attention_layer")
@dataclass(frozen=True)
class TransformerLayer:
    """One layer: attention, then a perceptron."""

    norms: tuple[Affine, Affine]
    queries: Affine  # with the keys and the values
    mixing: Affine
    widening: Affine
    narrowing: Affine

    def __call__(self, x: "Tensor", heads: int, epsilon: float) -> "Tensor":
        from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

        y = layer_norm(x, x.shape[1:], *self.norms[0].tensors, epsilon)
        parts = linear(y, *self.queries.tensors).view(1, len(x), 3, heads, -1)
        y = scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4)).transpose(1, 2)
        x = x + linear(y.reshape(x.shape), *self.mixing.tensors)
        y = linear(
            layer_norm(x, x.shape[1:], *self.norms[1].tensors, epsilon), *self.widening.tensors
        )
        return x + linear(gelu(y), *self.narrowing.tensors)


@saved("vision.transformer")
@dataclass(frozen=True)
class VisionTransformer:
    cutting: Affine
    summary: np.ndarray  # the class token, with its position
    positions: np.ndarray  # 1 x width x rows x columns
    layers: tuple[TransformerLayer, ...]
    norm: Affine
    heads: int
    epsilon: float

    @classmethod
    def of(cls, given: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> "VisionTransformer":
        family = config["model_type"]
        arrays = {name.removeprefix(f"{family}."): array for name, array in given.items()}

        def affine(*names: str, scale: str = "") -> Affine:
            weight = np.concatenate([arrays[f"{name}.weight"] for name in names])
            none = np.zeros(len(weight) // len(names), np.float32)
            bias = np.concatenate([arrays.get(f"{name}.bias", none) for name in names])
            factor = arrays.get(scale, 1.0)
            return Affine.of(weight, bias * factor, factor)

        def layer(at: str) -> TransformerLayer:
            before, after, widening, narrowing = (f"{at}.{name}" for name in _NAMES[family])
            return TransformerLayer(
                (affine(before), affine(after)),
                affine(*(f"{at}.attention.attention.{n}" for n in ("query", "key", "value"))),
                affine(f"{at}.attention.output.dense", scale=f"{at}.layer_scale1.lambda1"),
                affine(widening),
                affine(narrowing, scale=f"{at}.layer_scale2.lambda1"),
            )

        positions = arrays["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        return cls(
            affine("embeddings.patch_embeddings.projection"),
            arrays["embeddings.cls_token"][0] + positions[:1],
            positions[1:].T.reshape(1, -1, side, side),
            tuple(layer(f"encoder.layer.{k}") for k in range(config["num_hidden_layers"])),
            affine("layernorm"),
            int(config["num_attention_heads"]),
            float(config.get("layer_norm_eps", 1e-6)),
        )

    @property
    def multiple(self) -> int:
        return int(self.cutting.shares.shape[-1])

    def tokens(self, x: "Tensor") -> "Tensor":
        """The class token, then one per patch, row by row."""
        import torch
        from torch.nn.functional import conv2d, interpolate, layer_norm

        cut = conv2d(x, *self.cutting.tensors, self.multiple)
        cut = cut + interpolate(tensor(self.positions), cut.shape[2:], mode="bicubic")
        x = torch.cat([tensor(self.summary), cut[0].flatten(1).T])
        for layer in self.layers:
            x = layer(x, self.heads, self.epsilon)
        return layer_norm(x, x.shape[1:], *self.norm.tensors, self.epsilon)

    def embedding(self, x: "Tensor") -> "Tensor":
        import torch

        tokens = self.tokens(x)
        return torch.cat([tokens[0], tokens[1:].mean(0), tokens[1:].amax(0)])

    def patches(self, x: "Tensor") -> "Tensor":
        from torch.nn.functional import normalize

        return normalize(self.tokens(x)[1:]).T.unflatten(1, (x.shape[2] // self.multiple, -1))[None]

    def for_patches(self) -> "VisionTransformer":
        return self
