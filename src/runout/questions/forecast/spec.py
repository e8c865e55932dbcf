"""The options of ``runout forecast``."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from runout.data.durations import is_plain, size_of
from runout.data.errors import InputError, listed
from runout.data.roles import Roles
from runout.pipeline.spec import (
    LABELS,
    Accepts,
    Column,
    Columns,
    Length,
    Names,
    Placeholder,
    Sources,
    Spec,
    as_list,
    as_texts,
    flag,
    option,
)
from runout.pipeline.traits import FormHints, LargeInputs

ARIMA = "arima"
LINEAR, CELLS = ("lags", "damped"), ("rnn", "lstm", "gru")
MODELS = (ARIMA, *LINEAR, *CELLS)
NO_SEASON = "none"


Orders = Annotated[tuple[int, ...], BeforeValidator(as_list), Accepts("str | Sequence[int] | None")]


class ForecastSpec(Spec):
    """The options of ``runout.forecast``.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.furnaces import simulate_furnaces
    >>> hours = simulate_furnaces(count=1, days=7).readings["time", "exhaust_c"]
    >>> result = runout.forecast(hours, target="exhaust_c", horizon="6h", order=(1, 0, 0))
    >>> len(result.tables["forecast"])
    6
    """

    question = "forecast"
    positional = "series"
    sure_files = (
        "model.runout",
        "forecast.csv",
        "series.csv",
        "coefficients.csv",
        "decomposition.csv",
    )
    large_inputs = LargeInputs("machine", ("series",), shared=("future",), can_sample=False)
    form_hints = FormHints(
        target_rules=("outcome_name", "only_measurement"),
        joins="fleet",
        main_is_largest=True,
        skips_side_tables=True,
    )

    series: Sources = option(
        "A row per reading. Later rows with a blank target hold known inputs.", "inputs", ()
    )
    future: Sources = option(
        "Known inputs for the horizon, such as a production plan, by time and any id.", "inputs", ()
    )

    target: Columns = option("What to forecast. Each column is a series of its own.", "roles", ())
    time: Column = option("When: dates, or a running number such as cycles.", "roles")
    id: Columns = option("What tells several series apart.", "roles", ())
    known: Columns = option(
        "Inputs known in advance (default: those filled in over the horizon).", "roles", ()
    )
    ignore: Columns = option("Columns to leave out.", "roles", ())

    horizon: Length = option("How far ahead: a number of steps, or a time such as 36h.", "decision")
    limit: Annotated[tuple[float, ...], BeforeValidator(as_list), Placeholder("X[,X]"), LABELS] = (
        option(
            "Give the chance of crossing this value and when. Two values are a band.",
            "decision",
            (),
        )
    )
    side: Literal["above", "below"] | None = option(
        "Where one limit is crossed to (default: away from where the readings began).", "decision"
    )

    every: Length = option(
        "The step, over which readings are averaged (default: their usual spacing).", "model"
    )
    season: Annotated[
        tuple[str, ...], BeforeValidator(as_texts), Placeholder("LENGTH,..."), LABELS
    ] = option("Seasons in steps or as times, such as 24 or 1d,1w; or none.", "model", ())
    order: Annotated[Orders, Placeholder("P,D,Q")] = option(
        "The ARIMA orders (default: chosen for each series).", "model", ()
    )
    seasonal_order: Annotated[Orders, Placeholder("P,D,Q")] = option(
        "With --order: the orders for the first --season.", "model", ()
    )
    transform: Literal["log", "none"] | None = option(
        "Model logarithms (default: where they fit clearly better).", "model"
    )
    keep_outliers: bool = option("Believe every reading, however wild.", "model", False)
    models: Names = option(
        f"Of {', '.join(MODELS)}; several are blended (default: the first three).", "model", ()
    )
    window: Annotated[int | None, Placeholder("N")] = option(
        "The steps that a network looks back (default: 48 to 128).", "model", ge=2, le=1000
    )

    @model_validator(mode="after")
    def _question_is_clear(self) -> Self:
        if not self.series:
            raise ValueError("Name a file with a row per reading.")
        if self.horizon is None:
            raise InputError(
                "Give --horizon: a number of steps, or a time such as 36h.", option="horizon"
            )
        for name in ("horizon", "every"):
            if (length := getattr(self, name)) is not None and size_of(length) <= 0:
                raise InputError(f"{flag(name)} must be more than zero.", option=name)
        if is_plain(self.horizon) and not float(self.horizon).is_integer():
            raise InputError("--horizon counts steps, so give a whole number.", option="horizon")
        if len(self.limit) > 2 or len(set(self.limit)) < len(self.limit):
            raise ValueError("--limit takes one value, or two different ones for a band.")
        if self.side and len(self.limit) != 1:
            raise ValueError("--side goes with one --limit.")
        return self

    @model_validator(mode="after")
    def _model_is_clear(self) -> Self:
        for name in ("order", "seasonal_order"):
            orders = getattr(self, name)
            if orders and (
                len(orders) != 3 or min(orders) < 0 or orders[1] > 2 or max(orders) > 30
            ):
                raise ValueError(
                    f"{flag(name)} takes three whole numbers up to 30, such as 1,1,1. The second, "
                    "the differences, is at most 2."
                )
        for length in self.seasons:
            try:
                size_of(length)
            except ValueError as error:
                raise ValueError(f"--season cannot be '{length}': {error}.") from None
        if self.seasonal_order and not (self.order and self.seasons):
            raise ValueError("--seasonal-order needs --order and --season.")
        if unknown := [name for name in self.models if name not in MODELS]:
            raise ValueError(f"--models has no {listed(unknown)}. Choose from {listed(MODELS)}.")
        if self.models and self.linear and ARIMA not in self.models:
            raise ValueError(
                f"ARIMA gives {listed(self.linear)} their intervals. Add arima to --models."
            )
        if self.window and not self.cells:
            raise ValueError("--window is for networks, such as --models arima,lstm.")
        return self

    @property
    def seasons(self) -> tuple[str, ...]:
        return tuple(each for each in self.season if each.lower() not in (NO_SEASON, "0", "1"))

    @property
    def cells(self) -> tuple[str, ...]:
        """The networks that were asked for."""
        return tuple(name for name in CELLS if name in self.models)

    @property
    def linear(self) -> tuple[str, ...]:
        """The members that join ARIMA. With the user's own orders, none do unless asked for."""
        return tuple(n for n in LINEAR if n in self.models or not (self.models or self.order))

    @property
    def roles(self) -> Roles:
        return Roles(id=self.id, time=self.time, ignore=self.ignore)


SPEC = ForecastSpec
