"""From the members' outputs to a prediction, a risk and an action: in folds and in scoring."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from runout.data.tags import saved
from runout.decide import Predictions, TargetSpec, ThresholdPolicy, learn_policy
from runout.models._blend import Blend, fit_blend, probabilities
from runout.models._residuals import ResidualDistribution


@saved("decision.calibration")
@dataclass(frozen=True)
class Calibration:
    """What is learned from held-out outputs: blend weights, residuals and the policy."""

    blend: Blend
    spread: ResidualDistribution | None = None
    policy: ThresholdPolicy | None = None

    @classmethod
    def learn(
        cls,
        target: TargetSpec,
        member_outputs: np.ndarray,
        y: np.ndarray,
        transform: Callable[[np.ndarray], np.ndarray] | None = None,
        usual: np.ndarray | None = None,
    ) -> "Calibration":
        """With a ``transform`` that removes a number's drift, the weights are fitted after it.

        ``usual`` is as for ``fit_blend``.
        """
        if transform is None:
            blend = fit_blend(member_outputs, y, target.classes, usual)
        else:
            weights = fit_blend(transform(member_outputs), transform(y), 0, usual).weights
            blend = Blend(weights, np.array([np.mean(y - member_outputs[:, :, 0] @ weights)]))
        spread = (
            None
            if target.classes
            else ResidualDistribution.learn(blend.output(member_outputs)[:, 0], y)
        )
        calibration = cls(blend, spread)
        risk = calibration.predict(target, member_outputs).risk
        if risk is None:
            return calibration
        return replace(
            calibration, policy=learn_policy(risk, target.is_bad(y), target.costs, target.demands)
        )

    def predict(self, target: TargetSpec, member_outputs: np.ndarray) -> Predictions:
        output = self.blend.output(member_outputs)
        if self.spread:
            predictions = _numeric_predictions(target, output, self.spread)
        else:
            each = probabilities(output)
            risk = each[:, target.target.bad_codes].sum(axis=1) if target.has_bad_units else None
            predictions = Predictions(output, each.argmax(axis=1), each, risk=risk)
        return predictions.decided(target, self.policy)


def _numeric_predictions(
    target: TargetSpec, output: np.ndarray, spread: ResidualDistribution
) -> Predictions:
    predicted, chances = output[:, 0], []
    if target.bad_below is not None:
        chances.append(spread.chance_below(target.bad_below, predicted))
    if target.bad_above is not None:
        chances.append(1 - spread.chance_below(target.bad_above, predicted))
    risk = np.sum(chances, axis=0).clip(0, 1) if chances else None
    return Predictions(output, predicted, None, *spread.interval(predicted), risk)
