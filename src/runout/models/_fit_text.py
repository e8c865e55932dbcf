"""The scores of free text as they are, with one slope for all classes.

Other members learn each class apart, which a rare class has too few units for.
"""

import numpy as np

from runout.data.examples import Examples
from runout.models._blend import fit_blend
from runout.models._fit_options import FitOptions
from runout.models._members import LinearMember, Scaler


def fit_text(examples: Examples, options: FitOptions, *, columns: np.ndarray) -> LinearMember:
    """``columns`` is texts x classes, with -1 for a score that is no feature."""
    texts, outputs = np.nonzero(columns >= 0)
    used = columns[texts, outputs]
    scores = np.full((len(examples.y), *columns.shape), -1.0)  # the margin's far side
    scores[:, texts, outputs] = examples.x[:, used]
    blend = fit_blend(scores, examples.y, examples.classes)
    scaler = Scaler.learn(examples.x[:, used], clip=False)
    slopes = np.zeros((len(used), examples.outputs))
    slopes[np.arange(len(used)), outputs] = blend.weights[texts] * examples.x[:, used].std(axis=0)
    return LinearMember.plain(used, scaler, blend.output(scores).mean(axis=0), slopes)
