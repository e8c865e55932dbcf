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


def _open_image(item: Any, name: str, size: int, *, as_raw: bool) -> "Image | np.ndarray":
    """The picture upright: RGB where it has 8 bits, else rows x columns x bands of readings.

    Colour of 16 bits gives its readings only ``as_raw``.
    """
    from PIL import Image, ImageOps

    try:
        if isinstance(item, File) and item.read(6) != b"\x93NUMPY":
            with item.open() as stream:
                image: Image.Image = Image.open(cast(IO[bytes], stream), formats=_FORMATS)
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                if as_raw and _has_deep_colour(image):
                    return _deep_colour(item, image)
                image.draft(None, (2 * size, 2 * size))
                image = ImageOps.exif_transpose(image)
        elif isinstance(item, Image.Image):
            image = item
        elif (pixels := _pixels(item, as_raw)).dtype == np.uint8:
            image = Image.fromarray(pixels)
        else:
            return np.atleast_3d(pixels)
        if image.mode == "F" or image.mode.startswith("I"):
            return np.atleast_3d(np.asarray(image, np.float32))
        return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
    except Image.DecompressionBombError:
        cause = f"it has more than {MOST_PIXELS // 10**6} million pixels. Cut it into tiles"
    except Image.UnidentifiedImageError:
        cause = "it is no PNG, JPEG, TIFF, BMP or WebP picture. Save it as one"
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError) as error:
        cause = f"{str(error).rstrip('.')}. Save it again"
    raise InputError(f"{name} cannot be read: {cause}.")


def _has_deep_colour(image: Any) -> bool:
    """Whether a PNG or TIFF file has 16 bits a colour, of which Pillow keeps the upper 8."""
    return (
        image.mode in ("RGB", "RGBA")
        and any(";16" in str(t.args) for t in image.tile)
        and image.format in ("PNG", "TIFF")
    )


def _deep_colour(file: File, image: "Image") -> np.ndarray:
    from PIL import ExifTags, Image, ImageOps

    codecs = require("imagecodecs", "deep", f"{file.name}, a picture of 16 bits a colour,")
    pixels = (codecs.png_decode if image.format == "PNG" else codecs.tiff_decode)(file.read())
    if pixels.shape[2] > 4:  # stored colour by colour
        pixels = np.moveaxis(pixels, 0, 2)
    bands = []
    for place in range(3 if pixels.shape[2] > 2 else 1):
        band = Image.fromarray(pixels[..., place].astype(np.float32))
        band.getexif()[ExifTags.Base.Orientation] = image.getexif().get(
            ExifTags.Base.Orientation, 1
        )
        bands.append(np.asarray(ImageOps.exif_transpose(band)))
    return np.dstack(bands)


def _pixels(item: Any, as_raw: bool) -> np.ndarray:
    if isinstance(item, File):
        with item.open() as stream:
            item = np.load(stream, allow_pickle=False)
    array = np.squeeze(item)
    if array.ndim == 3 and array.shape[2] in (3, 4):
        if array.max() > 255 or (as_raw and array.dtype == np.uint16):
            return array[..., :3].astype(np.float32)
        return (array * 255 if array.dtype.kind == "f" and array.max() <= 1 else array).astype("u1")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"an array of the shape {array.shape} is no picture")
    return array if array.dtype == np.uint8 else array.astype(np.float32)


def levels_of(items: Iterable[Any], size: int) -> Levels:
    """One scale for all pictures of raw readings, so that a hotter unit looks brighter."""
    ends, plain = [], 0
    for item in items:
        with suppress(InputError):  # it is reported when it is read
            image = _open_image(item, "", size, as_raw=True)
            if not isinstance(image, np.ndarray):
                plain += 1
            elif len(known := np.ma.masked_invalid(image).compressed()):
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

    image = _open_image(item, name, size, as_raw=bool(levels))
    if isinstance(image, np.ndarray) != bool(levels):
        kinds = ["has 8 bits", "holds raw readings"][:: -1 if levels else 1]
        raise InputError(f"{name} {kinds[1]}, and what the model learns from {kinds[0]}.")
    if isinstance(image, np.ndarray):
        shades = (image - levels[0]) / (levels[1] - levels[0])
        usual = np.median(shades[np.isfinite(shades)]) if np.isfinite(shades).any() else 0
        shades = np.nan_to_num(shades, nan=usual).clip(0, 1).astype(np.float32)
        bands = [Image.fromarray(band) for band in np.moveaxis(shades, 2, 0)]
    else:
        bands = [image]
    aspect = bands[0].width / bands[0].height
    stretch = float(np.clip(aspect**0.5, 1 / _MOST_STRETCH, _MOST_STRETCH))
    width, height = (max(round(size * s / multiple), 2) * multiple for s in (stretch, 1 / stretch))
    resized = [
        np.asarray(b.resize((width, height), Image.Resampling.BICUBIC), np.float32) for b in bands
    ]
    return (
        np.dstack(resized * (3 // len(bands))).clip(0, 1)
        if levels
        else resized[0] / np.float32(255)
    )
