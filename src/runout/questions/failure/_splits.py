"""Which split to validate by: forward in time, unless the machines have no common clock."""

from dataclasses import replace

import numpy as np

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.questions.failure._data import FailureData
from runout.questions.failure.spec import FailureSpec
from runout.schema.fleet.clock import time_on, time_words
from runout.validation.as_of import AsOfSplits
from runout.validation.splits import assign_folds
from runout.validation.splitter import Splitter

_NEW_MACHINES_FROM = 0.5
_GROUPS = 4
_FEWEST_LIVES = 5


def choose_split(data: FailureData, spec: FailureSpec) -> Splitter:
    fleet, is_labelled = data.fleet, ~np.isnan(data.y)
    splits, known, cut = AsOfSplits(data.at, is_labelled), data.at.times[is_labelled], np.inf
    if spec.test_from:
        cut = time_on(fleet, spec.test_from, "--test-from", spec.read_options)
        if not known.min() + max(data.target.horizons) < cut <= known.max():
            raise InputError(
                f"--test-from {spec.test_from} leaves nothing to learn from or nothing to judge: "
                f"outcomes are known from {time_words(fleet, known.min())} to "
                f"{time_words(fleet, known.max())}. Pick one between.",
                option="test_from",
            )
    if spec.new_machines and len(fleet) < 2:
        raise InputError("--new-machines needs several machines, and there is one. Check --id.")
    if not spec.test_from and _are_lives(data):
        message = (
            f"Each machine counts its own '{fleet.traces.axis}' up to its failure, so there is no "
            "common time to validate forward in. Whole machines were held out instead."
        )
        splitter, caution = (
            splits.by_machine(_groups(data, spec.seed)),
            Finding("own_clocks", message),
        )
        return replace(splitter, description="on unseen machines", findings=(caution,))
    if spec.new_machines:
        start = cut if spec.test_from else np.quantile(known, _NEW_MACHINES_FROM, method="lower")
        words = f"on unseen machines, from {time_words(fleet, start)} on"
        return replace(splits.new_machines(_groups(data, spec.seed), start, cut), description=words)
    if spec.test_from:
        return replace(splits.from_time(cut), description=f"from {time_words(fleet, cut)} on")
    return replace(splits.forward(), description="forward in time")


def _groups(data: FailureData, seed: int) -> list[np.ndarray]:
    failures = np.diff(data.labels.failures.timeline.offsets)
    count = min(_GROUPS, len(failures))
    group = assign_folds(failures * 1.0, np.arange(len(failures)), count, seed)
    return [group == k for k in range(count)]


def _are_lives(data: FailureData) -> bool:
    """Whether each machine counts its own time and most of them end in a failure."""
    failures = data.labels.failures.timeline
    is_last = failures.times >= data.labels.ends[failures.machines] - data.horizon
    ended = len(np.unique(failures.machines[is_last]))
    return not data.fleet.is_dated and ended >= max(_FEWEST_LIVES, len(failures) / 2)
