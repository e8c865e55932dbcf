"""One spec per question: its Python signature, command line and ``study.toml`` come from it."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from runout.data.address import Address, is_address
from runout.data.bounds import as_bounds
from runout.data.content import Page
from runout.data.durations import as_duration, as_length
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.roles import DateOrder, DecimalMark, ReadOptions
from runout.pipeline.traits import FormHints, LargeInputs

if TYPE_CHECKING:
    from runout.schema.drift.sample import InputSample
    from runout.schema.status import Evidence

IN_MEMORY = "<data frame>"
_REMEDIES = {
    "float_parsing": "write a number",
    **dict.fromkeys(("int_parsing", "int_from_float"), "write a whole number"),
}


class Placeholder(str):
    """What ``--help`` shows for an option's value."""


class Accepts(str):
    """The type that a Python caller may give, as text, where it is not the type that is stored."""

    __repr__ = str.__str__  # a signature shows it without quotes


FILES = Placeholder("FILE")
SQL, NAMED_SQL, BOUNDS = map(Placeholder, ("SQL", "NAME=SQL", "COL=LOW:HIGH"))
NAMES = Accepts("str | Sequence[str] | None")
LABELS = Accepts("str | float | Sequence[str | float] | None")
LABEL = Accepts("str | float | None")


def _as_sources(value: Any) -> tuple[Any, ...]:
    sources = value if isinstance(value, list | tuple) else () if value is None else (value,)
    named = (os.fspath(item) if isinstance(item, os.PathLike) else item for item in sources)
    # A subclass of text is an address already, or holds rows that were fetched from one.
    return tuple(
        Address(item) if type(item) is str and is_address(item) else item for item in named
    )


def as_names(value: Any) -> Any:
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    return () if value is None else value


def as_list(value: Any) -> tuple[Any, ...]:
    """The items of a list or of text with commas; anything else is one item."""
    items = as_names(value)
    return tuple(items) if isinstance(items, Iterable) else (items,)


def as_texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, as_list(value)))


def as_label(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _as_classes(value: Any) -> tuple[str, ...]:
    """Text is kept whole: only the data can tell whether a comma is part of a label."""
    return (value,) if isinstance(value, str) and value else as_texts(value)


def _as_whole_texts(value: Any) -> Any:
    return (value,) if isinstance(value, str) and value.strip() else value or ()


def _as_formulas(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={formula}" for name, formula in value.items()]
    return _as_whole_texts(value)


def _as_links(value: Any) -> tuple[str, ...]:
    pairs = as_texts(",".join(map(str, _as_formulas(value))))
    if any(pair.count("=") != 1 or not all(map(str.strip, pair.split("="))) for pair in pairs):
        raise ValueError("write the two names of one key, as in resin_lot=lot")
    return pairs


def _as_time_format(form: str | None) -> str | None:
    if form is not None:
        sample = datetime(2026, 1, 1, tzinfo=UTC)
        try:
            year = datetime.strptime(sample.strftime(form), form).year
        except (ValueError, re.error):
            year = None
        if year != sample.year:
            raise ValueError("write a date with codes such as %Y %m %d %H %M %S, each once")
    return form


Sources = Annotated[tuple[Any, ...], BeforeValidator(_as_sources), FILES, Accepts("DataLike")]
ArraySources = Annotated[Sources, Accepts("ArrayDataLike")]
Column = Annotated[str | None, Placeholder("COL")]
Columns = Annotated[tuple[str, ...], BeforeValidator(as_names), Placeholder("COL,..."), NAMES]
Names = Annotated[tuple[str, ...], BeforeValidator(as_names), Placeholder("NAME,..."), NAMES]
Classes = Annotated[tuple[str, ...], BeforeValidator(_as_classes), Placeholder("CLASS,..."), LABELS]
Duration = Annotated[
    str | None,
    BeforeValidator(as_duration),
    Placeholder("DURATION"),
    Accepts("str | timedelta | None"),
]
Length = Annotated[
    str | None,
    BeforeValidator(as_length),
    Placeholder("DURATION"),
    Accepts("str | float | timedelta | None"),
]
ColumnBounds = Annotated[
    tuple[str, ...],
    BeforeValidator(as_bounds),
    BOUNDS,
    Accepts("str | Sequence[str] | Mapping[str, Sequence[float | None]] | None"),
]
Conditions = Annotated[tuple[str, ...], BeforeValidator(_as_whole_texts), SQL, NAMES]
Formulas = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_formulas),
    NAMED_SQL,
    Accepts("str | Sequence[str] | Mapping[str, str] | None"),
]
Links = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_links),
    Placeholder("COL=COL"),
    Accepts("str | Sequence[str] | Mapping[str, str] | None"),
]
TimeFormat = Annotated[str | None, AfterValidator(_as_time_format), Placeholder("FORMAT")]
Number = Annotated[float | None, Placeholder("X")]


def option(description: str, group: str, default: Any = None, **limits: Any) -> Any:
    """A spec field; ``group`` is its heading in ``--help``."""
    return Field(default, description=description, json_schema_extra={"group": group}, **limits)


def flag(name: str) -> str:
    """An option's spelling on the command line."""
    return "--" + name.replace("_", "-")


class Inputs(dict[str, Any]):
    """What ``score`` was given: a tuple of sources per field, and the question's switches."""

    options = ReadOptions()
    seen: "InputSample | None" = None  # left by the scorer: what it read, to be judged for drift
    evidence: "Evidence | None" = None  # likewise: what each score rests on, for its status


@dataclass(frozen=True)
class Segments:
    """The parts of a study that are each answered on their own."""

    column: str
    source: str  # the option whose table has the column
    parts: Mapping[str, tuple[int, "Spec"]]  # by label: its number of rows, and its study
    findings: Sequence[Finding] = ()
    # Gives the overview the question's own words, from all results by label.
    reword: Callable[[Page, Mapping[str, Any]], Page] = lambda page, results: page


@dataclass(frozen=True)
class Option:
    """A spec's field as a face shows it."""

    description: str
    group: str
    placeholder: str
    choices: tuple[str, ...]
    is_switch: bool
    is_list: bool

    @property
    def is_repeated(self) -> bool:
        """Whether each item is given by itself, because it may hold commas."""
        return self.placeholder in (SQL, NAMED_SQL, BOUNDS)

    @classmethod
    def of(cls, field: Any) -> Self:
        kind = field.annotation
        literals = (part for part in (kind, *get_args(kind)) if get_origin(part) is Literal)
        return cls(
            field.description,
            field.json_schema_extra["group"],
            next((note for note in field.metadata[::-1] if isinstance(note, Placeholder)), "VALUE"),
            get_args(next(literals, None)),
            kind is bool,
            get_origin(kind) is tuple,
        )


class Spec(BaseModel):
    """The options that every question shares."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    question: ClassVar[str]
    positional: ClassVar[str]  # the field that takes the command's bare arguments
    scoring_switches: ClassVar[
        Mapping[str, str]
    ] = {}  # on-or-off options of `score`, with their help
    large_inputs: ClassVar[LargeInputs | None] = None  # None: every input is read whole
    form_hints: ClassVar[FormHints] = FormHints()
    sure_files: ClassVar[tuple[str, ...]] = ()  # the tables and model that every result has

    where: Conditions = option(
        "Use only the rows that meet this, such as \"product = 'A' and power > 0\".",
        "selecting",
        (),
    )
    derive: Formulas = option(
        'Add a column, such as "gap=upper - lower". Repeat for more.', "selecting", ()
    )
    inputs: Annotated[Columns, Placeholder("PATTERN,...")] = option(
        "Use only these columns as inputs. * and ? are wildcards.", "selecting", ()
    )
    valid: ColumnBounds = option(
        "Values outside this range are no readings. Repeat for more.", "selecting", ()
    )
    by: Column = option("Answer for each product, line or component by itself.", "selecting")
    sheet: Annotated[str | None, BeforeValidator(as_label), Placeholder("NAME"), LABEL] = option(
        "The sheet to read from a workbook.", "reading"
    )
    link: Links = option(
        "A key that two tables name differently, such as resin_lot=lot. Repeat for more.",
        "reading",
        (),
    )
    date_order: DateOrder | None = option("Settles dates such as 01/02/2026.", "reading")
    decimal: DecimalMark | None = option("Settles numbers such as 1,234.", "reading")
    timezone: Annotated[str | None, Placeholder("ZONE")] = option(
        "The zone of times that carry no offset, such as Europe/Berlin.", "reading"
    )
    time_format: TimeFormat = option(
        "The format of times that cannot be inferred, such as '%d%m%y %H%M'.", "reading"
    )
    encoding: Annotated[str | None, Placeholder("NAME")] = option(
        "Settles the letters of text that is not Unicode, such as cp1252 or cp932.", "reading"
    )
    seed: Annotated[int, Placeholder("N")] = option(
        "The same input and seed give the same output.", "running", 0, ge=0, lt=2**31
    )
    threads: Annotated[int | None, Placeholder("N")] = option(
        "The most threads to use (default: every core).", "running", ge=1
    )
    rows_at_once: Annotated[int | None, Placeholder("N")] = option(
        "The most rows of Parquet to hold (default: what fits). More are thinned, or a random "
        "sample of the machines or units is learned from.",
        "running",
        ge=1,
    )

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """Build a spec, turning its first fault into a refusal."""
        try:
            return cls.model_validate(dict(options))
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if isinstance(own := fault.get("ctx", {}).get("error"), InputError) and own.option:
                raise own from None
            if not fault["loc"]:
                raise InputError(cause) from None
            name = flag(str(fault["loc"][0]))
            if fault["type"] == "missing":
                raise InputError(f"{name} is required.", option=name) from None
            if fault["type"] == "extra_forbidden":
                raise InputError(
                    f"{name} is not an option of {cls.question}.", option=name
                ) from None
            cause = _REMEDIES.get(fault["type"], cause.replace("Input should be", "it must be"))
            raise InputError(
                f"{name} cannot be {fault['input']!r}: {cause}.", option=name
            ) from None

    @classmethod
    def options(cls) -> dict[str, Option]:
        """The question's own fields come before those of its bases."""
        own = inspect.get_annotations(cls)
        names = sorted(cls.model_fields, key=lambda name: name not in own)
        return {name: Option.of(cls.model_fields[name]) for name in names}

    @classmethod
    @cache
    def source_fields(cls) -> list[str]:
        """The fields that name input files."""
        fields = cls.model_fields.items()
        return [name for name, field in fields if any(note is FILES for note in field.metadata)]

    @classmethod
    def scoring_inputs(cls, given: Mapping[str, Any]) -> "Inputs":
        """The files of a scoring run by field, with any options on how to read them."""
        reading = {name: given[name] for name in given.keys() & ReadOptions.__dataclass_fields__}
        switches = {name: bool(given[name]) for name in given.keys() & cls.scoring_switches}
        sources = {
            name: _as_sources(given[name])
            for name in given.keys() - reading.keys() - switches.keys()
        }
        for name in sources.keys() - cls.source_fields():
            if sources[name]:
                raise InputError(f"This {cls.question} model takes no {flag(name)}.")
        inputs = Inputs({name: sources.get(name, ()) for name in cls.source_fields()} | switches)
        if reading:
            inputs.options = Spec.checked(reading).read_options
        return inputs

    @property
    def sources_by_field(self) -> dict[str, tuple[Any, ...]]:
        """The sources of each field."""
        return {name: getattr(self, name) for name in self.source_fields()}

    @property
    def sources(self) -> list[Any]:
        """Every input, whatever its kind."""
        return [source for sources in self.sources_by_field.values() for source in sources]

    @property
    def reads_machines(self) -> bool:
        """Whether a sample of large inputs must consist of whole machines."""
        return self.large_inputs is not None and self.large_inputs.noun == "machine"

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            sheet=self.sheet,
            date_order=self.date_order,
            decimal=self.decimal,
            timezone=self.timezone,
            encoding=self.encoding,
            time_format=self.time_format,
            link=",".join(self.link) or None,
        )

    def own_segments(self) -> Segments | None:
        """Where a question divides its study by itself. They replace those of ``--by``."""
        return None

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, the question's own first."""
        options = {}
        for name in sorted(type(self).model_fields, key=Spec.model_fields.__contains__):
            value = getattr(self, name)
            if name in self.source_fields():
                value = tuple(
                    item if isinstance(item, str) and item else IN_MEMORY for item in value
                )
            if value != type(self).model_fields[name].default:
                options[name] = value
        return options
