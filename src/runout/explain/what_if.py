"""The saved model's answer for single units, as one input at a time takes other units' values."""

from collections.abc import Sequence

import numpy as np

from runout.data.parallel import parallel_map, slices
from runout.explain.probes import Probes
from runout.features import FeaturePerturber
from runout.models import member_outputs

_UNITS_PER_BLOCK = 512


def changed_outputs(
    probes: Probes, rows: np.ndarray, donors: Sequence[tuple[str, np.ndarray]], chosen: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The members' outputs for ``rows`` as they are, and for each source as it is changed.

    ``donors`` has each source with the rows whose values it takes, and ``chosen`` (rows x sources)
    says which units try it. A source's outputs run through its donors for one such unit after
    another.
    """
    saved, given = probes.predictor, np.unique(np.concatenate([rows[:0], *dict(donors).values()]))

    def run(part: slice) -> list[np.ndarray]:
        perturber = FeaturePerturber(saved.features, probes.cache, np.r_[given, rows[part]])
        units = np.arange(len(given), len(perturber.rows))
        blocks = [perturber.x[units]]
        for (source, taken), tries in zip(donors, chosen[part].T, strict=True):
            swap = {source: np.tile(np.searchsorted(given, taken), tries.sum())}
            repeated = units[tries].repeat(len(taken))
            blocks.append(perturber.mixed(repeated, probes.with_copies(swap)))
        outputs = member_outputs(saved.members, np.concatenate(blocks))
        return np.split(outputs, np.cumsum([len(block) for block in blocks[:-1]]))

    parts = parallel_map(run, slices(len(rows), _UNITS_PER_BLOCK))
    own, *changed = map(np.concatenate, zip(*parts, strict=True))
    return own, changed
