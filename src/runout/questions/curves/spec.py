"""The options of ``runout curves``."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.roles import Layout, Roles
from runout.pipeline.options import PrepareOptions
from runout.pipeline.spec import (
    LABELS,
    Column,
    Columns,
    Number,
    Placeholder,
    Sources,
    as_texts,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs

Count = Annotated[int | None, Placeholder("N")]
_MOST_FACTORS = 20
_APPLIES_TO = {
    "knots": ("bspline", "pspline", "fourier", "wavelet", "sparse"),
    "degree": ("bspline", "pspline", "wavelet"),
    "penalty": ("direct", "pspline"),
    "criterion": ("bspline", "pspline", "fourier", "wavelet"),
    "period": ("fourier",),
}


class CurvesSpec(PrepareOptions):
    """The options of ``runout.curves``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.curing import simulate_curing
    >>> traces = simulate_curing(runs=30).traces
    >>> result = runout.curves(traces, id="run", along="time_min", components=2)
    >>> len(result.model.score(traces))
    30
    """

    question = "curves"
    positional = "traces"
    sure_files = ("model.runout", "summaries.csv")
    large_inputs = LargeInputs(
        "unit", ("table", "traces"), not_learned_from=("target_curve", "band")
    )
    form_hints = FormHints(unit_tables="table")

    traces: Sources = option("The curves: files, folders, zips or globs.", "inputs", ())
    table: Sources = option("Supplementary columns, with a row per unit.", "inputs", ())
    layout: Layout | None = option("How the curves are laid out (default: inferred).", "inputs")

    id: Columns = option("What names a unit.", "roles", ())
    along: Column = option("The axis of the curves.", "roles")
    step: Column = option("The recipe step or chamber of each sample.", "roles")
    group: Column = option("Lots or the like, which validation never splits.", "roles")
    ignore: Columns = option("Columns or sensors to leave out.", "roles", ())
    colour: Columns = option("Columns to colour by (default: the most telling).", "roles", ())
    trust: Columns = option("Columns whose zeros and far-off codes are real.", "roles", ())
    factors: Columns = option("Settings from which to predict the curves.", "roles", ())

    golden: Annotated[tuple[str, ...], BeforeValidator(as_texts), Placeholder("ID,..."), LABELS] = (
        option("The unit whose curve is the ideal; of several, their mean.", "decision", ())
    )
    target_curve: Sources = option("The ideal as a file: axis, then values.", "decision", ())
    band: Sources = option("Limits as a file: axis, lower, upper.", "decision", ())

    method: Literal["direct", "bspline", "pspline", "fourier", "wavelet", "sparse"] | None = option(
        "How curves are fitted (default: direct, or sparse for a few readings each).", "model"
    )
    components: Count = option("How many to keep (default: chosen).", "model", ge=1, le=100)
    joint: bool = option("Also find components of all sensors together.", "model", False)
    knots: Count = option("Inner knots, Fourier pairs or wavelets kept.", "model", ge=0, le=500)
    degree: Count = option("Of the splines or wavelets.", "model", ge=0, le=9)
    penalty: Number = option("On roughness; 0 makes direct plain PCA.", "model", ge=0, le=1e12)
    criterion: Literal["bic", "gcv"] | None = option("Chooses a basis (default: bic).", "model")
    period: Number = option("Of the Fourier series (default: the axis's span).", "model", gt=0)
    clusters: Count = option("Cut into this many (default: only at gaps).", "model", ge=1, le=8)

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.traces:
            raise ValueError("Name a file of curves.")
        for name, methods in _APPLIES_TO.items():
            if getattr(self, name) is not None and (self.method or "direct") not in methods:
                raise ValueError(f"--{name} needs --method {' or '.join(methods)}.")
        if self.knots == 0 and self.method in ("fourier", "wavelet"):
            raise ValueError(f"--knots must be 1 or more with --method {self.method}.")
        if self.method == "sparse" and (self.knots or 0) > 50:
            raise ValueError("--knots can be at most 50 with --method sparse.")
        if self.golden and self.target_curve:
            raise ValueError("Give --golden or --target-curve, not both.")
        if len(self.target_curve) > 1 or len(self.band) > 1:
            raise ValueError("--target-curve and --band each take one file, with all sensors.")
        if len(self.factors) > _MOST_FACTORS:
            raise ValueError(f"--factors takes at most {_MOST_FACTORS} columns.")
        return self

    @property
    def roles(self) -> Roles:
        names = ("id", "along", "step", "group", "ignore", "layout")
        return Roles(**{name: getattr(self, name) for name in names})


SPEC = CurvesSpec
