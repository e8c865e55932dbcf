"""From a moment's features to its risks, its action and the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from runout.data.formatting import number
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.decide import Costs
from runout.explain import REASONS, Attribution
from runout.features import SourceRegion
from runout.features.fleet import FleetMatrix, PeerBaselines, WindowLengths
from runout.models import Blend, Member, member_outputs, probabilities

VISIT, RUN, DOWN = "visit", "run", "down"
_ROWS_PER_BLOCK = 8192
_ROWS_PER_EXPLANATION = 256


@saved("failure.target_spec")
@dataclass(frozen=True)
class FailureTarget:
    """What is predicted. The first horizon sets the alarm."""

    horizon_names: tuple[str, ...]
    horizons: tuple[float, ...]
    components: tuple[str, ...]
    costs: Costs | None


@saved("failure.classifier")
@dataclass(frozen=True)
class CalibratedBlend:
    """A calibrated answer to one yes-or-no question."""

    members: tuple[Member, ...]
    blend: Blend


@dataclass(frozen=True)
class FailureRisks:
    """An entry per moment."""

    score: np.ndarray  # log-odds of a failure within the first horizon
    alarm: np.ndarray
    within: np.ndarray  # x horizons: the chance of a failure within each
    shares: np.ndarray  # x components: the chance that it is among those that fail, if any does

    @property
    def risk(self) -> np.ndarray:
        return self.within[:, 0]

    def only(self, rows: np.ndarray) -> "FailureRisks":
        return FailureRisks(*(each[rows] for each in vars(self).values()))

    def frame(self, target: FailureTarget, reasons: np.ndarray) -> pl.DataFrame:
        """The columns of a scored file."""
        what = self._likeliest(target.components)
        columns: dict[str, object] = {
            "prediction": what.zip_with(pl.Series(self.alarm), pl.Series(["none"])),
            "probability": self.risk,
        }
        if target.components:
            columns["component"] = what
        for name, share in zip(target.components, self.shares.T, strict=True):
            columns[f"probability_{name}"] = self.risk * share
        if len(target.horizons) > 1:
            order = np.argsort(target.horizons)
            names = [target.horizon_names[place] for place in order]
            columns["period"] = pl.Series(period_names(names)).gather(self.periods(target))
            within = zip(names, self.within.T[order], strict=True)
            columns |= {f"probability_{name}": chance for name, chance in within}
        columns["alarm"] = self.alarm.astype(np.int8)
        columns["action"] = pl.Series([RUN, VISIT]).gather(self.alarm.astype(np.int64))
        if costs := target.costs:
            saving = self.risk * costs.miss - (1 - self.risk) * costs.false_alarm
            # Below the threshold, waiting for the next reading costs no more than a visit now.
            columns["expected_saving"] = np.where(self.alarm, saving, np.minimum(saving, 0))
        for rank, texts in enumerate(reasons.T, start=1):
            columns[f"reason_{rank}"] = pl.Series(texts.tolist(), dtype=pl.String)
        return pl.DataFrame(columns)

    def periods(self, target: FailureTarget) -> np.ndarray:
        """The likeliest of the periods that the horizons cut the future into."""
        cumulative = self.within[:, np.argsort(target.horizons)]
        return np.diff(cumulative, axis=1, prepend=0, append=1).argmax(axis=1)

    def _likeliest(self, components: Sequence[str]) -> pl.Series:
        """The likeliest component, with any other that is more likely than not to fail with it."""
        if not components:
            return pl.repeat("failure", len(self.score), eager=True)
        named = self.shares >= 0.5
        named[np.arange(len(named)), self.shares.argmax(axis=1)] = True
        sets, which = np.unique(named @ (1 << np.arange(len(components))), return_inverse=True)
        words = [" + ".join(c for k, c in enumerate(components) if s >> k & 1) for s in sets]
        return pl.Series(words, dtype=pl.String).gather(which)


def period_names(horizons: Sequence[str]) -> list[str]:
    """``within 1d``, ``1d to 7d``, ``later``, for horizons in rising order."""
    between = [f"{low} to {high}" for low, high in pairwise(horizons)]
    return [f"within {horizons[0]}", *between, "later"]


def outputs_of(
    norms: PeerBaselines, member_sets: Sequence[Sequence[Member]], x: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """Per set of members: rows x members x 1."""

    def score(part: slice) -> list[np.ndarray]:
        block = norms.applied(x[rows[part]])
        return [member_outputs(members, block) for members in member_sets]

    parts = parallel_map(score, slices(len(rows), _ROWS_PER_BLOCK) or [slice(0, 0)])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


@saved("failure.predictor")
@dataclass(frozen=True)
class FailurePredictor:
    """Of one fold, or of the saved model."""

    norms: PeerBaselines
    heads: tuple[CalibratedBlend, ...]  # per horizon, then per component
    threshold: float  # in log-odds

    def predict(self, target: FailureTarget, x: np.ndarray, rows: np.ndarray) -> FailureRisks:
        member_sets = [head.members for head in self.heads]
        return self.combine(target, outputs_of(self.norms, member_sets, x, rows))

    def combine(self, target: FailureTarget, outputs: Sequence[np.ndarray]) -> FailureRisks:
        """The risks that follow from the members' outputs."""
        scores = [head.blend.output(each) for head, each in zip(self.heads, outputs, strict=True)]
        chances = np.column_stack([probabilities(score)[:, 1] for score in scores])
        within, shares = np.hsplit(chances, [len(target.horizons)])
        # A longer horizon is never less likely. The first stands, and the others give way to it.
        order = np.argsort(target.horizons)
        first = int(np.flatnonzero(order == 0)[0])
        for places, limit in ((order[first:], np.maximum), (order[first::-1], np.minimum)):
            within[:, places] = limit.accumulate(within[:, places], axis=1)
        if shares.shape[1]:  # if a machine fails, at least one of its components does
            shares = shares / np.clip(shares.sum(axis=1, keepdims=True), 1e-300, 1)
        return FailureRisks(scores[0][:, 0], scores[0][:, 0] >= self.threshold, within, shares)

    def attribution(self, matrix: FleetMatrix, rows: np.ndarray) -> Attribution:
        """What each feature adds to the log-odds of a failure within the first horizon."""
        head = self.heads[0]
        values, base = np.zeros((len(rows), len(matrix.measures))), np.zeros(len(rows))

        def explain(part: slice) -> None:
            block = self.norms.applied(matrix.x[rows[part]])
            each, start = head.blend.contributions(head.members, block)
            values[part], base[part] = each[:, :, 0], start[0]

        parallel_map(explain, slices(len(rows), _ROWS_PER_EXPLANATION), "Finding reasons")
        return Attribution(
            rows, tuple(SourceRegion(each.source) for each in matrix.measures), values, base
        )

    def reasons(
        self, matrix: FleetMatrix, spans: WindowLengths, rows: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """Rows x ``REASONS``: the sources that raise the risk most, by their chief feature.

        Only the rows at the places ``wanted`` get any.
        """
        texts = np.full((len(rows), REASONS), None, dtype=object)
        for part in slices(len(wanted), _ROWS_PER_BLOCK):
            places = wanted[part]
            attribution = self.attribution(matrix, rows[places])
            x, totals = self.norms.applied(matrix.x[rows[places]]), attribution.by_source
            own = list(attribution.spans.values())
            for row, ranked in enumerate(np.argsort(-totals, axis=1, kind="stable")[:, :REASONS]):
                for rank, source in enumerate(ranked[totals[row, ranked] >= 0.005]):
                    column = own[source].start + attribution.values[row, own[source]].argmax()
                    words = matrix.measures[column].stated(float(x[row, column]), spans)
                    texts[places[row], rank] = f"{words} (+{number(totals[row, source], 2)})"
        return texts
