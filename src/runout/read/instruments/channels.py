"""Named channels, each with its own unit and clock, and the one table that they make."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.read.formats.frames import narrow_dtype
from runout.read.instruments.damage import check_lengths
from runout.read.limits import check_cells, check_columns
from runout.read.names import unused_name
from runout.read.raw import RawTable, column_names, stack_tables
from runout.read.sources.files import File

TIME = "time"
_SECONDS = {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}
_AT, _TURN = "\0at", "\0turn"


@dataclass(frozen=True)
class Axis:
    """Where a channel's samples lie, mostly in time."""

    values: np.ndarray
    name: str = TIME
    unit: str = "s"

    @property
    def seconds(self) -> np.ndarray | None:
        return self.values * _SECONDS[self.unit] if self.unit in _SECONDS else None

    @property
    def rate(self) -> float | None:
        """In Hz, if the samples are even in time, but for rounding."""
        if (times := self.seconds) is None or len(times) < 2 or not np.isfinite(times).all():
            return None
        step = (times[-1] - times[0]) / (len(times) - 1)
        return float(f"{1 / step:.9g}") if np.abs(np.diff(times) - step).max() < step / 2 else None


@dataclass(frozen=True)
class Channel:
    name: str
    values: np.ndarray
    unit: str = ""
    axis: Axis | None = None
    group: str = ""


def runs_of(file: File, channels: Sequence[Channel]) -> dict[str, list[Channel]]:
    """The channels by group where all groups have the same, as runs of one test do. Else as one."""
    groups: dict[str, list[Channel]] = {}
    for channel in channels:
        if len(channel.values):
            groups.setdefault(channel.group, []).append(channel)
    if not groups:
        raise InputError(f"{file.name} holds no samples. Export it again.")
    if len(groups) > 1 and len({frozenset(c.name for c in own) for own in groups.values()}) == 1:
        return groups
    counts = Counter(channel.name for own in groups.values() for channel in own)
    return {
        "": [
            replace(each, name=f"{group}/{each.name}") if group and counts[each.name] > 1 else each
            for group, own in groups.items()
            for each in own
        ]
    }


def channel_table(file: File, channels: Sequence[Channel], findings: list[Finding]) -> RawTable:
    """A row per moment. A channel is missing where it has no sample; nothing is interpolated."""
    runs = runs_of(file, channels)
    tables = [_aligned(file, own) for own in runs.values()]
    check_cells(file.name, sum(t.frame.height * t.frame.width for t in tables), file.size)
    for run, table in zip(runs, tables, strict=True):
        if len(runs) > 1:
            name = unused_name("group", table.frame.columns)
            table.frame = table.frame.select(pl.lit(run).alias(name), pl.all())
    raw = stack_tables(tables)
    return replace(raw, files=[], findings=[*findings, *raw.findings], decimal="point")


def note_left_out(file: File, channels: Sequence[Channel], reason: str) -> list[Finding]:
    names = tuple(channel.name for channel in channels)
    message = f"{file.name}: left out {listed(names)}, {reason}."
    if groups := [*dict.fromkeys(channel.group for channel in channels if channel.group)]:
        message += f" --sheet reads one group alone, such as '{groups[0]}'."
    return [Finding("unused_columns", message, names)] if names else []


def _aligned(file: File, channels: list[Channel]) -> RawTable:
    raw = RawTable(file.name, pl.DataFrame())
    channels = [part for channel in channels for part in _real_parts(channel)]
    check_columns(file.name, len(channels))
    if odd := [each.name for each in channels if not _is_plain(each.values)]:
        raw.note("unreadable_columns", f"left out {listed(odd)}: samples are arrays or bytes.", odd)
    if not (channels := [each for each in channels if _is_plain(each.values)]):
        raise InputError(f"{file.name} holds only arrays or bytes. Decode them to signals first.")
    clocks = _by_clock(channels)
    main = max(clocks, key=lambda own: (bool(own[0].axis), sum(len(c.values) for c in own)))
    axis = main[0].axis
    kept = [own for own in clocks if own is main or (axis and _axis_name(own) == axis.name)]
    apart = [each for own in clocks if not any(own is one for one in kept) for each in own]
    raw.findings += note_left_out(file, apart, "whose samples cannot be set beside the others")

    channels = [each for own in kept for each in own]
    names = column_names([each.name for each in channels], file.name, raw.findings)
    check_lengths(file, names)
    raw.units = {name: each.unit for name, each in zip(names, channels, strict=True) if each.unit}
    free = iter(names)
    frames = [_frame(file, {next(free): each.values for each in own}) for own in kept]
    raw.frame = frames[0]
    if axis:
        places = [own[0].axis.values for own in kept if own[0].axis]
        name = unused_name(axis.name, names)
        raw.frame = _joined(file, frames, places).rename({_AT: name})
        raw.units |= {name: axis.unit} if axis.unit else {}
        raw.rate = axis.rate if len(kept) == 1 else None
    return replace(raw, files=[])


def _real_parts(channel: Channel) -> list[Channel]:
    if channel.values.dtype.kind != "c":
        return [channel]
    parts = {"real": channel.values.real, "imaginary": channel.values.imag}
    return [replace(channel, name=f"{channel.name} {k}", values=v) for k, v in parts.items()]


def _is_plain(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "biufMUO"


def _axis_name(clock: Sequence[Channel]) -> str | None:
    return clock[0].axis.name if clock[0].axis else None


def _by_clock(channels: Sequence[Channel]) -> list[list[Channel]]:
    """Channels that were sampled together. One without an axis goes with others of its length."""
    clocks: dict[object, list[Channel]] = {}
    by_length: dict[int, list[Channel]] = {}
    for channel in sorted(channels, key=lambda each: each.axis is None):
        if channel.axis:
            own = clocks.setdefault((channel.axis.name, hash(channel.axis.values.tobytes())), [])
        else:
            own = by_length.get(len(channel.values)) or clocks.setdefault(channel.group, [])
        own.append(channel)
        by_length.setdefault(len(channel.values), own)
    return list(clocks.values())


def _frame(file: File, columns: dict[str, np.ndarray]) -> pl.DataFrame:
    height = max(map(len, columns.values()))
    check_cells(file.name, height * len(columns), file.size)
    cells = []
    for name, values in columns.items():
        if values.dtype.kind in "UO":
            check_lengths(file, texts := [str(cell) for cell in values])
            column = pl.Series(name, texts).replace("", None)
        else:
            column = narrow_dtype(pl.Series(name, values, nan_to_null=True))
        cells.append(column.extend_constant(None, height - len(column)))
    return pl.DataFrame(cells)


def _joined(file: File, frames: list[pl.DataFrame], places: list[np.ndarray]) -> pl.DataFrame:
    """Frames side by side, on all the places that any of them has."""
    if len(frames) == 1:
        return frames[0].select(pl.Series(_AT, places[0], pl.Float64), pl.all())
    # Two clocks reach one moment with different rounding errors.
    keyed = [
        frame.with_columns(pl.Series(_AT, own, pl.Float64).round_sig_figs(13) + 0.0).with_columns(
            pl.row_index(_TURN).over(_AT)
        )
        for frame, own in zip(frames, places, strict=True)
    ]
    keys = pl.concat(frame.select(_AT, _TURN) for frame in keyed).unique().sort(_AT, _TURN)
    check_cells(file.name, keys.height * sum(frame.width for frame in frames), file.size)
    sides = (
        keys.join(frame, on=keys.columns, how="left", maintain_order="left") for frame in keyed
    )
    return pl.DataFrame([keys[_AT], *(own for side in sides for own in side.drop(_AT, _TURN))])
