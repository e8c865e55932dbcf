"""Small random networks, and their whole joint distribution, to check inference against."""

from pathlib import Path

import numpy as np
import pytest
from locations import DATA

from runout.bayes import BayesianNetwork


def public(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        pytest.skip("the public data sets are not here; set RUNOUT_DATA")
    return path


def random_variables(rng, count: int, density: float = 0.45, zeros: float = 0.15) -> dict:
    variables = {}
    for number in range(count):
        parents = [str(name) for name in rng.permutation(list(variables)) if rng.random() < density]
        size = rng.integers(2, 4)
        table = rng.dirichlet(np.ones(size), [len(variables[p][0]) for p in parents])
        table *= (rng.random(table.shape) > zeros) | (table == table.max(axis=-1, keepdims=True))
        states = [f"s{k}" for k in range(size)]
        variables[f"v{number}"] = (states, parents, table / table.sum(axis=-1, keepdims=True))
    return variables


def joint(network: BayesianNetwork, without=()) -> np.ndarray:
    """An axis per variable. The tables of those in ``without`` are left out of the product."""
    product, axes = np.ones(network.sizes), list(range(len(network)))
    for own in set(axes).difference(without):
        product = np.einsum(product, axes, network.tables[own], [*network.parents[own], own], axes)
    return product


def given(product: np.ndarray, codes) -> np.ndarray:
    """Zero wherever a cell contradicts the codes."""
    for grid, code in zip(np.indices(product.shape), codes, strict=True):
        product = product * ((grid == code) | (code < 0))
    return product


def marginals(product: np.ndarray) -> np.ndarray:
    axes = list(range(product.ndim))
    return np.concatenate([np.einsum(product, axes, [own]) for own in axes]) / product.sum()
