"""The ``status`` of each scored row, and the action ``check data``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from runout.data.fleet import UnscoredRows
from runout.decide import ACTIONS, INSPECT
from runout.schema.status import OK, Evidence, InputChecks, RowFaults

STATUS, CHECK_DATA, FAILED = "status", "check data", "failed"
_AFTER_A_NAME = ("=", " = ", " is ", " (", ",", ":", " high", " low")  # in a reason


@dataclass(frozen=True)
class StatusRule:
    """What faulty inputs do to a model's scores. By default they are only named."""

    alarms: tuple[str, ...] | None = None  # the actions that stand if their readings may be true
    facts: tuple[str, ...] = ()  # the actions that always stand
    withheld: tuple[str, ...] = ()  # patterns of the columns that are blank under `check data`
    cleared: tuple[str, ...] = ()  # the flags that are 0 there
    allows: tuple[int, ...] = ()  # the kinds of fault that the model is made for
    advice: tuple[str, ...] = ()  # the actions that only a model with signal may give
    plans: tuple[str, ...] = ()  # the other columns that say what to do, and need signal too
    cites_faults: bool = False  # a faulty reading may be a reason, if the model looks for those


UNIT_RULE = StatusRule(
    ACTIONS[INSPECT:], (), ("prediction",), ("skip_test",), advice=ACTIONS, plans=("skip_test",)
)


def without_advice(scores: pl.DataFrame, rule: StatusRule) -> pl.DataFrame:
    """The scores of a model that showed no signal. Facts and ``check data`` stay."""
    if not rule.advice or "action" not in scores.columns:
        return scores
    plans = (scores[name].clear(scores.height) for name in rule.plans if name in scores)
    return scores.with_columns(pl.col("action").replace(dict.fromkeys(rule.advice)), *plans)


def with_status(
    scores: pl.DataFrame,
    rule: StatusRule,
    checks: InputChecks | None,
    evidence: Evidence | None,
    repeats: np.ndarray | None = None,
) -> pl.DataFrame:
    """The scores with a status, which follows the action. ``repeats`` are those of a stream."""
    faults = []
    if checks and evidence:
        faults = checks.faults(evidence, repeats, rule.allows)
    for words, mask in evidence.lacks.items() if evidence else ():
        faults += [RowFaults(np.flatnonzero(mask), words)] * bool(mask.any())
    which = np.zeros(scores.height, np.int64)
    for number, each in enumerate(faults, start=1):
        which[each.rows] = number
    status = pl.Series(STATUS, [OK, *(each.status for each in faults)], pl.String)
    status = status.gather(which) if faults else status.new_from_index(0, scores.height)
    names = scores.columns
    # Databases take names that differ only in case for the same.
    own = {name: f"{name} (input)" for name in names if name.lower() == STATUS}
    scores = scores.rename(own) if own else scores.clone()
    if faults and rule.alarms is not None and "action" in names:
        spoils = np.array([False, *(each.spoils_alarm for each in faults)])[which]
        scores = _with_check_data(scores, rule, (status != OK).to_numpy(), spoils)
    if faults and not rule.cites_faults:
        scores = _without_false_reasons(scores, faults)
    place = names.index("action") + 1 if "action" in names else len(names)
    scores = scores.insert_column(place, status)
    unscored = evidence.unscored if evidence else None
    return _with_unscored(scores, rule, unscored) if unscored and unscored.faults else scores


def with_lacks(
    scores: pl.DataFrame, rule: StatusRule, lacks: Mapping[str, np.ndarray]
) -> pl.DataFrame:
    """Scores that have a status, with what turned out later to be lacking."""
    for words, mask in lacks.items():
        status = pl.when(pl.Series(mask)).then(pl.lit(words)).otherwise(STATUS).alias(STATUS)
        scores = _with_check_data(scores.with_columns(status), rule, mask, mask)
    return scores


def _with_unscored(scores: pl.DataFrame, rule: StatusRule, unscored: UnscoredRows) -> pl.DataFrame:
    """Put rows back in their places, or add the machines that have no score at all."""
    names = scores.columns[: unscored.keys.width]  # which may have been renamed
    added = pl.DataFrame(map(pl.Series.alias, unscored.keys, names))
    faults = pl.Series(unscored.faults, dtype=pl.String)
    cells = {STATUS: pl.lit(faults.fill_null(OK))}
    cells |= {name: pl.lit(0, scores[name].dtype) for name in rule.cleared if name in scores}
    if rule.alarms is not None and "action" in scores:
        action = pl.when(faults.is_null()).then(pl.lit(FAILED)).otherwise(pl.lit(CHECK_DATA))
        cells["action"] = action
    added = added.with_columns(**cells)
    if unscored.rows is None:
        added = added.join(scores.select(names), names, "anti", maintain_order="left")
        return pl.concat([scores, added], how="diagonal_relaxed")
    others = np.setdiff1d(np.arange(scores.height + added.height), unscored.rows)
    whole = pl.concat([scores, added], how="diagonal_relaxed")
    return whole[np.argsort(np.r_[others[: scores.height], unscored.rows], kind="stable")]


def _with_check_data(
    scores: pl.DataFrame, rule: StatusRule, is_faulty: np.ndarray, spoils_alarm: np.ndarray
) -> pl.DataFrame:
    is_alarm, is_fact = (
        scores["action"].is_in(actions or ()).fill_null(False).to_numpy()
        for actions in (rule.alarms, rule.facts)
    )
    stands = pl.Series(~is_faulty | is_fact | (is_alarm & ~spoils_alarm))
    patterns = (*rule.withheld, "reason_?")
    instead = {n: None for n in scores.columns if any(fnmatchcase(n, p) for p in patterns)}
    changes = instead | dict.fromkeys(rule.cleared, 0) | {"action": CHECK_DATA}
    return scores.with_columns(
        column.zip_with(stands, pl.Series([changes[column.name]], dtype=column.dtype))
        for column in scores
        if column.name in changes
    )


def _without_false_reasons(scores: pl.DataFrame, faults: Sequence[RowFaults]) -> pl.DataFrame:
    """Drop the reasons that cite an input without a true reading. Later reasons move up."""
    reasons = scores.select(pl.col(r"^reason_\d$"))
    if not reasons.width:
        return scores
    has_reasons, rows, kept = reasons[:, 0].is_not_null().to_numpy(), [], []
    for each in faults:
        if each.broken and len(own := each.rows[has_reasons[each.rows]]):
            cites = tuple(source + end for source in each.broken for end in _AFTER_A_NAME)
            rows += own.tolist()
            kept += [
                [r for r in row if r and not r.startswith(cites)] for row in reasons[own].rows()
            ]
    if not rows:
        return scores
    return scores.with_columns(
        column.scatter(rows, pl.Series([(*own[k:], None)[0] for own in kept], dtype=pl.String))
        for k, column in enumerate(reasons)
    )
