"""The fitted models that follow readings: one learned from histories, and one of degradation."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.data.parallel import parallel_map
from runout.data.tags import saved
from runout.explain import REASONS, Attribution, format_cell, unit_reasons
from runout.features import STRETCHES, SourceRegion
from runout.features.wear import EARLY_SHARE, sum_by_source, wear_features
from runout.models import Member
from runout.series.trends import first_values, running_totals
from runout.series.windows import Lookback
from runout.survival import (
    MEDIAN,
    DegradationModel,
    ErrorQuantiles,
    LifeForecast,
    LifeHistories,
    ParticleFilterModel,
    SensorFusion,
    SimilarityModel,
    wear_onset,
)

AGE = "age"
_NEAREST_SHOWN = 3
_FEWEST_READINGS = 3


@saved("life.ensemble")
@dataclass(frozen=True)
class LifeEnsemble:
    """Members fitted to the same lives. Each gives the capped life, and the log of the whole."""

    fusion: SensorFusion
    typical_life: float
    shift: float  # is added before the log is taken
    members: tuple[Member, ...]
    lookback: Lookback | None = None  # set where a member is a recurrent network

    def features(self, lives: LifeHistories, rows: np.ndarray) -> np.ndarray:
        needed = np.isin(lives.owner, lives.owner[rows])
        signals = self.fusion.signals(lives.where(needed))
        return wear_features(signals, needed.cumsum()[rows] - 1, self.typical_life, self.lookback)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Rows x members x 2; the log is missing for a member that gives only the capped life."""
        outputs = np.full((len(x), len(self.members), 2), np.nan)
        for place, member in enumerate(self.members):
            own = member.output(x)
            outputs[:, place, : own.shape[1]] = own
        return outputs


def blended(
    outputs: np.ndarray, weights: np.ndarray, cap: float | np.ndarray, shift: float
) -> np.ndarray:
    """The members' weighted capped life, and the log of the whole."""
    point = np.clip(outputs[:, :, 0] @ weights, 0, cap)
    says = weights * ~np.isnan(outputs[:, :, 1]).any(axis=0)
    if not says.any():
        return np.array([point, np.log(point + shift)])
    return np.array([point, np.nan_to_num(outputs[:, :, 1]) @ says / says.sum()])


@saved("life.regression_forecaster")
@dataclass(frozen=True)
class RegressionForecaster:
    """The mean of one or more ensembles, with the errors that they showed on held-out lives."""

    panels: tuple[LifeEnsemble, ...]
    weights: np.ndarray
    cap: float
    errors: ErrorQuantiles
    sources: tuple[str, ...]
    unit: str = ""  # of ages

    @property
    def reads_sequences(self) -> bool:
        return self.panels[0].lookback is not None

    @property
    def places(self) -> tuple[SourceRegion, ...]:
        """Of each sensor; where networks read them, of each stretch of its past."""
        if not (lookback := self.panels[0].lookback):
            return tuple(map(SourceRegion, self.sources))
        width = lookback.step * lookback.count / STRETCHES
        return tuple(
            SourceRegion(
                source, AGE, f"{self.unit} ago", None, part, part * width, (part + 1) * width
            )
            for source in self.sources
            for part in range(STRETCHES)
        )

    def _each(self, lives: LifeHistories) -> list[tuple[LifeEnsemble, LifeHistories]]:
        return [(ensemble, lives.noted_as(f"panel {k}")) for k, ensemble in enumerate(self.panels)]

    def forecast(self, lives: LifeHistories, rows: np.ndarray) -> LifeForecast:
        def outputs(pair: tuple[LifeEnsemble, LifeHistories]) -> np.ndarray:
            ensemble, own = pair
            return ensemble.outputs(ensemble.features(own, rows))

        each = parallel_map(outputs, self._each(lives))
        return self.from_outputs(np.mean(each, axis=0))

    def from_outputs(self, outputs: np.ndarray) -> LifeForecast:
        point, log = blended(outputs, self.weights, self.cap, self.errors.shift)
        return LifeForecast(point, self.errors.quantiles(log))

    def attribution(self, lives: LifeHistories, rows: np.ndarray) -> Attribution:
        values, base = np.zeros((len(rows), 1 + len(self.places))), 0.0
        for ensemble, own in self._each(lives):
            x = ensemble.features(own, rows)
            each = np.zeros(x.shape)
            for member, weight in zip(
                ensemble.members, self.weights / len(self.panels), strict=True
            ):
                if weight:
                    each[:, member.columns] += weight * member.contributions(x)[:, :, 0]
                    base += weight * member.base[0]
            values += sum_by_source(each, ensemble.fusion.shares)
        return _attribution(rows, self.places, values, base)

    def reasons(self, lives: LifeHistories, rows: np.ndarray) -> np.ndarray:
        attribution, none = self.attribution(lives, rows), np.zeros(len(rows), bool)
        return unit_reasons(attribution, pl.DataFrame(), none)

    def wear(self, lives: LifeHistories) -> np.ndarray:
        ensemble, own = self._each(lives)[0]
        return ensemble.fusion.wear(ensemble.fusion.signals(own))

    def details(self, lives: LifeHistories, rows: np.ndarray) -> dict[str, np.ndarray]:
        ensemble, as_seen = self._each(lives)[0]
        first = first_values(lives.age, lives.offsets, lives.memory["first age"])[rows]
        # The early level is the unit's own baseline, which a record begun in mid-life lacks.
        is_late = first > EARLY_SHARE * ensemble.typical_life
        details = _history(lives, rows, self.wear(lives), is_late)
        for library in (
            member for member in ensemble.members if isinstance(member, SimilarityModel)
        ):
            nearest = library.nearest(ensemble.features(as_seen, rows))[0][:, :_NEAREST_SHOWN]
            names = ["; ".join(library.names[life] for life in own) for own in nearest]
            details["similar_to"] = np.array(names, object)
        return details

    def cautions(self, lives: LifeHistories) -> list[Finding]:
        findings = []
        if strange := int((self.panels[0].fusion.regimes.of(lives.conditions) < 0).sum()):
            message = (
                f"Passed over {counted(strange, 'reading')} whose settings are missing or unlike "
                "any regime learned."
            )
            findings.append(Finding("unknown_regime", message))
        silent = np.logical_and.reduceat(np.isnan(lives.values), lives.offsets[:-1]).sum(axis=0)
        for name, count in zip(self.sources, silent.tolist(), strict=True):
            if count:
                message = (
                    f"'{name}' has no reading in {counted(count, 'life', 'lives')}. It counts as "
                    "average there, and the interval may be too narrow."
                )
                findings.append(Finding("silent_sensor", message, (name,)))
        return findings


@saved("life.degradation_forecaster")
@dataclass(frozen=True)
class DegradationForecaster:
    """An indicator on its way to a threshold."""

    path: DegradationModel | ParticleFilterModel
    indicator: str
    horizon: float

    def forecast(self, lives: LifeHistories, rows: np.ndarray) -> LifeForecast:
        quantiles = self.path.quantiles(lives, rows)
        quantiles[self.wear(lives)[rows] >= 1] = 0
        return LifeForecast(quantiles[:, MEDIAN], quantiles)

    def attribution(self, lives: LifeHistories, rows: np.ndarray) -> Attribution:
        """The life of a new unit, less the age, and what the indicator changes about that."""
        blank, heat = (np.full((1, a.shape[1]), np.nan) for a in (lives.values, lives.conditions))
        new = LifeHistories(np.arange(2), np.zeros(1), blank, heat, np.zeros(1), np.zeros(1, bool))
        base = min(self.forecast(new, new.last).point[0], self.horizon)
        moved = np.minimum(self.forecast(lives, rows).point, self.horizon) - base
        values = np.column_stack([-lives.age[rows], moved + lives.age[rows]])
        return _attribution(rows, (SourceRegion(self.indicator),), values, base)

    def reasons(self, lives: LifeHistories, rows: np.ndarray) -> np.ndarray:
        texts, course = np.full((len(rows), REASONS), None, object), self.path.course
        for place, value in enumerate(lives.filled()[rows, 0]):
            way = percent(float(np.clip(course.progress(value), 0, 1)))
            cell = format_cell(self.indicator, None if np.isnan(value) else value)
            texts[place, 0] = (
                cell if np.isnan(value) else f"{cell}, {way} of the way to {course.threshold:g}"
            )
        if isinstance(self.path, DegradationModel):
            paces = self.path.pace(lives, rows)
            texts[:, 1] = [f"wears at {number(pace, 2)} times the typical rate" for pace in paces]
            if factors := self.path.life_factors(lives, rows):
                texts[:, 1] += " for its covariates"
                texts[:, 2] = _strongest(factors)
        return texts

    def wear(self, lives: LifeHistories) -> np.ndarray:
        return self.path.course.progress(lives.values[:, 0])

    def details(self, lives: LifeHistories, rows: np.ndarray) -> dict[str, np.ndarray]:
        return _history(lives, rows, self.wear(lives), np.zeros(len(rows), bool))

    def cautions(self, lives: LifeHistories) -> list[Finding]:
        if not (blank := int(np.isnan(lives.conditions).any(axis=1).sum())):
            return []
        kind = "temperature or covariate" if self.path.course.effects else "temperature"
        message = f"No {kind} in {counted(blank, 'reading')}; the last one known is used."
        return [Finding("missing_temperature", message)]


def _strongest(factors: dict[str, np.ndarray]) -> list[str | None]:
    """Per row, the term that changes its life most."""
    terms, table = list(factors), np.array(list(factors.values()))
    places = np.abs(np.log(table)).argmax(axis=0)
    return [
        None if own[k] == 1 else f"{terms[k]} ({number(own[k], 2)} times the life)"
        for k, own in zip(places, table.T, strict=True)
    ]


def _attribution(
    rows: np.ndarray, places: tuple[SourceRegion, ...], values: np.ndarray, base: float
) -> Attribution:
    age = f"{AGE} (of the life)" if any(place.source == AGE for place in places) else AGE
    return Attribution(rows, (SourceRegion(age), *places), values, np.full(len(rows), base))


def _history(
    lives: LifeHistories, rows: np.ndarray, wear: np.ndarray, is_late: np.ndarray
) -> dict[str, np.ndarray]:
    """When wear began, and whether there is too little to go by, from each row's past alone."""
    known = running_totals(~np.isnan(wear), lives.offsets, lives.memory["known"])[rows]
    details = {"short_history": ((known < _FEWEST_READINGS) | is_late).astype(np.int64)}
    if lives.memory:  # the onset is fitted to a whole record, which a live stream does not keep
        return details
    pasts = [slice(lives.offsets[lives.owner[row]], row + 1) for row in rows]
    onsets = np.array([wear_onset(lives.age[past], wear[past]) for past in pasts])
    return {"wear_began": onsets, **details}
