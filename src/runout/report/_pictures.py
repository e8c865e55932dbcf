"""Turns pictures and maps into PNG images that the page holds in itself."""

import base64
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from runout.data.content import ColourScale, PictureGrid
from runout.data.formatting import number
from runout.report._limits import Limits, cut_note
from runout.report._views import TONES

# Stops of viridis, whose lightness rises evenly for every kind of colour vision.
_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
_POINTS_PER_PIXEL_OF_SIDE = 30


@dataclass(frozen=True)
class PicturesView:
    title: str
    caption: str
    images: list[tuple[str, str, str]]  # label, note and the PNG in base 64
    key: list[tuple[str, str]]  # words and colour
    scale: tuple[str, str, str, str] | None  # label, low, the colours and high
    style: str
    notes: list[str]


def pictures_view(block: PictureGrid, limits: Limits) -> PicturesView:
    """The pictures, cut to the limits in number and size."""
    shown, scale = block.pictures[: limits.categories], block.scale
    side = max(limits.points // _POINTS_PER_PIXEL_OF_SIDE, 32)
    images = []
    for picture in shown:
        step = -(-max(*picture.pixels.shape[:2], 1) // side)
        png = _png(_coloured(picture.pixels[::step, ::step], block))
        images.append((limits.clip(picture.label), limits.clip(picture.note), png))
    return PicturesView(
        title=limits.clip(block.title),
        caption=limits.clip(block.caption),
        images=images,
        key=[(limits.clip(words), TONES[tone]) for words, tone in block.key],
        scale=_worded(scale, limits) if scale else None,
        style="square" if block.square else "",
        notes=cut_note(len(shown), len(block.pictures), "pictures"),
    )


def _worded(scale: ColourScale, limits: Limits) -> tuple[str, str, str, str]:
    ends = max(abs(scale.low), abs(scale.high))
    digits = 2 + int(np.log10(max(ends / (scale.high - scale.low or np.inf), 1)) + 0.5)
    low, high = number(scale.low, digits), number(scale.high, digits)
    return limits.clip(scale.label), low, ", ".join(_RAMP), high


def _channels(colours: list[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


def _coloured(pixels: np.ndarray, block: PictureGrid) -> np.ndarray:
    """Rows x columns x RGB, or RGBA where numbers may be missing."""
    if pixels.ndim == 3:
        return pixels.astype(np.uint8)
    pixels = pixels if pixels.size else np.full((1, 1), np.nan)
    values, scale = np.nan_to_num(pixels), block.scale
    if scale:
        share = np.clip((values - scale.low) / (scale.high - scale.low or 1), 0, 1 - 1e-9)
        share = (np.floor(share * scale.bands) + 0.5) / scale.bands if scale.bands else share
        stops = np.linspace(0, 1, len(_RAMP))
        colours = np.dstack([np.interp(share, stops, each) for each in _channels([*_RAMP]).T])
    else:
        colours = _channels([TONES[tone] for _, tone in block.key])[values.astype(np.int64)]
    return np.dstack([colours, 255 * ~np.isnan(pixels)]).astype(np.uint8)


def _png(pixels: np.ndarray) -> str:
    height, width, channels = pixels.shape
    # Each row is stored as its differences from the pixel to the left, which pack far better.
    steps = np.diff(pixels, axis=1, prepend=np.uint8(0)).reshape(height, -1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 6, 0, 0, 0),
        b"IDAT": zlib.compress(np.insert(steps, 0, 1, axis=1).tobytes()),
        b"IEND": b"",
    }
    body = b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()
