"""Far-off codes such as -9999 that a logger writes in place of a reading.

They are learned in training and saved, so that a row's score never depends on its batch.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.traces import Traces
from runout.data.units import Units

Codes = dict[str, list[float]]  # by sensor or column
Named = Mapping[str, np.ndarray]
_COMMON_CODES = {999, 9999, 99999, 999999, 999.9, 9999.9, 999.25, 32767, 32768, 65535}


def error_codes(values: np.ndarray) -> list[float]:
    """One sensor's error codes: common codes at an extreme, far from all other values."""
    codes = []
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)) if len(values) else ():
        if abs(extreme) in _COMMON_CODES or abs(extreme) >= 1e30:
            rest = values[~np.isnan(values) & (values != extreme)]
            if len(rest) and np.ptp(rest):
                low, high = np.quantile(rest, [0.1, 0.9])
                codes += [float(extreme)] * bool(np.abs(rest - extreme).min() > 3 * (high - low))
    return codes


def codes_in(named: Named, trusted: Collection[str] = ()) -> Codes:
    found = {name: error_codes(values) for name, values in named.items() if name not in trusted}
    return {name: codes for name, codes in found.items() if codes}


def without_codes(named: Named, codes: Codes, findings: list[Finding]) -> dict[str, np.ndarray]:
    """The same values, with NaN for each code."""
    cleaned = dict(named)
    for name in (name for name in codes if name in named):
        if (is_code := np.isin(named[name], codes[name])).any():
            message = (
                f"'{name}' reads {number(named[name][is_code][0], 6)}, which looks like an error "
                f"code, in {counted(int(is_code.sum()), 'reading')}: taken as missing."
            )
            findings.append(Finding("error_codes", message, (name,)))
            cleaned[name] = np.where(is_code, np.nan, named[name])
    return cleaned


def without_codes_in_normal(
    values: np.ndarray, names: Sequence[str], normal: np.ndarray, noun: str
) -> tuple[np.ndarray, list[Finding]]:
    """Rows x sensors, with NaN for the codes in the ``normal`` rows alone.

    Learned as normal, a few readings of -9999 would blind anomaly detectors to that sensor.
    """
    findings = []
    for place, name in enumerate(names):
        if codes := error_codes(values[normal, place]):
            values = values.copy()
            values[is_code := normal & np.isin(values[:, place], codes), place] = np.nan
            message = (
                f"'{name}' reads {number(codes[0], 6)}, which looks like an error code, in "
                f"{counted(int(is_code.sum()), noun)} of the normal data. There it counts as "
                "missing; in new data it raises an alarm."
            )
            findings.append(Finding("error_codes", message, (name,)))
    return values, findings


def traces_without_codes(traces: Traces, codes: Codes, findings: list[Finding]) -> Traces:
    return replace(traces, values=(*without_codes(traces.by_sensor, codes, findings).values(),))


def codes_in_units(units: Units, trusted: Collection[str]) -> Codes:
    sensors = {name: own for each in units.traces for name, own in each.by_sensor.items()}
    return codes_in(_numbers(units.facts) | sensors, trusted)


def units_without_codes(units: Units, codes: Codes) -> Units:
    if not codes:
        return units
    findings = [*units.findings]
    facts = without_codes(_numbers(c for c in units.facts if c.name in codes), codes, findings)
    columns = (pl.Series(name, values, nan_to_null=True) for name, values in facts.items())
    traces = tuple(traces_without_codes(each, codes, findings) for each in units.traces)
    return replace(
        units, facts=units.facts.with_columns(columns), traces=traces, findings=tuple(findings)
    )


def _numbers(table: Iterable[pl.Series]) -> dict[str, np.ndarray]:
    return {column.name: column.to_numpy() for column in table if column.dtype == pl.Float64}
