"""What the report's sections share: times as text, and a chart per series."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from runout.data.content import Block, Chart, ChartGallery, Values
from runout.questions.forecast._clock import DAY
from runout.questions.forecast._evidence import Evidence
from runout.questions.forecast._history import History


def times(evidence: Evidence, history: History, first: int, count: int) -> Values:
    """Consecutive slots of a series for the axis of a chart."""
    clock = evidence.model.intake.clock
    stamps = clock.stamps(first + np.arange(count), history.phase)
    return stamps.dt.to_string("%FT%T%.f").to_list() if clock.is_dated else stamps.to_numpy()


def when(evidence: Evidence, stamp: datetime | float | None) -> str:
    """A time as finely as the steps need."""
    clock = evidence.model.intake.clock
    if not isinstance(stamp, datetime):
        return "" if stamp is None else f"{clock.name} {stamp:,.12g}"
    if clock.seconds >= DAY:
        return f"{stamp:%Y-%m-%d}"
    return f"{stamp:%Y-%m-%d %H:%M}" if clock.seconds >= 60 else f"{stamp:%Y-%m-%d %H:%M:%S}"


def gallery(charts: Sequence[Chart]) -> list[Block]:
    return [ChartGallery("Series", charts)] if len(charts) > 1 else [*charts]
