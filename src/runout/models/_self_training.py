"""Self-training: unlabelled units become examples, labelled by a first model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from runout.data.examples import Examples
from runout.models._blend import fit_blend, member_outputs, probabilities
from runout.models._fit_options import inner_splits
from runout.models._members import Member

_SURE_SHARE = 0.6
_PSEUDO_WEIGHT = 0.5
_ROUNDS = 2


def with_pseudo_labels(
    examples: Examples, spare: np.ndarray, fit: Callable[[Examples], Sequence[Member]], seed: int
) -> Examples:
    """The examples, followed by the ``spare`` rows with the most confident predictions."""
    splits = inner_splits(examples, 3, seed)
    if not splits:
        return examples
    outputs = [
        member_outputs(fit(examples.only(train)), examples.x[held]) for train, held in splits
    ]
    judged = np.concatenate([held for _, held in splits])
    blend = fit_blend(np.concatenate(outputs), examples.y[judged], examples.classes)

    taught = examples
    for done in range(1, _ROUNDS + 1):
        opinions, share = member_outputs(fit(taught), spare), _SURE_SHARE * done / _ROUNDS
        output = blend.output(opinions)
        if examples.classes:
            rows, y = _surest_of_each_class(probabilities(output), examples, share)
        else:
            doubt = ((opinions - output[:, None]) ** 2)[:, :, 0] @ blend.weights
            rows = np.argsort(doubt, kind="stable")[: int(share * len(spare))]
            y = output[rows, 0]
        weights = np.r_[examples.shares, np.full(len(rows), _PSEUDO_WEIGHT)]
        taught = replace(
            examples,
            x=np.vstack([examples.x, spare[rows]]),
            y=np.r_[examples.y, y],
            weights=weights,
        )
    return taught


def _surest_of_each_class(
    chances: np.ndarray, examples: Examples, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The most confident rows of each class, in the class proportions of the labelled rows."""
    rows = []
    for code in range(examples.classes):
        wanted = int(share * len(chances) * np.mean(examples.y == code))
        surest = np.argsort(-chances[:, code], kind="stable")[:wanted]
        rows.append(surest[chances[surest].argmax(axis=1) == code])
    return np.concatenate(rows), np.repeat(np.arange(examples.classes), list(map(len, rows))) * 1.0
