"""What is wanted of an outcome, and how well a prediction meets that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl
from scipy.special import ndtr

from runout.data.bounds import parse_bounds
from runout.data.errors import InputError, listed
from runout.data.formatting import number
from runout.data.tags import saved
from runout.read.names import match_names
from runout.schema.hints import is_categorical
from runout.schema.target import as_labels

_FORMS = "Write max, min, a value, LOW:HIGH or a class."


@saved("optimize.goal")
@dataclass(frozen=True)
class OutcomeGoal:
    """The outcome of a class is 1 for that class and 0 for any other."""

    name: str
    kind: Literal["max", "min", "value", "range", "class"]
    low: float | None = None  # or the value
    high: float | None = None
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: pl.Series, text: str) -> Self:
        name, is_number = column.name, column.dtype.is_numeric()
        if not is_number or is_categorical(column):
            classes = as_labels(column.drop_nulls().unique().sort()).to_list()
            known = {label.casefold(): label for label in classes}
            asked = [part.strip().casefold().removesuffix(".0") for part in text.split("|")]
            if all(part in known for part in asked):
                return cls(name, "class", labels=tuple(known[part] for part in asked))
            if not is_number:
                raise InputError(
                    f"--goal '{text}' is not a class of '{name}', which has {listed(classes)}.",
                    option="goal",
                )
        if text.lower() in ("max", "min"):
            return cls(name, "max" if text.lower() == "max" else "min")
        try:
            if ":" in text:
                return cls(name, "range", *parse_bounds(f"goal={text}")[0][1])
            if math.isfinite(value := float(text)):
                return cls(name, "value", value)
        except ValueError:
            pass
        raise InputError(f"--goal cannot be '{text}' for '{name}'. {_FORMS}", option="goal")

    @property
    def is_specification(self) -> bool:
        """Whether a part meets it or not."""
        return self.kind in ("range", "class")

    @property
    def words(self) -> str:
        low, high = (number(end, 9) if end is not None else "" for end in (self.low, self.high))
        within = f"from {low} to {high}" if low and high else f"at least {low}"
        return {
            "max": f"the most {self.name}",
            "min": f"the least {self.name}",
            "value": f"{self.name} near {low}",
            "range": f"{self.name} {within if low else f'at most {high}'}",
            "class": f"{self.name} {' or '.join(self.labels)}",
        }[self.kind]

    def outcomes(self, column: pl.Series) -> np.ndarray:
        if self.kind == "class":
            column = as_labels(column).is_in(self.labels)
        return column.cast(pl.Float64).to_numpy().copy()

    def worth(self, mean: np.ndarray, deviation: np.ndarray | float = 1e-150) -> np.ndarray:
        """What is to be made large, as expected of a normal outcome; by default of a known one.

        For a specification it is the chance of meeting it, and for a value minus the distance.
        """
        if self.is_specification:
            return 1 - self.miss(mean, deviation)
        if self.kind == "value":
            z = np.clip((gap := mean - (self.low or 0)) / deviation, -40, 40)
            return -gap * (2 * ndtr(z) - 1) - deviation * np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)
        return -mean if self.kind == "min" else mean

    def miss(self, mean: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
        """The chance of missing a specification, exact also where it is tiny."""
        if self.kind == "class":
            return (1 - mean).clip(0, 1)
        # The small term keeps an outcome that is exactly at a limit inside it.
        below = 0 if self.low is None else ndtr((self.low - mean - 1e-100) / deviation)
        above = 0 if self.high is None else ndtr((mean - self.high - 1e-100) / deviation)
        return np.minimum(below + above, 1)


def goal_texts(targets: Sequence[str], entries: Sequence[str]) -> list[str]:
    """The goal of each target. Those without a name go in order, or one for all the rest."""
    named, bare = {}, []
    for entry in entries:
        name, _, text = (part.strip() for part in entry.rpartition("="))
        if not name:
            bare.append(text)
        elif target := match_names([name], targets).get(name):
            named[target] = text
        else:
            raise InputError(
                f"--goal names '{name}', which is not in --target. Add it there.", option="goal"
            )
    rest = [target for target in targets if target not in named]
    if len(bare) != len(rest) and not (len(bare) == 1 and rest):
        raise InputError(
            f"--goal needs one goal for each of {listed(targets)}, as in --goal {targets[0]}=max.",
            option="goal",
        )
    named |= zip(rest, bare * len(rest), strict=False)
    return [named[target] for target in targets]
