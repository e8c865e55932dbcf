"""The words of a free text that drive the predictions."""

from dataclasses import dataclass, replace

import numpy as np

from runout.data.content import Block, Cell, ReportTable
from runout.data.examples import outputs_of
from runout.data.formatting import number, percent
from runout.explain import Driver
from runout.features import in_quotes, strongest_phrases
from runout.questions.quality._evaluation import BlendValidation

_WORDS_LISTED = 12
_FEWEST_UNITS = 5


@dataclass(frozen=True)
class TellingWords:
    """The phrases that move the saved model's score most, over all held-out units."""

    phrases: list[str]
    sizes: np.ndarray
    outputs: np.ndarray  # the one that each raises most
    units: list[np.ndarray]  # a mask each

    @classmethod
    def of(cls, validation: BlendValidation, name: str) -> "TellingWords":
        model = next(t.model for t in validation.held_out.saved.features.texts if t.name == name)
        terms, target = validation.learner.cache.texts[name].terms, validation.data.target
        present = terms.text_phrases[validation.rows]
        uses = present.sum(axis=0)
        common = np.flatnonzero(uses >= _FEWEST_UNITS)
        effects, targets = (
            model.effects(terms, common),
            outputs_of(validation.performance.y, target.classes),
        )
        # A word counts as far as its effect agrees with the outcomes of the units that have it.
        gains = effects * (present[:, common].T @ (targets - targets.mean(axis=0)))
        gains = np.where((effects > 0) | (target.classes <= 2), gains, 0)
        sizes = gains.max(axis=1)
        top = np.argsort(-sizes, kind="stable")[: min(np.sum(sizes > 0), _WORDS_LISTED)]
        top = top[sizes[top] >= sizes.max(initial=0) / 50]
        masks = list(present[:, common[top]].toarray().T > 0)
        return cls(terms.phrases(common[top]), sizes[top], gains[top].argmax(axis=1), masks)


def with_words(validation: BlendValidation, driver: Driver) -> Driver:
    """A driver that is free text, described by its most telling words."""
    if driver.source not in validation.data.texts:
        return driver
    words = TellingWords.of(validation, driver.source)
    named = in_quotes([each for each in strongest_phrases(words.phrases, words.sizes) if each])
    return replace(driver, description=f"{driver.source} ({named})") if named else driver


def word_blocks(validation: BlendValidation, name: str) -> list[Block]:
    words, y = TellingWords.of(validation, name), validation.performance.y
    target, rows = validation.data.target, list[list[Cell]]()
    for phrase, output, units in zip(words.phrases, words.outputs, words.units, strict=True):
        outcome, label, show = y, f"Mean {target.name}", lambda value: number(value, 4)
        if target.classes > 2:
            outcome, label, show = 1.0 * (y == output), target.target.classes[output], percent
        elif target.classes:
            outcome, label, show = (
                1.0 * np.isin(y, target.charted_codes),
                target.charted_name,
                percent,
            )
        means = [show(outcome[side].mean()) if side.any() else None for side in (units, ~units)]
        rows.append([phrase or "(blank)", int(units.sum()), label, *means])
    caption = (
        "The words that move the predictions most, and the outcome of the units that have them."
    )
    columns = ["Words", "Units", "Outcome", "With them", "Without"]
    return [ReportTable(f"Telling words in {name}", caption, columns, rows)] * bool(rows)
