"""Fits a model for each distinct training set of a plan, once, and gathers held-out outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from runout.data.parallel import cluster_map, single_threaded_blas
from runout.models import member_outputs
from runout.pipeline.blend import Panel, Recipe
from runout.validation.splits import Fold


@dataclass(frozen=True)
class FoldFit:
    panel: Panel
    tuning_rows: np.ndarray
    tuning_outputs: np.ndarray  # rows x members x outputs
    test_outputs: np.ndarray
    tree_outputs: np.ndarray  # of the small tree on the test rows; none from a light fit


@dataclass
class _Job:
    rows: np.ndarray
    light: bool = True
    is_kept: bool = False  # its model is wanted, and not only its outputs
    wanted: dict[bytes, np.ndarray] = field(default_factory=dict)  # rows to score
    outputs: dict[bytes, np.ndarray] = field(default_factory=dict)
    tree_outputs: dict[bytes, np.ndarray] = field(default_factory=dict)
    panel: Panel | None = None

    def run(self, recipe: Recipe) -> "_Job":
        panel = recipe.learn(self.rows, light=self.light, with_tree=self.is_kept and not self.light)
        empty = np.zeros((0, len(panel.members), len(panel.members[0].base)))
        for key, rows in self.wanted.items():
            outputs, by_tree = [empty], [empty[:, 0]]
            for x in panel.features.blocks(recipe.store, rows):
                outputs.append(member_outputs(panel.members, x))
                by_tree += [panel.small_tree.output(x)] if panel.small_tree else []
            self.outputs[key], self.tree_outputs[key] = (
                np.concatenate(outputs),
                np.concatenate(by_tree),
            )
        if self.is_kept:
            self.panel = panel
        else:
            recipe.store.forget(panel.features.preparations)
        return self


def cross_fit(
    recipe: Recipe, folds: Sequence[Fold], stage: str, *, light: bool = False
) -> list[FoldFit]:
    """Fit the folds. Models that only tune a blend are light, and with ``light`` all are."""
    jobs: dict[bytes, _Job] = {}

    def job_for(train: np.ndarray, held: np.ndarray) -> _Job:
        job = jobs.setdefault(train.tobytes(), _Job(train))
        job.wanted[held.tobytes()] = held
        return job

    is_alone = len({fold.train.tobytes() for fold in folds}) == 1
    for fold in folds:
        own = job_for(fold.train, fold.test)
        own.light, own.is_kept = light, True
        for split in fold.tuning:
            # A lone fold is the saved model, whose weights deserve members of full strength.
            job_for(*split).light &= light or not is_alone
    longest_first = sorted(jobs.values(), key=lambda job: (job.light, -len(job.rows)))
    recipe.warm_up(longest_first[0].rows)
    with single_threaded_blas():
        done = cluster_map(lambda job: job.run(recipe), longest_first, stage)
    jobs.update({job.rows.tobytes(): job for job in done})

    fits = []
    for fold in folds:
        own = job_for(fold.train, fold.test)
        assert own.panel
        rows = np.concatenate([held for _, held in fold.tuning])
        outputs = [job_for(train, held).outputs[held.tobytes()] for train, held in fold.tuning]
        on_test = (each[fold.test.tobytes()] for each in (own.outputs, own.tree_outputs))
        fits.append(FoldFit(own.panel, rows, np.concatenate(outputs), *on_test))
    return fits
