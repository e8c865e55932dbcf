"""The report's heat maps of pictures, and its spectra of recordings."""

import numpy as np

from runout.data.content import Block, Picture, PictureGrid, Section
from runout.data.formatting import number
from runout.pipeline.attachments.charts import signal_blocks
from runout.pipeline.attachments.images import THUMBNAIL
from runout.pipeline.attachments.signals import SignalTable
from runout.questions.anomaly._images import Inspection
from runout.questions.anomaly._outcome import Outcome
from runout.vision import overlay_heatmap

_ODD_SHOWN, _USUAL_SHOWN = 9, 6


def file_sections(outcome: Outcome) -> list[Section]:
    shown, learned = outcome.shown.sheet, outcome.learned
    scores = np.nan_to_num(outcome.shown.readout.score, nan=-np.inf)
    ranked = np.flatnonzero(outcome.judged)[np.argsort(-scores[outcome.judged], kind="stable")]
    if isinstance(shown.files, Inspection):
        return [Section("Where the pictures are odd", _heat_blocks(outcome, ranked, scores))]
    if isinstance(shown.files, SignalTable):
        usual = learned.sheet.files, np.flatnonzero(outcome.case.learning)[learned.normal]
        odd = shown.files, ranked
        return [Section("Vibration and sound", signal_blocks(usual, odd, "Highest score"))]
    return []


def _heat_blocks(outcome: Outcome, ranked: np.ndarray, scores: np.ndarray) -> list[Block]:
    inspection, learned = outcome.shown.sheet.files, outcome.learned
    normal = learned.sheet.values[learned.normal]
    usual, high = np.nanquantile(normal, [0.5, 0.99], axis=0)
    values, entries = inspection.oddest()
    views = np.nan_to_num((values - usual) / (high - usual + 1e-12), nan=-np.inf).argmax(axis=1)
    odd: list[Picture] = []
    for row in ranked[entries[ranked, views[ranked]] >= 0][:_ODD_SHOWN]:
        view, entry = views[row], int(entries[row, views[row]])
        distances, pixels = inspection.heats[entry], inspection.image_set.pixels(entry, THUMBNAIL)
        heat = (distances - usual[view]) / (max(distances.max(), high[view]) - usual[view] + 1e-12)
        label, words = inspection.image_set.label(entry), "alarm" if scores[row] > 1 else "no alarm"
        odd.append(Picture(label, 255 * pixels, f"score {number(scores[row], 2)}, {words}"))
        odd.append(Picture("", overlay_heatmap(pixels, heat)))
    good = learned.sheet.files
    own = good.oddest()[1][learned.sheet.rows[learned.normal]]
    typical = np.argsort(np.abs(normal - usual)[:, 0], kind="stable")[:_USUAL_SHOWN]
    examples = [
        Picture(good.image_set.label(entry), 255 * good.image_set.pixels(entry, THUMBNAIL))
        for entry in own[typical].T.ravel()[:_USUAL_SHOWN].tolist()
        if entry >= 0
    ]
    caption = (
        "The highest scores first, each beside its heat map. Colour begins where a place is odder "
        "than the oddest of a typical good picture, and red is the oddest."
    )
    return [
        PictureGrid("The oddest pictures", caption, odd),
        PictureGrid("Good pictures", "Typical ones of those that were learned from.", examples),
    ]
