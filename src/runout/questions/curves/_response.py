"""One sensor's curve as a function of the factors, and its test on runs that it never saw."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from runout.data.content import ProfilerBand
from runout.data.parallel import report_progress
from runout.functional import (
    CurveDecomposition,
    Design,
    FPCAOptions,
    ResponseSurface,
    decompose_curves,
    fit_response_surface,
    take_units,
)
from runout.questions.curves._sensors import Sensor
from runout.questions.curves.model import root_mean_square

_BAND_CELLS = 15_000  # of covariances, per sensor of the profiler


@dataclass(frozen=True)
class Response:
    """One sensor's curve as terms @ shapes, with the band of a new run."""

    surface: ResponseSurface
    shapes: np.ndarray
    band: ProfilerBand

    @classmethod
    def fit(cls, fit: CurveDecomposition, terms: np.ndarray, curves: np.ndarray) -> "Response":
        scores, functions = fit.scores(curves), fit.components.functions
        surface = fit_response_surface(terms, scores)
        shapes = surface.coefficients @ functions
        shapes[0] += fit.components.mean
        runs, size = terms.shape
        if fit.grid.sparse:  # expected scores are shrunk, so the readings show the scatter better
            floor = np.full(fit.grid.size, np.nanmean((curves - terms @ shapes) ** 2))
        else:
            left = root_mean_square((curves - fit.components.reconstruct(scores)).T) ** 2
            left = np.where(np.isnan(left), np.nanmean(left), left)
            floor = surface.scatter @ functions**2 + left * runs / max(runs - 1 - len(functions), 1)
        # The doubt about minor scores is averaged over the runs, to keep the report small.
        parts = max(_BAND_CELLS // size**2, 1)
        averaged = np.einsum("kij,ij->k", surface.covariances[parts:], terms.T @ terms / runs)
        floor += averaged @ functions[parts:] ** 2
        reach = stdtrit(surface.freedom, 0.975) ** 2
        weights = reach * functions[:parts] ** 2
        band = ProfilerBand(
            "95% band for a new run", reach * floor, surface.covariances[:parts], weights
        )
        return cls(surface, shapes, band)

    def half_width(self, terms: np.ndarray) -> np.ndarray:
        doubt = ((terms @ self.band.covariances) * terms).sum(axis=2).T
        return np.sqrt(self.band.floor + doubt @ self.band.weights)


@dataclass(frozen=True)
class HeldOut:
    """One sensor's runs, each predicted by a model that never saw it. NaN where not judged."""

    error: np.ndarray  # root mean square
    baseline_error: np.ndarray
    coverage: np.ndarray  # the share of the curve inside its band
    scores: np.ndarray


def hold_out(
    sensor: Sensor, design: Design, settings: np.ndarray, folds: np.ndarray, options: FPCAOptions
) -> HeldOut:
    """Each fold learns its own grid, components and surface."""
    final = sensor.model.fit
    options = replace(options, method="sparse" if final.grid.sparse else options.method or "direct")
    error, baseline_error, coverage = np.full((3, len(folds)), np.nan)
    result = HeldOut(error, baseline_error, coverage, np.full((len(folds), final.count), np.nan))
    rows = np.flatnonzero(~np.isnan(folds) & sensor.measures.scored)
    traces, terms = take_units(sensor.traces, rows), design.matrix(settings[rows])
    for fold in np.unique(folds[rows]):
        report_progress("Validating", int(fold), int(np.nanmax(folds)))
        held = folds[rows] == fold
        if (~held).sum() < 2:
            continue
        fit, _ = decompose_curves(traces, sensor.name, np.flatnonzero(~held), options)
        curves = fit.grid.place(traces, traces.values[0])
        train = ~held & ~np.isnan(curves).all(axis=1)
        response = Response.fit(fit, terms[train], curves[train])
        predicted = terms[held] @ response.shapes
        apart = np.abs(curves[held] - predicted)
        result.error[rows[held]] = root_mean_square(apart)
        result.baseline_error[rows[held]] = root_mean_square(curves[held] - fit.components.mean)
        inside = np.where(np.isnan(apart), np.nan, apart <= response.half_width(terms[held]))
        result.coverage[rows[held]] = root_mean_square(inside) ** 2
        moved = np.array([np.interp(final.grid.along, fit.grid.along, y) for y in predicted])
        result.scores[rows[held]] = final.components.scores(moved)[:, : final.count]
    return result
