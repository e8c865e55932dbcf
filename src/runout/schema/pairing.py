"""Matching files to the rows of a table, and to views (such as top and side) of a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.tags import saved
from runout.read.cells.labels import id_text
from runout.read.files.listing import FileListing, path_parts
from runout.schema.hints import is_whole

Words = tuple[str, ...]
Hit = tuple[int, int, str]  # a file, its row, and what else its name says

# How a key may show in a path. One rule holds for all files, so no file is matched by accident.
_RULES = {
    "label": "its path",
    "path 3": "its path",
    "path 2": "its folder and name",
    "path 1": "its name",
    "name": "its name",
    "moment": "its folder and the date or number in its name",
    "start": "the start of its name",
    "end": "the end of its name",
    "folder": "its folder",
}
_WHOLE_NAMES = ("label", "path 3", "path 2", "path 1")
_MOST_VIEWS = 8


@saved("schema.file_link")
@dataclass(frozen=True)
class PairingRule:
    """The columns that name a row's files, and the rule by which paths are matched to them."""

    columns: tuple[str, ...]
    rule: str


@saved("schema.file_pairing")
@dataclass(frozen=True)
class Pairing:
    """How the training files were matched. With one view, a row's files are averaged."""

    links: tuple[PairingRule, ...]
    views: tuple[str, ...]

    @property
    def columns(self) -> set[str]:
        return {name for link in self.links for name in link.columns}

    def units_in(self, listing: FileListing) -> list[str]:
        """Without a table: the keys of the units that these files show."""
        if len(self.links) > 1:
            raise InputError(f"Give the table whose columns {listed(self.columns)} name the files.")
        rule, views = self.links[0].rule, (r"[\W_]*".join(view.split()) for view in self.views)
        if rule == "folder":
            return list(dict.fromkeys(listing.folders))
        if len(self.views) == 1:
            return listing.labels
        view = "|".join(re.sub(r"\b(?=\d)", "0*", each) for each in views if each)
        pattern = {"start": rf"[\W_]*({view})$", "end": rf"^({view})[\W_]*"}.get(rule, "^")
        return list(dict.fromkeys(re.sub(f"(?i){pattern}", "", p[-1]) for p in listing.parts))


@dataclass(frozen=True)
class PairedFiles:
    """The result of matching. The arrays have an entry for each file that belongs to a row."""

    pairing: Pairing
    files: np.ndarray
    rows: np.ndarray
    views: np.ndarray
    findings: tuple[Finding, ...]


def pair_files(
    listing: FileListing, table: pl.DataFrame, keys: Sequence[Words], known: Pairing | None = None
) -> PairedFiles:
    """Match files by one of the ``keys``, or by any column that names them."""
    matcher, findings = _Matcher(listing, table), []
    if known:
        found = [matcher.best([link.columns], (link.rule, *_WHOLE_NAMES)) for link in known.links]
    else:
        found = matcher.links([*filter(None, keys), *((c.name,) for c in table if _could_name(c))])
    if not any(hits for _, hits in found):
        tried = [name for name in (*found[0][0].columns, *table.columns) if name in table.columns]
        has = f"'{tried[0]}' has {listed(table[tried[0]].head(3))}" if tried else "it has no id"
        raise InputError(
            f"No {listing.noun} belongs to a row of the table: they are named "
            f"{listed(listing.labels, 3)}, and {has}. Name each after its unit's --id, or add a "
            "column that holds its file name."
        )
    if len(found) > 1:
        hits = [(file, row, link.columns[0]) for link, own in found for file, row, _ in own]
        views = tuple(link.columns[0] for link, _ in found)
    else:
        link, hits = found[0]
        views = known.views if known else _views(hits)
        if not known and link.rule != "label":
            message = f"Each {listing.noun} is matched to {listed(link.columns)} by "
            message += f"{_RULES[link.rule]}." + f" The views are {listed(views)}." * bool(
                views[1:]
            )
            findings.append(Finding("inferred_role", message, link.columns))
    places = {view: place for place, view in enumerate(views)}
    used = [(f, r, places.get(view, 0)) for f, r, view in hits if view in places or not views[1:]]
    files, rows, which = np.array(sorted(used), np.int64).reshape(-1, 3).T
    if len(spare := np.setdiff1d(np.arange(len(listing)), files)):
        message = f"Left out {counted(len(spare), listing.noun)} of {len(listing):,} with no row "
        message += f"or view: {listed([listing.labels[k] for k in spare], 3)}."
        findings.append(Finding("unmatched_files", message))
    pairing = known or Pairing(tuple(link for link, _ in found), views)
    return PairedFiles(pairing, files, rows, which, (*listing.findings, *findings))


def _could_name(column: pl.Series) -> bool:
    known = column.drop_nulls()
    if column.dtype.is_float():
        return known.n_unique() == len(column) and is_whole(known)
    return not column.dtype.is_temporal() and known.n_unique() > len(known) / 2


def _words(text: str) -> Words:
    """``W-007`` and ``w7`` have the same words."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", text.casefold()))


def _views(hits: list[Hit]) -> Words:
    """The names that tell a row's files apart, if the same few do so for nearly all rows."""
    per_row = Counter(row for _, row, _ in hits)
    among_several = Counter(view for _, row, view in hits if per_row[row] > 1)
    least = max(3, sum(count > 1 for count in per_row.values()) / 10)
    views = tuple(sorted(view for view, count in among_several.items() if count >= least))
    covered = sum(view in views for *_, view in hits)
    return views if 1 < len(views) <= _MOST_VIEWS and covered >= 0.9 * len(hits) else ("",)


class _Matcher:
    def __init__(self, listing: FileListing, table: pl.DataFrame) -> None:
        self.listing, self.table = listing, table

    def links(self, keys: Sequence[Words]) -> list[tuple[PairingRule, list[Hit]]]:
        """The best link, and any further columns that name other files outright."""
        found = [self.best(keys, tuple(_RULES))]
        while found[0][0].rule in _WHOLE_NAMES:
            taken = {file for _, hits in found for file, _, _ in hits}
            others = [key for key in keys if all(key != link.columns for link, _ in found)]
            if len(taken) == len(self.listing) or not others:
                break
            link, hits = self.best(others, _WHOLE_NAMES, taken)
            if len(hits) < max(len(found[0][1]) / 10, 3):
                break
            found.append((link, hits))
        return found

    def best(
        self, keys: Sequence[Words], rules: Words, taken: set[int] | None = None
    ) -> tuple[PairingRule, list[Hit]]:
        """The link that gives most rows a file of their own; among equals, the first."""
        best: tuple[PairingRule, list[Hit]] = PairingRule(keys[0] if keys else (), rules[0]), []
        most = 0
        for link in (PairingRule(key, rule) for rule in dict.fromkeys(rules) for key in keys):
            hits = [hit for hit in self._hits(link) if hit[0] not in (taken or ())]
            count = min(len({hit[0] for hit in hits}), len({hit[1] for hit in hits}))
            if count > most:
                best, most = (link, hits), count
            if most == min(len(self.listing), self.table.height):
                break
        return best

    def _hits(self, link: PairingRule) -> Iterator[Hit]:
        if not set(link.columns) <= set(self.table.columns):
            return
        texts = pl.DataFrame(
            [
                c.dt.to_string("%F %T") if c.dtype == pl.Datetime else id_text(c)
                for c in self.table.select(link.columns)
            ]
        )
        cells = texts.select(pl.concat_str(pl.all(), separator="/")).to_series()
        depth = int(link.rule[-1]) if link.rule.startswith("path") else 0
        rows: defaultdict[Words, list[int]] = defaultdict(list)
        for row, cell in enumerate(cells):
            if cell and link.rule == "label":
                rows[cell,].append(row)
            elif cell:
                rows[_words(" ".join(path_parts(cell)[-depth:]))].append(row)
        if depth and len(rows) < cells.drop_nulls().n_unique():
            return  # so short a part of the path does not tell the rows apart
        for file in range(len(self.listing)):
            for key, view in self._candidate_keys(file, link.rule, depth):
                if key and key in rows:
                    yield from ((file, row, view) for row in rows[key])
                    break

    def _candidate_keys(self, file: int, rule: str, depth: int) -> Iterator[tuple[Words, str]]:
        """The keys that a file may have, longest first, each with the view that it implies."""
        parts, moments = self.listing.parts[file], self.listing.moments
        folder, name = _words(parts[1]), _words(parts[2])
        if rule == "label":
            yield (self.listing.labels[file].strip(),), ""
        elif depth or rule == "name":
            yield _words(" ".join(parts[-(depth or 1) :])), " ".join(folder)
        elif rule == "folder":
            yield folder, " ".join(name)
        elif rule == "moment" and moments:
            yield from (((*own, *_words(str(moments[file]))), "") for own in (folder, ()))
        elif rule == "start":
            yield from ((name[:k], " ".join(name[k:])) for k in range(len(name), 0, -1))
        elif rule == "end":
            yield from ((name[k:], " ".join(name[:k])) for k in range(len(name)))
