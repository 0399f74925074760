import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_pinball_loss, roc_auc_score

from modewatch.models.forecast.table import make_grid
from modewatch.models.tracking.forecaster import Forecast
from modewatch.offline_training.evaluation.accuracy import calibration, interval_score, score_band
from modewatch.offline_training.evaluation.censoring import BrierIntegral, Censoring
from modewatch.offline_training.evaluation.resampling import Figure, Resampler, choose_clusters
from modewatch.offline_training.histories.passages import Passages


def seen(times):
    return Censoring(Passages(np.array(times, float), np.ones(len(times), bool)))


def cut_off(times, cuts):
    return Censoring(Passages(np.minimum(times, cuts) * 1.0, times <= cuts))


def integral(censoring, grid, curves, horizon):
    curves = np.ascontiguousarray(np.broadcast_to(curves, (len(censoring.event_weights), len(grid))))
    return BrierIntegral(censoring, grid, horizon).score(curves, slice(None))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=12), st.floats(0, 20))
def test_crps_equals_its_energy_form(masses, truth):
    mass, grid = np.array(masses) / sum(masses), np.arange(len(masses), dtype=float)
    energy = mass @ np.abs(grid - truth) - mass @ np.abs(grid[:, None] - grid) @ mass / 2
    assert integral(seen([truth]), grid, 1 - mass.cumsum(), 25.0)[0] == pytest.approx(energy, abs=1e-9)


def test_crps_on_a_coarse_grid_is_near_the_closed_form_for_a_normal_law():
    grid, truth = make_grid(50_000), np.array([3000, 9000, 10_000, 12_345, 30_000])
    z = (truth - 10_000) / 2000
    exact = 2000 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    scores = integral(seen(truth), grid, stats.norm.sf(grid, 10_000, 2000), grid[-1])
    np.testing.assert_allclose(scores, exact, rtol=0.01)


def test_weighting_recovers_the_uncensored_scores_exactly_when_every_time_meets_every_cut():
    times, cuts = (pairs.ravel() for pairs in np.meshgrid([0, 1, 3, 3, 4, 6, 9, 14], [0, 2, 3, 4, 7, 12]))
    grid, censoring = np.arange(16.0), cut_off(times, cuts)
    curve = np.exp(-(grid + 1) / 5)
    brute = np.mean([sum((curve[t] - (time > t)) ** 2 for t in range(10)) for time in times])
    assert integral(censoring, grid, curve, 10.0).mean() == pytest.approx(brute)
    for horizon in (0.5, 3, 4, 12):
        happened, weight = censoring.outcome(horizon)
        assert (weight.mean(), np.mean(weight * happened)) == pytest.approx((1, np.mean(times <= horizon)))
    assert censoring.longest == 12


def test_under_censoring_the_true_law_scores_best():
    random = np.random.default_rng(0)
    times = random.geometric(0.05, 20_000) - 1
    grid, censoring = np.arange(100.0), cut_off(times, random.integers(0, 60, len(times)))
    scores = [
        integral(censoring, grid, (1 - rate) ** (grid + 1), 40.0).mean() for rate in (0.04, 0.05, 0.0625)
    ]
    assert scores[0] > scores[1] < scores[2]
    assert 28 <= censoring.usual_horizon() <= 31


def test_the_interval_score_is_twenty_times_the_pinball_losses_of_its_ends():
    low, width, truth = np.random.default_rng(0).gamma(2, 1, (3, 500))
    pinball = mean_pinball_loss(truth, low, alpha=0.05) + mean_pinball_loss(truth, low + width, alpha=0.95)
    assert interval_score(low, low + width, truth).mean() == pytest.approx(20 * pinball)


def test_a_band_scores_its_own_rows_and_pairs_only_what_both_forecasters_state():
    def forecast(*middles):
        middle = np.array(middles, float)
        return Forecast(middle, middle - 2, middle, middle + 2, None, None)

    forecasts = forecast(1, 13, np.nan, 0, 0), forecast(4, 14, 20, 0, 0)
    truth, weights = np.array([0.0, 10, 10, 5, 11]), np.array([1.0, 1, 1, 0, 1])
    band = score_band(Resampler(np.zeros(5, int)), forecasts, truth, weights, 0, 10)
    assert (band.rows, band.stated, band.coverage.model.value) == (3, pytest.approx(2 / 3), 0.5)
    assert (band.mae.model.value, band.mae.age.value, band.mae.difference.value) == (2, 6, -2)
    assert band.rmse.model == Figure(pytest.approx(5**0.5), None, None)


def test_true_risks_are_calibrated_although_survivors_are_cut_off_more_often():
    random = np.random.default_rng(0)
    rate = random.uniform(0.001, 0.3, 40_000)
    censoring = cut_off(random.geometric(rate), random.integers(1, 15, len(rate)))
    bins = calibration(Resampler(np.arange(len(rate))), 1 - (1 - rate) ** 10, censoring.outcome(10))
    assert len(bins) >= 6
    assert [found.observed.value for found in bins] == pytest.approx(
        [found.forecast for found in bins], abs=0.03
    )


@pytest.mark.parametrize("decimals", [1, 9])
def test_auc_agrees_with_scikit_learn(decimals):
    random = np.random.default_rng(0)
    risk = random.random(3000).round(decimals)
    happened, known = random.random(3000) < risk / 3, random.random(3000) < 0.8
    figure = Figure.of(Resampler(np.arange(3000) // 30).auc(risk, happened, known))
    assert figure.value == pytest.approx(roc_auc_score(happened[known], risk[known]))
    assert figure.value - 0.05 < figure.low < figure.value < figure.high < figure.value + 0.05


def test_an_interval_is_as_wide_as_the_number_of_machines_warrants_whatever_their_rows():
    levels = np.random.default_rng(0).standard_normal(200)
    figure = Figure.of(Resampler(np.repeat(np.arange(200), 50)).mean(np.repeat(levels, 50)))
    assert figure.high - figure.low == pytest.approx(2 * 1.96 * stats.sem(levels), rel=0.1)


def test_a_figure_that_rests_on_two_machines_of_many_has_no_interval():
    machine = np.arange(100)
    assert Figure.of(Resampler(machine).mean(machine * 1.0, machine < 2)) == Figure(0.5, None, None)


def test_a_small_fleet_is_resampled_in_stretches_that_split_no_life():
    life = np.repeat(np.arange(300), 4)
    cluster, words = choose_clusters(life // 100, life)
    assert (len(set(cluster)), len(set(zip(life, cluster, strict=True)))) == (30, 300)
    assert "lives" in words
