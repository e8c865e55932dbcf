"""How a model file of an earlier format is brought up to date. See docs/architecture.md.

Only the last migration may be extended, and only until its format is released.
"""

from typing import Any

from runout.store import _format1
from runout.store._migration import Migration

TO_FORMAT_2 = Migration(
    _format1.DICTS,
    renamed={
        # anomaly, detector
        # bayes, diagnose
        # curves, functional
        # decision, drift, study
        # failure, fleet
        # features, models, recurrent, trees
        # forecast, series
        # life, survival
        # quality, signals, vision
        # read, schema
        # map_network, spatial, wafers
    },
    retired=(),
)

MIGRATIONS = (TO_FORMAT_2,)  # the first takes format 1
FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(tree: Any, version: int, question: str) -> Any:
    """A tree of nodes that was saved in format ``version``, in the current format."""
    if version == 1:
        tree = _format1.tagged(tree, question)
    for migration in MIGRATIONS[version - 1 :]:
        tree = migration.apply(tree)
    return tree
