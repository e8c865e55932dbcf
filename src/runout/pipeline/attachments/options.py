"""The options for recordings and for pictures."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from runout.pipeline.spec import (
    LABEL,
    Accepts,
    ArraySources,
    Names,
    Placeholder,
    Spec,
    as_label,
    flag,
    option,
)

DEFAULT_BACKBONE = "facebook/dinov2-small"


def as_amount(text: str | None) -> float | None:
    """The number that an option gives, unless it names a column."""
    try:
        return float(text or "")
    except ValueError:
        return None


def _as_amount_or_column(value: Any) -> Any:
    amount = as_amount(value := as_label(value)) if isinstance(value, str | int | float) else None
    if amount is not None and not 0 < amount < math.inf:
        raise ValueError("write a positive number, or the name of a column")
    return value


def _as_geometry(value: Any) -> Any:
    from runout.signals import Bearing

    if isinstance(value, Bearing):
        return tuple(vars(value).values())
    parts = value.split(",") if isinstance(value, str) else value or ()
    numbers = (
        [as_amount(str(part)) for part in parts] if isinstance(parts, list | tuple) else [None]
    )
    if numbers and (len(numbers) not in (3, 4) or None in numbers):
        raise ValueError(
            "write the number of rolling elements, their diameter, the pitch diameter and any "
            "contact angle, such as 9,7.94,39.04"
        )
    return tuple(vars(Bearing(*numbers)).values()) if numbers else ()


def _as_backbone(value: Any) -> Any:
    """A folder is made absolute, so that its study can be repeated from anywhere."""
    path = Path(str(value)).expanduser()
    return str(path.resolve()) if path.is_dir() else str(value)


def require_source(spec: Spec, source: str, *options: str) -> None:
    """Refuse options that describe an input which is not there."""
    for name in options if not getattr(spec, source) else ():
        if getattr(spec, name) != type(spec).model_fields[name].default:
            raise ValueError(f"{flag(name)} needs {flag(source)}.")


AmountOrColumn = Annotated[str | None, BeforeValidator(_as_amount_or_column), LABEL]


class SignalOptions(Spec):
    signals: ArraySources = option(
        "Recordings of vibration or sound (WAV, MAT, CSV): files, folders or zips.", "signals", ()
    )
    sample_rate: Annotated[AmountOrColumn, Placeholder("HZ|COL")] = option(
        "Of recordings that do not state it.", "signals"
    )
    channels: Names = option("The channels to measure (default: all).", "signals", ())
    bearing: Annotated[
        tuple[float, ...],
        BeforeValidator(_as_geometry),
        Placeholder("N,D,PITCH[,ANGLE]"),
        Accepts("str | Sequence[float] | Bearing | None"),
    ] = option(
        "Name bearing faults, given the number of rolling elements, their diameter, the pitch "
        "diameter and the contact angle.",
        "signals",
        (),
    )
    speed: Annotated[AmountOrColumn, Placeholder("RPM|COL")] = option(
        "Of the bearing's shaft, where the recordings do not state it.", "signals"
    )

    @model_validator(mode="after")
    def _signals_are_given(self) -> Self:
        require_source(self, "signals", "sample_rate", "channels", "bearing", "speed")
        require_source(self, "bearing", "speed")
        return self


class ImageOptions(Spec):
    images: ArraySources = option(
        "Optical or infrared pictures: files, folders or zips.", "images", ()
    )
    backbone: Annotated[
        str, BeforeValidator(_as_backbone), Placeholder("NAME|DIR"), Accepts("Location")
    ] = option(
        "A pretrained ResNet, ViT or DINOv2: its folder, or its name on huggingface.co "
        f"(default: {DEFAULT_BACKBONE}).",
        "images",
        DEFAULT_BACKBONE,
    )
    image_size: Annotated[int, Placeholder("N")] = option(
        "Pictures are scaled to about N x N pixels (default: 224).", "images", 224, ge=32, le=1024
    )

    @model_validator(mode="after")
    def _images_are_given(self) -> Self:
        require_source(self, "images", "backbone", "image_size")
        return self
