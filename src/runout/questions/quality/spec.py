"""The options of ``runout quality``."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.roles import Layout, Roles
from runout.pipeline.attachments.options import ImageOptions, SignalOptions, require_source
from runout.pipeline.options import ClassOptions, DecisionOptions, MapOptions, PrepareOptions
from runout.pipeline.spec import (
    LABEL,
    ArraySources,
    Column,
    Columns,
    Length,
    Names,
    Number,
    Placeholder,
    Sources,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs

if TYPE_CHECKING:
    from runout.data.maps import MapRoles

IMBALANCE = ("weights", "costs", "undersample", "oversample", "smote")


def _as_extent(value: object) -> object:
    if value is None:
        return None
    try:
        is_sound = 0 < float(str(value).removesuffix("%")) < float("inf")
    except ValueError:
        is_sound = False
    if not is_sound:
        raise ValueError("write a positive number in the units of the axis, or a share such as 50%")
    return str(value)


Extent = Annotated[str | None, BeforeValidator(_as_extent), Placeholder("X"), LABEL]


class QualitySpec(
    ClassOptions, DecisionOptions, PrepareOptions, MapOptions, SignalOptions, ImageOptions
):
    """The options of ``runout.quality``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=40, cause={"etch_chamber": "ETCH-2B"}, odds_ratio=20).drop("yield")
    >>> result = runout.quality(fab, target="result", group="lot", models="lasso")
    >>> result.drivers[0]["source"]
    'etch_chamber'
    """

    question = "quality"
    positional = "table"
    sure_files = ("model.runout", "predictions.csv")
    large_inputs = LargeInputs("unit", ("table", "traces"))
    form_hints = FormHints(
        target_rules=("outcome_name", "outcome_file"), splits_by_lot=True, main_is_of_units=True
    )

    table: Sources = option("Tables with a row per unit.", "inputs", ())
    traces: Sources = option("Sensor traces: files, folders, zips or globs.", "inputs", ())
    layout: Layout | None = option("How the traces are laid out (default: inferred).", "inputs")
    up_to: Extent = option(
        "Use only this much of each trace from its start, such as 15 or 50%.", "inputs"
    )

    maps: ArraySources = option("Wafer maps: die tables, STDF files or arrays.", "maps", ())

    target: Column = option("The outcome; blank means not known yet.", "roles")
    id: Columns = option("What names a unit.", "roles", ())
    time: Column = option("When a unit was made; validation then runs forward in time.", "roles")
    known_after: Length = option(
        "How long an outcome takes to arrive, such as 14d or 0; earlier ones are then inputs.",
        "roles",
    )
    along: Column = option("The axis of the traces.", "roles")
    step: Column = option("The recipe step or chamber of each sample.", "roles")
    group: Column = option("Lots or the like, which validation never splits.", "roles")
    split: Column = option("A given split: train, validation or test.", "roles")
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Inputs to keep although they look like leaks or ids.", "roles", ())

    escape_rate: Number = option(
        "The share of bad units tolerated among those that skip a test.", "decision", gt=0, lt=1
    )
    bad_below: Number = option("A numeric target under this makes a unit bad.", "decision")
    bad_above: Number = option("A numeric target over this makes a unit bad.", "decision")

    models: Names = option(
        "The members of the blend: lasso, extra-trees, boosting, ridge, texture, kernel-ridge, "
        "gaussian-process, cart, forest, adaboost, discrimination, svm, efsvm, linear, pls, or "
        "all; with --traces also the networks rnn, lstm and gru. Several give a "
        "leaderboard.",
        "model",
        (),
    )
    imbalance: (
        Literal["weights", "costs", "undersample", "oversample", "smote", "compare"] | None
    ) = option("Give rare classes more say in training, or compare the ways to.", "model")
    criterion: Literal["gini", "entropy"] = option(
        "How cart chooses splits (default: gini).", "model", "gini"
    )
    kernel: Literal["rbf", "linear", "poly", "sigmoid"] = option(
        "Of svm and efsvm (default: rbf).", "model", "rbf"
    )

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.sources:
            raise ValueError("Name a table, --traces, --maps, --images or --signals.")
        require_source(self, "maps", "x", "y", "bin", "pass_bin", "value")
        if not self.traces and (self.prepare or self.up_to):
            raise ValueError("--prepare and --up-to need --traces.")
        if self.imbalance == "costs" and self.cost_miss is None:
            raise ValueError("--imbalance costs needs --cost-miss and --cost-false-alarm.")
        if self.known_after and not self.time:
            raise ValueError("--known-after needs --time, the column that says when.")
        low, high = self.bad_below, self.bad_above
        if low is not None and high is not None and low >= high:
            raise ValueError("--bad-below must be less than --bad-above.")
        return self

    @property
    def roles(self) -> Roles:
        return Roles(**{name: getattr(self, name) for name in Roles.__dataclass_fields__})

    @property
    def map_roles(self) -> "MapRoles":
        from runout.data.maps import MapRoles

        return MapRoles(self.id, self.x, self.y, self.bin, self.pass_bin, self.value)


SPEC = QualitySpec
