"""The answer to a question: computed once, rendered many ways."""

import html
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from runout.data.content import Page, Verdict
from runout.data.findings import Finding
from runout.pipeline.model import MODEL_FILE, Model
from runout.pipeline.results_folder import REPORT_FILE, RESULT_FILE, results_folder
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import STUDY_FILE, study_text
from runout.report import render
from runout.store.files import plain, write_json, write_table

_JSON_FIELDS = ("verdict", "metrics", "baselines", "decision", "drivers", "findings", "summary")


@dataclass(frozen=True, repr=False)
class Result:
    """What a question returns. In a notebook it displays as its report.

    Attributes
    ----------
    metrics : mapping
        The held-out metrics by name, each with its ``value``, ``low`` and ``high``.
    baselines : mapping
        What trivial methods achieve on the same rows.
    decision : mapping or None
        What to do, such as the threshold, and what that costs.
    drivers : sequence of mappings
        The inputs that matter, the strongest first, each with its ``source``.
    findings : sequence of Finding
        What was noticed, dropped or repaired, each with ``kind``, ``message`` and ``columns``.
    summary : mapping
        The question's other figures.
    tables : mapping of str to polars.DataFrame
        Every table by name.
    model : Model or None
        The fitted model, if the question makes one.
    segments : mapping of str to Result
        With ``by``, the whole result of each of its values.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> fab = simulate_fab(lots=20, bad_rate=0.2).drop("yield")
    >>> result = runout.quality(fab, target="result", group="lot", models="lasso")
    >>> len(result.predictions)
    500
    >>> result.to_dict()["question"]
    'quality'
    >>> (result.save("fab") / "report.html").exists()
    True
    """

    spec: Spec
    page: Page
    metrics: Mapping[str, Any] = field(default_factory=dict)
    baselines: Mapping[str, Any] = field(default_factory=dict)
    decision: Mapping[str, Any] | None = None
    drivers: Sequence[Mapping[str, Any]] = ()
    findings: Sequence[Finding] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # each saved as NAME.csv
    model: Model | None = None
    segments: Mapping[str, "Result"] = field(default_factory=dict)

    @property
    def question(self) -> str:
        """The name of the question, such as ``"quality"``."""
        return self.spec.question

    @property
    def verdict(self) -> Verdict | None:
        """``useful``, ``weak`` or ``no signal``; None where nothing is predicted."""
        return self.page.verdict

    @property
    def predictions(self) -> pl.DataFrame | None:
        """The held-out prediction of each unit."""
        return self.tables.get("predictions")

    def to_dict(self) -> dict[str, Any]:
        """The content of ``result.json``.

        Returns
        -------
        dict
            Plain lists, dicts, numbers and text.
        """
        return {name: plain(getattr(self, name)) for name in ("question", *_JSON_FIELDS)}

    def to_html(self) -> str:
        """The content of ``report.html``.

        Returns
        -------
        str
            A whole page, which needs no network.
        """
        return render(self.page)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report and the other files into a folder: all of them, or none.

        They replace the files of an earlier study. Any other file in the way is a refusal.

        Parameters
        ----------
        folder : path
            It is made if it does not exist.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        destination = Path(folder)
        output, spared = results_folder(self.spec, destination)
        with output.replacing(spared) as staging:
            (staging / REPORT_FILE).write_text(self.to_html(), encoding="utf-8")
            if not spared:
                (staging / STUDY_FILE).write_text(study_text(self.spec, destination), "utf-8")
            write_json(self.to_dict(), staging / RESULT_FILE)
            for name, table in self.tables.items():
                write_table(table, staging / f"{name}.csv")
            if self.model:
                self.model.save(staging / MODEL_FILE)
            for label, name in segment_names(self.segments).items():
                segment = self.segments[label]
                (staging / f"report_{name}.html").write_text(segment.to_html(), encoding="utf-8")
                if segment.model:
                    segment.model.save(staging / f"model_{name}.runout")
        return destination

    def __repr__(self) -> str:
        return f"<runout.Result of {self.question}: {self.page.answer}>"

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Runout report" sandbox="allow-scripts" '
            f'style="width:100%;height:800px;border:0" srcdoc="{html.escape(self.to_html())}">'
            "</iframe>"
        )


def segment_names(labels: Iterable[str]) -> dict[str, str]:
    """For each label, a part of a file name that is safe and distinct on any system."""
    names: dict[str, str] = {}
    for label in labels:
        name = re.sub(r"\W+", "-", label)[:40].strip("-") or "other"
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[label] = name
    return names
