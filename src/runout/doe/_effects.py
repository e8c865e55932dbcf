"""The effects and interactions of a designed experiment, by least squares or Lenth's method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from runout.doe._design import Design, DesignFactor

_MOST_FACTORS_FOR_ALL_ORDERS = 7
_FEWEST_FREE = 2  # degrees of freedom, unless the design is orthogonal
_NULL_DESIGNS = 4000


@dataclass(frozen=True)
class Effects:
    """An effect is the change from the low to the high setting, or of one label from the mean."""

    terms: list[str]
    aliases: list[list[str]]  # per term, those that the runs cannot tell from it
    values: np.ndarray
    margins: np.ndarray  # of the 95% intervals
    p_values: np.ndarray
    is_lenth: bool
    overall_p: float  # that noise alone would make any of the effects look as clear

    @property
    def are_clear(self) -> np.ndarray:
        """Of those that this marks, at most 5% are expected to be noise (Benjamini-Hochberg)."""
        from scipy.stats import false_discovery_control

        return false_discovery_control(self.p_values) < 0.05


def estimate_effects(
    factors: Sequence[DesignFactor], settings: np.ndarray, y: np.ndarray, blocks: np.ndarray
) -> Effects | None:
    """Terms come in order by order, while the runs can carry them. None if not even the first.

    ``blocks`` holds the constant and the columns that are adjusted for.
    """
    from scipy.special import stdtr, stdtrit

    held = blocks.shape[1]
    matrix, names, scales = blocks, list[str](), list[int]()
    aliases: list[list[str]] = [[] for _ in range(held)]
    is_closed = False
    for order, terms in _orders(factors):
        design, wider, added = Design(tuple(factors), terms), matrix, []
        for term, name, column in zip(terms, design.names, design.matrix(settings).T, strict=True):
            sizes = np.linalg.norm(wider, axis=0) * np.linalg.norm(column)
            twins = np.flatnonzero(np.abs(column @ wider) >= (1 - 1e-9) * sizes)
            if not len(twins):
                wider = np.column_stack([wider, column])
                added.append((term, name))
                aliases.append([])
            elif order <= 3:
                aliases[twins[0]].append(name)
        free = len(y) - wider.shape[1]
        fits = np.linalg.matrix_rank(wider) == wider.shape[1] and (
            _is_orthogonal(wider, held) or (free >= _FEWEST_FREE and order <= 2)
        )
        if fits and not is_closed:
            matrix, names = wider, [*names, *(name for _, name in added)]
            scales += [_scale(factors, term) for term, _ in added]
        elif not names:
            return None
        else:
            is_closed = is_closed or order > 1
        del aliases[matrix.shape[1] :]
    if not names:
        return None

    inverse, free = np.linalg.inv(matrix.T @ matrix), len(y) - matrix.shape[1]
    coefficients = inverse @ matrix.T @ y
    values, least = coefficients[held:] * scales, 1e-9 * y.std()
    if free:
        variance = ((y - matrix @ coefficients) ** 2).sum() / free
        errors, freedom = np.sqrt(variance * inverse.diagonal()[held:]) * scales, float(free)
    else:
        errors, freedom = np.full(len(values), _pseudo_error(values[None])[0]), len(values) / 3
    errors = np.maximum(errors, least)
    ratios = np.abs(values) / errors
    p_values = 2 * stdtr(freedom, -ratios)
    overall = min(p_values.min() * len(values), 1)
    if not free:  # Lenth's t is too cautious for the largest effect (Ye and Hamada, 2000)
        noise = np.random.default_rng(0).normal(size=(_NULL_DESIGNS, len(values)))
        overall = np.mean(np.abs(noise).max(axis=1) / _pseudo_error(noise) >= ratios.max())
    margins = stdtrit(freedom, 0.975) * errors
    return Effects(names, aliases[held:], values, margins, p_values, not free, float(overall))


def _orders(factors: Sequence[DesignFactor]) -> Iterator[tuple[int, np.ndarray]]:
    """Main effects, squares, and then the interactions of each order, as rows of terms."""
    count = len(factors)
    for order in range(1, 1 + (count if count <= _MOST_FACTORS_FOR_ALL_ORDERS else 3)):
        terms = [
            [dict(zip(chosen, columns, strict=True)).get(place, 0) for place in range(count)]
            for chosen in combinations(range(count), order)
            for columns in product(*(factors[place].effects for place in chosen))
        ]
        yield order, np.array(terms)
        if order == 1 and any(curved := [factor.curved for factor in factors]):
            yield 1, 2 * np.eye(count, dtype=int)[curved]
        if order > 1 and any(factor.curved or len(factor.levels) > 2 for factor in factors):
            return


def _scale(factors: Sequence[DesignFactor], term: np.ndarray) -> int:
    """A column that runs from -1 to 1 changes by 2."""
    used = [(factor, column) for factor, column in zip(factors, term, strict=True) if column]
    return 2 if all(column == 1 and len(factor.levels) <= 2 for factor, column in used) else 1


def _is_orthogonal(matrix: np.ndarray, held: int) -> bool:
    """Whether the effects have independent errors of one size, as Lenth's method needs."""
    covariance = np.linalg.inv(matrix.T @ matrix)[held:, held:]
    return np.allclose(covariance, covariance[:1, :1] * np.eye(len(covariance)))


def _pseudo_error(effects: np.ndarray) -> np.ndarray:
    """Lenth's pseudo standard error of each row of effects (Technometrics 31, 1989)."""
    sizes = np.abs(effects)
    first = 1.5 * np.median(sizes, axis=1, keepdims=True)
    return 1.5 * np.nanmedian(np.where(sizes <= 2.5 * first, sizes, np.nan), axis=1)
