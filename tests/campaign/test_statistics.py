import itertools

import numpy as np
import pytest
from scipy import stats

from simbench.bench.campaign import directions
from simbench.bench.campaign.paired import adjusted_p_values, mean_interval, rate_interval
from simbench.bench.campaign.statistics import episodes_needed, failure_rate_upper
from simbench.bench.metrics import METRICS


@pytest.mark.parametrize(("failures", "episodes"), [(0, 1), (0, 1000), (3, 50), (49, 50)])
def test_the_bound_is_the_rate_at_which_so_few_failures_have_a_chance_of_5_percent(
    failures, episodes
):
    bound = failure_rate_upper(failures, episodes)
    assert stats.binom.cdf(failures, episodes, bound) == pytest.approx(0.05)


def test_no_evidence_bounds_nothing():
    assert failure_rate_upper(0, 0) == failure_rate_upper(7, 7) == 1
    needed = episodes_needed(0.01)
    assert failure_rate_upper(0, needed) <= 0.01 < failure_rate_upper(0, needed - 1)


def test_p_values_match_every_flip_counted_by_hand():
    shifts = np.random.default_rng(0).normal([1.5, 0.5, -1], 1, (8, 3))
    score = lambda d: d.sum(0) / np.sqrt((d**2).sum(0))  # noqa: E731
    flips = itertools.product((1, -1), repeat=8)
    largest = np.array([score(shifts * np.c_[list(signs)]).max() for signs in flips])
    expected = [(largest >= observed - 1e-12).mean() for observed in score(shifts)[:2]]
    assert adjusted_p_values(shifts) == pytest.approx([*expected, 1])


@pytest.mark.parametrize(("worse", "better"), [(6, 0), (9, 2), (30, 15)])
def test_one_rate_alone_gets_mcnemars_exact_test(worse, better):
    shifts = np.c_[[1.0] * worse + [-1.0] * better + [0.0] * 100]
    exact = stats.binomtest(worse, worse + better, alternative="greater").pvalue
    assert adjusted_p_values(shifts)[0] == pytest.approx(exact, abs=0.006)


def test_false_alarms_over_thirty_awkward_metrics_stay_within_the_level():
    generator, trials, seeds = np.random.default_rng(1), 500, 20

    def campaign():
        values = np.exp(generator.normal(size=(seeds, 30)) + generator.normal(size=(seeds, 1)))
        values[:, :8] *= generator.random((seeds, 8)) < 0.2  # mostly 0, as a penetration is
        values[generator.random(values.shape) < 0.05] = np.nan
        return values

    shifts = np.array([campaign() - campaign() for _ in range(trials)])
    alarms = sum(adjusted_p_values(each).min() <= 0.025 for each in shifts)
    assert alarms <= stats.binom.ppf(0.99, trials, 0.025)
    # Unadjusted tests raise many times more, so this simulation can fail.
    t = np.nanmean(shifts, 1) / (np.nanstd(shifts, 1) + 1e-12) * np.sqrt(seeds - 1)
    assert (t > 2.1).any(axis=1).sum() > 3 * stats.binom.ppf(0.99, trials, 0.025)


def test_intervals():
    shifts = np.random.default_rng(2).normal(size=12)
    assert mean_interval(shifts) == pytest.approx(
        stats.ttest_1samp(shifts, 0).confidence_interval()
    )
    draws = np.random.default_rng(3).choice([1, -1, 0], (400, 40), p=[0.06, 0.01, 0.93])
    assert np.mean([low <= 0.05 <= high for low, high in map(rate_interval, draws)]) >= 0.95


def test_every_metric_has_a_direction_or_is_known_to_have_none():
    names = {name for metrics in METRICS.values() for name in metrics}
    undirected = {name for name in names if directions.worse_way(name) is None}
    assert undirected == (directions.MEASURED | directions.NEUTRAL) & names
    for name in ("rpe_clearance_um", "dice_rnfl", "delivered_fraction", "warning_lead_ms"):
        assert directions.worse_way(name) == directions.LOWER
    for name in ("depth_error_um", "time_to_target_s", "false_alarm_pct", "chamfer_um"):
        assert directions.worse_way(name) == directions.HIGHER
