"""Curves to their coefficients in a fitted basis."""

from dataclasses import dataclass

import numpy as np

from runout.data.parallel import parallel_map, single_threaded_blas, slices

_CELLS_WORTH_THREADS = 2**21
_CELLS_PER_TILE = 2**17  # stays in cache while each of its strips is multiplied
_SPLINES_PER_STRIP = 8


@dataclass(frozen=True)
class Basis:
    """``curves @ projector`` are coefficients, and ``coefficients @ functions`` the fit."""

    functions: np.ndarray  # functions x points
    projector: np.ndarray  # points x functions
    mixer: np.ndarray | None = None  # for splines: projector = functions.T @ mixer

    def coefficients(self, curves: np.ndarray) -> np.ndarray:
        """``curves @ projector``, but quicker for many. A curve with a hole gets no finite ones."""
        if curves.size < _CELLS_WORTH_THREADS:
            with np.errstate(invalid="ignore"):
                return curves @ self.projector
        strips, mixer = self._strips()
        result = np.empty((len(curves), len(self.functions)))

        def fill(rows: slice) -> None:
            tile = curves[rows]
            with np.errstate(invalid="ignore"):
                if strips:
                    tile = np.hstack([tile[:, points] @ part for points, part in strips])
                np.matmul(tile, mixer, out=result[rows])

        with single_threaded_blas():
            parallel_map(fill, slices(len(curves), max(_CELLS_PER_TILE // curves.shape[1], 64)))
        return result

    def _strips(self) -> tuple[list[tuple[slice, np.ndarray]], np.ndarray]:
        """Stretches of the axis with the few splines that reach each, and what joins them."""
        size, points = self.functions.shape
        if self.mixer is None or size < 3 * _SPLINES_PER_STRIP:
            return [], self.projector
        strips, mixers = [], []
        for stretch in slices(points, points * _SPLINES_PER_STRIP // size + 1):
            own = self.functions[:, stretch].any(axis=1)
            strips.append((stretch, np.ascontiguousarray(self.functions[own, stretch].T)))
            mixers.append(self.mixer[own])
        return strips, np.vstack(mixers)
