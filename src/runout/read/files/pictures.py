"""Optical and infrared pictures as arrays of one size and one scale."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from runout.data.errors import InputError
from runout.data.extras import require
from runout.data.findings import Finding
from runout.read.files.listing import FileListing, named_items
from runout.read.sources.files import File, FileKind

if TYPE_CHECKING:
    from PIL.Image import Image

# The readings that count as black and white; none for pictures of 8 bits.
Levels = tuple[float, ...]

MOST_PIXELS = 80_000_000
_PICTURES = FileKind(
    re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|gif|p[bgp]m|npy|zip)$", re.IGNORECASE), "pictures"
)
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
_MOST_STRETCH = 4.0  # a side is at most this many times the size, or this part of it


def list_pictures(sources: Sequence[Any]) -> FileListing:
    """The pictures in files, folders, zips and globs, or in a dict of arrays by name."""
    require("PIL", "deep", "--images")
    findings: list[Finding] = []
    named = dict(named_items(sources, _PICTURES, findings))
    if "" in named:
        raise InputError("Give pictures as paths, or as a dict from each unit's name to its array.")
    return FileListing.of("picture", named, findings)


def _open_image(item: Any, name: str, size: int) -> "Image":
    """The picture upright: RGB where it has 8 bits, else its readings in floating point."""
    from PIL import Image, ImageOps

    try:
        if isinstance(item, File) and item.read(6) != b"\x93NUMPY":
            with item.open() as stream:
                image: Image.Image = Image.open(cast(IO[bytes], stream), formats=_FORMATS)
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                image.draft(None, (2 * size, 2 * size))
                image = ImageOps.exif_transpose(image)
        else:
            image = item if isinstance(item, Image.Image) else Image.fromarray(_pixels(item))
        if image.mode == "F" or image.mode.startswith("I"):
            return Image.fromarray(np.asarray(image, np.float32))
        return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
    except Image.DecompressionBombError:
        cause = f"it has more than {MOST_PIXELS // 10**6} million pixels. Cut it into tiles"
    except Image.UnidentifiedImageError:
        cause = "it is no PNG, JPEG, TIFF, BMP or WebP picture. Save it as one"
    except (OSError, ValueError, TypeError, SyntaxError, EOFError) as error:
        cause = f"{str(error).rstrip('.')}. Save it again"
    raise InputError(f"{name} cannot be read: {cause}.")


def _pixels(item: Any) -> np.ndarray:
    if isinstance(item, File):
        with item.open() as stream:
            item = np.load(stream, allow_pickle=False)
    array = np.squeeze(item)
    if array.ndim == 3 and array.shape[2] in (3, 4):
        return (array * 255 if array.dtype.kind == "f" and array.max() <= 1 else array).astype("u1")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"an array of the shape {array.shape} is no picture")
    return array if array.dtype == np.uint8 else array.astype(np.float32)


def levels_of(items: Iterable[Any], size: int) -> Levels:
    """One scale for all pictures of raw readings, so that a hotter unit looks brighter."""
    ends, plain = [], 0
    for item in items:
        with suppress(InputError):  # it is reported when it is read
            image = _open_image(item, "", size)
            if image.mode != "F":
                plain += 1
            elif len(known := np.ma.masked_invalid(np.asarray(image)).compressed()):
                ends.append(np.quantile(known, [0.001, 0.999]))
    if len(ends) <= plain:
        return ()
    low, high = np.quantile(ends, 0.05, axis=0)[0], np.quantile(ends, 0.95, axis=0)[1]
    margin = (high - low) / 4 or 1.0
    return float(low - margin), float(high + margin)


def read_picture(
    item: Any, name: str, size: int, multiple: int = 1, levels: Levels = ()
) -> NDArray[np.float32]:
    """Rows x columns x RGB from 0 to 1: the whole picture, in about ``size`` squared pixels."""
    from PIL import Image

    image = _open_image(item, name, size)
    if (image.mode == "F") != bool(levels):
        kinds = ["has 8 bits", "holds raw readings"][:: -1 if levels else 1]
        raise InputError(f"{name} {kinds[1]}, and what the model learns from {kinds[0]}.")
    stretch = float(np.clip((image.width / image.height) ** 0.5, 1 / _MOST_STRETCH, _MOST_STRETCH))
    width, height = (max(round(size * s / multiple), 2) * multiple for s in (stretch, 1 / stretch))
    if levels:
        shades = (np.asarray(image) - levels[0]) / (levels[1] - levels[0])
        usual = np.median(shades[np.isfinite(shades)]) if np.isfinite(shades).any() else 0
        image = Image.fromarray(np.nan_to_num(shades, nan=usual).clip(0, 1).astype(np.float32))
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC), np.float32)
    return np.dstack([pixels.clip(0, 1)] * 3) if levels else pixels / np.float32(255)
