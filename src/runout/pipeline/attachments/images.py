"""The pictures of each row, and their embeddings by a pretrained backbone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.units import Embedding
from runout.pipeline.attachments.options import ImageOptions
from runout.pipeline.attachments.rows import RowTable, map_files, row_means
from runout.read.files import FileListing, Levels, levels_of, read_picture
from runout.schema.pairing import PairedFiles, Pairing
from runout.vision import Backbone, open_backbone, single_threaded_torch

Outcome = TypeVar("Outcome")

THUMBNAIL = 160
_PICTURES_FOR_LEVELS = 40


@saved("schema.images")
@dataclass(frozen=True)
class ImagePlan:
    """How pictures were matched, scaled and embedded in training."""

    pairing: Pairing
    backbone: Backbone
    size: int
    levels: tuple[Levels, ...]  # per view

    @property
    def names(self) -> list[str]:
        """The name of each view in reasons."""
        return [f"{view} picture".strip() for view in self.pairing.views]

    def image_set(self, listing: FileListing, rows: RowTable) -> "ImageSet":
        return ImageSet(self, listing, rows.pair(listing, self.pairing), rows.table.height)


@dataclass(frozen=True)
class ImageSet:
    """The pictures of some rows. An entry is an index into the arrays of ``paired``."""

    plan: ImagePlan
    listing: FileListing
    paired: PairedFiles
    count: int  # of rows

    @classmethod
    def open(cls, spec: ImageOptions, listing: FileListing, rows: RowTable) -> "ImageSet":
        paired, levels = rows.pair(listing), []
        for view in range(len(paired.pairing.views)):
            sample = sample_rows(paired.files[paired.views == view], _PICTURES_FOR_LEVELS)
            levels.append(levels_of((listing.items[file] for file in sample), spec.image_size))
        plan = ImagePlan(paired.pairing, open_backbone(spec.backbone), spec.image_size, (*levels,))
        return cls(plan, listing, paired, rows.table.height)

    def label(self, entry: int) -> str:
        return self.listing.labels[self.paired.files[entry]]

    def pixels(self, entry: int, size: int = 0) -> np.ndarray:
        """A picture at this size, or by default at the size of the backbone's input."""
        plan, item = self.plan, self.listing.items[self.paired.files[entry]]
        shape = (size, 1) if size else (plan.size, plan.backbone.network.multiple)
        return read_picture(item, self.label(entry), *shape, plan.levels[self.paired.views[entry]])

    def each(
        self, task: Callable[[int, np.ndarray], Outcome], entries: np.ndarray
    ) -> tuple[dict[int, Outcome], list[Finding]]:
        """Run a task on these entries and their pixels."""
        with single_threaded_torch():
            return map_files(lambda entry: task(entry, self.pixels(entry)), entries, "picture")

    def embeddings(self) -> tuple[list[Embedding], list[Finding]]:
        """One embedding per view."""
        paired, embed = self.paired, self.plan.backbone.embedding
        done, findings = self.each(lambda _, pixels: embed(pixels), np.arange(len(paired.files)))
        entries, values = np.array(list(done)), np.array(list(done.values()))
        embeddings = []
        for view, name in enumerate(self.plan.names):
            own = paired.views[entries] == view
            means = row_means(values[own], paired.rows[entries[own]], self.count)
            embeddings.append(Embedding(name, means))
        return embeddings, [*paired.findings, *findings]
