"""Window lengths, chosen from the sampling interval and the horizon unless they are given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runout.data.durations import round_duration
from runout.data.formatting import duration, number
from runout.data.tags import saved
from runout.series.windows import Lookback

_FEWEST_IN_LONGEST = 8  # samples
_FEWEST_FOR_SHAPE = 2.5  # an SD, extremes or a slope need about three samples
_PAST = 4  # times the longest window
_LOOKBACK_STEPS = 24


@saved("fleet.windows")
@dataclass(frozen=True)
class WindowLengths:
    rolling: tuple[float, ...]  # shortest first
    tumbling: tuple[float, ...]
    interval: float  # the usual time between two readings
    in_seconds: bool
    axis: str
    lookback: Lookback | None = None  # set where networks read the longest window step by step

    @property
    def past(self) -> float:
        """The length of the baseline window that recent readings are compared with."""
        return _PAST * self.rolling[-1]

    def with_lookback(self) -> "WindowLengths":
        step = round_duration(self.rolling[-1] / _LOOKBACK_STEPS, self.in_seconds)
        step = min(max(step, self.interval), self.rolling[-1])
        return replace(self, lookback=Lookback(step, int(self.rolling[-1] / step)))

    def step_words(self, end: float) -> str:
        """A step of the lookback in words, given how long ago it ended."""
        assert self.lookback
        start = self.words(end + self.lookback.step)
        return f"from {start} to {self.words(end)} ago" if end else f"in the last {start}"

    def shows_shape(self, width: float) -> bool:
        return width >= _FEWEST_FOR_SHAPE * self.interval

    def words(self, length: float) -> str:
        return duration(length) if self.in_seconds else f"{number(length, 4)} {self.axis}"


def choose_windows(
    interval: float, horizons: Sequence[float], given: Sequence[float], in_seconds: bool, axis: str
) -> WindowLengths:
    """A short window for the present, one as long as the horizon, and a long one for the trend."""
    if given:
        widths = tuple(sorted(set(given)))
        return WindowLengths(widths, widths, interval, in_seconds, axis)
    horizon = horizons[0]
    short = round_duration(max(min(horizons) / 8, interval), in_seconds)
    middle = round_duration(max(horizon, 2 * interval), in_seconds)
    long = round_duration(
        max(4 * horizon, max(horizons), _FEWEST_IN_LONGEST * interval), in_seconds
    )
    block = middle if middle >= _FEWEST_FOR_SHAPE * interval else long
    return WindowLengths(tuple(sorted({short, middle, long})), (block,), interval, in_seconds, axis)
