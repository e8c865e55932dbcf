"""The saved record of how training files were read, by which later files are read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import filterfalse
from typing import Any

from runout.data.errors import InputError, listed
from runout.data.roles import Layout, ReadOptions, Roles
from runout.data.tags import saved
from runout.read.raw import RawTable
from runout.read.table import TableSchema
from runout.schema.related.link import Link


@saved("schema.traces")
@dataclass(frozen=True)
class TraceSchema:
    """How one set of trace files becomes traces."""

    layout: Layout
    form: TableSchema = field(default_factory=TableSchema)
    sensors: Mapping[str, str] = field(default_factory=dict)  # name in the file: name in Traces
    carried: tuple[str, ...] = ()  # columns with one value per unit
    along: str | None = None
    day: str | None = None  # the dates that go with an axis of times of day
    step: str | None = None
    id_column: str | None = None  # the files' own name for the id, where it is not the table's
    id_from_files: bool = False
    tag: str | None = None  # the column that names each row's sensor
    value: str | None = None  # and, in stacked traces, the one that holds its reading
    tags: tuple[str, ...] = ()  # the names in that column; file names where each file is a sensor
    curves: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # columns, in rows layout
    ragged: bool = False  # curves in rows differ in length, so later files may in width

    def to_dict(self) -> dict[str, Any]:
        return {
            **tuples_to_lists(vars(self)),
            "form": self.form.to_dict(),
            # Pairs, because their order counts and a JSON writer may sort keys.
            "sensors": [list(pair) for pair in self.sensors.items()],
            "curves": [[name, list(columns)] for name, columns in self.curves.items()],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "TraceSchema":
        return cls(
            **{
                **lists_to_tuples(data),
                "form": TableSchema.from_dict(data["form"]),
                "sensors": dict(data["sensors"]),
                "curves": {name: tuple(columns) for name, columns in data["curves"]},
            }
        )


@saved("schema.units")
@dataclass(frozen=True)
class InputSchema:
    """How units were read, for ``reread_units``. It holds no paths and no data but labels."""

    roles: Roles
    options: ReadOptions
    facts: tuple[str, ...]
    tables: tuple[TableSchema, ...] = ()
    traces: tuple[TraceSchema, ...] = ()
    apart: tuple[str, ...] = ()  # second names of columns that two inputs held differently
    needs_id: bool = True
    links: tuple[Link, ...] = ()

    def without(self, columns: Iterable[str]) -> "InputSchema":
        """The same schema, which neither requires nor returns these facts and sensors.

        A set of traces that loses all its sensors is no longer among ``Units.traces``.
        """
        gone = set(columns)
        plans = tuple(
            replace(plan, sensors={k: name for k, name in plan.sensors.items() if name not in gone})
            for plan in self.traces
        )
        return replace(self, facts=tuple(n for n in self.facts if n not in gone), traces=plans)

    def to_dict(self) -> dict[str, Any]:
        return {
            "roles": tuples_to_lists(asdict(self.roles)),
            "options": asdict(self.options),
            "facts": list(self.facts),
            "tables": [form.to_dict() for form in self.tables],
            "traces": [plan.to_dict() for plan in self.traces],
            "apart": list(self.apart),
            "needs_id": self.needs_id,
            "links": [link.to_dict() for link in self.links],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "InputSchema":
        return cls(
            Roles(**lists_to_tuples(data["roles"])),
            ReadOptions(**data["options"]),
            tuple(data["facts"]),
            tuple(map(TableSchema.from_dict, data["tables"])),
            tuple(map(TraceSchema.from_dict, data["traces"])),
            tuple(data["apart"]),
            data["needs_id"],
            tuple(map(Link.from_dict, data["links"])),
        )


def tuples_to_lists(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in data.items()}


def lists_to_tuples(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}


def with_training_options(options: ReadOptions | None, trained: ReadOptions) -> ReadOptions:
    """``options``, with those of training where it gives none, but for two.

    The decimal mark and the date order of training are kept by column, as a last resort: a new
    file may show that it has others.
    """
    options = options or ReadOptions()
    names = ("sheet", "timezone", "link", "encoding", "time_format")
    return replace(options, **{n: getattr(options, n) or getattr(trained, n) for n in names})


def require_columns(where: str, needed: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse an input that lacks columns which the model was trained with."""
    if missing := [*filterfalse(set(columns).__contains__, needed)]:
        raise InputError(
            f"{where} lacks {listed(missing)}, which the model was trained with. "
            "Add what is missing, under the same name."
        )


def names_for_width(
    names: Sequence[str], width: int, omissions: Iterable[Collection[str | None]]
) -> list[str] | None:
    """``names`` less the first of the ``omissions`` that leaves ``width`` of them, if one does."""
    for absent in omissions:
        present = [name for name in names if name not in absent]
        if len(present) == width:
            return present
    return None


def wrong_width(raw: RawTable, forms: Sequence[Sequence[str]]) -> InputError:
    """The error for a file without a header whose width fits no file of training."""
    if not forms:
        return InputError(
            f"{raw.name} has no header with the columns that the model was trained with. Add it."
        )
    return InputError(
        f"{raw.name} has no header and {raw.frame.width:,} columns, but training had "
        f"{' and '.join(f'{len(form):,}' for form in forms)}. "
        "Give the same columns in the same order; the target may be left out."
    )
