"""Finding the waveforms, the sampling rate and the speed among a file's variables."""

import re
from collections.abc import Mapping

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.recording import FEWEST_SAMPLES, Recording
from runout.read.names import names_an_axis

MOST_CHANNELS = 64
_MOST_MISSING = 0.05
_RATE = re.compile(r"(.*\.)?(fs|sr|sampl(e|ing)[ _]?(rate|freq(uency)?))([\W_]*hz\W?)?", re.I)
_SPEED = re.compile(r"rpm\W?$", re.I)
_PER_SECOND = {r"ms|msec|millis(econds)?": 1e3, r"[uµμ]s|micros(econds)?": 1e6, r"ns": 1e9}


def recording_of(name: str, variables: Mapping[str, np.ndarray], plain: bool = False) -> Recording:
    """A recording from named arrays. With ``plain`` they are all channels."""
    rate = rpm = None
    series: dict[str, np.ndarray] = {}
    for key, values in variables.items():
        values = np.squeeze(values)
        if values.dtype.kind not in "fiuM" or not values.size:
            continue
        if _RATE.fullmatch(key):
            rate = _stated_value(values)
        elif _SPEED.search(key):
            rpm = _stated_value(values)
        elif values.ndim == 1:
            series[key] = values
        elif values.ndim == 2:
            rows = values.T if len(values) >= values.shape[1] else values
            series |= {f"{key}_{k}": row for k, row in enumerate(rows, 1)}
    series = {key: values for key, values in series.items() if len(values) >= FEWEST_SAMPLES}
    findings: list[Finding] = []
    channels = series if plain else {key: v for key, v in series.items() if _oscillates(v)}
    others = {key: values for key, values in series.items() if key not in channels}
    if not rate and (clock := _find_clock(others, next(iter(series), ""))):
        rate = _sampling_rate(name, clock, others[clock], findings)
    # A silent sensor is no reason to refuse a file.
    channels = channels or {k: v for k, v in others.items() if (v == v[0]).all()}
    if not 0 < len(channels) <= MOST_CHANNELS:
        raise InputError(
            f"{name} holds {counted(len(channels), 'waveform')} of at least {FEWEST_SAMPLES} "
            f"samples, and a recording has 1 to {MOST_CHANNELS}. It has "
            f"{listed(variables) or 'no numbers'}. Figures that are computed already belong in "
            "the table, not in --signals."
        )
    filled = {key: _fill_gaps(name, key, values, findings) for key, values in channels.items()}
    return Recording(name, filled, rate, rpm, tuple(findings))


def _stated_value(values: np.ndarray) -> float | None:
    known = values[np.isfinite(values)]
    return abs(float(np.median(known))) or None if len(known) else None


def _oscillates(values: np.ndarray) -> bool:
    """Whether values both rise and fall. A clock, a counter or a label hardly ever falls."""
    if values.dtype.kind == "M":
        return False
    rises, falls = (np.count_nonzero(way(values[1:], values[:-1])) for way in (np.greater, np.less))
    return bool(min(rises, falls) > max(rises, falls) / 10)


def _find_clock(columns: Mapping[str, np.ndarray], first: str) -> str | None:
    for key, values in columns.items():
        if values.dtype.kind == "M":
            return key
        steps = np.diff(values.astype(float))
        steps = steps[np.isfinite(steps)]
        is_rising = (steps > 0).any() and not (steps < 0).any()
        counts = (steps == 1).all() and _ticks_per_second(key) == 1
        is_bare = key == first and key.endswith("_1") and (steps % 1).any()
        if (
            is_rising
            and not counts
            and (is_bare or _ticks_per_second(key) > 1 or names_an_axis(key))
        ):
            return key
    return None


def _ticks_per_second(name: str) -> float:
    units = _PER_SECOND.items()
    return next((n for unit, n in units if re.search(rf"(^|[\W_])({unit})\W?$", name, re.I)), 1.0)


def _sampling_rate(name: str, key: str, clock: np.ndarray, findings: list[Finding]) -> float | None:
    """The rate in Hz, from the mean time step, because single steps are rounded."""
    steps = np.diff(clock)
    steps = (
        steps / np.timedelta64(1, "s")
        if clock.dtype.kind == "M"
        else steps / _ticks_per_second(key)
    )
    if not (steps > 0).any():
        return None
    is_even = (steps >= 0) & (steps <= 2.5 * np.median(steps[steps > 0]))
    if gaps := int(np.sum(~is_even & ~np.isnan(steps))):
        message = f"{name}: '{key}' has {counted(gaps, 'gap')}, which the spectra pass over."
        findings.append(Finding("signal_gaps", message))
    return float(f"{1 / steps[is_even].mean():.4g}")


def _fill_gaps(name: str, key: str, values: np.ndarray, findings: list[Finding]) -> np.ndarray:
    """Trim missing samples from both ends, and interpolate the few that lie between."""
    values = values if values.dtype.kind == "f" else values.astype(np.float64)
    if (is_known := np.isfinite(values)).all():
        return values
    known = np.flatnonzero(is_known)
    every = np.arange(known[0], known[-1] + 1) if len(known) else known
    missing = len(every) - len(known)
    if len(known) < FEWEST_SAMPLES or missing > _MOST_MISSING * len(every):
        raise InputError(
            f"{name}: {percent(1 - is_known.mean())} of '{key}' is missing, too much for a "
            "spectrum. Export it again."
        )
    if missing:
        message = f"{name}: filled in {counted(missing, 'missing sample')} of '{key}'."
        findings.append(Finding("missing_samples", message))
    return np.interp(every, known, values[known])
