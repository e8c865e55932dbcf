"""The costs of a decision: the user's, or stated assumptions."""

from typing import Any

from runout.data.findings import Finding
from runout.questions.life.spec import LifeSpec
from runout.survival import LifeDistribution, ReplacementCosts

_ASSUMED = ReplacementCosts(failure=5.0, replacement=1.0)


def prices_of(spec: LifeSpec, law: LifeDistribution) -> tuple[ReplacementCosts, list[Finding]]:
    """Wasted life is priced as the share of a replacement that it stands for."""
    if spec.cost_miss is None:
        message = (
            f"No costs were given, so a failure is assumed to cost {_ASSUMED.failure:g} "
            "replacements. Give --cost-miss with --cost-false-alarm or --cost-wasted-life."
        )
        return _ASSUMED, [Finding("assumed_costs", message)]
    whole_life = (spec.cost_wasted_life or 0) * float(law.mean_remaining([0.0])[0])
    return ReplacementCosts(spec.cost_miss, spec.cost_false_alarm or whole_life), []


def cost_entries(spec: LifeSpec, prices: ReplacementCosts) -> dict[str, Any]:
    """How every approach's ``decision`` begins."""
    return {
        "cost_of_failure": prices.failure,
        "cost_of_replacement": prices.replacement,
        "costs_assumed": spec.cost_miss is None,
    }
