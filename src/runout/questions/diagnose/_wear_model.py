"""From a fleet's records to each machine's belief and action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.bayes import PomdpPolicy, WearHistories, WearModel, WearPreprocessor
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.fitted import FittedModel
from runout.pipeline.lives import FleetLives, LifeSchema
from runout.pipeline.needs import InputTable, fleet_table, log_columns
from runout.pipeline.spec import Inputs
from runout.pipeline.status import StatusRule

_SHIFT = 1.0  # of a sensor's noise: a smaller change is no reason


@saved("diagnose.wear_model")
@dataclass(frozen=True)
class MaintenanceModel(FittedModel):
    schema: LifeSchema
    preprocessor: WearPreprocessor
    wear: WearModel
    policy: PomdpPolicy
    actions: tuple[str, ...]
    verdict: str | None

    status_rule = StatusRule(
        ("inspect", "repair", "replace"),
        ("failed", "replaced"),
        ("prediction", "probability*", "remaining"),
        advice=("run", "inspect", "repair", "replace"),
    )

    @property
    def needs(self) -> list[InputTable]:
        keys = log_columns(self.schema.reading, {"types": {}, "positions": []}, ())
        logs = [InputTable(option, keys, required=False) for option in ("failures", "maintenance")]
        return [fleet_table(self.schema.reading, "table"), *logs]

    @property
    def shifts(self) -> np.ndarray:
        """Stages x sensors: the change since new, in units of each sensor's noise."""
        return (self.wear.means - self.wear.means[0]) / np.sqrt(self.wear.covariance.diagonal())

    @property
    def stages(self) -> list[dict[str, Any]]:
        wear, step = self.wear, self.preprocessor.step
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
        records = self.schema.reread(given)
        inputs.evidence = self.schema.evidence(records, records.latest)
        inputs.seen = inputs.evidence.sample
        findings = list(records.findings)
        if self.schema.had_logs and not (inputs["failures"] or inputs["maintenance"]):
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
        histories = self.preprocessor.histories(records.lives).only(lives)
        beliefs, names = wear.beliefs(histories)[histories.offsets[1:] - 1], wear.names
        over = np.where(records.lives.failed[lives], "failed", "replaced")
        is_read = ~np.isnan(histories.readings).all(axis=1)
        steps_read = np.add.reduceat(is_read, histories.offsets[:-1], dtype=int)
        scores = {
            "prediction": np.array(names)[beliefs.argmax(axis=1)],
            "probability": beliefs @ wear.hazards,
            **{f"probability_{name}": beliefs[:, k] for k, name in enumerate(names)},
            "remaining": beliefs @ wear.remaining * self.preprocessor.step,
            "action": np.where(
                records.is_over[lives], over, np.array(self.actions)[self.policy.action(beliefs)]
            ),
            **self._reasons(histories, beliefs),
            "short_history": (steps_read < 3).astype(np.int64),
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
                f"{self.schema.sensors[s]} {'high' if rise > 0 else 'low'}" if shown else None
                for s, rise, shown in zip(sensors, moved[rows, sensors], is_reason, strict=True)
            ]
            reasons[f"reason_{place + 1}"] = pl.Series(words, dtype=pl.String)
        return reasons
