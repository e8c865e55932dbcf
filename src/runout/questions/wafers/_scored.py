"""The columns of a scored file: the call, its confidence, its reasons and the nearest wafers."""

import numpy as np
import polars as pl

from runout.data.formatting import number
from runout.data.maps import FAILED, Maps, Wafers
from runout.data.units import prepend_keys
from runout.decide import Predictions, decode_outcomes
from runout.explain import REASONS, unit_reasons
from runout.questions.wafers._predictor import MapPredictor
from runout.questions.wafers._subjects import MapExamples
from runout.spatial import GROUPS, NEAREST, WaferNeighbours, describe_group

UNLIKE = "unlike_anything_seen"


def scored(predictor: MapPredictor, subjects: MapExamples, answers: np.ndarray) -> pl.DataFrame:
    """A row per subject, from the members' answers for them."""
    aim, patterns, outlook = predictor.aim, predictor.patterns, predictor.outlook(answers)
    frame = outlook.frame(aim, _reasons(predictor, subjects, answers, outlook))
    if outlook.probabilities is None or predictor.library is None:
        added = []
    else:
        called = outlook.prediction.astype(np.int64)
        added = [pl.Series("confidence", outlook.probabilities[np.arange(len(called)), called])]
        if patterns.is_mixed:
            each = outlook.probabilities @ patterns.membership
            frame = frame.drop(f"probability_{label}" for label in aim.target.classes)
            added += [
                pl.Series(f"probability_{n}", p)
                for n, p in zip(patterns.names, each.T, strict=True)
            ]
        elif predictor.spotters:
            second = predictor.second_patterns(subjects.measures.x, called)
            added.append(
                decode_outcomes(aim, np.where(second < 0, np.nan, second)).alias("second_pattern")
            )
    frame = pl.DataFrame([frame["prediction"], *added, *frame.drop("prediction")])
    if predictor.library is None:
        return frame
    frame = frame.hstack(likeness(predictor.library, subjects))
    if "action" in frame.columns:
        is_doubtful = (pl.col(UNLIKE) == 1) & (pl.col("action") == "pass")
        frame = frame.with_columns(
            action=pl.when(is_doubtful).then(pl.lit("inspect")).otherwise("action")
        )
    return frame


def likeness(library: WaferNeighbours, subjects: MapExamples) -> pl.DataFrame:
    places, novelty = library.consult(subjects.measures.x)
    columns = {"novelty": novelty, UNLIKE: (novelty > 1).astype(np.int8)}
    names = {
        f"nearest_{rank + 1}": library.names[own] for rank, own in enumerate(places.T[:NEAREST])
    }
    return pl.DataFrame(columns | names)


def has_call(predictor: MapPredictor, outlook: Predictions) -> np.ndarray:
    """The rows with something to explain: a pattern, an action or a number."""
    if not predictor.aim.classes:
        return np.ones(len(outlook.output), bool)
    return (outlook.prediction != predictor.patterns.clean) | outlook.flagged


def _reasons(
    predictor: MapPredictor, subjects: MapExamples, answers: np.ndarray, outlook: Predictions
) -> np.ndarray:
    texts = np.full((len(subjects), REASONS), None, object)
    rows = np.flatnonzero(has_call(predictor, outlook))
    if not len(rows):
        return texts
    if subjects.maps is None or not predictor.aim.classes:
        attribution = predictor.attribution(subjects.take(rows), answers[rows])
        upward = np.full(len(rows), bool(predictor.aim.classes))
        texts[rows] = unit_reasons(attribution, pl.DataFrame(), upward)
        return texts
    evidence = predictor.evidence(subjects.maps.take(rows), outlook.only(rows))
    ranked = np.argsort(-evidence.effects, axis=1, kind="stable")[:, :REASONS]
    for wafer, rank in np.argwhere(np.take_along_axis(evidence.behind, ranked, axis=1)):
        group = ranked[wafer, rank]
        words = describe_group(GROUPS[group], evidence.sums[wafer, group])
        texts[rows[wafer], rank] = f"{words} (+{number(evidence.effects[wafer, group], 2)})"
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
    return prepend_keys(wafers.keys[dies.wafer].hstack(_whole(dies.places)), frame)


def _whole(places: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.cast(pl.Int64) if (c == c.round()).all() else c for c in places])


def failed_dies(wafers: Wafers, behind: np.ndarray | None) -> pl.DataFrame:
    """A row per failed die: its chance of being systematic, and its part in the call."""
    from runout.bayes.field import systematic_failures

    maps, dies = wafers.maps, wafers.dies
    assert isinstance(maps, Maps)
    if dies is None:
        cells = np.flatnonzero(maps.cells == FAILED)
        wafer = np.searchsorted(maps.offsets, cells, side="right") - 1
        row, column = np.divmod(cells - maps.offsets[wafer], maps.shapes[wafer, 1])
        places = pl.DataFrame({"row": row, "column": column})
    else:
        own = np.flatnonzero(~dies.passed & (dies.cell >= 0))
        cells, wafer, places = dies.cell[own], dies.wafer[own], _whole(dies.places[own])
    chances = np.concatenate([systematic_failures(maps.grid(k)).ravel() for k in range(len(maps))])
    columns = {"systematic": chances[cells]}
    columns |= {} if behind is None else {"behind_call": behind[cells].astype(np.int8)}
    return prepend_keys(prepend_keys(wafers.keys[wafer], places), pl.DataFrame(columns))
