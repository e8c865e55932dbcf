"""Window features of one sensor's past readings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from runout.data.as_of import last_entry, values_at
from runout.data.examples import FeatureKind, sample_rows
from runout.data.fleet import Timeline
from runout.data.formatting import number
from runout.data.tags import saved
from runout.features.fleet._windows import WindowLengths
from runout.series.windows import STATISTICS, rolling, tumbling

_ROUNDING = 1e-9  # of a sensor's spread
_QUIETEST = 0.02  # a machine's own spread is taken as at least this share of the fleet's


@dataclass(frozen=True)
class FleetFeature:
    """One column of the matrix, in the engineer's terms."""

    source: str
    words: str = ""
    form: Literal["number", "time", "age", "past", "fleet", "flag"] = "number"
    origin: float = 0.0  # was subtracted from its values
    kind: FeatureKind = FeatureKind.NUMBER
    opposite: str = ""  # of a flag: the words for where it is not set

    @property
    def name(self) -> str:
        if self.form == "flag":
            return self.words
        return f"{self.source}, {self.words}" if self.words else self.source

    def stated(self, value: float, spans: WindowLengths) -> str:
        """The feature and its value as text, such as ``vibration, mean over 24 h: 52.1``."""
        if self.form == "flag":
            return self.words if value else self.opposite
        if self.kind == FeatureKind.CATEGORY:
            return self.source
        if self.form in ("time", "age"):
            return f"{self.name}: {'none on record' if np.isnan(value) else spans.words(value)}"
        digits = 5 if abs(self.origin) > 30 * abs(value) else 3
        shown = "missing" if np.isnan(value) else number(value + self.origin, digits)
        return f"{self.name}: {shown}"


Column = tuple[FleetFeature, np.ndarray]


@saved("fleet.sensor_scale")
@dataclass(frozen=True)
class SensorEncoder:
    """One sensor's features. ``level`` keeps precision in float32; ``spread`` limits ratios."""

    name: str
    level: float
    spread: float

    @classmethod
    def learn(cls, name: str, values: np.ndarray) -> "SensorEncoder":
        sample = values[sample_rows(np.arange(0, len(values), len(values) // 10**6 + 1), 20_000)]
        known = np.sort(sample[~np.isnan(sample)])
        if not len(known):
            return cls(name, 0.0, 1.0)
        low, level, high = known[[len(known) // 6, len(known) // 2, -1 - len(known) // 6]]
        return cls(name, float(level), float((high - low) / 2 or known.std() or 1.0))

    def columns(
        self, readings: Timeline, values: np.ndarray, at: Timeline, spans: WindowLengths
    ) -> Iterator[Column]:
        asked = np.flatnonzero(np.diff(at.offsets))
        start, stop = readings.offsets[[asked[0], asked[-1] + 1]] if len(asked) else (0, 0)
        known = start + np.flatnonzero(~np.isnan(values[start:stop]))
        readings, values = readings.only(known), values[known]
        last = last_entry(readings, at)
        is_recent = at.times - values_at(readings.times, last) < spans.rolling[-1]
        present = np.where(is_recent, values_at(values, last), np.nan)
        yield self._level("latest reading", present)

        means = []
        for width in spans.rolling:
            if width > 1.5 * spans.interval:
                statistics = rolling(readings, values, at, width)
                means.append((width, statistics[0].copy()))
                yield from self._window(f"over {spans.words(width)}", statistics, width, spans)
            else:
                means.append((width, present))
        for width in spans.tumbling:
            statistics = tumbling(readings, values, at, width)
            words = f"of the last full {spans.words(width)}"
            yield from self._window(words, statistics, width, spans)

        # The baseline window ends where the recent one begins, so it excludes the change.
        recent = means[: max(len(means) - 1, 1)]
        usual, scatter, *_ = rolling(readings, values, at.shifted(-recent[-1][0]), spans.past)
        scatter = np.maximum(scatter, _QUIETEST * self.spread)
        for width, mean in recent:
            words = f"last {spans.words(width)} against its own past, in SDs"
            yield (
                FleetFeature(self.name, words, "past"),
                self._zero_rounding(mean - usual) / scatter,
            )
        width, mean = recent[0]
        words = f"last {spans.words(width)} against the fleet, in SDs"
        yield FleetFeature(self.name, words, "fleet"), self._zero_rounding(mean - self.level)
        if lookback := spans.lookback:
            for end in lookback.ends:
                mean = lookback.mean(readings, values, at, end)
                yield self._level(f"mean {spans.step_words(end)}", mean, FeatureKind.READING)

    def _window(
        self, words: str, statistics: np.ndarray, width: float, spans: WindowLengths
    ) -> Iterator[Column]:
        for name, values in zip(STATISTICS, statistics, strict=True):
            if name != "mean" and not spans.shows_shape(width):
                return
            if name == "slope":
                yield FleetFeature(self.name, f"trend {words}"), values * width
            elif name == "SD":
                yield FleetFeature(self.name, f"SD {words}"), values
            else:
                yield self._level(f"{name} {words}", values)

    def _level(
        self, words: str, values: np.ndarray, kind: FeatureKind = FeatureKind.NUMBER
    ) -> Column:
        measure = FleetFeature(self.name, words, origin=self.level, kind=kind)
        return measure, self._zero_rounding(values - self.level)

    def _zero_rounding(self, differences: np.ndarray) -> np.ndarray:
        """Set rounding errors to zero: trees split at zero, and their sign is arbitrary."""
        differences[np.abs(differences) < _ROUNDING * self.spread] = 0
        return differences
