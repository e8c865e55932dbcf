"""Commonality analysis: the tool, chamber, operator, shift or pair that bad units share.

The level that best explains the outcome is reported, its units are removed, and the search repeats
on the rest. A level that looked bad only because it shared those units is then cleared.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from runout.survey.lot_test import FEWEST_LOTS, LotTest
from runout.survey.table import Codes, Floats, Mask

FALSE_ALARM_RATE = 0.02  # the highest chance of reporting any cause on a healthy line
_FEWEST_UNITS = 5
_MOST_CAUSES = 5
_MOST_SHOWN = 10
_MOST_PAIRED = 24  # factors
_PAIR_BUDGET = 10_000_000  # units times pairs of factors
_SAME_UNITS = 0.9  # the overlap at which two suspects cannot be told apart

Terms = tuple[tuple[int, int], ...]  # one or two of (factor, level)


@dataclass(frozen=True)
class Factor:
    """A categorical column: ``codes`` index ``levels``, and -1 is no level."""

    name: str
    levels: tuple[str, ...]
    codes: Codes

    def holds(self, name: str, level: str) -> bool:
        """Whether this is the factor ``name`` and has this level."""
        return self.name == name and level in self.levels


@dataclass(frozen=True)
class Suspect:
    """A level or a pair of levels. ``inside`` and ``outside`` are rates, or a number's medians."""

    where: tuple[tuple[str, str], ...]  # column and value
    units: int
    lots: int
    inside: float
    outside: float
    p_value: float  # adjusted for every suspect that was tried
    same_units_as: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " and ".join(f"{column} = {value}" for column, value in self.where)


@dataclass(frozen=True)
class DrillDown:
    causes: tuple[Suspect, ...]
    cleared: tuple[Suspect, ...]  # stood out, but not once the causes' units were set aside
    unproven: tuple[Suspect, ...]  # the next in line, all within chance
    tried: int
    paired: int  # how many factors were also tried in pairs
    lot_factors: tuple[Factor, ...] = ()  # of lots and their properties, which are judged apart


def parts_of_suspect(suspect: Suspect, factors: Sequence[Factor]) -> list[tuple[Factor, int]]:
    """The factor and the level's code for each of a suspect's terms."""
    return [
        next((one, one.levels.index(level)) for one in factors if one.holds(name, level))
        for name, level in suspect.where
    ]


def units_of(suspect: Suspect, factors: Sequence[Factor]) -> Mask:
    return np.logical_and.reduce([f.codes == k for f, k in parts_of_suspect(suspect, factors)])


@dataclass(frozen=True)
class _Candidate:
    terms: Terms
    log_p: float
    merit: float

    @property
    def significant(self) -> bool:
        return self.log_p < math.log(FALSE_ALARM_RATE)


def drill_down(
    outcome: Floats, factors: Sequence[Factor], lots: Codes, *, binary: bool
) -> DrillDown:
    """Search for causes of bad units (outcome 1), or of high or low values of a number."""
    search = _Search(outcome, factors, lots, binary)
    everyone = np.ones(len(outcome), dtype=bool)
    first, tried, paired = search.leads(everyone)
    leads, left = first, everyone
    causes: dict[Terms, Suspect] = {}
    while len(causes) < _MOST_CAUSES and (proven := [one for one in leads if one.significant]):
        best = max(proven, key=lambda lead: lead.merit)
        twins = tuple(search.twins(best.terms, left))
        causes[best.terms] = replace(search.suspect(best, left), same_units_as=twins)
        left = left & ~search.members(best.terms)
        leads = search.leads(left)[0]

    standing = {*causes, *(lead.terms for lead in leads if lead.significant)}
    singles = [lead for lead in first if len(lead.terms) == 1 and lead.terms not in standing]
    # The other levels of an accused factor differ only by not being the accused one.
    accused = {terms[0][0] for terms in causes if len(terms) == 1}
    singles = [lead for lead in singles if lead.terms[0][0] not in accused]
    twins = tuple(twin for cause in causes.values() for twin in cause.same_units_as)
    cleared = [search.suspect(one, everyone) for one in singles[:_MOST_SHOWN] if one.significant]
    next_in_line = [lead for lead in leads if len(lead.terms) == 1 and not lead.significant]
    return DrillDown(
        causes=tuple(causes.values()),
        cleared=tuple(one for one in cleared if one.name not in twins),
        unproven=tuple(search.suspect(lead, left) for lead in next_in_line[:3]),
        tried=tried,
        paired=paired,
    )


@dataclass(frozen=True)
class _Search:
    outcome: Floats
    factors: Sequence[Factor]
    lots: Codes
    binary: bool

    def leads(self, rows: Mask) -> tuple[list[_Candidate], int, int]:
        """The strongest suspects among these rows, and the counts of suspects and paired factors.

        Single levels and pairs each get half of the false alarm rate, shared by Bonferroni's rule.
        """
        outcome = self.outcome[rows]
        if len(outcome) < 2 * _FEWEST_UNITS or not np.ptp(outcome):
            return [], 0, 0
        levels = np.unique(outcome)
        if len(levels) > 5:  # clipped, so that an outlier neither creates nor hides a cause
            cut = len(levels) // 40 + 1
            outcome = np.clip(outcome, levels[cut], levels[-1 - cut])
        test = LotTest(outcome, self.lots[rows])
        singles = [self._test_levels(test, rows, (i,)) for i in range(len(self.factors))]

        most = min(_MOST_PAIRED, int(math.sqrt(2 * _PAIR_BUDGET / len(outcome))))
        strength = [min((lead.log_p for lead in leads), default=0.0) for leads, _ in singles]
        chosen = sorted(np.argsort(strength, kind="stable")[:most].tolist())
        pairs = [self._test_levels(test, rows, pair) for pair in combinations(chosen, 2)]
        counts = [sum(count for _, count in family) for family in (singles, pairs)]
        # The factors to pair were picked by their evidence, so the pairs left out count too.
        all_pairs = counts[1] * math.comb(len(singles), 2) / max(len(pairs), 1)
        leads = [
            _Candidate(lead.terms, lead.log_p + penalty, lead.merit - penalty)
            for family, tests in ((singles, counts[0]), (pairs, max(all_pairs, 10 * counts[0])))
            for penalty in [math.log(max(2 * tests * len(self._sides), 1))]
            for found, _ in family
            for lead in found
        ]
        return sorted(leads, key=lambda lead: lead.log_p), sum(counts), len(chosen)

    @property
    def _sides(self) -> tuple[int, ...]:
        return (1,) if self.binary else (-1, 1)

    def _test_levels(
        self, test: LotTest, rows: Mask, which: tuple[int, ...]
    ) -> tuple[list[_Candidate], int]:
        """The best candidates among the levels of a factor or pair, and how many were testable."""
        shape = [len(self.factors[i].levels) for i in which]
        codes = [self.factors[i].codes[rows] for i in which]
        joint = np.ravel_multi_index(tuple(codes), shape, mode="clip").astype(np.int64)
        joint[np.minimum.reduce(codes) < 0] = -1
        evidence = test.weigh(joint, math.prod(shape))
        # For a number, "most units are high" is better said as "the others are low".
        most = len(joint) - _FEWEST_UNITS if self.binary else 0.6 * len(joint)
        sized = (evidence.units >= _FEWEST_UNITS) & (evidence.units <= most)
        testable = np.flatnonzero(sized & (evidence.lots >= FEWEST_LOTS))
        leads = []
        for side in self._sides:
            log_p, gain = evidence.log_p(side), evidence.gain(side)
            for code in testable[np.argsort(log_p[testable], kind="stable")[:_MOST_SHOWN]]:
                if side * evidence.z[code] > 0:
                    levels = map(int, np.unravel_index(code, shape))
                    terms = tuple(zip(which, levels, strict=True))
                    leads.append(_Candidate(terms, float(log_p[code]), float(gain[code])))
        return leads, len(testable)

    def members(self, terms: Terms) -> Mask:
        return np.logical_and.reduce([self.factors[i].codes == level for i, level in terms])

    def suspect(self, lead: _Candidate, rows: Mask) -> Suspect:
        members = self.members(lead.terms)
        typical = np.mean if self.binary else np.median
        return Suspect(
            where=tuple((self.factors[i].name, self.factors[i].levels[j]) for i, j in lead.terms),
            units=int((rows & members).sum()),
            lots=len(np.unique(self.lots[rows & members])),
            inside=float(typical(self.outcome[rows & members])),
            outside=float(typical(self.outcome[rows & ~members])),
            p_value=math.exp(min(lead.log_p, 0.0)),
        )

    def twins(self, terms: Terms, rows: Mask) -> Iterator[str]:
        """Levels of other factors that hold nearly the same units."""
        members = self.members(terms)[rows]
        for i, factor in enumerate(self.factors):
            codes = factor.codes[rows]
            level = int(np.bincount(codes[members] + 1).argmax()) - 1
            overlap = ((codes == level) & members).sum() / ((codes == level) | members).sum()
            if level >= 0 and (i, level) not in terms and overlap >= _SAME_UNITS:
                yield f"{factor.name} = {factor.levels[level]}"
