"""Units that lack a map, a picture or a recording, and whether that gives their outcome away."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.units import Units
from runout.pipeline.spec import flag
from runout.questions.quality._inputs import Attachments
from runout.schema.leaks import flag_marks_outcome

_FEWEST_TO_LEARN_FROM = 10


def screen_absences(
    plans: Attachments,
    units: Units,
    y: np.ndarray,
    classes: int,
    rows: np.ndarray,
    trust: Collection[str],
) -> tuple[Attachments, np.ndarray, list[Finding]]:
    """The plans with the kinds that a unit may lack, and which units may be learned from."""
    outcomes, presence = [y[rows] == code for code in range(classes)], plans.presence(units)
    trainable, optional, findings = np.ones(len(units), bool), set(), []
    for (kind, name), present in presence.items():
        keep = f"If that is known before the outcome, add --trust {kind}."
        telling = outcomes if kind not in trust else []
        if present[rows].sum() < _FEWEST_TO_LEARN_FROM:
            raise InputError(
                f"Only {counted(int(present[rows].sum()), 'unit')} with a known outcome have a "
                f"{name}, too few to learn from. Add more, or leave out {flag(kind)}."
            )
        if any(flag_marks_outcome(present[rows], outcome, len(presence)) for outcome in telling):
            raise InputError(
                f"Almost only units of one outcome have a {name}, which gives it away. Add those "
                f"of the others, or leave out {flag(kind)}. {keep}"
            )
        lacking = counted(count := int(np.sum(~present)), "unit")
        if any(flag_marks_outcome(~present[rows], outcome, len(presence)) for outcome in telling):
            trainable &= present
            message = f"No {name} belongs to {lacking}, which gives their outcome away, so they "
            findings.append(Finding("leak", f"{message}neither train nor judge the model. {keep}"))
        elif count:
            message = f"No {name} belongs to {lacking}; the other inputs decide there."
            findings.append(Finding("missing_input", message))
            if np.sum(~present[rows]) >= _FEWEST_TO_LEARN_FROM:
                optional.add(kind)
    return replace(plans, optional=tuple(sorted(optional))), trainable, findings
