"""The result of either approach to readings."""

from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.life._evidence import Evidence, backtest_table, with_cautions
from runout.questions.life._page import build_page
from runout.schema.drift.reference import DriftReference
from runout.store.files import plain


def result_of(evidence: Evidence) -> Result:
    evidence = with_cautions(evidence)
    lives, backtest, terms = evidence.records.lives, evidence.backtest, evidence.model.terms
    tables = {"predictions": evidence.predictions}
    decision = {
        "cost_of_failure": terms.prices.failure,
        "cost_of_replacement": terms.prices.replacement,
        "costs_assumed": evidence.spec.cost_miss is None,
        "actions": dict(evidence.predictions["action"].value_counts().sort("action").iter_rows()),
    }
    summary = {
        "approach": evidence.spec.approach,
        "why": evidence.why_this_way,
        "roles": evidence.records.fleet.roles,
        "time_unit": evidence.unit,
        "units": len(evidence.records.fleet),
        "lives": len(lives),
        "failures": int(lives.failed.sum()),
        "censored": int((~lives.failed).sum()),
        "horizon": terms.horizon,
        **evidence.summary,
    }
    if signals := evidence.records.signals:
        tables["signals"] = signals.listed()
        summary |= {"bearing_faults": fault_counts(signals)} if signals.plan.bearing else {}
    if backtest:
        tables["backtest"] = backtest_table(evidence, backtest)
        decision |= {"fixed_interval": backtest.interval, "policies": backtest.decision()}
        summary |= {"verdict": backtest.judgement, "by_share_of_life": backtest.stages}
    usual = DriftReference.learn(evidence.model.sample(evidence.records))
    return Result(
        spec=evidence.spec,
        page=build_page(evidence),
        metrics=plain(backtest.metrics if backtest else {}),
        baselines=plain(backtest.baselines if backtest else {}),
        decision=plain(decision),
        drivers=plain(evidence.drivers),
        findings=evidence.findings,
        summary=plain(summary),
        tables=tables,
        model=Model(evidence.spec.question, evidence.model, usual),
    )
