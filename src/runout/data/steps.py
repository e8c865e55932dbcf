"""The steps that prepare curves, as users write them: ``savgol:11:2:1`` or ``log@flow``."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from runout.data.errors import InputError, listed
from runout.data.tags import saved


@dataclass(frozen=True)
class StepSyntax:
    """How a step is written. A default of NaN means that the number must be given."""

    usage: str = ""
    defaults: tuple[float, ...] = ()
    allows: Callable[..., bool] = lambda *numbers: True
    learns: bool = False  # from other curves than the one in hand


def _are_whole(*numbers: float) -> bool:
    return all(number >= 0 and number.is_integer() for number in numbers)


def _is_filter(window: float, order: float, derivative: float) -> bool:
    fits = derivative <= order < min(window, 7)
    return _are_whole(window, order, derivative) and window % 2 == 1 and fits


_RANGE = StepSyntax(
    ":LOW:HIGH, with LOW under HIGH; either may be blank",
    (-math.inf, math.inf),
    lambda low, high: low < high and (math.isfinite(low) or math.isfinite(high)),
)
FORMS = {
    "axis": _RANGE,
    "values": _RANGE,
    "grid": StepSyntax(
        ":POINTS, 2 to 100000", (math.nan,), lambda n: _are_whole(n) and 2 <= n <= 1e5
    ),
    "bin": StepSyntax(":WIDTH, above 0", (math.nan,), lambda width: width > 0),
    "thin": StepSyntax(
        ":N, to keep every Nth sample", (math.nan,), lambda n: _are_whole(n) and 1 <= n < 1e9
    ),
    **dict.fromkeys(("centre", "scale", "minmax", "snv"), StepSyntax()),
    **dict.fromkeys(("sqrt", "square", "exp", "logit", "negate"), StepSyntax()),
    "log": StepSyntax(":OFFSET, which is added first", (0.0,)),
    "standardise": StepSyntax(learns=True),
    "msc": StepSyntax(learns=True),
    "savgol": StepSyntax(
        ":WINDOW:ORDER:DERIVATIVE, with WINDOW odd and above ORDER, and DERIVATIVE <= ORDER <= 6",
        (11.0, 2.0, 0.0),
        _is_filter,
    ),
    "detrend": StepSyntax(
        ":DEGREE, 0 to 6", (1.0,), lambda degree: _are_whole(degree) and degree <= 6
    ),
    "baseline": StepSyntax(
        ":STIFFNESS, above 0 and at most 1", (0.05,), lambda share: 0 < share <= 1
    ),
    **dict.fromkeys(("align:start", "align:max", "align:min", "align:unit"), StepSyntax()),
    "align:step": StepSyntax(learns=True),
    "align:dtw": StepSyntax(
        ":WINDOW, above 0 and at most 1", (1.0,), lambda w: 0 < w <= 1, learns=True
    ),
    "align:dtw-open": StepSyntax(learns=True),
}
_SPELLINGS = {"center": "centre", "standardize": "standardise"}


@saved("functional.preparation_step")
@dataclass(frozen=True)
class PreparationStep:
    """With a ``sensor``, a step changes only that one, or aligns all by it."""

    name: str
    numbers: tuple[float, ...] = ()
    sensor: str | None = None

    @classmethod
    def parse(cls, text: str) -> "PreparationStep":
        """Read ``NAME[:NUMBER...][@SENSOR]``."""
        body, _, sensor = text.partition("@")
        name, *words = (word.strip() for word in body.lower().split(":"))
        if name == "align" and words:
            name = f"align:{words.pop(0)}"
        name = _SPELLINGS.get(name, name)
        if name not in FORMS:
            raise InputError(f"There is no step '{text}'. The steps are {', '.join(FORMS)}.")
        form = FORMS[name]
        numbers = list(form.defaults) + [math.nan] * (len(words) - len(form.defaults))
        for place, word in enumerate(words[: len(form.defaults)]):
            numbers[place] = _number(word) if word else numbers[place]
        if any(map(math.isnan, numbers)) or not form.allows(*numbers):
            raise InputError(f"Cannot read the step '{text}'. Write {name}{form.usage}.")
        return cls(name, tuple(numbers), sensor.strip() or None)

    @property
    def learns(self) -> bool:
        """Whether the result for one curve depends on the curves that were learned from."""
        return FORMS[self.name].learns

    def __str__(self) -> str:
        usual = self.numbers == FORMS[self.name].defaults
        words = [f"{n:.12g}" if math.isfinite(n) else "" for n in self.numbers if not usual]
        return ":".join([self.name, *words]) + (f"@{self.sensor}" if self.sensor else "")


def _number(word: str) -> float:
    try:
        return float(word) if math.isfinite(float(word)) else math.nan
    except ValueError:
        return math.nan


def as_steps(steps: str | Iterable[PreparationStep | str]) -> tuple[PreparationStep, ...]:
    """Steps from their text, which is one string with commas or several strings."""
    each = [text for text in steps.split(",") if text.strip()] if isinstance(steps, str) else steps
    return tuple(
        step if isinstance(step, PreparationStep) else PreparationStep.parse(step) for step in each
    )


def check_sensors(steps: Iterable[PreparationStep], sensors: Collection[str]) -> None:
    """Refuse a step whose sensor is in no set of traces."""
    for step in steps:
        if step.sensor and step.sensor not in sensors:
            raise InputError(
                f"The step '{step}' names no sensor. The sensors are {listed(sensors, 20)}."
            )
