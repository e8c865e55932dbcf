"""Learning a monitor. Limits come from scores of normal rows that the detectors never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.formatting import counted
from runout.data.parallel import cluster_map
from runout.models.detectors import ScoreDistribution
from runout.models.networks import CELLS
from runout.questions.anomaly._baselines import Baselines, Drift
from runout.questions.anomaly._checks import Checks
from runout.questions.anomaly._fronts import Front, RowFront, StreamFront, TraceFront
from runout.questions.anomaly._modes import FEWEST_ROWS, Modes
from runout.questions.anomaly._monitor import Gauge, Monitor, Readout, Watch
from runout.questions.anomaly._panel import learn_parts
from runout.questions.anomaly._sheet import Sheet
from runout.series.monitoring import autocorrelation_time
from runout.validation.splits import assign_folds

_FOLDS, _FOLDS_WHEN_LARGE = 10, 5
_LARGE, _WIDE = 5000, 100  # rows, sensors
_EMBARGO = 5  # rows on either side of a held-out block that are not learned from either
_FEWEST_FOR_CREEP = 1500
_PART_RATE = 0.02  # at which the parts are put on one scale


@dataclass(frozen=True)
class Settings:
    rate: float
    persistence: int
    hysteresis: float
    seed: int
    follows_drift: bool = True
    most_folds: int = _FOLDS


def folds_of(sheet: Sheet, seed: int, most: int = _FOLDS) -> np.ndarray:
    """Whole lots or campaigns; else blocks of time, wherever the order of the rows matters."""
    is_large = len(sheet) > _LARGE or len(sheet.names) > _WIDE or sheet.shape == "traces"
    count = _FOLDS_WHEN_LARGE if is_large else most
    if "group" in sheet.marks.columns and sheet.marks["group"].n_unique() > 2:
        return assign_folds(np.zeros(len(sheet)), group_codes(sheet.marks["group"]), count, seed)
    if sheet.shape == "stream":
        ranks, sizes = sheet.ranks
        return ranks * count // sizes
    if "time" in sheet.marks.columns or any(f.kind == "rows_in_order" for f in sheet.findings):
        return sheet.along.argsort(kind="stable").argsort() * count // len(sheet)
    return assign_folds(np.zeros(len(sheet)), np.arange(len(sheet)), count, seed)


def widened(mask: np.ndarray, sheet: Sheet, before: int, after: int) -> np.ndarray:
    """In a stream, a mask with the neighbours of its rows."""
    if sheet.shape != "stream":
        return mask
    counts, index = np.r_[0, np.cumsum(mask)], np.arange(len(mask))
    return counts[np.minimum(index + before + 1, len(mask))] > counts[np.maximum(index - after, 0)]


def worth(sheet: Sheet, scores: np.ndarray) -> float:
    """How many independent scores these are worth."""
    if sheet.shape != "stream":
        return len(scores)
    # Ranks, since a few wild scores would hide how alike the others are.
    return len(scores) / float(autocorrelation_time(scores.argsort().argsort()[:, None] * 1.0)[0])


@dataclass(frozen=True)
class Trial:
    """One mode: a watch of all its normal rows, and each row's scores from fits without it."""

    sheet: Sheet
    normal: np.ndarray  # those that limits are set on
    watch: Watch
    raw: np.ndarray  # rows x parts

    def gauged(self, names: Sequence[str], settings: Settings) -> "Trial":
        """With only these detectors, and limits that hold the rate."""
        if not (front := self.watch.front):
            return self
        drifting = (
            len(front.drift.sensors) / len(front.live) if isinstance(front, StreamFront) else 0
        )
        # A very small shift cannot be told from drift, or from what a short history never showed.
        if len(names) > 1 and (drifting or self.normal.sum() < _FEWEST_FOR_CREEP):
            names = [name for name in names if name != "creep"]
        chosen = [k for k, part in enumerate(self.watch.parts) if part.name in names]
        raw, known = self.raw[:, chosen], self.raw[self.normal][:, chosen]
        typical = np.median(known, axis=0)
        own = [
            ScoreDistribution.of(part, worth(self.sheet, part)).limit(_PART_RATE)
            for part in known.T
        ]
        reach = np.maximum(np.array(own) - typical, 1e-3 * typical + 1e-9)
        gauge = replace(self.watch.gauge, typical=typical, reach=reach, limit=1.0)
        scores = gauge.score(raw, self.sheet.starts)[self.normal]
        limit = max(
            ScoreDistribution.of(scores, worth(self.sheet, scores)).limit(settings.rate), 0.01
        )
        # What drifts will later do things that no block of the normal data shows.
        limit *= 1 + drifting
        parts = tuple(self.watch.parts[k] for k in chosen)
        watch = replace(self.watch, parts=parts, gauge=replace(gauge, limit=limit))
        return replace(self, watch=watch, raw=raw)

    @cached_property
    def scores(self) -> np.ndarray:
        """Of the detectors alone."""
        if not self.watch.front:
            return np.zeros(len(self.sheet))
        return self.watch.gauge.score(self.raw, self.sheet.starts)


@dataclass(frozen=True)
class Learned:
    sheet: Sheet
    normal: np.ndarray
    modes: Modes
    trials: tuple[Trial, ...]

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.modes, tuple(trial.watch for trial in self.trials))

    @cached_property
    def held_out(self) -> Readout:
        return self.monitor.read(self.sheet, [trial.raw for trial in self.trials])

    @cached_property
    def scores(self) -> np.ndarray:
        """Held out, and of the detectors alone."""
        modes, scores = self.modes.of(self.sheet), np.zeros(len(self.sheet))
        for code, trial in enumerate(self.trials):
            scores[modes == code] = trial.scores
        return scores

    def gauged(self, names: Sequence[str], settings: Settings) -> "Learned":
        return replace(self, trials=tuple(trial.gauged(names, settings) for trial in self.trials))

    def with_limit(self, factor: float) -> "Learned":
        """The limit of every mode multiplied."""
        trials = []
        for trial in self.trials:
            gauge = replace(trial.watch.gauge, limit=trial.watch.gauge.limit * factor)
            trials.append(replace(trial, watch=replace(trial.watch, gauge=gauge)))
        return replace(self, trials=tuple(trials))


def learn(
    sheet: Sheet, normal: np.ndarray, modes: Modes, names: Sequence[str], settings: Settings
) -> Learned:
    """Fit these detectors to the normal rows of each mode. ``gauged`` then sets the limits."""
    codes = modes.of(sheet)
    trials = [
        _trial(sheet.only(codes == code), normal[codes == code], names, settings)
        for code in range(len(modes.names))
    ]
    return Learned(sheet, normal, modes, tuple(trials))


def require_enough(sheet: Sheet, count: int) -> None:
    if count < FEWEST_ROWS:
        raise InputError(
            f"There are {counted(count, f'normal {sheet.noun}')} to learn from, and at least "
            f"{FEWEST_ROWS} are needed in a mode; hundreds are better. Give more normal data."
        )


def live_sensors(sheet: Sheet, normal: np.ndarray, checks: Checks) -> np.ndarray:
    return np.flatnonzero(np.isnan(checks.constant) & ~np.isnan(sheet.values[normal]).all(axis=0))


def _trial(sheet: Sheet, normal: np.ndarray, names: Sequence[str], settings: Settings) -> Trial:
    rows = np.flatnonzero(normal)
    require_enough(sheet, len(rows) * 2)  # a search for anomalies may have taken half
    checks = Checks.learn(sheet, normal)
    live = live_sensors(sheet, normal, checks)
    gauge = Gauge(np.zeros(0), np.zeros(0), 1.0, settings.persistence, settings.hysteresis)
    if not len(live):
        return Trial(sheet, normal, Watch(checks, None, (), gauge), np.zeros((len(sheet), 0)))
    drift = None
    if sheet.shape == "stream":
        scaled = Baselines.learn(sheet, rows, live).standardised(sheet, live)[0]
        drift = Drift.learn(sheet, rows, scaled * settings.follows_drift)

    def fit(train: np.ndarray, held: np.ndarray) -> tuple[Watch, np.ndarray, np.ndarray]:
        front: Front
        if drift:
            front = StreamFront.learn(sheet, train, live, drift)
        elif sheet.store:
            front = TraceFront.learn(sheet, train, readings=any(name in CELLS for name in names))
        else:
            front = RowFront.learn(sheet, train, live)
        seen = front.see(sheet)
        parts = learn_parts(sheet.shape, names, seen, train, settings.seed)
        watch = Watch(checks, front, parts, gauge)
        return watch, watch.raw(sheet, seen, held), seen.is_ready

    folds = folds_of(sheet, settings.seed, settings.most_folds)

    def hold_out(fold: int) -> tuple[np.ndarray, np.ndarray]:
        held = folds == fold
        train = normal & ~widened(held, sheet, _EMBARGO, _EMBARGO)
        train = train if train.sum() > len(rows) / 3 else normal & ~held
        if train.sum() < FEWEST_ROWS // 4:
            raise InputError(
                f"Nearly all normal {sheet.noun}s lie in one group or stretch of time, so none are "
                "left to set a limit on. Give more normal data, or leave out --group."
            )
        watch, raw, ready = fit(np.flatnonzero(train), np.flatnonzero(held))
        if sheet.store and isinstance(watch.front, TraceFront):
            sheet.store.forget(watch.front.features.preparations)
        return raw, ready[held]

    numbers = np.unique(folds).tolist()
    held_out = cluster_map(hold_out, numbers, "Setting limits")
    watch, _, ready = fit(rows, rows[:1])
    scores = np.empty((len(sheet), len(watch.parts)))
    is_ready = np.ones(len(sheet), dtype=bool)
    for fold, own in zip(numbers, held_out, strict=True):
        scores[folds == fold], is_ready[folds == fold] = own
    is_ready &= ready
    if np.sum(normal & is_ready) < FEWEST_ROWS // 4:
        raise InputError(
            "Hardly any normal reading follows on from two others of the same machine and mode. "
            "Check --id and --time, or leave --time out to judge each row alone."
        )
    return Trial(sheet, normal & is_ready, watch, np.where(is_ready[:, None], scores, np.nan))
