"""``runout compare``: differences with intervals. It learns no model."""

from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Page
from runout.pipeline.question import Question
from runout.questions.compare._data import Comparison, read_comparison
from runout.questions.compare._differences import Difference, compare_outcome
from runout.questions.compare._page import CompareEvaluation, build_page
from runout.questions.compare.spec import CompareSpec
from runout.store.files import plain
from runout.validation.cross_validation import OutOfFold

_ALPHA = 0.05


def _row(each: Difference) -> dict[str, Any]:
    ends = {"value": each.value, "low": each.low, "high": each.high}
    return {"target": each.target, "from": each.start, "to": each.to, **ends, "answer": each.answer}


class Compare(Question[CompareSpec, Comparison]):
    def prepare(self) -> Comparison:
        return read_comparison(self.spec)

    def evaluate(self, data: Comparison, held_out: OutOfFold) -> CompareEvaluation:
        targets = [outcome for outcome in data.outcomes if not outcome.sensor]
        # Bonferroni's rule: the targets' intervals hold all at once, and so do the traces'.
        compared = [
            compare_outcome(data, outcome, margin, _ALPHA / len(family) / len(data.pairs))
            for family, margin in (
                (targets, self.spec.margin),
                (data.outcomes[len(targets) :], None),
            )
            for outcome in family
        ]
        main = compared[: len(targets)] or compared
        every = (each for one in compared for each in one.differences)
        ranking = sorted(every, key=lambda each: -each.least_size)
        rows = {
            "differences": [
                _row(each)
                | {"equivalent": each.answer == "equivalent" if self.spec.margin else None}
                | {"more_lots": each.more, "drifts": one.drifts, "note": each.note}
                for one in main
                for each in one.differences
            ],
            "spreads": [_row(s) | {"spread": s.note} for one in main for s in one.spreads],
            "ranking": [_row(each) | {"size": each.size} for each in ranking] * (len(compared) > 1),
            "groups": [
                {"target": one.outcome.name, "group": label, "units": one.units[k]}
                | {"lots": one.lots[k], "mean": one.means[k], "sd": one.deviations[k]}
                for one in main
                for k, label in enumerate(data.labels)
            ],
            "variances": [
                {"target": one.outcome.name, "source": source, "sd": np.sqrt(variance)}
                | {"share": variance / (sum(one.variances.values()) or 1)}
                for one in main
                for source, variance in one.variances.items()
            ],
        }
        tables = {n: pl.DataFrame(plain(r), infer_schema_length=None) for n, r in rows.items() if r}
        return CompareEvaluation(
            findings=data.findings,
            tables=tables,
            data=data,
            compared=compared,
            ranking=ranking,
            alpha=_ALPHA / len(main) / len(data.pairs),
        )

    def summary(self, evaluation: CompareEvaluation) -> dict[str, Any]:
        tables = {name: table.to_dicts() for name, table in evaluation.tables.items()}
        return tables | {"lot": evaluation.data.lot_name}

    def report(self, evaluation: CompareEvaluation) -> Page:
        return build_page(evaluation, self.spec)


QUESTION = Compare
