"""A fitted blend. Scoring it imports neither scikit-learn nor LightGBM."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.decide import Predictions, TargetSpec
from runout.explain import Attribution, compute_attribution, unit_reasons
from runout.features import FeatureCache, FeatureSet
from runout.models import Calibration, Member, ShiftedMember, SpectrumMember, member_outputs

_ROWS_PER_BLOCK = 2048
FAR_SPECTRUM = "the spectrum is far from the model"


@saved("quality.predictor")
@dataclass(frozen=True)
class BlendPredictor:
    """Features, members and their calibration: of one fold, or of the saved model."""

    features: FeatureSet
    members: tuple[Member, ...]
    calibration: Calibration
    # Members that extrapolate best are not those that interpolate best. So units from inside the
    # training period, such as those between measured samples, get a blend of their own.
    within: Calibration | None = None
    until: float = 0.0

    @property
    def spectrum_member(self) -> SpectrumMember | None:
        return next(iter(self._spectrum_members.values()), None)

    @property
    def rests_on_spectrum(self) -> bool:
        """Whether ``pls`` on a spectrum is at least half of the blend."""
        weights = self.calibration.blend.weights
        return any(2 * weights[k] >= weights.sum() for k in self._spectrum_members)

    @property
    def _spectrum_members(self) -> dict[int, SpectrumMember]:
        inner = (each.inner if isinstance(each, ShiftedMember) else each for each in self.members)
        return {k: each for k, each in enumerate(inner) if isinstance(each, SpectrumMember)}

    def spectrum_distances(self, cache: FeatureCache, rows: np.ndarray) -> np.ndarray:
        """As ``SpectrumMember.distances``; zero without such a member."""
        if not (member := self.spectrum_member) or not len(rows):
            return np.zeros((len(rows), 2))
        return np.vstack([member.distances(x) for x in self.features.blocks(cache, rows)])

    def far_spectra(self, cache: FeatureCache, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The status and mask of the rows whose spectrum the model cannot judge."""
        if not self.rests_on_spectrum:
            return {}
        return {FAR_SPECTRUM: self.spectrum_distances(cache, rows).max(axis=1) > 1}

    def is_inside(self, rows: np.ndarray, time: np.ndarray | None) -> np.ndarray:
        """Which rows get the calibration ``within``."""
        return time[rows] < self.until if self.within and time is not None else rows < 0

    def scored(
        self, target: TargetSpec, cache: FeatureCache, rows: np.ndarray, time: np.ndarray | None
    ) -> tuple[Attribution, pl.DataFrame]:
        """Score and explain rows that the members have not yet been run on."""
        self.features.prepare(cache)
        outputs = np.concatenate(
            parallel_map(
                lambda part: member_outputs(self.members, self.features.matrix(cache, rows[part])),
                slices(len(rows), _ROWS_PER_BLOCK),
                "Scoring",
            )
        )
        inside = self.is_inside(rows, time)
        parts = [
            replace(self, calibration=calibration).explained(
                target, cache, rows[own], calibration.predict(target, outputs[own])
            )
            for calibration, own in ((self.calibration, ~inside), (self.within, inside))
            if calibration and own.any()
        ]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(inside, kind="stable").argsort()
        attributions, frames = zip(*parts, strict=True)
        values = np.concatenate([each.values for each in attributions])[order]
        base = np.concatenate([each.base for each in attributions])[order]
        return Attribution(rows, attributions[0].places, values, base), pl.concat(frames)[order]

    def explained(
        self, target: TargetSpec, cache: FeatureCache, rows: np.ndarray, predictions: Predictions
    ) -> tuple[Attribution, pl.DataFrame]:
        """The attribution of these rows, and their columns of a scored file."""
        blend, contrast = self.calibration.blend, predictions.contrast(target)
        attribution = compute_attribution(self.features, self.members, blend, cache, rows, contrast)
        upward = predictions.flagged if target.classes else np.zeros(len(rows), bool)
        upward = upward | target.target.is_undecided  # the reasons for the predicted class
        worded = {
            text.name: text.reasons(
                cache.texts[text.name], rows, np.sign(attribution.of(text.name))[:, None] * contrast
            )
            for text in self.features.texts
        }
        return attribution, predictions.frame(
            target, unit_reasons(attribution, cache.facts, upward, worded)
        )
