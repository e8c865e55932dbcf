"""The members by name, and which of them a blend gets by default."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import numpy as np

from runout.data.errors import InputError, listed
from runout.models._members import Member
from runout.models.networks import CELLS, fit_network_member, require_torch

# Each is imported when it is first fitted, because scikit-learn's parts are slow to load.
_HOMES = {
    "lasso": "lasso.fit_lasso",
    "extra-trees": "extra_trees.fit_extra_trees",
    "boosting": "boosting.fit_boosting",
    "ridge": "ridge.fit_ridge",
    "texture": "ridge.fit_texture",
    "kernel-ridge": "ridge.fit_kernel_ridge",
    "gaussian-process": "gaussian_process.fit_process_member",
    "cart": "cart.fit_cart",
    "forest": "ensembles.fit_forest",
    "adaboost": "ensembles.fit_adaboost",
    "discrimination": "discrimination.fit_discrimination",
    "svm": "svm.fit_svm",
    "efsvm": "svm.fit_fuzzy_svm",
    "linear": "linear.fit_linear",
    "pls": "linear.fit_pls",
    "text": "text.fit_text",
}
MEMBERS = tuple(name for name in _HOMES if name != "text")  # those that can be asked for
CLASSES_ONLY = ("adaboost", "discrimination", "efsvm")
_MOST_UNITS_FOR_RIDGE = 10_000
_MOST_UNITS_FOR_KERNEL = 600
_MOST_UNITS_FOR_PROCESS = 10_000
# Against 1 for the others. These members earn the most weight wherever they are a default.
_USUAL_WEIGHTS = {"texture": 4.0, "gaussian-process": 3.0, "ridge": 2.0, "extra-trees": 2.0}


def usual_weights(names: Sequence[str]) -> np.ndarray:
    """The blend's weights before any held-out unit is seen."""
    weights = np.array([_USUAL_WEIGHTS.get(name, 1.0) for name in names])
    return weights / weights.sum()


def fit_function(name: str) -> Callable[..., Member]:
    """The function that fits a member from examples, ``FitOptions`` and its own settings."""
    if name in CELLS:
        return partial(fit_network_member, cell=name)
    module, function = _HOMES[name].split(".")
    return getattr(import_module(f"runout.models._fit_{module}"), function)


def choose_members(
    asked: Sequence[str], units: int, has_textures: bool, has_traces: bool, classes: int
) -> tuple[str, ...]:
    """The members that were asked for, or those that suit the data's size and kind."""
    names = [name.casefold().replace("_", "-") for name in asked]
    known, networks = (*MEMBERS, *CELLS), [name for name in CELLS if name in names]
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise InputError(
            f"--models does not know {listed(unknown)}. Choose from {listed(known, 20)} or all.",
            option="models",
        )
    if not classes and (unfit := [name for name in names if name in CLASSES_ONLY]):
        raise InputError(
            f"{listed(unfit)} can only predict classes, and the target is a number.",
            option="models",
        )
    if "texture" in names and not has_textures:
        raise InputError(
            "'texture' needs --traces, of at most 12 curves per unit and 10,000 units."
        )
    if networks:
        if not has_traces:
            raise InputError(
                f"{listed(networks)} can only read sequences. Give --traces.", option="models"
            )
        require_torch(f"--models {networks[0]}")
    if "all" in names:  # leaves out the networks, so that it means the same without PyTorch
        unfit = [*CLASSES_ONLY * (not classes), *["texture"] * (not has_textures)]
        return (*(name for name in MEMBERS if name not in unfit), *networks)
    if names:
        return tuple(dict.fromkeys(names))
    names = ["lasso", "extra-trees", "boosting"]
    if has_traces and units <= _MOST_UNITS_FOR_RIDGE:
        names.append("ridge")
    if has_textures:
        names.append("texture")
    if not (has_traces or classes) and units <= _MOST_UNITS_FOR_PROCESS:
        names.append("gaussian-process")
    elif units <= _MOST_UNITS_FOR_KERNEL:
        names.append("kernel-ridge")
    return tuple(names)
