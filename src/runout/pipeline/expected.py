"""What a model's validation promised, and the terms on which later scores are held to it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from runout.data.durations import size_of
from runout.schema.target import Target
from runout.store.files import plain

if TYPE_CHECKING:
    from runout.pipeline.result import Result


@dataclass(frozen=True)
class Promise:
    metrics: dict[str, Any]  # by name: value, low and high
    options: dict[str, Any] = field(default_factory=dict)  # defaults for `runout evaluate`
    target: Target | None = None
    # Where the outcome is the wait for a machine's next failure, in units of its time column:
    window: tuple[float, ...] = ()  # the least and the most warning that count
    life_unit: float | None = None  # the length of one unit of life
    cap: float | None = None  # in units of life


def promise_of(result: "Result") -> Promise:
    """The held-out figures of a result that has a model."""
    promise = Promise(plain(result.metrics), {"score": ["prediction"]})
    assert result.model is not None
    terms = _TERMS.get(result.question)
    return terms(promise, result, result.model.state) if terms else promise


def _quality(promise: Promise, result: "Result", state: Any) -> Promise:
    aim, policy = state.aim, state.predictor.tuning.policy
    options = {
        "id": state.reading["roles"]["id"],
        "truth": aim.target.name,
        "score": ["prediction"],
    }
    if aim.classes:
        each = [f"probability_{label}" for label in aim.target.classes]
        options |= {"score": each if aim.classes > 2 else ["probability"]}
        options |= {"threshold": float(policy.threshold)}
        options |= {f"cost_{name}": cost for name, cost in (plain(aim.costs) or {}).items()}
    return replace(promise, options=options, target=aim.target)


def _failure(promise: Promise, result: "Result", state: Any) -> Promise:
    assert result.decision is not None
    options = {"score": ["probability"], "threshold": result.decision["threshold"]}
    window = (size_of(result.spec.given().get("lead", "0")), state.brief.horizons[0])
    return replace(promise, options=result.summary["roles"] | options, window=window)


def _life(promise: Promise, result: "Result", state: Any) -> Promise:
    options: dict[str, Any] = {"score": ["prediction"], "target_kind": "number"}
    if (calendar := getattr(state.intake, "calendar", None)) is None:  # from lifetimes alone
        return replace(promise, options=options | {"id": list(state.intake.ids)})
    options |= {role: state.intake.reading["roles"][role] for role in ("id", "time")}
    cap = result.summary.get("cap")
    return replace(promise, options=options, life_unit=calendar.divisor, cap=cap)


def _anomaly(promise: Promise, result: "Result", state: Any) -> Promise:
    assert result.decision is not None
    roles = state.intake.reading["roles"]
    options = {"id": roles["id"], "score": ["score"], "threshold": 1.0 + 1e-12}
    options |= {"time": roles["time"]} if state.intake.step else {}
    rate = result.decision["false_alarm_rate"]
    stated = {"false_alarm_rate": {"value": rate, "low": rate / 2, "high": 2 * rate}}
    return replace(promise, metrics=promise.metrics | stated, options=options)


_TERMS = {"quality": _quality, "failure": _failure, "life": _life, "anomaly": _anomaly}
