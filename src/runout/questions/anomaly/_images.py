"""Pictures judged patch by patch, each against good pictures other than itself."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.parallel import parallel_map
from runout.data.tags import saved
from runout.pipeline.attachments.images import ImagePlan, ImageSet
from runout.vision import PatchBank, greedy_coreset, image_anomaly_score

_MOST_PATCHES_HELD = 250_000  # of the pictures that a bank is drawn from, at one time
_FEWEST_PICTURES_HELD = 40
_PATCHES_PER_PART, _PATCHES_PER_ROUGH_PART = 1000, 200
_TRUSTED_SHARE = 0.7  # of pictures that may hold anomalies, at first
_ROUNDS = 4


@saved("anomaly.image_detector")
@dataclass(frozen=True)
class ImageDetector:
    plan: ImagePlan
    banks: tuple[PatchBank, ...] = ()  # per view

    @property
    def names(self) -> list[str]:
        return [f"oddness of the {name}" for name in self.plan.names]

    def heat_maps(self, image_set: ImageSet) -> "HeatMaps":
        def heat(entry: int, pixels: np.ndarray) -> np.ndarray:
            bank = self.banks[image_set.paired.views[entry]]
            return bank.distances(self.plan.backbone.patches(pixels))

        return HeatMaps(image_set, *image_set.each(heat, np.arange(len(image_set.paired.files))))


@dataclass(frozen=True)
class HeatMaps:
    image_set: ImageSet
    heats: dict[int, np.ndarray]  # by entry: each patch's distance from the good ones
    findings: list[Finding]

    def oddest(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows x views: the oddness of the oddest picture, and its entry; NaN and -1 for none."""
        paired = self.image_set.paired
        shape = (self.image_set.count, len(paired.pairing.views))
        values, entries = np.full(shape, np.nan), np.full(shape, -1)
        for entry, heat in self.heats.items():
            at, own = (paired.rows[entry], paired.views[entry]), image_anomaly_score(heat)
            if not own <= values[at]:
                values[at], entries[at] = own, entry
        return values, entries

    def columns(self, rows: np.ndarray) -> list[pl.Series]:
        """Where each picture is oddest, as shares of its width and height from the top left."""
        views, columns = self.image_set.plan.pairing.views, []
        for view, entries in zip(views, self.oddest()[1].T, strict=True):
            places = np.full((len(rows), 2), np.nan)
            for place, entry in enumerate(entries[rows].tolist()):
                if (heat := self.heats.get(entry)) is not None:
                    places[place] = np.add(divmod(heat.argmax(), heat.shape[1]), 0.5) / heat.shape
            columns += [
                pl.Series(f"{view} oddest_{axis}".strip(), own.round(3), nan_to_null=True)
                for axis, own in zip("xy", places.T[::-1], strict=True)
            ]
        return columns


def learn_pictures(
    image_set: ImageSet, folds: np.ndarray, good: np.ndarray, *, is_sure: bool, seed: int
) -> tuple[ImageDetector, HeatMaps]:
    """``folds`` gives each row's part of the bank, or -1; ``good`` masks those to learn from."""
    plan = replace(image_set.plan, backbone=image_set.plan.backbone.for_patches())
    image_set, banks = replace(image_set, plan=plan), []
    heats, findings = dict[int, np.ndarray](), list[Finding]()
    for view in range(len(plan.names)):
        entries = np.flatnonzero(image_set.paired.views == view)
        bank, own, noted = _learn_view(image_set, entries, folds, good, is_sure, seed)
        banks.append(bank)
        heats, findings = heats | own, findings + noted
    return ImageDetector(plan, tuple(banks)), HeatMaps(image_set, heats, findings)


def _plausible(heats: dict[int, np.ndarray], trusted: list[int]) -> list[int]:
    """Other pictures that are hardly odder than the trusted ones: rare, but no anomalies."""
    scores = {entry: image_anomaly_score(heat) for entry, heat in heats.items()}
    middle, high = np.quantile([scores[entry] for entry in trusted], [0.5, 0.95])
    others = sorted(heats.keys() - set(trusted))
    return [entry for entry in others if scores[entry] < high + 2 * (high - middle)]


def _learn_view(
    image_set: ImageSet,
    entries: np.ndarray,
    folds: np.ndarray,
    good: np.ndarray,
    is_sure: bool,
    seed: int,
) -> tuple[PatchBank, dict[int, np.ndarray], list[Finding]]:
    rows, patches_of = image_set.paired.rows, image_set.plan.backbone.patches
    most = max(_MOST_PATCHES_HELD * 64 // image_set.plan.size**2, _FEWEST_PICTURES_HELD)
    sample = sample_rows(entries[good[rows[entries]]], most, seed)
    held, findings = image_set.each(lambda _, pixels: patches_of(pixels).astype(np.float16), sample)
    # Copies of one picture share a part, or each would vouch for the other.
    firsts: dict[int, int] = {}
    for entry, patches in held.items():
        firsts.setdefault(hash(patches.tobytes()), int(folds[rows[entry]]))
    fold_of = {entry: int(folds[rows[entry]]) for entry in entries.tolist()}
    fold_of |= {entry: firsts[hash(patches.tobytes())] for entry, patches in held.items()}

    def bank_of(chosen: list[int], is_rough: bool) -> tuple[PatchBank, dict[int, int]]:
        names = sorted({fold_of[entry] for entry in chosen})
        if len(names) < 2:
            raise InputError(
                "The good pictures are copies of one, or lie in one group, so none are left to "
                "set a limit on. Give more, or leave out --group."
            )
        parts = [[held[entry] for entry in chosen if fold_of[entry] == name] for name in names]
        count = _PATCHES_PER_ROUGH_PART if is_rough else _PATCHES_PER_PART
        picked = parallel_map(lambda p: greedy_coreset(p, count, seed, at_random=is_rough), parts)
        return PatchBank(tuple(picked)), {name: place for place, name in enumerate(names)}

    def heat(entry: int, patches: np.ndarray) -> np.ndarray:
        return bank.distances(patches, part_of.get(fold_of[entry], -1))

    def held_heats() -> dict[int, np.ndarray]:
        found = parallel_map(lambda entry: heat(entry, held[entry]), [*held], "Comparing")
        return dict(zip(held, found, strict=True))

    trusted = list(held)
    if not is_sure:
        # Representatives seek out the rare, so flaws would enter the bank and then pass for good.
        bank, part_of = bank_of(trusted, True)
        heats = held_heats()
        ranked = sorted(trusted, key=lambda entry: image_anomaly_score(heats[entry]))
        trusted = sorted(ranked[: round(_TRUSTED_SHARE * len(ranked))])
    for _ in range(_ROUNDS):
        bank, part_of = bank_of(trusted, False)
        heats = held_heats()
        if not (plausible := _plausible(heats, trusted)):
            break
        trusted = sorted([*trusted, *plausible])
    others = np.setdiff1d(entries, sample)
    more, noted = image_set.each(lambda entry, pixels: heat(entry, patches_of(pixels)), others)
    return bank, heats | more, [*findings, *noted]
