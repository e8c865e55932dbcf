"""The drivers in the engineer's terms: copies named together, each with a direction and a size."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.decide import TargetSpec
from runout.explain import Attribution, Driver, rank_drivers
from runout.explain.copies import find_copies, find_sensor_copies
from runout.explain.effects import Effect, level_or_gap, measure_effects
from runout.explain.probes import Probes
from runout.questions.quality._evaluation import BlendValidation
from runout.questions.quality._spectra import SpectrumStudy
from runout.questions.quality._words import with_words

_MEASURED_DRIVERS = 30
_ROWS = 50_000
_ROWS_WITH_CURVES = 5000
_COPIES_NAMED = 2
_FIELDS = ("description", "importance", "share", "stretch", "rank_by_fold", "copies", "bands")


def joined_drivers(
    validation: BlendValidation,
    attributions: list[Attribution],
    ranking: list[Driver],
    study: SpectrumStudy | None,
) -> tuple[list[Attribution], list[Driver]]:
    """The reasons and the ranking, with each set of copies, and a spectrum, as one source."""
    data, places = validation.data, validation.held_out.saved.features.sources.places
    points = study.spectrum.names if study else ()
    used = {place.source for place in places} - set(points)
    facts = pl.DataFrame(
        [column for column in data.units.facts if column.name in used - {*data.texts}]
    )
    leaders = [driver.source for driver in ranking if driver.source not in points][
        :_MEASURED_DRIVERS
    ]
    copies = find_copies(facts, data.learning, leaders)
    for traces in data.units.traces:
        copies |= find_sensor_copies(traces, data.learning, leaders)
    if groups := copies | ({study.spectrum.place.source: points} if study and points else {}):
        attributions = [each.joined(groups) for each in attributions]
        ranking = rank_drivers(attributions, places)
    ranking = [with_words(validation, each) for each in ranking]
    ranking = [_with_copies(each, copies.get(each.source, ())) for each in ranking]
    return attributions, [study.narrowed(each) if study else each for each in ranking]


def _with_copies(driver: Driver, copies: tuple[str, ...]) -> Driver:
    if not copies:
        return driver
    names = ", ".join(copies[:_COPIES_NAMED])
    names += f" and {len(copies) - _COPIES_NAMED} more" * (len(copies) > _COPIES_NAMED)
    words = f"{driver.description} (with its {'copies' if copies[1:] else 'copy'} {names})"
    return replace(driver, copies=copies, description=words)


def driver_effects(probes: Probes, study: SpectrumStudy | None) -> dict[str, Effect]:
    """By source. Of several classes without a bad one, no outcome can rise or fall."""
    performance, target = probes.performance, probes.performance.target
    if target.classes > 2 and target.target.is_undecided:
        return {}
    sources = [driver.source for driver in probes.drivers[:_MEASURED_DRIVERS]]
    has_curves = bool(probes.predictor.features.traces)
    at = sample_rows(np.arange(len(probes.judged)), _ROWS_WITH_CURVES if has_curves else _ROWS)
    expected = performance.predictions.prediction
    if (chances := performance.predictions.probabilities) is not None:
        expected = 100 * chances[:, target.charted_codes].sum(axis=1)
    each = np.column_stack([probes.contributions(source)[at] for source in sources])
    named = probes.values_of(sources, probes.judged[at])
    named = {source: each for source, each in named.items() if source not in probes.cache.texts}
    if study and study.runs and (source := study.spectrum.place.source) in sources:
        named[source] = study.band_figure(probes.judged[at], each[:, sources.index(source)])
    for driver, reasons in zip(probes.drivers, each.T, strict=False):
        if driver.copies and driver.source in probes.cache.facts:
            own, *copies = probes.cache.facts[[driver.source, *driver.copies]][probes.judged[at]]
            named[own.name] = level_or_gap(own, copies[:_COPIES_NAMED], reasons)
    effects = measure_effects(
        [*map(named.get, sources), None],
        np.column_stack([each, probes.totals[at] - each.sum(axis=1)]),
        charted_outcome(target, performance.y)[at],
        expected[at],
        performance.clusters[at],
        [source in probes.cache.facts for source in sources],
        is_risk=target.classes > 0,
    )
    return {source: effect for source, effect in zip(sources, effects, strict=False) if effect}


def charted_outcome(target: TargetSpec, y: np.ndarray) -> np.ndarray:
    """The number, or 100 for a bad unit and 0 for a good one."""
    return 100.0 * np.isin(y, target.charted_codes) if target.classes else y


def effect_words(target: TargetSpec, source: str, effect: Effect) -> str:
    if not target.classes:
        return effect.words(target.name, "", source)
    chance = f"the chance of {target.name} {target.target.classes[0]}"
    return effect.words("the risk" if target.target.bad else chance, " points", source)


def driver_entry(target: TargetSpec, driver: Driver, effect: Effect | None) -> dict[str, Any]:
    """As ``result.json`` lists a driver."""
    measured = effect and {
        **vars(effect),
        "size": effect.size,
        "unit": "points of risk" if target.classes else target.reason_unit,
        "text": effect_words(target, driver.source, effect),
    }
    return driver.entry(*_FIELDS) | {"effect": measured}
