"""Statistical process control on arrays: control charts, run rules and capability."""

from runout.spc._capability import WANDERS, Capability, capability
from runout.spc._charts import ControlChart, autocorrelation, ewma, individuals, p_chart
from runout.spc._rules import RULES, Episode, episodes, violations

__all__ = [
    "RULES",
    "WANDERS",
    "Capability",
    "ControlChart",
    "Episode",
    "autocorrelation",
    "capability",
    "episodes",
    "ewma",
    "individuals",
    "p_chart",
    "violations",
]
