"""The options of ``runout anomaly``."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from runout.data.durations import seconds
from runout.data.roles import Layout, Roles
from runout.pipeline.attachments.options import ImageOptions, SignalOptions, require_source
from runout.pipeline.options import CORRECTIVE, Corrective, PrepareOptions
from runout.pipeline.spec import (
    Accepts,
    Classes,
    Column,
    Columns,
    Duration,
    Length,
    Names,
    Number,
    Placeholder,
    Sources,
    as_texts,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs

DEFAULT_RATE = 0.01


def _as_lead(value: object) -> object:
    if value is None:
        return None
    text = str(value).strip()
    if not re.fullmatch(r"[1-9]\d*|[1-9]\d?(\.\d+)?%", text):
        try:
            seconds(text)
        except ValueError:
            raise ValueError("write a number of rows, a share or a time: 300, 25% or 14d") from None
    return text


Lead = Annotated[
    str | None, BeforeValidator(_as_lead), Placeholder("N"), Accepts("str | int | None")
]


def _as_deadbands(value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{k}={v}" for k, v in value.items()]
    text = value if isinstance(value, str) else ",".join(as_texts(value))
    # Only a comma after a size ends a pair, since a name may hold one.
    pairs = tuple(filter(None, map(str.strip, re.findall(r"([^=]*=?[^,]*),?", text))))
    if not all(re.fullmatch(r".+=\s*(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", pair) for pair in pairs):
        raise ValueError("write a sensor and a size of at least 0, as in bearing_c=2")
    return pairs


Deadbands = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_deadbands),
    Placeholder("COL=X,..."),
    Accepts("str | Sequence[str] | Mapping[str, float] | None"),
]


class AnomalySpec(PrepareOptions, SignalOptions, ImageOptions):
    """The options of ``runout.anomaly``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.pumps import simulate_pumps
    >>> pumps = simulate_pumps(healthy_days=3)
    >>> result = runout.anomaly(pumps.healthy, id="pump", time="time", models="pca")
    >>> len(result.model.score(pumps.later, per_event=True)) > 0
    True
    """

    question = "anomaly"
    positional = "normal"
    sure_files = ("model.runout", "predictions.csv", "events.csv")
    large_inputs = LargeInputs(
        "unit",
        ("normal", "traces"),
        not_learned_from=("check", "periods", "failures", "judgements"),
    )
    form_hints = FormHints(target_rules=("anomaly_label",), joins="fleet", skips_side_tables=True)
    scoring_switches: ClassVar[Mapping[str, str]] = {
        "per_event": "Of an anomaly model: write a row per alarm event, not per reading."
    }

    normal: Sources = option(
        "Normal data: a row per unit, or per reading of a stream.", "inputs", ()
    )
    traces: Sources = option("Sensor traces; each unit is then judged as a whole.", "inputs", ())
    check: Sources = option("New data to judge in the report, laid out alike.", "inputs", ())
    normal_first: Lead = option(
        "Only the start of each machine's data is known to be normal (300, 25% or 14d); "
        "the rest is judged.",
        "inputs",
    )
    unlabelled: bool = option("The data may hold anomalies: find them.", "inputs", False)
    clean: bool = option("As --unlabelled, and write cleaned.csv without them.", "inputs", False)
    periods: Sources = option("Known abnormal periods: a start and an end per row.", "inputs", ())
    failures: Sources = option(
        "A failure log. The time round each is not learned, and the alarms are held against it.",
        "inputs",
        (),
    )
    judgements: Sources = option(
        "Judged alerts, as the fleet page exports them. They say which rows are normal.",
        "inputs",
        (),
    )
    stream: bool = option("The rows are in order of time, though none is given.", "inputs", False)
    layout: Layout | None = option(
        "How the traces are laid out. Without traces, rows means a stream with a row per sensor.",
        "inputs",
    )

    window: Duration = option("Judge long recordings in pieces, such as 0.5s.", "signals")

    time: Column = option("When; without --traces, the rows are then a stream.", "roles")
    id: Columns = option("What names a machine of a stream, or else a unit.", "roles", ())
    settings: Columns = option(
        "The conditions, such as load, speed and ambient. They explain and never alarm.",
        "roles",
        (),
    )
    mode: Column = option("The operating mode or recipe (default: found in the data).", "roles")
    group: Column = option(
        "The campaigns of a stream, between which levels may shift; else lots.", "roles"
    )
    corrective: Corrective = option(CORRECTIVE, "roles")
    target: Column = option("Labels; blank means not known.", "roles")
    positive: Classes = option("The abnormal classes (default: by their meaning).", "roles", ())
    along: Column = option("The axis of the traces.", "roles")
    step: Column = option("The recipe step or chamber of each sample.", "roles")
    split: Column = option("A given split: the test rows are only judged.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option(
        "Sensors to learn as they are, even like counters, ids or faults.", "roles", ()
    )

    false_alarm_rate: Number = option(
        "The share of normal rows that may be in alarm (default: 0.01, or what labels suggest).",
        "decision",
        ge=1e-9,
        le=0.5,
    )
    persistence: Annotated[int, Placeholder("N")] = option(
        "Readings in a row that open a stream's alarm (default: 2).", "decision", 2, ge=1, le=1000
    )
    hysteresis: Annotated[float, Placeholder("X")] = option(
        "It closes this share of the limit below it (default: 0.2).", "decision", 0.2, ge=0, le=0.9
    )
    deadband: Deadbands = option(
        "No deviation of a sensor within X, in its own units, is an alarm.", "decision", ()
    )
    horizon: Length = option(
        "With --failures: how early an alarm counts as a warning (default: 60d, or a sixth of "
        "the history if that is less).",
        "decision",
    )
    cost_miss: Number = option("With labels: the cost of a missed abnormal row.", "decision", gt=0)
    cost_false_alarm: Number = option(
        "With labels: the cost of a normal row in alarm.", "decision", gt=0
    )

    models: Names = option(
        "The detectors to combine: isolation, pca, robust, neighbours, svm, single, or all. "
        "Streams also have expected, dynamic-pca, residuals, levels, noise and creep; traces have "
        "fpca, residuals and summaries. Both have recurrent autoencoders: lstm, gru and rnn.",
        "model",
        (),
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not (self.normal or self.traces or self.signals or self.images):
            raise ValueError("Name a file of normal data, --traces, --signals or --images.")
        if not self.traces and (self.prepare or self.along or self.step):
            raise ValueError("--prepare, --along and --step need --traces.")
        if self.traces and self.stream:
            raise ValueError("--traces are judged a unit at a time. Leave out --stream.")
        if sum(map(bool, (self.check, self.normal_first, self.split))) > 1:
            raise ValueError("Give only one of --check, --normal-first and --split.")
        if self.check and self.normal and self.traces:
            raise ValueError(
                "--check takes a table or traces, not both. Give the new units with the normal "
                "ones and mark them with --split, or use runout score."
            )
        if (self.traces or self.images) and (self.settings or self.deadband or self.failures):
            raise ValueError("--settings, --deadband and --failures are for streams and tables.")
        if self.horizon and not self.failures:
            raise ValueError("--horizon needs --failures, the log to hold the alarms against.")
        if self.target and self.periods:
            raise ValueError("Give the labels as --target or as --periods, not both.")
        if self.positive and not self.target:
            raise ValueError("--positive needs --target, the column of labels.")
        if (self.cost_miss is None) != (self.cost_false_alarm is None):
            raise ValueError("Give both costs, or neither.")
        if self.cost_miss and not (self.target or self.periods):
            raise ValueError("Costs need labels to weigh. Give --target or --periods.")
        return self

    @model_validator(mode="after")
    def _files_fit(self) -> Self:
        require_source(self, "signals", "window")
        if self.images and (self.traces or self.signals or self.stream or self.periods):
            raise ValueError(
                "--images are judged by themselves. Give other inputs a run of their own."
            )
        if self.window and (self.reads_machines or self.traces or self.periods):
            raise ValueError("--window cannot go with --traces, --time, --stream or --periods.")
        if (self.images or self.signals) and self.check and (self.normal or self.traces):
            raise ValueError(
                "--check takes pictures or recordings, and no table with them. Give the new ones "
                "with the normal ones and mark them with --split, or use runout score."
            )
        return self

    @property
    def rate(self) -> float:
        return self.false_alarm_rate or DEFAULT_RATE

    @property
    def reads_machines(self) -> bool:
        return not self.traces and bool(self.time or self.stream or self.failures)

    @property
    def roles(self) -> Roles:
        return Roles(**{name: getattr(self, name) for name in Roles.__dataclass_fields__})


SPEC = AnomalySpec
