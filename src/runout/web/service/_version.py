"""One loaded version of a model, and its responses."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from runout.data.findings import Finding, GarbledCells
from runout.pipeline.model import load
from runout.schema.drift.recent import RecentInputs
from runout.schema.drift.reference import DRIFT, FEWEST_ROWS, OUT_OF_RANGE
from runout.schema.drift.sample import InputSample
from runout.web.service._examples import example_body
from runout.web.service._request import FieldError, RequestSchema, Rows

log = logging.getLogger("runout.serve")


@dataclass(frozen=True)
class ScoreResponse:
    scores: Rows
    findings: Sequence[Finding]


class ModelVersion:
    """A loaded model. A request keeps the version that it started with."""

    def __init__(self, path: Path) -> None:
        self.model = model = load(path)
        with path.open("rb") as file:
            self.version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
        self.form = RequestSchema.of(model)
        self.outputs = self._rehearse()
        self.loaded = datetime.now(UTC)
        self.drift: list[Finding] = []  # as of the latest request
        self._recent = RecentInputs(model.drift_reference) if model.drift_reference else None

    def _rehearse(self) -> dict[str, str]:
        """Warm up kernels and caches on an example. Returns the JSON type of each output."""
        try:
            body = example_body(self.model, self.form)
            scores, *_ = self.model.score_with_sample(**self.form.from_rows(body))
            if self.form.is_independent:  # a batch has kernels of its own
                batch = {option: rows * FEWEST_ROWS for option, rows in body.items()}
                self.model.score_with_sample(**self.form.from_rows(batch))
        except Exception:  # made-up rows may be too few or too odd for a sound model
            log.debug("The rehearsal failed.", exc_info=True)
            return {}
        return {n: "number" if kind.is_numeric() else "string" for n, kind in scores.schema.items()}

    def answer(self, inputs: Mapping[str, Any]) -> ScoreResponse:
        """Score one request."""
        scores, findings, sample = self.model.score_with_sample(**inputs)
        for finding in findings:
            # In a file such cells count as missing. A program that sends them should be told.
            if isinstance(finding, GarbledCells):
                message = finding.message.replace(" and count as missing", "")
                raise FieldError(finding.columns[0], f"{message} Correct them, or send null.")
        return ScoreResponse(scores.to_dicts(), [*findings, *self._judged(sample)])

    def answer_together(self, requests: Sequence[Rows]) -> list[ScoreResponse] | None:
        """Score several requests in one pass. None if a finding cannot be traced to one."""
        rows = [row for own in requests for row in own]
        inputs = self.form.from_rows({self.form.main: rows})
        senders = np.repeat(np.arange(len(requests)), [len(own) for own in requests])
        scores, findings, sample = self.model.score_with_sample(None, senders, **inputs)
        if len(scores) != len(rows) or any(finding.kind != "no_signal" for finding in findings):
            return None
        parts = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, requests))])]
        outside: list[list[Finding]] = [[] for _ in parts]
        if self._recent and self.model.drift_reference and sample:
            if any(finding.kind == OUT_OF_RANGE for finding in self._recent.add(sample)):
                outside = [self.model.drift_reference.findings(sample.only(part)) for part in parts]
            self.drift = self._recent.drift
        scored = scores.to_dicts()
        return [
            ScoreResponse(scored[part], [*findings, *own, *self.drift])
            for part, own in zip(parts, outside, strict=True)
        ]

    def _judged(self, sample: InputSample | None) -> list[Finding]:
        """Drift findings. A few rows are pooled with earlier ones; a batch is judged alone."""
        if not (self._recent and self.model.drift_reference and sample):
            return []
        findings = self._recent.add(sample) if sample.machines is None else []
        if len(sample) >= FEWEST_ROWS or sample.machines is not None:
            findings = self.model.drift_reference.findings(sample)
        self.drift = [finding for finding in findings if finding.kind == DRIFT]
        return findings
