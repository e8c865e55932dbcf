"""Example maps, pictures and recordings for the report."""

import numpy as np

from runout.data.content import Block, Picture, PictureGrid, Tone
from runout.data.formatting import number, percent
from runout.data.maps import NO_DIE, Maps
from runout.pipeline.attachments.charts import signal_blocks
from runout.pipeline.attachments.images import THUMBNAIL, ImageSet
from runout.questions.quality._evaluation import QualityEvaluation

_SHOWN = 6
_MOST_CLASSES = 12


def input_blocks(evaluation: QualityEvaluation) -> list[Block]:
    attached, blocks = evaluation.data.attached, list[Block]()
    if isinstance(attached.maps, Maps) and evaluation.probes:
        blocks += _map_blocks(evaluation, attached.maps)
    if attached.image_set:
        blocks += _picture_blocks(evaluation, attached.image_set)
    if table := attached.signals:
        usual, odd = _usual_and_explained(evaluation, table.plan.names)
        other = "A unit of the first class" if evaluation.target.classes else "A low unit"
        words = "A bad unit" if evaluation.target.has_bad_units else other
        blocks += signal_blocks((table, usual), (table, odd), words)
    return blocks


def _usual_and_explained(
    evaluation: QualityEvaluation, sources: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The good units, and the bad ones with those first that these sources explain most."""
    (_, usual), (_, odd) = evaluation.sides
    strength = evaluation.explained_by(sources)
    return usual, odd[np.argsort(-strength[odd], kind="stable")]


def _map_blocks(evaluation: QualityEvaluation, maps: Maps) -> list[Block]:
    sources = [driver.source for driver in evaluation.ranking if driver.source.startswith("map: ")]
    sides = zip(_usual_and_explained(evaluation, sources), evaluation.sides, strict=True)
    pictures = []
    for rows, (side, _) in reversed([*sides]):
        for row in rows[maps.lengths[rows] > 0][:_SHOWN]:
            pixels = np.where(maps.grid(row) == NO_DIE, np.nan, maps.grid(row) - 1.0)
            pictures.append(
                Picture(evaluation.data.units.label(row), pixels, side.removesuffix("s").lower())
            )
    caption = "First the held-out units that their maps explain most, then others to compare."
    key: list[tuple[str, Tone]] = [("Pass", "good"), ("Fail", "bad")]
    return [PictureGrid("Telling maps", caption, pictures, key, square=True)]


def _picture_blocks(evaluation: QualityEvaluation, image_set: ImageSet) -> list[Block]:
    target, performance, rows = (
        evaluation.target,
        evaluation.validation.performance,
        evaluation.validation.rows,
    )
    embedding = next(each for each in evaluation.data.units.embeddings if not each.labels)
    label = evaluation.data.units.label
    paired, has_one = image_set.paired, embedding.present[rows]
    is_alone = np.bincount(paired.rows[paired.views == 0])[paired.rows[paired.views == 0]] == 1
    first_view = np.flatnonzero(paired.views == 0)[is_alone]
    entries = dict(zip(paired.rows[first_view].tolist(), first_view.tolist(), strict=True))
    has_one &= np.isin(rows, list(entries))

    def shown(title: str, caption: str, places: np.ndarray, notes: list[str]) -> list[Block]:
        pictures = [
            Picture(label(row), 255 * image_set.pixels(entries[row], THUMBNAIL), note)
            for row, note in zip(rows[places].tolist(), notes, strict=True)
        ]
        return [PictureGrid(title, caption, pictures)] * bool(pictures)

    if not target.classes:
        ranked = np.flatnonzero(has_one)[performance.predictions.prediction[has_one].argsort()]
        places = ranked[
            np.unique(np.linspace(0, len(ranked) - 1, _SHOWN).astype(int))[: len(ranked)]
        ]
        notes = [
            f"{number(performance.predictions.prediction[k])} for {number(performance.y[k])}"
            for k in places
        ]
        caption = "Held-out units, each with its prediction and its outcome."
        return shown("From the lowest prediction to the highest", caption, places, notes)
    classes, truth, chances = (
        target.target.classes,
        performance.y.astype(int),
        performance.predictions.probabilities,
    )
    assert chances is not None
    own, called = chances[np.arange(len(truth)), truth], chances.argmax(axis=1)
    surest = np.flatnonzero(has_one)[np.argsort(-own[has_one], kind="stable")]
    each = max(_SHOWN // len(classes), 1)
    clear = np.concatenate([surest[truth[surest] == k][:each] for k in range(len(classes))])
    clear = clear[:_MOST_CLASSES]
    wrong = surest[called[surest] != truth[surest]][::-1][: 2 * _SHOWN]
    return [
        *shown(
            "Clear pictures",
            "The held-out units of each class that the model was surest of.",
            clear,
            [f"{classes[truth[k]]}, {percent(own[k])}" for k in clear],
        ),
        *shown(
            "Mistaken pictures",
            "The surest mistakes first. Check their labels before blaming the model.",
            wrong,
            [f"{classes[truth[k]]}, taken for {classes[called[k]]}" for k in wrong],
        ),
    ]
