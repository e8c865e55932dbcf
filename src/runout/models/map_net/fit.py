"""Fits the network. Import this module only after ``require_torch``."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runout.models._members import Scaler
from runout.models.map_net._net import SIDE, MapConvolution, MapNet, input_channels
from runout.models.networks.training import Dropout, Schedule, squared_error, train

# (channels, kernel, stride)
_LAYERS = ((32, 4, 2), (48, 3, 2), (48, 3, 1), (96, 3, 2), (96, 3, 1), (128, 3, 2))
_BATCHES, _STEPS = (32, 128), 1000  # batches grow once there are that many steps
_HIDDEN = 256
_TURNS = 24
_SMOOTHING = 0.01


class _Network(nn.Module):
    def __init__(self, features: int, levels: np.ndarray) -> None:
        super().__init__()
        blocks, width = [], 4
        for channels, size, stride in _LAYERS:
            convolution = nn.Conv2d(width, channels, size, stride, (size - 1) // 2, bias=False)
            blocks.append(
                nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
            )
            width = channels
        self.blocks = nn.Sequential(*blocks).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.hidden = nn.Linear(2 * width + features, _HIDDEN)
        self.head, self.picture_head = (nn.Linear(n, len(levels)) for n in (_HIDDEN, 2 * width))
        self.dropout = Dropout(0.1)
        with torch.no_grad():
            for head in (self.head, self.picture_head):
                head.bias.copy_(torch.tensor(levels))

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        """The outputs, then those of the picture alone, which keep the convolutions learning."""
        x = self.blocks(x.permute(0, 3, 1, 2))
        pooled = torch.cat([x.mean(dim=(2, 3)), x.amax(dim=(2, 3))], dim=1)
        hidden = self.hidden(self.dropout(torch.cat([pooled, features], dim=1))).relu()
        return torch.cat([self.head(hidden), self.picture_head(pooled)], dim=1)


def _rotations() -> np.ndarray:
    """The source pixel of each pixel, per rotation and flip. Quarter turns are repeated."""
    steps = np.arange(SIDE) - (SIDE - 1) / 2
    points = steps + 1j * steps[:, None]
    turns = np.r_[np.arange(_TURNS), np.arange(_TURNS) * _TURNS // 4]
    moved = points * np.exp(2j * np.pi * turns / _TURNS)[:, None, None]
    moved = np.concatenate([moved, moved.conj()]) + (SIDE - 1) / 2 * (1 + 1j)
    row, column = np.rint(moved.imag), np.rint(moved.real)
    is_inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < SIDE)
    return np.where(is_inside, row * SIDE + column, 0).astype(np.intp).reshape(len(moved), -1)


def _patterns_loss(output: Tensor, target: Tensor) -> Tensor:
    soft = target * (1 - _SMOOTHING) + _SMOOTHING / 10
    return functional.binary_cross_entropy_with_logits(output, soft, reduction="none").sum(dim=1)


def fit_map_net(
    pictures: np.ndarray,
    features: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    may_turn: np.ndarray,
    *,
    is_numeric: bool,
    seed: int,
    weights: np.ndarray | None = None,
) -> MapNet:
    """Fit the log-odds of each column of ``targets``, or a number, in one pass over ``rows``."""
    centre, scale = (targets.mean(), targets.std() or 1.0) if is_numeric else (0.0, 1.0)
    wanted = ((targets - centre) / scale).astype(np.float32)
    share = (wanted[rows].sum(axis=0) + 0.5) / (len(rows) + 1)
    levels = np.zeros(1) if is_numeric else np.log(share / (1 - share))
    turnings, scaler = _rotations(), Scaler.learn(features[:, columns])
    z = scaler.apply(features[:, columns]).astype(np.float32)
    pixels = pictures.reshape(-1, 3)

    def batches(part: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, ...]:
        assert rng
        turn = rng.integers(0, len(turnings), len(part)) * may_turn[part]
        drawn = pixels.take(part[:, None] * SIDE**2 + turnings[turn], axis=0)
        return input_channels(drawn.reshape(-1, SIDE, SIDE, 3)), z[part], np.tile(wanted[part], 2)

    loss = squared_error if is_numeric else _patterns_loss
    batch = int(np.clip(len(rows) // _STEPS, *_BATCHES))
    schedule = Schedule(epochs=1, batch=batch, rate=4e-3, kernel_rate=0.03, decay=0.05)
    build = partial(_Network, len(columns), levels)
    arrays = train(build, batches, loss, rows, rows[:0], schedule, seed, weights).arrays
    layers = []
    for index, (_, _, stride) in enumerate(_LAYERS):
        gain, level, mean, variance = (
            arrays[f"blocks.{index}.1.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + np.float32(1e-5))
        kernel = arrays[f"blocks.{index}.0.weight"].transpose(2, 3, 1, 0) * gain
        layers.append(MapConvolution(np.ascontiguousarray(kernel), level - gain * mean, stride))
    head = arrays["head.weight"].T * scale, arrays["head.bias"] * scale + centre
    hidden = arrays["hidden.weight"].T, arrays["hidden.bias"]
    return MapNet(tuple(layers), columns, scaler, *hidden, *head)
