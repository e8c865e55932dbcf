"""From the members' outputs to a prediction, a risk and an action: in folds and in scoring."""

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
    def learn(cls, aim: TargetSpec, member_outputs: np.ndarray, y: np.ndarray) -> "Calibration":
        blend = fit_blend(member_outputs, y, aim.classes)
        spread = (
            None
            if aim.classes
            else ResidualDistribution.learn(blend.output(member_outputs)[:, 0], y)
        )
        tuning = cls(blend, spread)
        risk = tuning.outlook(aim, member_outputs).risk
        if risk is None:
            return tuning
        return replace(tuning, policy=learn_policy(risk, aim.is_bad(y), aim.costs, aim.demands))

    def outlook(self, aim: TargetSpec, member_outputs: np.ndarray) -> Predictions:
        output = self.blend.output(member_outputs)
        if self.spread:
            outlook = _numeric_outlook(aim, output, self.spread)
        else:
            each = probabilities(output)
            outlook = Predictions(
                output, each.argmax(axis=1), each, risk=each[:, aim.target.bad_codes].sum(axis=1)
            )
        return outlook.decided(aim, self.policy)


def _numeric_outlook(
    aim: TargetSpec, output: np.ndarray, spread: ResidualDistribution
) -> Predictions:
    predicted, chances = output[:, 0], []
    if aim.bad_below is not None:
        chances.append(spread.chance_below(aim.bad_below, predicted))
    if aim.bad_above is not None:
        chances.append(1 - spread.chance_below(aim.bad_above, predicted))
    risk = np.sum(chances, axis=0).clip(0, 1) if chances else None
    return Predictions(output, predicted, None, *spread.interval(predicted), risk)
