"""The columns of a scored file: the call, its confidence, its reasons and the nearest wafers."""

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.maps import Wafers, whole_places
from runout.data.units import prepend_keys
from runout.decide import Predictions, decode_outcomes
from runout.explain import REASONS, unit_reasons
from runout.questions.wafers._predictor import MapExamples, MapPredictor
from runout.spatial import GROUPS, NEAREST, WaferNeighbours, describe_group

UNLIKE = "unlike_anything_seen"


def score_table(
    predictor: MapPredictor, examples: MapExamples, outputs: np.ndarray | None = None
) -> pl.DataFrame:
    """A row per example. Give the members' ``outputs`` if they are known already."""
    outputs = predictor.member_outputs(examples) if outputs is None else outputs
    target, patterns, predictions = predictor.target, predictor.patterns, predictor.predict(outputs)
    frame = predictions.frame(target, _reasons(predictor, examples, outputs, predictions))
    added = []
    if predictions.probabilities is not None and predictor.neighbours is not None:
        called = predictions.prediction.astype(np.int64)
        added = [pl.Series("confidence", predictions.probabilities[np.arange(len(called)), called])]
        if patterns.is_mixed:
            each = predictions.probabilities @ patterns.membership
            frame = frame.drop(f"probability_{label}" for label in target.target.classes)
            added += [
                pl.Series(f"probability_{n}", p)
                for n, p in zip(patterns.names, each.T, strict=True)
            ]
        elif predictor.second_pattern_trees:
            second = predictor.second_patterns(examples.measures.x, called)
            added.append(
                decode_outcomes(target, np.where(second < 0, np.nan, second)).alias(
                    "second_pattern"
                )
            )
    frame = pl.DataFrame([frame["prediction"], *added, *frame.drop("prediction")])
    if predictor.neighbours is None:
        return frame
    frame = frame.hstack(nearest_wafers(predictor.neighbours, examples))
    if "action" in frame.columns:
        is_doubtful = (pl.col(UNLIKE) == 1) & (pl.col("action") == "pass")
        frame = frame.with_columns(
            action=pl.when(is_doubtful).then(pl.lit("inspect")).otherwise("action")
        )
    return frame


def nearest_wafers(neighbours: WaferNeighbours, examples: MapExamples) -> pl.DataFrame:
    places, novelty = neighbours.consult(examples.measures.x)
    columns = {"novelty": novelty, UNLIKE: (novelty > 1).astype(np.int8)}
    names = {
        f"nearest_{rank + 1}": neighbours.names[own] for rank, own in enumerate(places.T[:NEAREST])
    }
    return pl.DataFrame(columns | names)


def _reasons(
    predictor: MapPredictor, examples: MapExamples, outputs: np.ndarray, predictions: Predictions
) -> np.ndarray:
    texts = np.full((len(examples), REASONS), None, object)
    rows = np.flatnonzero(predictor.has_call(predictions))
    if not len(rows):
        return texts
    if examples.maps is None or not predictor.target.classes:
        attribution = predictor.attribution(examples.take(rows), outputs[rows])
        upward = np.full(len(rows), bool(predictor.target.classes))
        texts[rows] = unit_reasons(attribution, pl.DataFrame(), upward)
        return texts
    by_group = predictor.attribute_to_dies(examples.maps.take(rows), predictions.only(rows))
    ranked = np.argsort(-by_group.effects, axis=1, kind="stable")[:, :REASONS]
    for wafer, rank in np.argwhere(np.take_along_axis(by_group.behind, ranked, axis=1)):
        group = ranked[wafer, rank]
        words = describe_group(GROUPS[group], by_group.sums[wafer, group])
        texts[rows[wafer], rank] = f"{words} (+{number(by_group.effects[wafer, group], 2)})"
    return texts


def with_die_keys(wafers: Wafers, frame: pl.DataFrame) -> pl.DataFrame:
    """Put each die's wafer and place first. One that failed at sort goes into no module."""
    dies = wafers.dies
    assert dies
    if "action" in frame.columns:
        sorted_out = {"action": "scrap", "reason_1": "failed at wafer sort"}
        frame = frame.with_columns(
            pl.when(pl.Series(dies.passed))
            .then(name)
            .otherwise(pl.lit(sorted_out.get(name)))
            .alias(name)
            for name in ("action", "reason_1", "reason_2", "reason_3")
        )
    return prepend_keys(wafers.keys[dies.wafer].hstack(whole_places(dies.places)), frame)


def without_blank_maps(
    frame: pl.DataFrame, wafers: Wafers, examples: MapExamples, findings: list[Finding]
) -> pl.DataFrame:
    """Blank the scores of wafers whose map shows nothing."""
    is_blank = pl.Series(~examples.measures.is_known)
    if count := int(is_blank.sum()):
        names = listed(wafers.names.filter(is_blank))
        message = f"Not scored: {counted(count, 'wafer')} with an empty map, {names}."
        findings.append(Finding("empty_maps", message))
    return frame.select(pl.when(~is_blank).then(name).alias(name) for name in frame.columns)
