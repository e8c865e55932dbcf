"""The options of ``runout life``."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.durations import size_of
from runout.data.errors import listed
from runout.data.roles import CensoringRoles, LifeRoles, Roles
from runout.pipeline.attachments.options import SignalOptions
from runout.pipeline.options import CORRECTIVE, Corrective, failure_option
from runout.pipeline.spec import (
    Accepts,
    Column,
    Columns,
    Length,
    Names,
    Number,
    Placeholder,
    Segments,
    Sources,
    as_names,
    flag,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs

Approach = Literal["histories", "degradation", "lifetimes", "logs"]
MODELS = ("net", "boosting", "indicator", "similarity", "rnn", "lstm", "gru")
FUNCTION = "<Python function>"

# The options that only some approaches use.
_USED_BY: dict[Approach, tuple[str, ...]] = {
    "histories": ("settings", "cap", "models", "generate", "trust"),
    "degradation": ("fails_at", "law", "prior", "temperature"),
    "lifetimes": ("count", "entry"),
}
_NEEDS: dict[Approach, str] = {
    "histories": "run-to-failure histories, without --fails-at or --age",
    "degradation": "degradation to a threshold: give --indicator and --fails-at",
    "lifetimes": "a table of lifetimes: give --age",
}


def _prior(text: str) -> tuple[str, tuple[float, float]]:
    name, _, value = text.partition("=")
    mean, _, deviation = value.partition(":")
    try:
        numbers = float(mean), float(deviation or 0)
    except ValueError:
        numbers = math.nan, 0
    if not math.isfinite(sum(numbers)) or numbers[1] < 0:
        raise ValueError("write NAME=VALUE or NAME=MEAN:DEVIATION, such as life=5000:1500")
    return name.strip(), numbers


def _as_priors(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = ((n, v if isinstance(v, list | tuple) else [v]) for n, v in value.items())
        value = [f"{name}={':'.join(map(str, numbers))}" for name, numbers in pairs]
    texts = as_names(value)
    for text in texts if isinstance(texts, list | tuple) else ():
        _prior(str(text))
    return texts


class LifeSpec(SignalOptions):
    """The options of ``runout.life``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.wear import simulate_wear
    >>> pumps = simulate_wear(failed=30, running=10).readings.group_by("pump").last()
    >>> result = runout.life(pumps, id="pump", age="day", failed="status")
    >>> result.summary["weibull"]["shape"] > 1  # they wear out
    True
    """

    question = "life"
    positional = "readings"
    sure_files = ("model.runout", "predictions.csv")
    large_inputs = LargeInputs("machine", ("readings",), beside=("failures", "maintenance"))
    form_hints = FormHints(
        joins="fleet", main_is_largest=True, skips_side_tables=True, takes_lifetimes=True
    )
    scoring_switches: ClassVar = {
        "all_rows": "Score every reading, and not only each machine's latest."
    }

    readings: Sources = option("A row per reading; with --age, a row per unit.", "inputs", ())
    failures: Sources = option(
        "A log of failures; each starts a new life. It may stand alone.", "inputs", ()
    )
    maintenance: Sources = option("A log of replacements made before failure.", "inputs", ())

    id: Columns = option("What names a unit.", "roles", ())
    time: Column = option("When: dates, or a running number such as cycles.", "roles")
    failed: Column = option("The status: failed, or censored, suspended or running.", "roles")
    censored: Column = option("Instead of that: a status whose 1 means not failed.", "roles")
    component: Annotated[str | None, Placeholder("COL[=NAME]")] = option(
        "The failure log's column of components, which each have a life; or one of them; or none.",
        "roles",
    )
    corrective: Corrective = option(CORRECTIVE, "roles")
    all_failed: bool = option("Every record ends in a failure.", "roles", False)
    settings: Columns = option("Operating settings, from which regimes are found.", "roles", ())
    indicator: Annotated[str | None, Placeholder("EXPR")] = option(
        "A physical health indicator: a column, or arithmetic such as 'power / flow'.", "roles"
    )
    fails_at: Number = option("The indicator's value at failure.", "roles")
    temperature: Column = option("Heat that speeds up wear, in degrees Celsius.", "roles")
    age: Column = option("In a table of lifetimes: the age at failure, or at present.", "roles")
    count: Column = option("How many units a row of lifetimes stands for.", "roles")
    entry: Column = option("The age at which observation of a unit began.", "roles")
    covariates: Columns = option(
        "Columns that lengthen or shorten lives, such as a material.", "roles", ()
    )
    ignore: Columns = option("Columns to leave out.", "roles", ())
    trust: Columns = option("Sensors to keep although they look like leaks.", "roles", ())

    cost_miss: Number = option("What a failure costs, on top of the replacement.", "decision", gt=0)
    cost_false_alarm: Number = option(
        "What a planned replacement costs: the worth of a whole life.", "decision", gt=0
    )
    cost_wasted_life: Number = option(
        "Instead of that: the cost of each cycle or hour of life given up.", "decision", gt=0
    )
    horizon: Length = option("Give the probability of failing within this time.", "decision")

    cap: Length = option(
        "Predict no more remaining life than this (default: from where wear begins).", "model"
    )
    models: Names = option(
        f"Of {', '.join(MODELS)} (default: by the number of failures).", "model", ()
    )
    generate: Literal["auto", "never"] = option(
        "Add generated histories where validation shows a gain (default: auto).", "model", "auto"
    )
    law: Annotated[Any, Placeholder("LAW"), Accepts("str | Callable[..., Any] | None")] = option(
        "learned (the default), linear, exponential, power, paris, tool-wear, battery-fade, or "
        "your own over the age t, such as 'a * exp(b * t)'.",
        "model",
    )
    prior: Annotated[
        tuple[str, ...],
        BeforeValidator(_as_priors),
        Placeholder("NAME=MEAN:SD,..."),
        Accepts("str | Sequence[str] | Mapping[str, float | Sequence[float]] | None"),
    ] = option(
        "What you know of life, noise, exponent, activation_energy or your law's parameters. "
        "A value without a deviation is taken as certain.",
        "model",
        (),
    )
    distribution: Literal["weibull", "lognormal"] | None = option(
        "Of lifetimes (default: Weibull, unless the lognormal fits clearly better).", "model"
    )

    @property
    def approach(self) -> Approach:
        if not self.readings and not self.signals:
            return "logs"
        return "lifetimes" if self.age else "histories" if self.fails_at is None else "degradation"

    @model_validator(mode="after")
    def _approach_is_clear(self) -> Self:
        given = self.given()
        if self.approach == "logs":
            if not self.failures:
                raise ValueError(
                    "Name a file of readings, or of lifetimes with --age, or give --failures."
                )
            for name in given.keys() & {"age", "indicator", "covariates", "fails_at", "ignore"}:
                raise ValueError(f"{flag(name)} is not for logs alone. Name the readings too.")
        for name in () if self.failures else given.keys() & {"component", "corrective"}:
            raise ValueError(f"{flag(name)} names a column of --failures. Give that too.")
        if self.distribution and self.approach not in ("lifetimes", "logs"):
            raise ValueError(f"--distribution is for {_NEEDS['lifetimes']}.")
        for approach, names in _USED_BY.items():
            if approach != self.approach and (name := next((n for n in names if n in given), "")):
                raise ValueError(f"{flag(name)} is for {_NEEDS[approach]}.")
        if self.covariates and self.approach == "histories":
            raise ValueError(
                "--covariates is for --age or --fails-at. For run-to-failure histories, name "
                "operating conditions with --settings."
            )
        for name in ("time", "failures", "maintenance", "indicator", "signals") if self.age else ():
            if name in given:
                raise ValueError(f"{flag(name)} is for readings, and --age for lifetimes alone.")
        if not failure_option(self) and self.approach != "degradation":
            others = "" if self.age else ", --failures FILE, --indicator COL with --fails-at X"
            raise ValueError(
                "Nothing says which records end in failure, and taking running units for failed "
                f"ones would teach short lives. Give --failed COL, --censored COL{others}, or "
                "--all-failed if every record does."
            )
        return self

    @model_validator(mode="after")
    def _values_are_sound(self) -> Self:
        planned = [cost for cost in (self.cost_false_alarm, self.cost_wasted_life) if cost]
        if len(planned) != bool(self.cost_miss):
            raise ValueError(
                "Give --cost-miss together with one of --cost-false-alarm and --cost-wasted-life."
            )
        for name in ("cap", "horizon"):
            if (length := getattr(self, name)) is not None and size_of(length) <= 0:
                raise ValueError(f"{flag(name)} must be more than zero.")
        if unknown := [name for name in self.models if name not in MODELS]:
            raise ValueError(f"--models has no {listed(unknown)}. Choose from {listed(MODELS)}.")
        if self.law == FUNCTION:
            raise ValueError(
                "This study's law was a Python function, which is not saved. Repeat the call in "
                "Python, or write the law as arithmetic, such as 'a * exp(b * t)'."
            )
        if not (self.law is None or isinstance(self.law, str) or callable(self.law)):
            raise ValueError("--law must be a name, arithmetic or a function.")
        for name in self.priors.keys() & {"life", "noise"}:
            if self.priors[name][0] <= 0:
                raise ValueError(f"--prior {name} must be more than zero.")
        return self

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        return dict(map(_prior, self.prior))

    @property
    def roles(self) -> Roles:
        roles = CensoringRoles if self.censored else LifeRoles
        return roles(self.id, self.failed or self.censored, self.time, ignore=self.ignore)

    def own_segments(self) -> Segments | None:
        from runout.questions.life._components import component_studies

        return component_studies(self) if self.failures else None

    def given(self) -> dict[str, Any]:
        return super().given() | ({"law": FUNCTION} if callable(self.law) else {})


SPEC = LifeSpec
