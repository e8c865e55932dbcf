"""Units of measure that are written in cells, and their conversion to one unit per column."""

import re

import polars as pl

# By quantity: each unit's size in the first.
_SIZES: dict[str, dict[str, float]] = {
    "pressure": {
        "Pa": 1,
        "hPa": 100,
        "kPa": 1e3,
        "MPa": 1e6,
        "GPa": 1e9,
        "mbar": 100,
        "bar": 1e5,
        "psi": 6894.757293,
        "atm": 101325,
        "Torr": 133.322368,
        "mTorr": 0.133322368,
    },
    "length": {
        "m": 1,
        "km": 1e3,
        "cm": 0.01,
        "mm": 1e-3,
        "um": 1e-6,
        "nm": 1e-9,
        "in": 0.0254,
        "inch": 0.0254,
        "ft": 0.3048,
    },
    "mass": {"g": 1, "kg": 1e3, "mg": 1e-3, "ug": 1e-6, "lb": 453.59237, "oz": 28.349523125},
    "time": {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600},
    "volume": {"l": 1, "L": 1, "ml": 1e-3, "mL": 1e-3, "m³": 1e3},
    "flow": {"l/min": 1, "L/min": 1, "ml/min": 1e-3, "l/s": 60, "l/h": 1 / 60, "m³/h": 1e3 / 60},
    "speed": {"m/s": 1, "mm/s": 1e-3, "m/min": 1 / 60, "mm/min": 1e-3 / 60, "km/h": 1 / 3.6},
    "force": {"N": 1, "kN": 1e3, "lbf": 4.448221615},
    "torque": {"Nm": 1, "kNm": 1e3, "Ncm": 0.01},
    "voltage": {"V": 1, "kV": 1e3, "mV": 1e-3, "uV": 1e-6},
    "current": {"A": 1, "kA": 1e3, "mA": 1e-3, "uA": 1e-6, "nA": 1e-9},
    "resistance": {"Ω": 1, "mΩ": 1e-3, "kΩ": 1e3, "MΩ": 1e6, "Ohm": 1, "kOhm": 1e3},
    "power": {"W": 1, "mW": 1e-3, "kW": 1e3, "MW": 1e6},
    "energy": {"J": 1, "kJ": 1e3, "Wh": 3600, "kWh": 3.6e6, "MWh": 3.6e9},
    "frequency": {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "rpm": 1 / 60},
    "share": {"%": 1, "‰": 0.1, "ppm": 1e-4, "ppb": 1e-7},
    "temperature": {"°C": 1, "C": 1, "degC": 1, "K": 1, "°F": 5 / 9, "F": 5 / 9, "degF": 5 / 9},
}
_SYMBOLS = {"second": "s", "millisecond": "ms", "volt": "V", "amp": "A", "ampere": "A"}
_FREEZING = {"K": 273.15, "°F": 32, "F": 32, "degF": 32}
_QUANTITY = {unit: quantity for quantity, sizes in _SIZES.items() for unit in sizes}
_FOLDED = [unit.lower() for unit in _QUANTITY]
_ANY_CASE = {unit.lower(): unit for unit in _QUANTITY if _FOLDED.count(unit.lower()) == 1}
_WORD = "[A-Za-zµμΩ°][A-Za-zµμΩ°/²³]{0,5}"


def split_units(text: pl.Series, *, joined: bool) -> tuple[pl.Series, pl.Series]:
    """Cells without a unit's word at their end, and each cell's unit or sign, such as ``%``.

    With ``joined``, a known unit may follow the digits without a space.
    """
    words = text.str.extract(rf"^[^A-Za-z]*\d(?:[eE][+-]?\d+)?\s+({_WORD})$")
    if joined:
        tight = text.str.extract(rf"^[^A-Za-z]*\d({_WORD})$")
        known = [word for word in tight.drop_nulls().unique() if _spelled(word) in _QUANTITY]
        words = words.fill_null(tight.set(~tight.is_in(known).fill_null(False), None))
    if words.count():
        text = text.str.replace(rf"\s*{_WORD}$", "").zip_with(words.is_not_null(), text)
    units = words.fill_null(text.str.extract("([%‰$€£¥₩]|°[CF])"))
    return text, units.replace({unit: _spelled(unit) for unit in units.drop_nulls().unique()})


def _spelled(unit: str) -> str:
    unit = re.sub("[µμ]", "u", unit)
    return unit if unit in _QUANTITY else _ANY_CASE.get(unit.lower(), unit.lower())


def unit_in_name(name: str) -> str | None:
    """The unit at the end of a name such as ``pressure_bar`` or ``Force [kN]``."""
    ending = re.search(r"[_ \[(]([^_ \[(\])]+)[\])]?$", name)
    if not ending or (unit := _spelled(ending[1])) not in _QUANTITY:
        return None
    is_rate = can_convert(unit, "s") and unit_in_name(name[: ending.start()])  # as in speed_mm_s
    return None if is_rate else unit


def can_convert(unit: str, to: str) -> bool:
    return unit == to or (unit in _QUANTITY and _QUANTITY[unit] == _QUANTITY.get(to))


def is_unit(cell: str) -> bool:
    """Whether a cell names a known unit, as ``[mV]`` and ``Volts`` do."""
    return _symbol(cell) in _QUANTITY


def in_unit(number: float, unit: str, to: str) -> float | None:
    """A number in the unit ``to``; None if ``unit`` is not known or measures something else."""
    if not can_convert(unit := _symbol(unit), to):
        return None
    return float(convert(pl.Series([number]), pl.Series([unit]), to)[0])


def _symbol(unit: str) -> str:
    bare = unit.strip("[]() ")
    return _SYMBOLS.get(bare.lower().removesuffix("s")) or _spelled(bare)


def convert(numbers: pl.Series, units: pl.Series, to: str) -> pl.Series:
    """The numbers in the unit ``to``, which those without a unit are taken to have."""
    for unit in set(units.drop_nulls().unique()) - {to}:
        sizes = _SIZES[_QUANTITY[unit]]
        changed = (numbers - _FREEZING.get(unit, 0)) * (sizes[unit] / sizes[to])
        changed = (changed + _FREEZING.get(to, 0)).round_sig_figs(12)
        numbers = changed.zip_with(units.eq_missing(unit), numbers)
    return numbers
