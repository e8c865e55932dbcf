"""A policy's results on held-out units, beside passing or scrapping all units."""

from typing import Any

import numpy as np

from runout.decide._policy import (
    ACTIONS,
    INSPECT,
    PASS,
    SCRAP,
    Costs,
    ThresholdPolicy,
    cohens_kappa,
)
from runout.decide._predictions import Predictions, TargetSpec

_SWEEP_POINTS = 100


def constant_policy_costs(costs: Costs, bad: np.ndarray) -> dict[str, np.ndarray]:
    """Per unit, the cost of each policy that treats all units alike."""
    actions = (PASS, SCRAP) if costs.inspect is None else (PASS, SCRAP, INSPECT)
    return {f"{ACTIONS[action]}_all": costs.of(action, bad) for action in actions}


def threshold_curve(
    risk: np.ndarray, bad: np.ndarray, costs: Costs | None
) -> dict[str, np.ndarray]:
    """Recall, precision and cost at each threshold, from flagging all units to flagging none."""
    shares = np.linspace(0, 1, _SWEEP_POINTS)
    # The riskiest units decide the most, so thresholds also follow the bad ones.
    tried = [np.quantile(part, shares, method="lower") for part in (risk, risk[bad]) if len(part)]
    threshold = np.unique(np.r_[*tried, np.nextafter(risk.max(), np.inf)])
    missed, passed = (np.searchsorted(np.sort(part), threshold) for part in (risk[bad], risk[~bad]))
    caught, false_alarms = bad.sum() - missed, (~bad).sum() - passed
    curve = {
        "threshold": threshold,
        "flagged": (caught + false_alarms) / len(risk),
        "recall": caught / max(bad.sum(), 1),
        "false_alarm_rate": false_alarms / max((~bad).sum(), 1),
        "precision": caught / np.where(caught + false_alarms, caught + false_alarms, np.nan),
        "f1": 2 * caught / np.maximum(2 * caught + false_alarms + missed, 1),
        "kappa": cohens_kappa(caught, caught + false_alarms, bad.sum(), len(risk)),
    }
    if costs:
        curve["cost_per_unit"] = (missed * costs.miss + false_alarms * costs.false_alarm) / len(
            risk
        )
    return curve


def summarise_decision(
    policy: ThresholdPolicy,
    target: TargetSpec,
    bad: np.ndarray,
    seen: Predictions,
    *,
    calibrated: bool = True,
) -> dict[str, Any]:
    """The ``decision`` of a result: ``policy``, and how it sorts the held-out units.

    The costs are those of the actions in ``seen``, which each fold chose without its own units.
    """
    costs, risk, action = target.costs, seen.risk, seen.action
    assert risk is not None and action is not None
    alarm, counts = risk >= policy.threshold, np.bincount(policy.action(risk), minlength=3)
    without_costs = "best kappa" if calibrated else "best F1"
    decision: dict[str, Any] = {
        "rule": target.demands.rule or ("least expected cost" if costs else without_costs),
        "threshold": policy.threshold,
        "units": len(bad),
        "confusion": {
            "true_positive": int(np.sum(bad & alarm)),
            "false_positive": int(np.sum(~bad & alarm)),
            "false_negative": int(np.sum(bad & ~alarm)),
            "true_negative": int(np.sum(~bad & ~alarm)),
        },
        "actions": dict(zip(ACTIONS, counts.tolist(), strict=True)),
        "bands": _bands(policy, costs, bad, risk),
        "curve": threshold_curve(risk, bad, costs),
    }
    if costs:
        cost = costs.of(action, bad).mean()
        decision |= {"costs": costs, "cost_per_unit": cost, "cost_total": cost * len(bad)}
        for name, blanket in constant_policy_costs(costs, bad).items():
            decision[f"cost_per_unit_{name}"] = blanket.mean()
            decision[f"saving_per_unit_vs_{name}"] = blanket.mean() - cost
    if seen.skip is not None:
        decision["skip_test"] = {
            "escape_rate": target.demands.escape_rate,
            "probability_below": policy.skip_below,
            "share": seen.skip.mean(),
            "units": seen.skip.sum(),
            "escapes": bad[seen.skip].sum(),
        }
    return decision


def _bands(
    policy: ThresholdPolicy, costs: Costs | None, bad: np.ndarray, risk: np.ndarray
) -> list[dict[str, Any]]:
    ends = (0, 1) if risk.min() >= 0 and risk.max() <= 1 else (risk.min(), risk.max())
    limits, band = np.r_[ends[0], policy.edges, ends[1]].clip(*ends), policy.band(risk)
    rows = []
    for index, action in enumerate(policy.actions):
        own = bad[band == index]
        rate = own.mean() if len(own) else np.nan
        row = {"from": limits[index], "to": limits[index + 1], "action": ACTIONS[action]}
        row |= {"units": len(own), "bad": int(own.sum()), "bad_rate": rate}
        if costs:
            row["cost_per_unit"] = float(costs.of(action, np.array(rate)))
        if len(own) or row["to"] > row["from"]:
            rows.append(row)
    return rows
