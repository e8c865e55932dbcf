import numpy as np
import pytest
from sklearn import metrics as reference

from runout.validation import metrics
from runout.validation.resampling import Estimate, estimate, with_poisson_interval
from runout.validation.splits import folds_within_runs, forward_folds, nested_folds


@pytest.mark.parametrize("seed", range(4))
def test_weighted_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    bad, weights = rng.random(200) < 0.3, rng.integers(0, 4, 200) * 1.0
    risk = (rng.random(200) + 0.4 * bad).round(1)
    y, called = rng.integers(0, 4, (2, 200))
    expected = [
        (
            metrics.ranking,
            (bad, risk),
            {
                "auc": reference.roc_auc_score,
                "average_precision": reference.average_precision_score,
            },
        ),
        (
            metrics.alarms,
            (bad, risk > 0.7),
            {
                "f1": reference.f1_score,
                "precision": reference.precision_score,
                "balanced_accuracy": reference.balanced_accuracy_score,
            },
        ),
        (
            lambda *pair: metrics.labels(*pair, 4),
            (y, called),
            {
                "kappa": reference.cohen_kappa_score,
                "macro_f1": lambda *a, **k: reference.f1_score(*a, average="macro", **k),
            },
        ),
        (
            metrics.numbers,
            (risk, risk + y),
            {"r2": reference.r2_score, "mae": reference.mean_absolute_error},
        ),
    ]
    for card, columns, oracles in expected:
        ours = card(*columns)(weights[None])
        for name, oracle in oracles.items():
            assert ours[name][0] == pytest.approx(oracle(*columns, sample_weight=weights)), name


def test_intervals_hold_their_level_when_rows_come_in_few_lots():
    rng, lots, covered = np.random.default_rng(0), np.repeat(np.arange(8), 6), 0
    for seed in range(200):
        values = rng.normal(size=8)[lots] + rng.normal(0, 0.3, 48)
        mean = estimate([metrics.means(mean=values)], lots, seed)["mean"]
        covered += mean.low <= 0 <= mean.high
    assert 180 <= covered <= 198


def every_split(plan):
    for fold in (*plan.folds, plan.final):
        yield fold.train, fold.test
        for train, held in fold.tuning:
            assert set(train) | set(held) <= set(fold.train)
            yield train, held


@pytest.mark.parametrize("group_count", [2, 3, 30, 200])
def test_crossed_folds_keep_groups_whole_and_judge_each_row_once(group_count):
    rows, groups = np.arange(200), np.arange(200) % group_count
    plan = nested_folds(rows, rows % 10 == 0, groups, 0)
    assert sorted(np.concatenate([fold.test for fold in plan.folds])) == rows.tolist()
    for train, held in every_split(plan):
        assert not set(train) & set(held)
        assert group_count == 2 or not set(groups[train]) & set(groups[held])
    if group_count == 200:
        assert [np.sum(fold.test % 10 == 0) for fold in plan.folds] == [4] * 5


@pytest.mark.parametrize("seed", range(6))
def test_forward_folds_train_only_on_what_was_known(seed):
    rng = np.random.default_rng(seed)
    time = rng.integers(0, 100, 400) * 1.0
    groups = [np.arange(400), (time + rng.integers(0, 3, 400)) // 4, rng.integers(0, 9, 400)][
        seed % 3
    ]
    delay = 5.0 * (seed >= 3)
    plan = forward_folds(np.arange(400), time, groups, delay)
    assert len(plan.folds) >= 3
    for train, held in every_split(plan):
        if len(held):
            assert time[train].max() < time[held].min()
            assert time[train].max() + delay <= time[held].min()
            assert not set(groups[train]) & set(groups[held])


def test_long_runs_are_held_out_in_stretches():
    labels = np.repeat([0, 1, 0], 30)
    splitter = folds_within_runs(labels, 3)
    assert sorted(splitter.test_rows) == list(range(90))
    assert splitter.folds[0].test.tolist() == [*range(10), *range(50, 60), *range(70, 80)]
    assert folds_within_runs(np.arange(90) // 10 % 2, 3) is None


def test_few_lots_that_agree_by_luck_give_no_narrower_interval_than_their_rows():
    values, lots = np.tile([0.0, 1.0], 40), np.repeat(np.arange(4), 20)
    mean = estimate([metrics.means(mean=values)], lots, 0)["mean"]
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * 0.5 / 80**0.5, rel=0.15)


def test_no_false_alarm_on_record_does_not_promise_none():
    rate = with_poisson_interval(Estimate(0, 0, 0), 0, 100)
    assert rate.high == pytest.approx(3.689 / 100, rel=1e-3)  # Garwood's limit
    rate = with_poisson_interval(Estimate(1, 1, 1), 10, 10)
    assert (rate.low, rate.high) == pytest.approx((0.4795, 1.839), rel=1e-3)
