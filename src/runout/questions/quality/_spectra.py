"""A spectrum as one driver with its bands, and the scores, loadings and VIP of ``pls``."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, Mark, Series
from runout.data.formatting import counted
from runout.data.units import prepend_keys
from runout.explain import Attribution, Driver
from runout.features import SourceRegion, describe_interval
from runout.features.spectrum import Spectrum, find_spectrum
from runout.models import SpectrumMember
from runout.pipeline.blend import HeldOut
from runout.pipeline.predictor import FAR_SPECTRUM

_MOST_BANDS = 3
_LOADINGS_DRAWN = 3


@dataclass(frozen=True)
class SpectrumStudy:
    spectrum: Spectrum
    held_out: HeldOut
    runs: list[range]  # the points of each band, the strongest first

    @classmethod
    def of(cls, held_out: HeldOut, attributions: list[Attribution]) -> "SpectrumStudy | None":
        """The bands are where VIP stands out, or for other members the columns' contributions."""
        saved, train = held_out.saved, held_out.splitter.final.train
        if (spectrum := find_spectrum(saved.features, held_out.learner.cache, train)) is None:
            return None
        points = len(spectrum.columns)
        if saved.spectrum_member and saved.rests_on_spectrum:
            weights = saved.spectrum_member.components.vip[:points] ** 2
        elif spectrum.names:
            sizes = [sum(abs(a.of(name)).sum() for a in attributions) for name in spectrum.names]
            weights = np.convolve(sizes, np.hanning(points // 20 * 2 + 3), "same")
        else:
            weights = np.zeros(points)  # a trace has its stretch
        return cls(spectrum, held_out, _peaks(weights))

    @property
    def bands(self) -> tuple[SourceRegion, ...]:
        place, at = self.spectrum.place, self.spectrum.positions.tolist()
        return tuple(replace(place, start=at[run[0]], stop=at[run[-1]]) for run in self.runs)

    def narrowed(self, driver: Driver) -> Driver:
        if driver.source != self.spectrum.place.source or not (bands := self.bands):
            return driver
        first, *others = map(describe_interval, bands)
        others = [each.removeprefix(f"{bands[0].axis} ") for each in others]
        words = f"{driver.source}, {' and '.join([first, *others])}"
        return replace(driver, stretch=driver.stretch and bands[0], bands=bands, description=words)

    def band_figure(self, rows: np.ndarray, like: np.ndarray) -> tuple[str, pl.Series]:
        """The strongest band's mean or its height: whichever is more correlated with ``like``."""
        run, spectrum = self.runs[0], self.spectrum
        blocks = self.held_out.saved.features.blocks(self.held_out.learner.cache, rows)
        x = np.vstack([block[:, spectrum.columns] for block in blocks]) + spectrum.origins
        flanks = np.clip([run.start - len(run) // 2, run[-1] + len(run) // 2], 0, x.shape[1] - 1)
        mean, words = x[:, run].mean(axis=1), describe_interval(self.bands[0])
        figures = {
            f"the mean of {words}": mean,
            f"the height of {words} over its flanks": mean - x[:, flanks].mean(axis=1),
        }
        frame = pl.DataFrame(figures).fill_nan(None)
        fits = frame.select(pl.corr(name, pl.lit(like)).abs().fill_nan(0) for name in figures)
        name = max(figures, key=lambda name: fits[name][0] or 0)
        return name, frame[name]

    @cached_property
    def units(self) -> pl.DataFrame | None:
        """The saved model's scores. A held-out unit has the distances of its fold's model."""
        saved, cache = self.held_out.saved, self.held_out.learner.cache
        if (member := saved.spectrum_member) is None:
            return None
        rows = np.arange(len(self.held_out.learner.y))
        scores = np.vstack([member.scores(x) for x in saved.features.blocks(cache, rows)])
        distances = saved.spectrum_distances(cache, rows)
        for fold, predictor, _ in self.held_out.by_fold:
            distances[fold.test] = predictor.spectrum_distances(cache, fold.test)
        columns = dict(zip(("distance", "leverage"), distances.T, strict=True))
        return pl.DataFrame(columns | _numbered("score", scores))

    @property
    def far(self) -> dict[str, np.ndarray]:
        """As ``BlendPredictor.far_spectra``, for all units."""
        if self.units is None or not self.held_out.saved.rests_on_spectrum:
            return {}
        return {FAR_SPECTRUM: self.units["distance", "leverage"].to_numpy().max(axis=1) > 1}

    def tables(self, keys: pl.DataFrame) -> dict[str, pl.DataFrame]:
        if (member := self.held_out.saved.spectrum_member) is None or self.units is None:
            return {}
        own = slice(member.components.points)
        slopes = member.coefficients[own] / member.scaler.scale[own, None]
        points = {"position": self.spectrum.positions, "vip": member.components.vip[own]}
        points |= (
            _numbered("coefficient", slopes)
            if slopes[0, 1:].size
            else {"coefficient": slopes[:, 0]}
        )
        points |= _numbered("loading", member.components.loadings[own])
        return {"pls_loadings": pl.DataFrame(points), "pls_scores": prepend_keys(keys, self.units)}

    def blocks(self, sides: tuple[tuple[str, np.ndarray], ...]) -> list[Block]:
        if (member := self.held_out.saved.spectrum_member) is None or self.units is None:
            return []
        scores = self.units.drop("distance", "leverage").to_numpy()
        return [
            f"Partial least squares was fitted to the {len(self.spectrum.columns):,} points of the "
            f"spectrum, with {counted(scores.shape[1], 'component')} chosen by inner folds. "
            "pls_scores.csv and pls_loadings.csv have every figure.",
            *self._point_charts(member),
            *([_score_chart(scores, sides)] if scores.shape[1] > 1 else []),
            _distance_chart(self.units),
        ]

    def _point_charts(self, member: SpectrumMember) -> list[Chart]:
        place, at, fitted = self.spectrum.place, self.spectrum.positions, member.components
        axis = f"{place.axis} ({place.axis_unit})" if place.axis_unit else place.axis
        marks = [Mark("y", 1), *(Mark("x", band.start, band.stop) for band in self.bands)]
        loadings = fitted.loadings[: len(at), :_LOADINGS_DRAWN].T
        return [
            Chart(
                "Where the spectrum matters",
                "Variable importance in projection. Over 1 is more than average; the strongest "
                "bands are shaded.",
                axis,
                "VIP",
                [Series("VIP", at, fitted.vip[: len(at)], tone="model")],
                marks,
            ),
            Chart(
                "Loadings",
                "The shapes of the first components. Each point is scaled by its spread.",
                axis,
                "Loading",
                [Series(f"Component {k}", at, each) for k, each in enumerate(loadings, start=1)],
            ),
        ]


def _peaks(weights: np.ndarray) -> list[range]:
    """The runs that rise a third of the way from the mean to the peak, and their next points."""
    excess = weights - (2 * weights.mean() + weights.max()) / 3
    is_high = np.convolve(excess > 0, np.ones(3), "same") > 0
    ends = np.flatnonzero(np.diff(is_high, prepend=False, append=False)).reshape(-1, 2)
    sizes = np.array([excess[a:b].clip(0).sum() for a, b in ends])
    strongest = np.argsort(-sizes, kind="stable")[:_MOST_BANDS]
    return [range(*ends[k]) for k in strongest if sizes[k] >= sizes.max() / 10]


def _numbered(name: str, matrix: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{k}": column for k, column in enumerate(matrix.T, start=1)}


def _score_chart(scores: np.ndarray, sides: tuple[tuple[str, np.ndarray], ...]) -> Chart:
    (usual_name, usual), (odd_name, odd) = sides
    others = np.setdiff1d(np.arange(len(scores)), np.r_[usual, odd])
    series = [
        Series("The rest", scores[others, 0], scores[others, 1], "points", "baseline"),
        Series(usual_name, scores[usual, 0], scores[usual, 1], "points", "good"),
        Series(odd_name, scores[odd, 0], scores[odd, 1], "points", "bad"),
    ]
    caption = "A point per unit. Units that lie close together have like spectra."
    return Chart("Scores", caption, "Component 1", "Component 2", series)


def _distance_chart(units: pl.DataFrame) -> Chart:
    distance, leverage = units["distance"].to_numpy(), units["leverage"].to_numpy()
    far = int(np.sum(np.maximum(distance, leverage) > 1))
    return Chart(
        "Distance to the model",
        "Upwards is what the components leave unexplained, and to the right how extreme the scores "
        f"are. Beyond a limit: {far:,} of {counted(len(units), 'unit')}.",
        "Leverage (1 is the limit)",
        "Distance (1 is the limit)",
        [Series("Units", leverage, distance, "points", "model")],
        [Mark("x", 1), Mark("y", 1)],
    )
