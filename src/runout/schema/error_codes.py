"""Which numbers are no readings: error codes, spreadsheet damage and dropouts to zero.

Each is a value of its column that counts as missing, here called a code. Codes are learned in
training and saved, so that a row's score never depends on its batch.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.codes import TableArrays
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted, number
from runout.data.maps import Sites, Wafers
from runout.data.traces import Traces
from runout.data.units import Units
from runout.schema.dropouts import drops_out, goes_with, is_continuous, lone_values, thinned
from runout.schema.meaning import may_be_zero, names_a_count

Codes = dict[str, list[float]]  # by sensor or column
Named = Mapping[str, np.ndarray]
Place = Callable[[int], str]  # what the engineer calls the row at an index

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(3, 11) for part in range(5)]
_FULL_SCALE = [end / 10**shift for end in (32767, 32768, 65535) for shift in range(3)]
_UNSIGNED = [*_NINES, *_FULL_SCALE, 999.25, 8888, 9998, 2**31 - 1, 2**31, 2**32 - 1]
_ONLY_NEGATIVE = [99, 99.9, 99.99, 273.15, 459.67]  # the last are 0 K, in Celsius and Fahrenheit
_COMMON_CODES = np.sort([*_UNSIGNED, *(-code for code in (*_UNSIGNED, *_ONLY_NEGATIVE))])
_HUGE = 1e30
_GAP = 3  # times the range of the middle 80% of the readings
_ABSURD = 100  # times the largest reading
_LONG = 1e7  # a whole number with more digits than a gauge shows
_FEWEST_AMOUNTS = 10  # with fewer values, an outcome may be class codes
_UNMET = 10  # times the range of training, which leaves a machine room to wear
_CELLS_NAMED = 5


def error_codes(values: np.ndarray) -> list[float]:
    """One column's error codes and damaged numbers. All lie far from every other value."""
    damaged = _without_decimal_point(values)
    if len(damaged):
        values = values[~np.isin(values, damaged)]
    sample = thinned(values)
    sample = np.sort(sample[(np.abs(sample) < _HUGE) & ~_is_common(sample)])
    if not len(sample) or sample[0] == sample[-1]:
        return damaged.tolist()
    low, high = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    gap = _GAP * (high - low)
    far, counts = np.unique(
        values[(values < low - gap) | (values > high + gap)], return_counts=True
    )
    is_code = _is_common(far) | (np.abs(far) >= _HUGE)
    # A real excursion does not come back to the last digit, nor change the sign of a size.
    is_absurd = (np.abs(far) > _ABSURD * max(-low, high)) | ((far < 0) & (low > gap))
    if (is_absurd := is_absurd & (counts > 1)).any() and gap and is_continuous(sample):
        is_code |= is_absurd & (far % 1 == 0)
    if not is_code.any():
        return damaged.tolist()
    rest = np.r_[sample[~np.isin(sample, far[is_code])], far[~is_code]]
    codes = [code for code in far[is_code].tolist() if np.abs(rest - code).min() > gap]
    return sorted([*codes, *damaged.tolist()])


def _is_common(values: np.ndarray) -> np.ndarray:
    return np.asarray(_COMMON_CODES[np.searchsorted(_COMMON_CODES[:-1], values)] == values)


def _without_decimal_point(values: np.ndarray) -> np.ndarray:
    """The whole numbers that a spreadsheet made of fractions, as 9333333333 of 93.33333333."""
    if not len(values) or not max(-np.fmin.reduce(values), np.fmax.reduce(values)) >= 1e4:
        return values[:0]
    sizes = np.abs(thinned(values))
    sizes = sizes[(sizes % 1 > 0) & ~_is_common(sizes)]
    if not is_continuous(sizes):
        return values[:0]
    low, high = sizes.min(), sizes.max()
    large = np.unique(values[np.abs(values) > max(_ABSURD * high, 1e4 - 1)])
    large = large[(large % 1 == 0) & (np.abs(large) < _HUGE) & ~_is_common(large)]
    decimals = np.round(np.log10(np.abs(large) / np.sqrt(low * high)))
    shifted = np.abs(large) / 10**decimals
    fits = (shifted > 0.8 * low) & (shifted < 1.25 * high)
    # A short number may fit by chance. The range must be narrow, most such numbers must fit, and
    # the readings must have as many decimals.
    shown = next((k for k in range(9) if (sizes.round(k) == sizes).all()), 9)
    is_telling = high < 5 * low and fits.sum() > len(large) / 2
    is_short_damage = is_telling & (decimals <= shown) & (large % 100 != 0)
    return large[fits & (is_short_damage | ((np.abs(large) >= _LONG) & (large % 1000 != 0)))]


def codes_in(
    named: Named,
    trusted: Collection[str] = (),
    offsets: np.ndarray | None = None,
    labels: Sequence[pl.Series] = (),
    outcome: str | None = None,
    *,
    predicts: bool = True,
) -> Codes:
    """The codes of columns that share their rows. ``offsets`` cut those into traces or machines.

    Where the question ``predicts`` the ``outcome``, that keeps every value that may be real.
    """
    predicted = outcome if predicts else None
    found = {name: error_codes(own) for name, own in named.items()}
    if outcome in found and len(np.unique(thinned(named[outcome]))) < _FEWEST_AMOUNTS:
        found[outcome] = [code for code in found[outcome] if code < 0]  # 999 may be a bin
    for name, codes in found.items():
        if doubtful := [c for c in codes if 1e4 <= c < _LONG and c not in _COMMON_CODES]:
            rows = np.flatnonzero(np.isin(named[name], doubtful))
            if name == predicted or any(goes_with(label, rows) for label in labels):
                found[name] = [code for code in codes if code not in doubtful]
    cleaned = without_codes(named, found, [])
    found = {name: codes for name, codes in found.items() if name not in trusted}
    if outcome and outcome in named and len(np.unique(thinned(named[outcome]))) < _FEWEST_AMOUNTS:
        labels = [*labels, pl.Series(named[outcome], nan_to_null=True)]
    for name, codes in found.items():
        suspects = _suspects(name, cleaned[name], name == predicted)
        for value, may_rest in suspects.items():
            others = [own for other, own in cleaned.items() if other != name]
            own = np.where(
                np.isin(cleaned[name], [*{*suspects} - {value}]), np.nan, cleaned[name] - value
            )
            if drops_out(own, others, labels, offsets, may_rest=may_rest or name == outcome):
                codes.append(value)
    return {name: codes for name, codes in found.items() if codes}


def _suspects(name: str, values: np.ndarray, is_predicted: bool) -> dict[float, bool]:
    """The values that may be dropouts, and whether one lasting run of each may be a real stop."""
    lone, has_zero = [] if is_predicted else lone_values(values), (values == 0).any()
    if not lone and not has_zero:
        return {}
    is_whole = not (thinned(values) % 1 > 0).any()
    if is_whole and names_a_count(name) is not None:  # it counts things, or codes them
        return {}
    is_real = is_predicted if (says := may_be_zero(name)) is None else says
    return dict.fromkeys(lone, False) | ({0.0: is_whole} if has_zero and not is_real else {})


def _data_row(row: int) -> str:
    return f"row {row + 1:,}"


def without_codes(
    named: Named, codes: Codes, findings: list[Finding], place: Place = _data_row
) -> dict[str, np.ndarray]:
    """The same values, with NaN for each code."""
    cleaned = dict(named)
    for name in (name for name in codes if name in named and codes[name]):
        own, values = np.array(codes[name]), named[name]
        low, high = (end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax))
        if (
            len(own := own[(own >= low) & (own <= high)])
            and (is_code := np.isin(values, own)).any()
        ):
            findings.append(_finding(name, named[name], np.flatnonzero(is_code), place))
            cleaned[name] = np.where(is_code, np.nan, named[name])
    return cleaned


def _finding(name: str, values: np.ndarray, rows: np.ndarray, place: Place) -> Finding:
    met = np.unique(values[rows])
    is_damage = ~_is_common(met) & (np.abs(met) >= 1e4) & (np.abs(met) < _HUGE)
    kinds = np.select([met == 0, is_damage], ["a dropout", "a lost decimal point"], "an error code")
    cells = _some([place(row) for row in rows[:_CELLS_NAMED].tolist()], len(rows))
    message = (
        f"'{name}' reads {_some([number(code, 6) for code in met[:3]], len(met))}, which looks "
        f"like {' or '.join(dict.fromkeys(kinds))}, in {counted(len(rows), 'reading')} ({cells}): "
        "taken as missing."
    )
    return Finding("error_codes", message, (name,))


def _some(first: Sequence[str], count: int) -> str:
    return "; ".join(first) + f" and {count - len(first):,} more" * (count > len(first))


def codes_in_table(
    table: pl.DataFrame,
    trusted: Collection[str] = (),
    offsets: np.ndarray | None = None,
    outcome: str | None = None,
    *,
    predicts: bool = True,
) -> Codes:
    labels = [column for column in table if column.dtype == pl.String]
    numbers = _numbers(TableArrays(table), table.columns)
    return codes_in(numbers, trusted, offsets, labels, outcome, predicts=predicts)


def table_without_codes(
    table: pl.DataFrame, codes: Codes, findings: list[Finding], place: Place = _data_row
) -> pl.DataFrame:
    return _with_blanked(table, TableArrays(table), codes, findings, place)


def _with_blanked(
    table: pl.DataFrame, arrays: TableArrays, codes: Codes, findings: list[Finding], place: Place
) -> pl.DataFrame:
    named = _numbers(arrays, codes)
    cleaned = without_codes(named, codes, findings, place)
    changed = [pl.Series(n, x, nan_to_null=True) for n, x in cleaned.items() if x is not named[n]]
    return table.with_columns(changed) if changed else table


def _numbers(table: TableArrays, names: Iterable[str]) -> dict[str, np.ndarray]:
    return {n: x for n in names if n in table and isinstance(x := table[n], np.ndarray)}


def codes_in_traces(traces: Traces, trusted: Collection[str] = ()) -> Codes:
    return codes_in(traces.by_sensor, trusted, traces.offsets)


def codes_to_expect(traces: Traces, trusted: Collection[str] = ()) -> Codes:
    """The codes of machines' sensors, and the common ones that lie far from all their readings.

    A code that training never met would stay in the windows of later readings, whose status is
    ``ok``.
    """
    codes = codes_in_traces(traces, trusted)
    for name, values in without_codes(traces.by_sensor, codes, []).items():
        low, high = (end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax))
        if name not in trusted and low < high:
            is_far = np.abs(_COMMON_CODES - _COMMON_CODES.clip(low, high)) > _UNMET * (high - low)
            codes[name] = sorted({*codes.get(name, ()), *_COMMON_CODES[is_far].tolist()})
    return codes


def _traces_without_codes(
    traces: Traces, codes: Codes, findings: list[Finding], place: Place
) -> Traces:
    cleaned = without_codes(traces.by_sensor, codes, findings, place)
    return replace(traces, values=tuple(cleaned.values()))


def fleet_without_codes(fleet: Fleet, codes: Codes) -> Fleet:
    findings = [*fleet.findings]

    def place(sample: int) -> str:
        if fleet.time is None:
            return _data_row(int(fleet.rows[sample]))
        when = fleet.time[sample]
        when = f"{fleet.time.name} {when:,.12g}" if isinstance(when, float) else str(when)
        return f"{fleet.names[fleet.machines[sample]]} at {when}" if fleet.ids.width else when

    traces = _traces_without_codes(fleet.traces, codes, findings, place)
    pairs = zip(traces.sensors, fleet.traces.values, traces.values, strict=True)
    coded = {name: np.isnan(own) & ~np.isnan(was) for name, was, own in pairs if own is not was}
    if not coded:
        return fleet
    return replace(fleet, traces=traces, findings=tuple(findings), coded=coded)


def codes_in_units(units: Units, trusted: Collection[str] = ()) -> Codes:
    """The codes of the facts, the target and the traces."""
    table = pl.DataFrame([*units.facts, *_target(units)])
    codes = codes_in_table(table, trusted, outcome=units.roles.target)
    for traces in units.traces:
        codes |= codes_in_traces(traces, trusted)
    return codes


def target_without_codes(units: Units, trusted: Collection[str] = ()) -> pl.Series:
    """The target as ``units_without_codes`` leaves it. Its codes must not become classes."""
    assert units.target is not None
    table = pl.DataFrame([*units.facts, *_target(units)])
    others = {*units.facts.columns, *trusted}
    codes = codes_in_table(table, others, outcome=units.roles.target)
    return table_without_codes(units.target.to_frame(), codes, []).to_series()


def _target(units: Units) -> list[pl.Series]:
    return [] if units.target is None or units.target.name in units.facts else [units.target]


def units_without_codes(units: Units, codes: Codes) -> Units:
    if not codes:
        return units
    findings = [*units.findings]
    facts = _with_blanked(units.facts, units.arrays, codes, findings, units.label)
    target = units.target
    if target is not None:
        target = table_without_codes(target.to_frame(), codes, findings, units.label).to_series()
    traces = tuple(
        _traces_without_codes(each, codes, findings, sample_place(units, each))
        for each in units.traces
    )
    if len(findings) == len(units.findings):  # no code was met
        return units
    return replace(units, facts=facts, target=target, traces=traces, findings=tuple(findings))


def blanked_cells(given: pl.DataFrame, used: pl.DataFrame) -> dict[str, np.ndarray]:
    """By column, a mask of the cells that were given but are no readings."""
    if used is given or not used.width or not any(blanks := used.null_count().row(0)):
        return {}
    before = given.null_count().row(0, named=True)
    return {
        name: (used[name].is_null() & given[name].is_not_null()).to_numpy()
        for name, count in zip(used.columns, blanks, strict=True)
        if count > before[name]
    }


def blanked_inputs(given: Units, used: Units) -> dict[str, np.ndarray]:
    """Those cells of the facts, and the traces whose readings are mostly codes, by their mean."""
    masks = blanked_cells(given.facts, used.facts)
    before = {name: own for each in given.traces for name, own in each.by_sensor.items()}
    for traces in used.traces:
        for name, values in traces.by_sensor.items():
            if (was := before[name]) is not values and len(was) == len(values):
                left, read = (traces.count_per_unit(~np.isnan(own)) for own in (values, was))
                masks[f"{name} (mean)"] = left < read / 2
    return masks


def sample_place(units: Units, traces: Traces) -> Place:
    def place(sample: int) -> str:
        unit = int(np.searchsorted(traces.offsets, sample, "right")) - 1
        return f"{units.label(unit)}, sample {sample - traces.offsets[unit] + 1:,}"

    return place


def codes_in_wafers(wafers: Wafers) -> Codes:
    """The codes of the columns per wafer, the tests of dies and the measured sites."""
    roles = wafers.roles
    keys = [name for name in (roles.time, roles.group, roles.split, *roles.ignore) if name]
    tables = [wafers.facts, *([wafers.dies.columns] if wafers.dies else [])]
    codes: Codes = {}
    for table in tables:
        codes |= codes_in_table(table.drop(keys, strict=False), outcome=roles.target)
    return codes | codes_in(_site_values(wafers))


def wafers_without_codes(wafers: Wafers, codes: Codes) -> Wafers:
    if not codes:
        return wafers
    findings, maps, dies = [*wafers.findings], wafers.maps, wafers.dies

    def at(owners: np.ndarray, places: np.ndarray | pl.DataFrame) -> Place:
        return lambda k: f"{wafers.names[int(owners[k])]} at ({places[k, 0]}, {places[k, 1]})"

    facts = table_without_codes(wafers.facts, codes, findings, lambda row: wafers.names[row])
    if dies:
        columns = table_without_codes(dies.columns, codes, findings, at(dies.wafer, dies.places))
        wafers = replace(wafers, coded=blanked_cells(dies.columns, columns))
        dies = replace(dies, columns=columns)
    if isinstance(maps, Sites):
        place = at(np.repeat(np.arange(len(maps)), maps.lengths), maps.positions)
        values = without_codes(_site_values(wafers), codes, findings, place)
        maps = replace(maps, values=np.column_stack([*values.values()]))
    return replace(wafers, maps=maps, facts=facts, dies=dies, findings=tuple(findings))


def _site_values(wafers: Wafers) -> dict[str, np.ndarray]:
    maps = wafers.maps
    return dict(zip(maps.names, maps.values.T, strict=True)) if isinstance(maps, Sites) else {}
