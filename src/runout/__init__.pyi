# Generated from the specs by `make stub`. Do not edit.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal

import polars as pl

from runout.data.arguments import ArrayDataLike, DataLike, Location, SourceLike
from runout.signals import Bearing
from runout import (
    bayes as bayes, explain as explain, functional as functional, models as models,
    series as series, signals as signals, simulate as simulate, spatial as spatial, spc as spc,
    survival as survival
)
from runout.pipeline.model import FindingWarning as FindingWarning
from runout.data.errors import InputError as InputError
from runout.pipeline.model import Model as Model
from runout.pipeline.result import Result as Result
from runout.pipeline.model import load as load
from runout.pipeline.refit.run import refit as refit
from runout.pipeline.driver import run as run
from runout.pipeline.scoring import score as score

__version__: str

def anomaly(
    normal: DataLike = (), *more: SourceLike, time: str | None = None,
    id: str | Sequence[str] | None = (), settings: str | Sequence[str] | None = (),
    mode: str | None = None, group: str | None = None, corrective: str | None = None,
    target: str | None = None, positive: str | float | Sequence[str | float] | None = (),
    along: str | None = None, step: str | None = None, split: str | None = None,
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    traces: DataLike = (), check: DataLike = (), normal_first: str | int | None = None,
    unlabelled: bool = False, clean: bool = False, periods: DataLike = (), failures: DataLike = (),
    judgements: DataLike = (), stream: bool = False,
    layout: Literal['stacked', 'rows', 'columns'] | None = None,
    prepare: str | Sequence[str] | None = (), window: str | timedelta | None = None,
    signals: ArrayDataLike = (), sample_rate: str | float | None = None,
    channels: str | Sequence[str] | None = (), bearing: str | Sequence[float] | Bearing | None = (),
    speed: str | float | None = None, where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, images: ArrayDataLike = (), backbone: Location = 'facebook/dinov2-small',
    image_size: int = 224, false_alarm_rate: float | None = None, persistence: int = 2,
    hysteresis: float = 0.2, deadband: str | Sequence[str] | Mapping[str, float] | None = (),
    horizon: str | float | timedelta | None = None, cost_miss: float | None = None,
    cost_false_alarm: float | None = None, models: str | Sequence[str] | None = (),
    sheet: str | float | None = None, link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Is it behaving abnormally?"""

def compare(
    table: DataLike = (), *more: SourceLike, target: str | Sequence[str] | None = (),
    between: str | None = None, change_at: str | float | date | None = None,
    adjust: str | Sequence[str] | None = (), id: str | Sequence[str] | None = (),
    time: str | None = None, group: str | None = None, along: str | None = None,
    step: str | None = None, ignore: str | Sequence[str] | None = (),
    trust: str | Sequence[str] | None = (),
    positive: str | float | Sequence[str | float] | None = (),
    target_kind: Literal['classes', 'number'] | None = None, traces: DataLike = (),
    layout: Literal['stacked', 'rows', 'columns'] | None = None,
    where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, margin: float | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Did the change help, and do these tools, suppliers or lines match?"""

def curve_scores(
    traces: DataLike = (), *, id: str | Sequence[str] | None = (), along: str | None = None,
    step: str | None = None, group: str | None = None, ignore: str | Sequence[str] | None = (),
    trust: str | Sequence[str] | None = (), table: DataLike = (),
    layout: Literal['stacked', 'rows', 'columns'] | None = None,
    prepare: str | Sequence[str] | None = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, golden: str | float | Sequence[str | float] | None = (),
    method: Literal['direct', 'bspline', 'pspline', 'fourier', 'wavelet', 'sparse'] | None = None,
    components: int | None = None, knots: int | None = None, degree: int | None = None,
    penalty: float | None = None, criterion: Literal['bic', 'gcv'] | None = None,
    period: float | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None
) -> pl.DataFrame:
    """The FPCA scores that ``runout.curves`` would give, without a report."""

def curves(
    traces: DataLike = (), *more: SourceLike, id: str | Sequence[str] | None = (),
    along: str | None = None, step: str | None = None, group: str | None = None,
    ignore: str | Sequence[str] | None = (), colour: str | Sequence[str] | None = (),
    trust: str | Sequence[str] | None = (), factors: str | Sequence[str] | None = (),
    table: DataLike = (), layout: Literal['stacked', 'rows', 'columns'] | None = None,
    prepare: str | Sequence[str] | None = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, golden: str | float | Sequence[str | float] | None = (),
    target_curve: DataLike = (), band: DataLike = (),
    method: Literal['direct', 'bspline', 'pspline', 'fourier', 'wavelet', 'sparse'] | None = None,
    components: int | None = None, joint: bool = False, knots: int | None = None,
    degree: int | None = None, penalty: float | None = None,
    criterion: Literal['bic', 'gcv'] | None = None, period: float | None = None,
    clusters: int | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """How do the curves differ, and what shapes them?"""

def describe(
    file: DataLike = (), *more: SourceLike, target: str | None = None,
    id: str | Sequence[str] | None = (), time: str | None = None, group: str | None = None,
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    limits: Location | Sequence[Location] | Mapping[str, Sequence[float | None]] | None = (),
    positive: str | float | Sequence[str | float] | None = (),
    target_kind: Literal['classes', 'number'] | None = None, limits_file: DataLike = (),
    where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """What happened, where, and is this data fit for modelling?"""

def diagnose(
    table: DataLike = (), *more: SourceLike, target: str | None = None,
    positive: str | float | Sequence[str | float] | None = (), id: str | Sequence[str] | None = (),
    time: str | None = None, group: str | None = None, split: str | None = None,
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    failed: str | None = None, censored: str | None = None, corrective: str | None = None,
    all_failed: bool = False, settings: str | Sequence[str] | None = (), failures: DataLike = (),
    maintenance: DataLike = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, evidence: str | Sequence[str] | Mapping[str, Any] | None = (),
    do: str | Sequence[str] | Mapping[str, Any] | None = (),
    causes: str | Sequence[str | Sequence[str]] | None = (),
    check_costs: str | Sequence[str] | Mapping[str, float] | None = (),
    repair_costs: str | Sequence[str] | Mapping[str, float] | None = (),
    belief: str | Sequence[str] | Mapping[str, float] | None = (), cost_miss: float | None = None,
    cost_replace: float | None = None, cost_repair: float | None = None,
    cost_inspect: float | None = None, cost_run: float | None = None,
    repair_effect: float | None = None, inspect_accuracy: float | None = None,
    discount: float | None = None, require: str | Sequence[str | Sequence[str]] | None = (),
    forbid: str | Sequence[str | Sequence[str]] | None = (),
    order: str | Sequence[str | Sequence[str]] | None = (), bins: int | None = None,
    stages: int | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """What caused it, and what should be done?"""

def evaluate(
    file: DataLike = (), *more: SourceLike, truth: str | None = None,
    score: str | Sequence[str] | None = (), id: str | Sequence[str] | None = (),
    corrective: str | None = None, time: str | None = None, horizon: str | timedelta | None = None,
    group: str | None = None, trust: str | Sequence[str] | None = (),
    positive: str | float | Sequence[str | float] | None = (),
    target_kind: Literal['classes', 'number'] | None = None, model: Location | None = None,
    failures: DataLike = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, threshold: float | None = None, cost_miss: float | None = None,
    cost_false_alarm: float | None = None, cost_inspect: float | None = None,
    recall: float | None = None, false_alarm_rate: float | None = None,
    capacity: float | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Is this model, made elsewhere, any good?"""

def failure(
    readings: DataLike = (), *more: SourceLike, id: str | Sequence[str] | None = (),
    time: str | None = None, component: str | None = None, corrective: str | None = None,
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    known_after: str | float | timedelta | None = None, failures: DataLike = (),
    maintenance: DataLike = (), events: DataLike = (), attributes: DataLike = (),
    horizon: str | float | timedelta | Sequence[str | float | timedelta] = (),
    lead: str | float | timedelta | None = None, downtime: str | float | timedelta | None = None,
    test_from: str | float | date | None = None, new_machines: bool = False,
    where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, recall: float | None = None, false_alarms: float | None = None,
    cost_miss: float | None = None, cost_false_alarm: float | None = None,
    windows: str | float | timedelta | Sequence[str | float | timedelta] = (),
    models: str | Sequence[str] | None = (), sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Which machine fails soon, and from what?"""

def forecast(
    series: DataLike = (), *more: SourceLike, target: str | Sequence[str] | None = (),
    time: str | None = None, id: str | Sequence[str] | None = (),
    known: str | Sequence[str] | None = (), ignore: str | Sequence[str] | None = (),
    future: DataLike = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, horizon: str | float | timedelta | None = None,
    limit: str | float | Sequence[str | float] | None = (),
    side: Literal['above', 'below'] | None = None, every: str | float | timedelta | None = None,
    season: str | float | Sequence[str | float] | None = (), order: str | Sequence[int] | None = (),
    seasonal_order: str | Sequence[int] | None = (),
    transform: Literal['log', 'none'] | None = None, keep_outliers: bool = False,
    models: str | Sequence[str] | None = (), window: int | None = None,
    sheet: str | float | None = None, link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Where is it heading?"""

def life(
    readings: DataLike = (), *more: SourceLike, id: str | Sequence[str] | None = (),
    time: str | None = None, failed: str | None = None, censored: str | None = None,
    component: str | None = None, corrective: str | None = None, all_failed: bool = False,
    settings: str | Sequence[str] | None = (), indicator: str | None = None,
    fails_at: float | None = None, temperature: str | None = None, age: str | None = None,
    count: str | None = None, entry: str | None = None, covariates: str | Sequence[str] | None = (),
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    failures: DataLike = (), maintenance: DataLike = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, signals: ArrayDataLike = (), sample_rate: str | float | None = None,
    channels: str | Sequence[str] | None = (), bearing: str | Sequence[float] | Bearing | None = (),
    speed: str | float | None = None, cost_miss: float | None = None,
    cost_false_alarm: float | None = None, cost_wasted_life: float | None = None,
    horizon: str | float | timedelta | None = None, cap: str | float | timedelta | None = None,
    models: str | Sequence[str] | None = (), generate: Literal['auto', 'never'] = 'auto',
    law: str | Callable[..., Any] | None = None,
    prior: str | Sequence[str] | Mapping[str, float | Sequence[float]] | None = (),
    distribution: Literal['weibull', 'lognormal'] | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """How long has it left?"""

def optimize(
    table: DataLike = (), *more: SourceLike, target: str | Sequence[str] | None = (),
    factors: str | Sequence[str] | None = (), id: str | Sequence[str] | None = (),
    time: str | None = None, group: str | None = None, ignore: str | Sequence[str] | None = (),
    trust: str | Sequence[str] | None = (), candidates: DataLike = (),
    where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, goal: str | float | Sequence[str] | Mapping[str, Any] | None = (),
    bounds: str | float | Sequence[str] | Mapping[str, Any] | None = (), probability: float = 0.95,
    suggest: int | None = None, sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """What should I set, and what should I try next?"""

def quality(
    table: DataLike = (), *more: SourceLike, target: str | None = None,
    id: str | Sequence[str] | None = (), time: str | None = None,
    known_after: str | float | timedelta | None = None, along: str | None = None,
    step: str | None = None, group: str | None = None, split: str | None = None,
    ignore: str | Sequence[str] | None = (), trust: str | Sequence[str] | None = (),
    positive: str | float | Sequence[str | float] | None = (),
    target_kind: Literal['classes', 'number'] | None = None, traces: DataLike = (),
    layout: Literal['stacked', 'rows', 'columns'] | None = None, up_to: str | float | None = None,
    prepare: str | Sequence[str] | None = (), maps: ArrayDataLike = (), x: str | None = None,
    y: str | None = None, bin: str | None = None,
    pass_bin: str | float | Sequence[str | float] | None = (),
    value: str | Sequence[str] | None = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, images: ArrayDataLike = (), backbone: Location = 'facebook/dinov2-small',
    image_size: int = 224, signals: ArrayDataLike = (), sample_rate: str | float | None = None,
    channels: str | Sequence[str] | None = (), bearing: str | Sequence[float] | Bearing | None = (),
    speed: str | float | None = None, escape_rate: float | None = None,
    bad_below: float | None = None, bad_above: float | None = None, cost_miss: float | None = None,
    cost_false_alarm: float | None = None, cost_inspect: float | None = None,
    recall: float | None = None, false_alarm_rate: float | None = None,
    capacity: float | None = None, models: str | Sequence[str] | None = (),
    imbalance: Literal['weights', 'costs', 'undersample', 'oversample', 'smote', 'compare'] | None = None,
    criterion: Literal['gini', 'entropy'] = 'gini',
    kernel: Literal['rbf', 'linear', 'poly', 'sigmoid'] = 'rbf', sheet: str | float | None = None,
    link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Which units will be bad, or what will they yield?"""

def repairs(
    log: DataLike = (), *more: SourceLike, id: str | Sequence[str] | None = (),
    time: str | None = None, end: str | None = None, downtime: str | None = None,
    cost: str | None = None, component: str | None = None, mode: str | None = None,
    text: str | None = None, part: str | None = None, quantity: str | None = None,
    status: str | None = None, corrective: str | None = None,
    ignore: str | Sequence[str] | None = (), where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, horizon: str | float | timedelta | None = None,
    sheet: str | float | None = None, link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Which machines cost most, which are getting worse, and what repairs should I plan for?"""

def wafers(
    maps: ArrayDataLike = (), *more: SourceLike, target: str | None = None,
    id: str | Sequence[str] | None = (), group: str | None = None, time: str | None = None,
    split: str | None = None, ignore: str | Sequence[str] | None = (),
    trust: str | Sequence[str] | None = (),
    positive: str | float | Sequence[str | float] | None = (),
    target_kind: Literal['classes', 'number'] | None = None, where: str | Sequence[str] | None = (),
    derive: str | Sequence[str] | Mapping[str, str] | None = (),
    inputs: str | Sequence[str] | None = (),
    valid: str | Sequence[str] | Mapping[str, Sequence[float | None]] | None = (),
    by: str | None = None, x: str | None = None, y: str | None = None, bin: str | None = None,
    pass_bin: str | float | Sequence[str | float] | None = (),
    value: str | Sequence[str] | None = (), cost_miss: float | None = None,
    cost_false_alarm: float | None = None, cost_inspect: float | None = None,
    recall: float | None = None, false_alarm_rate: float | None = None,
    capacity: float | None = None, models: str | Sequence[str] | None = (),
    sheet: str | float | None = None, link: str | Sequence[str] | Mapping[str, str] | None = (),
    date_order: Literal['day-first', 'month-first'] | None = None,
    decimal: Literal['point', 'comma'] | None = None, timezone: str | None = None,
    time_format: str | None = None, encoding: str | None = None, seed: int = 0,
    threads: int | None = None, rows_at_once: int | None = None, cluster: str | None = None
) -> Result:
    """Which pattern is on this wafer?"""
