"""The saved models of ``diagnose``. Scoring them needs no extra."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from runout import bayes
from runout.bayes import MISSING, ColumnBinning, DiagnosticModel, PomdpPolicy, infer
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import whole_times_as_int
from runout.data.formatting import counted
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.needs import InputColumn, InputTable, input_columns
from runout.pipeline.spec import Inputs
from runout.pipeline.status import StatusRule
from runout.questions.diagnose._wear_model import MaintenanceModel
from runout.read import Table, TableSchema, match_names, read_table
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes, blanked_cells, table_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.status import BLANK, Evidence
from runout.schema.units import reread_units

__all__ = ["MaintenanceModel", "NetworkModel", "PomdpModel"]
_CELLS_AT_ONCE = 4_000_000
_CONFLICTS_NAMED = 3
_TELLING = 1.1  # times likelier under the cause: a weaker finding is no reason


@saved("diagnose.network_model")
@dataclass(frozen=True)
class NetworkModel(FittedModel):
    diagnosis: DiagnosticModel
    binnings: tuple[ColumnBinning, ...]
    target: int | None = None  # never taken as evidence
    bad_states: tuple[int, ...] = ()  # of the target; without any, the leading state is shown
    keys: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # empty for a network that was given
    verdict: str | None = None

    status_rule = StatusRule(allows=(BLANK,))  # it is made for cases that are observed in part
    error_codes: Codes = field(default_factory=dict)

    @property
    def needs(self) -> list[InputTable]:
        form = self._form or TableSchema()
        states = {} if self.reading else {each.name: each.states for each in self.binnings}
        columns = input_columns(form, (), [*self.keys, *self._inputs])
        labelled = (replace(c, labels=tuple(states.get(c.name, c.labels))) for c in columns)
        return [InputTable("table", tuple(labelled))]

    def complete_example(self, example: dict[str, Any]) -> dict[str, Any]:
        """Of a given network, observe one effect: with every variable known, nothing is asked."""
        if self.reading:
            return example
        return {"table": [dict([row.popitem()]) for row in example["table"]]}

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        keys, codes, findings = self._read(inputs)
        size = _CELLS_AT_ONCE // self.diagnosis.network.offsets[-1]
        checks = bool(inputs.get("next_check"))
        table = pl.concat(self.table(codes[part], checks) for part in slices(len(codes), size))
        lacks = {
            "nothing is observed": (codes == MISSING).all(axis=1),
            "the observations are impossible": table["note"].eq_missing("impossible").to_numpy(),
        }
        inputs.evidence = replace(inputs.evidence or Evidence(InputSample({})), lacks=lacks)
        return prepend_keys(keys, table), [*findings, *self._cautions(codes, table["note"])]

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        keys, codes, _ = self._read(inputs)
        diagnosis, network = self._ranker, self.diagnosis.network
        beliefs = infer(network, network.allowed(codes)).values
        columns, is_named = self._leading(codes, beliefs)
        shown = self._shown(columns)
        moves = np.sum([bayes.evidence_contributions(network, codes, one) for one in shown], axis=0)
        parts = np.where(is_named[:, None], moves, np.nan)
        each = pl.DataFrame(parts, schema=network.names, orient="row")
        each = each if self.target is None else each.drop(network.names[self.target])
        base = diagnosis.prior[shown].sum(axis=0)
        totals = pl.DataFrame({"base": base, "output": base + parts.sum(axis=1)})
        return prepend_keys(keys, prepend_keys(each, totals).fill_nan(None))

    def table(self, codes: np.ndarray, with_checks: bool = False) -> pl.DataFrame:
        """A row per case: its leading cause, the probabilities, and the findings behind it."""
        network = self.diagnosis.network
        beliefs = infer(network, network.allowed(codes))
        leading, is_named = self._leading(codes, beliefs.values)
        labels = list(network.labels)
        if self.target is not None:
            labels[network.columns(self.target)] = network.states[self.target]
        shown = np.isin(network.owners, [*self.diagnosis.named, *self._ranker.named])
        probability = beliefs.values[np.arange(len(codes)), self._shown(leading)].sum(axis=0)
        columns = {
            "prediction": picked(labels, leading, is_named),
            "probability": np.where(is_named, probability, np.nan),
            **{
                f"probability_{labels[k]}": beliefs.values[:, k]
                for k in np.flatnonzero(shown | ~shown.any())
            },
            **self._reasons(codes, leading, is_named),
        }
        if with_checks:
            columns["next_check"] = self._checks(codes, beliefs.values)
        has_note = ~beliefs.exact | beliefs.impossible
        note = picked(["approximate", "impossible"], beliefs.impossible * 1, has_note)
        return pl.DataFrame(columns | {"note": note}, nan_to_null=True)

    @property
    def _ranker(self) -> DiagnosticModel:
        if self.target is None:
            return self.diagnosis
        return replace(self.diagnosis.with_target(self.target), causes=())

    @property
    def _inputs(self) -> list[str]:
        return [
            one.name for k, one in enumerate(self.binnings) if k != self.target and not one.terms
        ]

    @property
    def _form(self) -> TableSchema | None:
        forms = InputSchema.from_dict(self.reading).tables if self.reading else ()
        types = {name: kind for form in forms[::-1] for name, kind in form.types.items()}
        return TableSchema(types, forms[0].positions) if forms else None

    def _shown(self, leading: np.ndarray) -> np.ndarray:
        """States x cases: the columns of beliefs that add up to each case's ``probability``."""
        bad = [np.full_like(leading, self._ranker.faults[state]) for state in self.bad_states]
        return np.array(bad or [leading])

    def _leading(self, codes: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = self._ranker.suspicion(codes, beliefs)
        return scores.argmax(axis=1), np.isfinite(scores.max(axis=1)) & ~np.isnan(beliefs[:, 0])

    def _reasons(
        self, codes: np.ndarray, leading: np.ndarray, is_named: np.ndarray
    ) -> dict[str, pl.Series]:
        """The findings that the leading cause makes most likely, against how common they are."""
        network = self.diagnosis.network
        lift = np.where(is_named[:, None], self.diagnosis.lifts(codes, leading), 0).round(9)
        found, rows, reasons = network.offsets[:-1] + codes.clip(0), np.arange(len(codes)), {}
        for place in (1, 2, 3):
            best = lift.argmax(axis=1)
            is_reason = lift[rows, best] > _TELLING
            reasons[f"reason_{place}"] = picked(network.labels, found[rows, best], is_reason)
            lift[rows, best] = 0
        return reasons

    def _checks(self, codes: np.ndarray, beliefs: np.ndarray) -> pl.Series:
        _, first, same = np.unique(codes, axis=0, return_index=True, return_inverse=True)
        each = (self._ranker.checks_of(codes[row], beliefs[row]) for row in first)
        names = [checks[0].variable if checks else None for checks in each]
        return pl.Series(names, dtype=pl.String).gather(same.ravel())

    def _read(self, inputs: Inputs) -> tuple[pl.DataFrame, np.ndarray, list[Finding]]:
        frame, findings = self._frame(inputs)
        names = self.diagnosis.network.names
        found = match_names([*names, *self.keys], frame.columns)
        present = [name for name in self._inputs if name in found]
        if not present:
            raise InputError(
                f"None of the columns {listed(frame.columns)} is a variable of the network. Give a "
                f"row per case, under a header with some of {listed(self._inputs)}."
            )
        codes = np.full((len(frame), len(names)), MISSING, np.int16)
        cells = pl.DataFrame({name: frame[found[name]] for name in present})
        given = table_without_codes(cells, self.error_codes, findings)
        for variable, binning in enumerate(self.binnings):
            if binning.name in present or binning.terms:
                codes[:, variable], unknown = binning.codes(binning.column(given))
                if unknown:
                    message = (
                        f"'{binning.name}' has no state {listed(unknown)}, so those cells count as "
                        f"not observed. Its states are {listed(binning.states, 12)}."
                    )
                    findings.append(Finding("unknown_state", message, (binning.name,)))
        others = [name for name in frame.columns if name not in found.values()]
        if absent := [name for name in self._inputs if name not in found]:
            message = f"There is no column for {listed(absent)}, which count as not observed."
            message += f" Not in the network: {listed(others)}." * bool(others)
            findings.append(Finding("not_observed", message, tuple(absent)))
        elif self.reading:
            inputs.seen = InputSample.of_table(given)
            inputs.evidence = Evidence(inputs.seen, codes=blanked_cells(cells, given))
        keys = [found[name] for name in self.keys if name in found]
        kept = keys if self.keys or self.reading else others
        return key_table(frame[name] for name in kept), codes, findings

    def _frame(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        form, sources = self._form, inputs["table"]
        reading = InputSchema.from_dict(self.reading) if self.reading else None
        # Columns that go by position, or come from several tables, must all be there.
        if (
            reading
            and form
            and (form.positions or reading.links or (len(reading.tables) > 1 < len(sources)))
        ):
            units = reread_units(sources, (), reading, inputs.options)
            return pl.DataFrame([*units.keys, *units.facts]), list(units.findings)
        text = reading.roles.id if reading else [*self.keys, *self.diagnosis.network.names]
        times = [reading.roles.time] if reading and reading.roles.time else []
        tables = [
            read_table(
                one,
                inputs.options,
                text_columns=text,
                time_columns=times,
                learned=form,
                blank_rows=True,
            )
            for one in sources
        ]
        return _stacked(tables), [finding for table in tables for finding in table.findings]

    def _cautions(self, codes: np.ndarray, notes: pl.Series) -> list[Finding]:
        network, findings = self.diagnosis.network, []
        if len(rows := (notes == "impossible").arg_true()):
            clashes = "; ".join(
                f"row {row + 1}: {listed(bayes.conflicting_evidence(network, codes[row]))}"
                for row in rows.head(_CONFLICTS_NAMED)
            )
            message = f"Impossible evidence left {counted(len(rows), 'case')} blank ({clashes})."
            findings.append(Finding("impossible_evidence", message))
        if rough := int((notes == "approximate").sum()):
            message = (
                f"Approximated {counted(rough, 'case')}: the network is too large to be exact."
            )
            findings.append(Finding("approximate", message))
        named = self._ranker.named
        if named and (idle := int((codes[:, named] != MISSING).all(axis=1).sum())):
            message = f"In {counted(idle, 'case')} every cause is given, so none is left to rank."
            findings.append(Finding("nothing_to_diagnose", message))
        return findings + verdict_findings(self.verdict)


def key_table(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([whole_times_as_int(column) for column in columns])


def picked(labels: Sequence[str], places: np.ndarray, wanted: np.ndarray) -> pl.Series:
    """The label at each place, and null where it is not wanted."""
    return pl.Series([*labels, None], dtype=pl.String).gather(np.where(wanted, places, len(labels)))


def _stacked(tables: list[Table]) -> pl.DataFrame:
    if not tables:
        raise InputError("There is nothing to score. Give a table with a row per case.")
    if not (frame := pl.concat([table.frame for table in tables], how="diagonal_relaxed")).height:
        raise InputError(f"{tables[0].name} has a header but no rows. Export it again.")
    return frame


@saved("diagnose.pomdp_model")
@dataclass(frozen=True)
class PomdpModel(FittedModel):
    """The policy of a POMDP. A row to score holds a probability for each state."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    policy: PomdpPolicy
    in_costs: bool

    @property
    def sign(self) -> int:
        return -1 if self.in_costs else 1

    def value(self, beliefs: np.ndarray) -> np.ndarray:
        """As a cost where the POMDP was written in costs."""
        return self.sign * self.policy.value(beliefs)

    @property
    def needs(self) -> list[InputTable]:
        return [
            InputTable("table", tuple(InputColumn(state, "number", False) for state in self.states))
        ]

    def complete_example(self, example: dict[str, Any]) -> dict[str, Any]:
        return {"table": [{state: int(not k) for k, state in enumerate(self.states)}]}

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        tables = [read_table(source, inputs.options) for source in inputs["table"]]
        frame = _stacked(tables)
        found = match_names(self.states, frame.columns)
        cells = (
            pl.col(found[state]).cast(pl.Float64, strict=False) if state in found else pl.lit(0.0)
            for state in self.states
        )
        named = frame.with_columns(cell.alias(f"\0{k}") for k, cell in enumerate(cells))
        beliefs = named[:, frame.width :].fill_null(0).to_numpy()
        sums = beliefs.sum(axis=1)
        for row in np.flatnonzero((np.abs(sums - 1) > 0.011) | (beliefs < 0).any(axis=1)):
            raise InputError(
                f"{tables[0].name}, row {row + 1}: the probabilities add up to {sums[row]:g}. Give "
                f"a column for each state ({listed(self.states)}), with shares that add up to 1."
            )
        beliefs = beliefs / sums[:, None]
        scores = {
            "action": pl.Series(self.actions).gather(self.policy.action(beliefs)),
            "prediction": self.value(beliefs),
        }
        keys = key_table(column for column in frame if column.name not in found.values())
        return prepend_keys(keys, pl.DataFrame(scores)), [f for t in tables for f in t.findings]

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        raise InputError("A policy has no reasons that add up. Its report shows how it chooses.")
