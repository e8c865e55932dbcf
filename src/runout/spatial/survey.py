"""What maps show without any label: yield, bins, capability, randomness and clusters."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from runout import spatial
from runout.bayes.field import systematic_failures
from runout.data.examples import sample_rows
from runout.data.maps import FAILED, Maps, Sites, TestLimits, Wafers, whole_places
from runout.data.parallel import parallel_map
from runout.data.units import prepend_keys
from runout.schema.hints import wafer_lots
from runout.spatial import ZONES, MapFeatureMatrix
from runout.spc import capability

_CLEAR = 0.3  # about the excess in the share of failed dies that catches the eye
_MOST_TO_SEPARATE = 2000  # wafers whose failures are told apart one by one
_FEWEST_RESULTS = 5
_MOST_LIMITS = 25  # of one test; more are set die by die, and have no capability


@dataclass(frozen=True)
class WaferSurvey:
    wafers: Wafers
    measures: MapFeatureMatrix

    @cached_property
    def lots(self) -> pl.Series | None:
        return wafer_lots(self.wafers)

    @property
    def has_bins(self) -> bool:
        """False for dies that came with a later outcome alone: their yield is not known."""
        return self.wafers.dies is None or self.wafers.roles.bin is not None

    @cached_property
    def mapped(self) -> np.ndarray:
        """The wafers whose map shows something."""
        return np.flatnonzero(self.measures.is_known)

    @cached_property
    def p_values(self) -> np.ndarray:
        return spatial.randomness_p_value(self.measures)

    @cached_property
    def patterned(self) -> np.ndarray:
        """The wafers whose failures are not random in space; of measured maps, all."""
        if isinstance(self.wafers.maps, Sites):
            return self.mapped
        return self.mapped[spatial.benjamini_hochberg(self.p_values[self.mapped])]

    @cached_property
    def clusters(self) -> list[np.ndarray]:
        """The wafers of each cluster, largest first."""
        found = spatial.cluster_maps(self.measures, self.patterned)
        return [self.patterned[found == each] for each in np.unique(found)]

    @cached_property
    def systematic(self) -> np.ndarray:
        """Per wafer, how many failures are systematic; of many wafers, only a sample is known."""
        maps, counts = self.wafers.maps, np.full(len(self.wafers), np.nan)
        assert isinstance(maps, Maps)
        rows = sample_rows(self.mapped, _MOST_TO_SEPARATE).tolist()
        counts[rows] = parallel_map(
            lambda row: (systematic_failures(maps.grid(row)) > 0.5).sum(), rows
        )
        return counts

    @cached_property
    def zones(self) -> np.ndarray:
        """Wafers x zones x (passed, failed)."""
        return spatial.zone_counts(self.measures)

    @cached_property
    def tallies(self) -> pl.DataFrame:
        """Per wafer: dies, and how many passed finally and at their first test."""
        dies, count = self.wafers.dies, len(self.wafers)
        if dies is None:
            passed = self.zones[:, :, 0].sum(axis=1)
            columns = [self.zones.sum(axis=(1, 2)), passed, passed]
        else:
            columns = [
                np.bincount(dies.wafer, own, count)
                for own in (None, dies.passed, dies.passed_first)
            ]
        return pl.DataFrame(columns, ["dies", "passed", "passed_first"], orient="col").cast(
            pl.Int64
        )

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row per wafer."""
        cluster = np.full(len(self.wafers), np.nan)
        for number, rows in enumerate(self.clusters, start=1):
            cluster[rows] = number
        if isinstance(self.wafers.maps, Sites):
            kept = self.measures.columns("shape", "place")
            frame = pl.DataFrame(
                {self.measures.features[k].name: self.measures.x[:, k] for k in kept}
            )
        else:
            failed = self.zones[:, :, 1].sum(axis=1)
            frame = self.tallies.select("dies", "passed", *_yields()).with_columns(
                clustering_z=self.measures["clustering z"],
                p_random=np.where(np.isnan(self.measures["dies"]), np.nan, self.p_values),
                patterned=np.isin(np.arange(len(failed)), self.patterned).astype(np.int8),
                systematic_failures=_counts(self.systematic),
                random_failures=_counts(failed - self.systematic),
            )
        return prepend_keys(
            self.wafers.keys, frame.fill_nan(None).with_columns(cluster=_counts(cluster))
        )

    @cached_property
    def by_lot(self) -> pl.DataFrame | None:
        if self.lots is None:
            return None
        lots = self.tallies.group_by(self.lots.alias("lot").cast(pl.String), maintain_order=True)
        sums = lots.agg(pl.all().sum(), wafers=pl.len())
        return sums.select("lot", "wafers", "dies", *_yields())

    @cached_property
    def by_zone(self) -> dict[str, float]:
        sums = zip(ZONES, self.zones.sum(axis=0), strict=True)
        return {zone: float(own[0] / own.sum()) for zone, own in sums if own.sum()}

    @cached_property
    def by_site(self) -> pl.DataFrame | None:
        """Where several test sites or probes shared the work."""
        dies = self.wafers.dies
        if dies is None or "site" not in dies.columns.columns:
            return None
        frame = pl.DataFrame({"site": dies.columns["site"], "passed": dies.passed})
        sites = (
            frame.group_by("site").agg(dies=pl.len(), passed=pl.col("passed").sum()).drop_nulls()
        )
        ordered = sites.sort(pl.col("site").cast(pl.Float64, strict=False), "site")
        return ordered.select("site", "dies", _yields()[0]) if sites.height <= 256 else None

    @cached_property
    def bins(self) -> pl.DataFrame:
        """Passing bins first, then the Pareto of the others."""
        assert self.wafers.bins is not None
        return self.wafers.bins.sort(
            "passes", "dies", "tested", "bin", descending=[True] * 3 + [False]
        )

    def cluster_name(self, rows: np.ndarray) -> str:
        """What the typical wafer of a cluster shows."""

        def typical(name: str) -> float:
            return float(np.median(self.measures[name][rows]))

        rate = typical("failed share")
        looks = {
            "failures all over": 4 * (rate - 0.3),
            "the centre": typical("failed share of the core") - rate,
            "a ring at mid-radius": 1.5 * typical("typical 75° of the inner band"),
            "the whole edge": 1.5 * typical("typical 45° of the outermost dies"),
            "a line": 0.2 * (np.expm1(typical("evidence of the thinnest line")) / 4 - 1),
        }
        is_outside = typical("radius of the worst small patch") > 0.75
        patch = 0.8 * (typical("failed share of the worst small patch") - rate) - 0.15
        looks["part of the edge" if is_outside else "a patch off centre"] = patch
        clearest = max(looks, key=looks.__getitem__)
        return clearest + ", faintly" * bool(looks[clearest] < _CLEAR)

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Per wafer, the mean and the standard deviation of a measurement."""
        return self.measures[f"{name}: mean"], self.measures[f"{name}: standard deviation"]

    def strongest_terms(self, name: str) -> list[tuple[str, float, float]]:
        """Each Zernike term that the sites support, with its mean and its spread between wafers."""
        columns = {
            words: self.measures[f"{name}: {words}"]
            for (order, _), (words, _) in spatial.ZERNIKE.items()
            if order
        }
        known = {words: own[~np.isnan(own)] for words, own in columns.items()}
        terms = [
            (words, float(own.mean()), float(own.std()))
            for words, own in known.items()
            if own.any()
        ]
        return sorted(terms, key=lambda term: -np.hypot(*term[1:]))

    @cached_property
    def results(self) -> list[tuple[dict[str, Any], np.ndarray]]:
        """Each test's capability and results under each of its limits; worst first."""
        found = []
        for name, of_test in groupby(self.wafers.limits, lambda test: test.name):
            column, limits = self.wafers.die_column(name), list(of_test)
            assert column is not None
            values, known = column.drop_nulls().to_numpy(), column.is_not_null().to_numpy()
            own = self.wafers.limits_of_dies.get(name, np.zeros(len(known), int))[known]
            if len(used := np.unique(own)) > _MOST_LIMITS:
                low, high = np.array([(test.low, test.high) for test in limits], float)[own].T
                row = _capability(replace(limits[0], low=None, high=None), values)
                outside = int(np.sum((values < low) | (values > high)))
                found.append((row | {"outside": outside}, values))
                continue
            for k in used if len(used) else [0]:
                found.append((_capability(limits[k], values[own == k]), values[own == k]))
        return sorted(found, key=lambda each: np.nan_to_num(each[0]["ppk"] or np.nan, nan=np.inf))

    @property
    def tests(self) -> list[dict[str, Any]]:
        """The capability of each parametric test, over the dies as last tested; worst first."""
        return [row for row, _ in self.results]

    @cached_property
    def summary(self) -> dict[str, Any]:
        lots = None if self.lots is None else self.lots.n_unique()
        found: dict[str, Any] = {
            "wafers": len(self.wafers),
            "lots": lots,
            "roles": self.wafers.roles,
        }
        found["clusters"] = [
            {"cluster": k + 1, "wafers": len(own)} for k, own in enumerate(self.clusters)
        ]
        if isinstance(self.wafers.maps, Sites):
            terms = (
                self.table.drop("cluster").select(pl.selectors.float().mean()).row(0, named=True)
            )
            return found | {
                "yield": None,
                "sites": len(self.wafers.maps.values),
                "mean_terms": terms,
            }
        if not self.has_bins:
            return found | {"yield": None, "dies": self.tallies["dies"].sum()}
        totals = self.tallies.sum().select("dies", "passed", *_yields()).row(0, named=True)
        known = ~np.isnan(self.systematic)
        failures = self.zones[known, :, 1].sum()
        return (
            found
            | totals
            | {
                "parts": self.bins["tested"].sum(),
                "retests": self.bins["tested"].sum() - self.bins["dies"].sum(),  # type: ignore[operator]
                "bins": self.bins.to_dicts(),
                "yield_by_lot": None if self.by_lot is None else self.by_lot.to_dicts(),
                "yield_by_zone": self.by_zone,
                "yield_by_site": None if self.by_site is None else self.by_site.to_dicts(),
                "patterned_wafers": len(self.patterned),
                "systematic_share": self.systematic[known].sum() / failures if failures else None,
                "tests": self.tests,
            }
        )


def _capability(test: TestLimits, values: np.ndarray) -> dict[str, Any]:
    row = {"test": test.name, "units": test.units, "low": test.low, "high": test.high}
    row |= {"count": len(values), "mean": values.mean() if len(values) else None}
    row |= dict.fromkeys(("cp", "cpk", "ppk", "outside"))
    if test.low is not None or test.high is not None:
        low, high = np.array([test.low, test.high], float)
        row["outside"] = int(np.sum((values < low) | (values > high)))
        if len(values) >= _FEWEST_RESULTS:
            found = capability(values, test.low, test.high)
            row |= {name: getattr(found, name) for name in ("cp", "cpk", "ppk")}
    return row


def _yields() -> list[pl.Expr]:
    shares = {"yield": "passed", "first_pass_yield": "passed_first"}
    return [(pl.col(count) / pl.col("dies")).alias(name) for name, count in shares.items()]


def _counts(values: np.ndarray) -> pl.Series:
    return pl.Series(values, nan_to_null=True).cast(pl.Int64)


def failed_dies(wafers: Wafers, behind: np.ndarray | None) -> pl.DataFrame:
    """A row per failed die: its chance of being systematic, and its part in the call."""
    maps, dies = wafers.maps, wafers.dies
    assert isinstance(maps, Maps)
    if dies is None:
        cells = np.flatnonzero(maps.cells == FAILED)
        wafer = np.searchsorted(maps.offsets, cells, side="right") - 1
        row, column = np.divmod(cells - maps.offsets[wafer], maps.shapes[wafer, 1])
        places = pl.DataFrame({"row": row, "column": column})
    else:
        own = np.flatnonzero(~dies.passed & (dies.cell >= 0))
        cells, wafer, places = dies.cell[own], dies.wafer[own], whole_places(dies.places[own])
    chances = np.concatenate([systematic_failures(maps.grid(k)).ravel() for k in range(len(maps))])
    columns = {"systematic": chances[cells]}
    columns |= {} if behind is None else {"behind_call": behind[cells].astype(np.int8)}
    return prepend_keys(prepend_keys(wafers.keys[wafer], places), pl.DataFrame(columns))
