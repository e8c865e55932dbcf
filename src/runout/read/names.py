"""Column names: matching them as people type them, and what they suggest."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from runout.data.errors import InputError, listed

ROW_NUMBER_NAMES = ("column_1", "Unnamed: 0")  # of the row numbers that pandas and R write
_NUMERIC = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_TEMPERATURE = re.compile(r"T($|[ _]*[\[(]?(°|deg|[CFK]\b|in\b))")
_MACHINE = re.compile(
    r"(?i)(machine|maschine|asset|engine|equipment|eqp|pump|turbine|vehicle|robot|tool)"
    r"[ _.-]?(id|no|nr|num|number|name|code|tag)?"
)
_ID_ENDINGS = {"id", "uid", "uuid", "udi", "serial", "sn", "barcode"}
_UNIT_WORDS = {
    *("unit", "wafer", "part", "piece", "workpiece", "batch", "lot", "run", "serial", "device"),
    *("board", "panel", "coil", "weld", "shot", "specimen", "item", "curve", "trace"),
}
_AXIS_WORDS = {
    *("t", "ts", "time", "timestamp", "datetime", "date", "stamp", "zeit", "elapsed"),
    *("sample", "index", "idx", "tick", "second", "seconds", "sec", "ms", "minutes", "hours"),
}
_AXIS_FILLERS = {
    "s",
    "min",
    "h",
    "no",
    "nr",
    "number",
    "utc",
    "local",
    "in",
    "point",
    "step",
    "string",
}
_GRID_WORDS = {"x", "day", "cycle", "wavelength", "wavenumber", "frequency", "position", "angle"}
_SPECTRAL_UNITS = ("nm", "cm-1", "cm^-1", "1/cm", "eV", "m/z")
_TAG_WORDS = {
    *("tag", "tagname", "sensor", "signal", "channel", "parameter", "param", "variable", "var"),
    *("varname", "metric", "messstelle"),
}
_VALUE_WORDS = {
    *("value", "val", "reading", "measurement", "varvalue", "tagvalue"),
    *("wert", "messwert", "valeur", "valor", "valore"),
}


def _cached(function: Callable[[str], str]) -> Callable[[object], str]:
    """Cache a function of short names, because a service sees one header again and again."""
    cached = lru_cache(4096)(function)
    return lambda name: (cached if len(text := str(name)) <= 200 else function)(text)


@_cached
def tidy(name: str) -> str:
    """Remove stray and invisible spaces from a name, and escape it if it is a polars regex."""
    text = " ".join(re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", name)).split())
    return f"[{text}]" if text == "*" or (text.startswith("^") and text.endswith("$")) else text


@_cached
def name_key(name: str) -> str:
    """The key by which column names are matched. ``850`` and ``850.00`` have the same key."""
    number = name_number(name)
    return (
        unicodedata.normalize("NFKC", tidy(name)).casefold()
        if number is None or len(name) > 15
        else repr(number)
    )


def name_number(name: str) -> float | None:
    return float(name.replace(",", ".")) if _NUMERIC.fullmatch(name.strip()) else None


def match_names(wanted: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """Map each wanted name that is present to its column. Exact spellings pair off first."""
    names, free = list(wanted), dict.fromkeys(columns)
    found = {name: name for name in names if name in free}
    for key in (name_key, _key_without_spaces):
        if len(found) == len(names):
            break
        taken = set(found.values())
        by_key: dict[str, list[str]] = {}
        for column in free:
            if column not in taken:
                by_key.setdefault(key(column), []).append(column)
        for name in names:
            if name not in found and len(by_key.get(key(name), ())) == 1:
                found[name] = by_key.pop(key(name))[0]
    return found


def _key_without_spaces(name: str) -> str:
    return re.sub(r"[\s_]", "", name_key(name))


def find_column(name: str, columns: Sequence[str], *, where: str, option: str = "") -> str:
    """The column that a user means by ``name``, whatever its letter case and stray spaces.

    Refuses with the nearest names; ``where`` names the input and ``option`` the role.
    """
    if found := match_names([name], columns):
        return found[name]
    keys = {name_key(column): column for column in columns}
    wanted = name_key(name)
    near = [column for key, column in keys.items() if wanted and wanted in key]
    near += [keys[key] for key in difflib.get_close_matches(wanted, keys)]
    hint = f"Did you mean {listed(dict.fromkeys(near), 4)}?" if near else ""
    hint = hint or f"The columns are {listed(columns, 20)}."
    role = f" for {option}" if option else ""
    raise InputError(f"{where} has no column '{name}'{role}. {hint}", option=option, column=name)


def columns_matching(pattern: str, columns: Iterable[str]) -> list[str]:
    """The column of this very name; if there is none, all that fit its wildcards * and ?."""
    names = list(columns)
    if found := match_names([pattern], names):
        return [found[pattern]]
    # Brackets hold units, as in `Temp [C]`. A lone * would be escaped, as a name is.
    literal = name_key(pattern.replace("*", "**")).replace("[", "[[]")
    return [name for name in names if fnmatchcase(name_key(name), literal)]


def find_columns(
    patterns: Iterable[str], columns: Sequence[str], *, where: str, option: str
) -> list[str]:
    """As ``find_column``, for several names that may have wildcards. Each must match."""
    found: list[str] = []
    for pattern in patterns:
        own = columns_matching(pattern, columns)
        found += own or [find_column(pattern, columns, where=where, option=option)]
    return list(dict.fromkeys(found))


def unused_name(name: str, taken: Iterable[str]) -> str:
    """``name``, or ``name (2)`` and so on where that is taken."""
    used = taken if isinstance(taken, set) else set(taken)
    number, candidate = 1, name
    while candidate in used:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def numbered(count: int, first: int = 1) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{number}" for number in range(first, first + count)]


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts ``run2`` before ``run10``."""
    pieces = re.split(r"([0-9]{1,30})", text)
    return [(int(piece) if place % 2 else 0, piece) for place, piece in enumerate(pieces)]


def _words(name: str) -> list[str]:
    bare = re.sub(r"[\[(].*[\])]", "", name)  # a unit of measure says nothing of the role
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold())


def names_an_id(name: str) -> bool:
    """Whether a name such as ``wafer``, ``part_no`` or ``UID`` says that it identifies things."""
    words = _words(name)
    if not words or _TAG_WORDS.union({"step", "phase"}).intersection(words):
        return False
    bare = re.sub(r"(id|no|nr|num|number|name|code)$", "", "".join(words))
    return words[-1] in _ID_ENDINGS or bare in _UNIT_WORDS or "".join(words) in _UNIT_WORDS


def names_a_machine(name: str) -> bool:
    return bool(_MACHINE.fullmatch(name))


def names_an_axis(name: str) -> bool:
    """Whether a name such as ``t``, ``Time [s]`` or ``sample_index`` can only mean an axis."""
    if _TEMPERATURE.match(name):
        return False
    words = set(_words(name))
    within_step = "step" in words and "time" in words and _words(name)[0] == "step"
    return bool(words & _AXIS_WORDS) and words <= _AXIS_WORDS | _AXIS_FILLERS and not within_step


def hints_at_axis(name: str) -> bool:
    """Whether a name such as ``ClockTime`` or ``angle`` may mean an axis, or a measurement."""
    telling = _AXIS_WORDS - {"t", "ms", "sec"} | _GRID_WORDS
    is_symbol = name in ("T", *_SPECTRAL_UNITS)  # by case: Nm is a torque
    return is_symbol or bool(telling.intersection(_words(name)))


def names_a_tag(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _TAG_WORDS) and words <= _TAG_WORDS | {"name", "id"}


def names_a_value(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _VALUE_WORDS) and words <= _VALUE_WORDS | _TAG_WORDS
