"""What a target column holds (two classes, several, or a number), and which classes are bad."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, verb
from runout.data.tags import saved
from runout.schema.hints import is_whole
from runout.schema.meaning import (
    Meaning,
    class_meanings,
    flag_value,
    is_not_known,
    means_no_defect,
    names_a_count,
)

TargetKind = Literal["binary", "multiclass", "numeric"]

MOST_CLASSES = 50
NAME_THE_BAD = "To get an action, name the bad classes with --positive."
# Whole numbers with no more values than this may be class codes, such as bins.
_MOST_CODES = 10
_FEWEST_UNITS_PER_CODE = 5
_THIN_TAIL = 0.2  # the highest count is at most this frequent, relative to the commonest


@saved("schema.target")
@dataclass(frozen=True)
class Target:
    """The meaning of a target. A binary one lists the good class first."""

    name: str
    kind: TargetKind
    classes: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()  # empty where nothing says which of several classes are bad

    @property
    def bad_codes(self) -> list[int]:
        """Where the bad classes stand in ``classes``."""
        return [self.classes.index(label) for label in self.bad]

    @property
    def is_undecided(self) -> bool:
        """Whether there are classes, but no good and bad ones to decide between."""
        return bool(self.classes) and len(self.bad) in (0, len(self.classes))

    def assumptions(
        self, column: pl.Series, positive: Sequence[str], kind: str | None
    ) -> list[Finding]:
        """Says what was taken as bad and how whole numbers were read, unless the options do."""
        name = self.name
        if not self.classes:
            message = f"'{name}' is taken as a count. If it holds codes, add --target-kind classes."
            is_count = kind is None and _may_be_codes(column.drop_nulls())
            return [Assumption("inferred_role", message, (name,))] * is_count
        found = [] if positive else [taken_as_bad(name, self.classes, self.bad)]
        if self.kind == "multiclass" and column.dtype.is_numeric() and not (kind or positive):
            message = f"'{name}' is taken as codes. If it is an amount, add --target-kind number."
            found.append(Assumption("inferred_role", message, (name,)))
        return found

    def encode(self, column: pl.Series) -> NDArray[np.float64]:
        """The numbers themselves, or each unit's place in ``classes``; NaN where not known."""
        if self.kind != "numeric":
            codes = {label: float(code) for code, label in enumerate(self.classes)}
            labels = _spelled_as(as_labels(column), self.classes)
            column = labels.replace_strict(codes, default=None, return_dtype=pl.Float64)
        return column.cast(pl.Float64).to_numpy().copy()


def as_labels(column: pl.Series) -> pl.Series:
    """A column as text, with whole numbers spelled without a decimal point."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def clean_labels(column: pl.Series) -> tuple[pl.Series, list[Finding]]:
    """Blank a target's words for "not known", and give "PASS" and "Pass" one spelling."""
    if column.dtype not in (pl.String, pl.Categorical):
        return column, []
    name, labels, findings = column.name, column.cast(pl.String), list[Finding]()
    counts = labels.drop_nulls().alias("label").value_counts().sort("label")
    distinct = counts.sort("count", descending=True, maintain_order=True)["label"].to_list()
    if good := means_no_defect(name, dict(counts.rows())):
        message = (
            f"In '{name}', {listed(good)} is read as 'none', a good unit, since no other class is "
            "good. Leave the cell blank where the outcome is not known."
        )
        labels = labels.replace(good, "none")
        distinct = [label for label in distinct if label not in good]
        findings.append(Assumption("inferred_role", message, (name,)))
    if pending := sorted(label for label in distinct if is_not_known(label, distinct)):
        is_pending = labels.is_in(pending).fill_null(False)
        message = (
            f"In '{name}', {listed(pending)} is taken as not known yet, like a blank: "
            f"{counted(int(is_pending.sum()), 'row')}."
        )
        labels = labels.set(is_pending, None)
        findings.append(Finding("pending_target", message, (name,)))
    usual = {label.casefold(): label for label in reversed(distinct)}
    if others := sorted({*distinct} - {*usual.values(), *pending}):
        message = f"In '{name}', {listed(others)} is read in the letter case that is more usual."
        labels = _spelled_as(labels, list(usual.values()))
        findings.append(Finding("respelled_target", message, (name,)))
    return labels if findings else column, findings


def interpret_target(
    column: pl.Series,
    positive: Sequence[str] = (),
    kind: Literal["classes", "number"] | None = None,
) -> Target:
    """Decide the kind of a target and which of its classes are bad."""
    name, known = column.name, column.drop_nulls()
    if known.is_empty():
        raise InputError(
            f"The target '{name}' is blank for every unit: there is nothing to learn.", column=name
        )
    if known.n_unique() == 1:
        raise InputError(
            f"The target '{name}' has only one class or value, '{as_labels(known)[0]}'. "
            "Add units with another outcome.",
            column=name,
        )
    if kind == "number" and not known.dtype.is_numeric():
        raise InputError(
            f"The target '{name}' holds text such as '{known[0]}', not numbers.", column=name
        )
    if kind is None and known.dtype.is_numeric() and known.n_unique() > 2:
        are_codes = _may_be_codes(known) and (positive or not _is_count(known))
        kind = "classes" if are_codes else "number"
    if kind == "number":
        if positive:
            raise InputError(
                f"--positive names a class, but the target '{name}' is read as a number. "
                "Leave it out, or add --target-kind classes.",
                option="positive",
            )
        return Target(name, "numeric")

    counts = dict(as_labels(known).value_counts(name=f"{name} count").iter_rows())
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"The target '{name}' has {len(counts):,} different labels and the limit is "
            f"{MOST_CLASSES}. Is it an id or a remark? Otherwise merge the rare labels.",
            column=name,
        )
    classes = as_labels(known.unique().sort()).to_list()
    bad = bad_classes(name, {label: counts[label] for label in classes}, positive)
    if len(classes) > 2:
        return Target(name, "multiclass", tuple(classes), bad)
    if not bad:
        raise InputError(
            f"Both classes of '{name}' sound good: {listed(classes)}. Spell them alike and add "
            "bad units, or name the bad one with --positive."
        )
    return Target(name, "binary", tuple(sorted(classes, key=bad.__contains__)), bad)


def bad_classes(
    name: str, counts: Mapping[str, float], positive: Sequence[str] = ()
) -> tuple[str, ...]:
    """The one rule for which classes are bad: ``positive``, then meaning, then rarity.

    Rarity decides only between two classes. Where nothing decides, no class is bad.
    """
    classes = list(counts)
    if positive:
        if len(bad := named_classes(positive, classes, name)) == len(classes):
            raise InputError(
                f"--positive names every class of '{name}'. Name only the bad ones.",
                option="positive",
            )
        return bad
    meanings = dict(zip(classes, class_meanings(name, classes), strict=True))
    if len(classes) == 2:
        worst = min(classes, key=lambda c: (meanings[c], counts[c], not flag_value(c)))
        return (worst,) if meanings[worst] < Meaning.TOP_GRADE else ()
    # Beside "OK" or "none", a label that is no grade names what is wrong, such as "scratch".
    limit = Meaning.UNKNOWN if Meaning.GOOD in meanings.values() else Meaning.BAD
    bad = tuple(label for label in classes if meanings[label] <= limit)
    return bad if len(bad) < len(classes) else ()


def named_classes(positive: Sequence[str], classes: Sequence[str], column: str) -> tuple[str, ...]:
    """The classes that --positive names. A comma separates them, unless it is part of a class."""
    known = {_parts(label): label for label in reversed(classes)}
    flags = product(("1", "true", "yes", "0", "false", "no"), classes if len(classes) == 2 else ())
    known = {(word,): c for word, c in flags if flag_value(c) == flag_value(word)} | known
    found = {text for text in positive if text in classes}
    for parts in (_parts(text) for text in positive if text not in classes):
        while parts:
            size = next((n for n in range(len(parts), 0, -1) if parts[:n] in known), 0)
            if not size:
                raise InputError(
                    f"--positive '{','.join(positive)}' is not a class of '{column}', which has "
                    f"{listed(classes)}.",
                    option="positive",
                )
            found.add(known[parts[:size]])
            parts = parts[size:]
    return tuple(label for label in classes if label in found)


def taken_as_bad(
    name: str, classes: Sequence[str], bad: Sequence[str], word: str = "bad"
) -> Finding:
    """The sentence of the first screen, which admits it where rarity alone decided."""
    if not bad:
        message = f"No class of '{name}' is taken as {word}: {listed(classes)} do not say which is."
        return Assumption("no_bad_class", message, (name,))
    is_guess = len(classes) == 2 and len({*class_meanings(name, list(classes))}) == 1
    message = (
        f"In the column '{name}', {listed(bad)} {verb(len(bad), 'are')} taken as {word}"
        f"{', as the rarer class' * is_guess}. Change that with --positive."
    )
    return Assumption("inferred_role", message, (name,))


def abnormal_flags(column: pl.Series, positive: Sequence[str]) -> tuple[np.ndarray, list[Finding]]:
    """1 for abnormal rows, 0 for normal and NaN for not known. There may be one class, or none."""
    name, (labels, findings) = column.name, clean_labels(column)
    classes, bad = labels.drop_nulls().unique().to_list(), tuple[str, ...]()
    if len(classes) == 1:
        bad = tuple(classes) if _marks_abnormal(labels, classes[0], positive) else ()
    elif classes and not (bad := interpret_target(labels, positive, "classes").bad):
        raise InputError(
            f"Nothing says which of {listed(sorted(classes))} in '{name}' are abnormal. Name them "
            "with --positive.",
            option="positive",
        )
    if bad and not positive:
        findings.append(taken_as_bad(name, classes, bad, "abnormal"))
    return labels.is_in(list(bad)).cast(pl.Float64).to_numpy(), findings


def _marks_abnormal(labels: pl.Series, label: str, positive: Sequence[str]) -> bool:
    """A lone label of unknown meaning is normal if every row has it, and abnormal among blanks."""
    if positive:
        return any(_parts(label) in (_parts(text), *zip(_parts(text))) for text in positive)
    if (meaning := class_meanings(labels.name, [label])[0]) != Meaning.UNKNOWN:
        return meaning == Meaning.BAD
    return labels.has_nulls() if (flag := flag_value(label)) is None else flag


def _parts(text: str) -> tuple[str, ...]:
    return tuple(part.strip().casefold().removesuffix(".0") for part in text.split(","))


def _spelled_as(labels: pl.Series, classes: Sequence[str]) -> pl.Series:
    """Labels that differ from a class only in letter case, spelled as that class."""
    usual = {label.casefold(): label for label in classes}
    others = set(labels.drop_nulls().unique()) - set(classes)
    return labels.replace({label: usual.get(label.casefold(), label) for label in others})


def _may_be_codes(known: pl.Series) -> bool:
    most = min(_MOST_CODES, len(known) // _FEWEST_UNITS_PER_CODE)
    return is_whole(known) and 2 < known.n_unique() <= most


def _is_count(known: pl.Series) -> bool:
    """By its name; failing that, counts run up from zero, have one peak and then thin out."""
    if (is_named := names_a_count(known.name)) is not None:
        return is_named
    values = known.to_numpy().astype(np.int64)
    if values.min() != 0 or not 3 <= values.max() <= 2 * _MOST_CODES:
        return False
    # The square root of a frequency has a standard error of one half.
    roots = np.sqrt(np.bincount(values))
    peak, steps = roots.argmax(), np.diff(roots)
    has_one_peak = (steps[:peak] > -1).all() and (steps[peak:] < 1).all()
    # One common code beside several rare ones of like frequency has a peak too, but no slope.
    slopes = len(roots) - peak < 3 or roots[peak + 1] - roots[-1] > 2
    return bool(has_one_peak and slopes and roots[-1] ** 2 <= _THIN_TAIL * roots[peak] ** 2)
