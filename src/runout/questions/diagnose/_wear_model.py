"""From a fleet's records to each machine's belief and action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.bayes import PomdpPolicy, WearHistories, WearModel
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.fitted import FittedModel
from runout.pipeline.lives import FleetLives, LifeSchema
from runout.pipeline.needs import InputTable, fleet_table, log_columns
from runout.pipeline.spec import Inputs
from runout.schema.drift.sample import InputSample
from runout.series.monitoring import forward_fill
from runout.series.regimes import Regimes, learn_regimes
from runout.survival import LifeHistories

_STEPS_PER_LIFE = 400  # at most, in a usual life: readings that come faster are averaged
_LONGEST = 20_000  # steps of one life
_WILDEST = 10  # standard deviations
_SHIFT = 1.0  # of a sensor's noise: a smaller change is no reason


@saved("diagnose.wear_preprocessor")
@dataclass(frozen=True)
class Gauge:
    """Puts readings on even steps of age, with the effect of the settings taken out."""

    step: float
    regimes: Regimes

    @staticmethod
    def step_of(lives: LifeHistories) -> float:
        usual = np.median(lives.end[lives.failed])
        return lives.gap * float(
            np.ceil(max(usual / _STEPS_PER_LIFE, lives.end.max() / _LONGEST) / lives.gap)
        )

    @classmethod
    def learn(cls, lives: LifeHistories, step: float) -> "Gauge":
        return cls(step, learn_regimes(lives.values, lives.conditions))

    def histories(self, lives: LifeHistories) -> WearHistories:
        """A reading in the step of a failure comes too late to act on, and is dropped."""
        steps, ends = (
            np.rint(age / self.step).clip(0, _LONGEST).astype(int) for age in (lives.age, lives.end)
        )
        lengths = np.where(lives.failed, np.maximum(ends, 1), steps[lives.last] + 1)
        offsets, kept = np.r_[0, lengths.cumsum()], steps < lengths[lives.owner]
        z = self.regimes.standardised(lives.values, lives.conditions)[kept].clip(
            -_WILDEST, _WILDEST
        )
        rows, total = (offsets[lives.owner] + steps)[kept], offsets[-1]
        readings = np.full((total, z.shape[1]), np.nan)
        for sensor, column in enumerate(z.T):
            known = ~np.isnan(column)
            counts = np.bincount(rows[known], minlength=total)
            sums = np.bincount(rows[known], column[known], total)
            np.divide(sums, counts, out=readings[:, sensor], where=counts > 0)
        return WearHistories(_held(readings, offsets), offsets, lives.failed)


def _held(readings: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Where only some sensors were read, the others keep their last value of the same life."""
    starts = np.isin(np.arange(len(readings)), offsets)
    return np.where(
        np.isnan(readings).all(axis=1, keepdims=True), np.nan, forward_fill(readings, starts)
    )


@saved("diagnose.wear_model")
@dataclass(frozen=True)
class UpkeepModel(FittedModel):
    intake: LifeSchema
    gauge: Gauge
    wear: WearModel
    policy: PomdpPolicy
    actions: tuple[str, ...]
    verdict: str | None

    @property
    def needs(self) -> list[InputTable]:
        keys = log_columns(self.intake.reading, {"types": {}, "positions": []}, ())
        logs = [InputTable(option, keys, required=False) for option in ("failures", "maintenance")]
        return [fleet_table(self.intake.reading, "table"), *logs]

    @property
    def shifts(self) -> np.ndarray:
        """Stages x sensors: the change since new, in units of each sensor's noise."""
        return (self.wear.means - self.wear.means[0]) / np.sqrt(self.wear.covariance.diagonal())

    @property
    def stages(self) -> list[dict[str, Any]]:
        wear, step = self.wear, self.gauge.step
        actions = self.policy.action(np.eye(len(wear.moves)))
        return [
            {
                "name": name,
                "stay": step / (1 - wear.moves[k, k]),
                "hazard": wear.hazards[k],
                "remaining": step * wear.remaining[k],
                "action": self.actions[actions[k]],
            }
            for k, name in enumerate(wear.names)
        ]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        given = Inputs(inputs | {"readings": inputs["table"], "signals": ()})
        given.options = inputs.options
        records = self.intake.reread(given)
        inputs.seen = InputSample.of_fleet(records.fleet, self.intake.sensors)
        findings = list(records.findings)
        if self.intake.had_logs and not (inputs["failures"] or inputs["maintenance"]):
            message = "With no --failures or --maintenance, each record is taken for one life."
            findings.append(Finding("no_log", message))
        if self.verdict == "no signal":
            message = "In validation this policy did no better than a fixed rule."
            findings.append(Finding("no_signal", message))
        return self.table(records), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        raise InputError("A policy has no reasons that add up. Scores name the sensors that moved.")

    def table(self, records: FleetLives) -> pl.DataFrame:
        """A row per machine, at its last reading."""
        wear, lives = self.wear, records.lives.owner[records.latest]
        histories = self.gauge.histories(records.lives).only(lives)
        beliefs, names = (
            wear.beliefs(histories)[histories.offsets[1:] - 1],
            wear.names,
        )
        over = np.where(records.lives.failed[lives], "failed", "replaced")
        is_read = np.add.reduceat(
            ~np.isnan(histories.readings).all(axis=1), histories.offsets[:-1], dtype=int
        )
        scores = {
            "prediction": np.array(names)[beliefs.argmax(axis=1)],
            "probability": beliefs @ wear.hazards,
            **{f"probability_{name}": beliefs[:, k] for k, name in enumerate(names)},
            "remaining": beliefs @ wear.remaining * self.gauge.step,
            "action": np.where(
                records.is_over[lives], over, np.array(self.actions)[self.policy.action(beliefs)]
            ),
            **self._reasons(histories, beliefs),
            "short_history": (is_read < 3).astype(np.int64),
        }
        return prepend_keys(records.keys(records.latest), pl.DataFrame(scores))

    def _reasons(self, histories: WearHistories, beliefs: np.ndarray) -> dict[str, pl.Series]:
        """The sensors whose last reading has moved from new as this stage would move it."""
        means, noise = self.wear.means, np.sqrt(self.wear.covariance.diagonal())
        expected = beliefs @ self.shifts
        moved = np.nan_to_num(histories.readings[histories.offsets[1:] - 1] - means[0]) / noise
        shift = np.minimum(np.abs(expected), moved * np.sign(expected))
        order, rows, reasons = np.argsort(-shift, axis=1), np.arange(len(shift)), {}
        for place in range(3):
            sensors = order[:, min(place, order.shape[1] - 1)]
            is_reason = (shift[rows, sensors] > _SHIFT) & (place < order.shape[1])
            words = [
                f"{self.intake.sensors[s]} {'high' if rise > 0 else 'low'}" if shown else None
                for s, rise, shown in zip(sensors, moved[rows, sensors], is_reason, strict=True)
            ]
            reasons[f"reason_{place + 1}"] = pl.Series(words, dtype=pl.String)
        return reasons
