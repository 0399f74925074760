import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import geom, nbinom

from modewatch.models.chain import Chain
from modewatch.models.forecast import table
from modewatch.models.forecast.age import AgeLaw, age_weights
from modewatch.models.forecast.bank import Bank
from modewatch.models.tracking.forecaster import Forecaster, ModeForecaster
from tests.building import EXITS, RESET, TRANSITION, events, followed, two_modes


def believing(model, belief):
    outlook = followed(model, events((0, 0.0, 0.0)))
    return outlook._replace(belief=np.array([belief], np.float64))


@pytest.mark.parametrize("hazard", [0.3, 0.01, 2e-5])
def test_a_constant_hazard_gives_the_geometric_law(hazard):
    model = two_modes(exits=[[hazard], [hazard]], end=40 / hazard)
    horizon = round(0.7 / hazard)
    forecast = Forecaster(model).forecast(believing(model, [0.5, 0.5]), horizons=[horizon])
    law = geom(hazard, loc=-1)
    assert forecast.mean[0] == pytest.approx(law.mean(), rel=1e-3)
    np.testing.assert_allclose(np.ravel(forecast[1:4]), law.ppf([0.05, 0.5, 0.95]), rtol=2e-3, atol=0.5)
    assert forecast.risk[0, 0] == pytest.approx(law.cdf(horizon), rel=1e-3)
    assert forecast.capped[0, 0] == pytest.approx(law.sf(np.arange(horizon)).sum(), rel=1e-3)


def test_the_mean_is_that_of_the_fundamental_matrix():
    model = two_modes()
    visits = np.linalg.inv(np.eye(2) - (1 - EXITS) * TRANSITION).sum(axis=1)
    mean = Forecaster(model).forecast(believing(model, [0.3, 0.7])).mean[0]
    assert mean == pytest.approx([0.3, 0.7] @ visits - 1, rel=1e-3)


@pytest.mark.parametrize("censors", [(), (1,)])
def test_passage_to_one_kind_through_the_others_agrees_with_simulation(censors):
    random = np.random.default_rng(0)
    start, *moves = random.dirichlet(np.ones(3), 10)
    exits = random.uniform(0.01, 0.15, (3, 2))
    resets = np.reshape(moves[3:], (2, 3, 3))
    chain = Chain(
        modes=(0, 1, 2), start=start, midlife=start, transition=moves[:3], exits=exits, resets=resets
    )
    grid = table.make_grid(40)
    state, running, survival = np.zeros(100_000, int), np.ones(100_000, bool), []
    for _ in range(int(grid[-1]) + 1):
        draw = random.random(len(state))
        running &= draw >= exits[state, 0]
        other = (draw < exits[state].sum(axis=1)) & (not censors)
        onward = np.where(other[:, None], resets[1][state], chain.transition[state])
        state = (random.random((len(state), 1)) > onward.cumsum(axis=1)[:, :2]).sum(axis=1)
        survival.append(running.mean())
    modelled = table.maintenance_table(chain, (0,), censors, grid)[0]
    np.testing.assert_allclose(modelled, np.array(survival)[grid.astype(int)], atol=0.005)


def test_passage_to_a_mode_is_geometric_from_the_other_and_zero_from_itself():
    model = two_modes()
    chance = (1 - EXITS[0, 0]) * TRANSITION[0, 1] + EXITS[0, 0] * RESET[0, 1]
    forecaster = ModeForecaster(model, 1)
    assert forecaster.forecast(believing(model, [1, 0])).mean[0] == pytest.approx(1 / chance, rel=1e-3)
    assert np.ravel(forecaster.forecast(believing(model, [0, 1]))[:4]).tolist() == [0, 0, 0, 0]


def test_maintenance_that_may_never_come_has_a_risk_but_no_mean():
    model = two_modes(transition=np.eye(2), exits=[[0.0], [0.2]])
    forecast = Forecaster(model).forecast(believing(model, [0.3, 0.7]), horizons=[1e9])
    assert np.isnan([forecast.mean, forecast.p95]).all()
    assert forecast.p50[0] == pytest.approx(geom(0.2, loc=-1).ppf(0.5 / 0.7), abs=0.5)
    assert forecast.risk[0, 0] == pytest.approx(0.7)


def test_figures_past_the_reach_of_the_data_are_withheld():
    model = two_modes(exits=[[0.01], [0.01]], reach=100.0)
    forecast = Forecaster(model).forecast(believing(model, [1, 0]))
    assert forecast.p50[0] == pytest.approx(68, abs=0.5)
    assert np.isnan([forecast.mean, forecast.p95]).all()


def test_the_banks_laws_are_negative_binomial():
    bank, grid = Bank(means=[0, 4.5, 300], stages=[1, 3, 90]), table.make_grid(600)
    expected = [nbinom.sf(grid + 1 - r, r, r / (m + 1)) for m, r in zip(bank.means, bank.stages, strict=True)]
    np.testing.assert_allclose(bank.table(grid), expected, atol=1e-12)


def test_a_life_of_fixed_length_counts_down_with_age_and_is_uniform_when_age_is_unknown():
    ages = np.arange(12.0)
    law, grid = AgeLaw(clock=(), ages=ages, hazards=np.where(ages < 10, 0.0, 50.0)), table.make_grid(15)
    curves = age_weights(ages, np.array([4.0, np.nan]), np.array([0.0, 6.0])) @ law.table(grid)
    np.testing.assert_allclose(curves[0], grid < 6, atol=1e-9)
    np.testing.assert_allclose(curves[1], np.clip(4 - grid, 0, None) / 5, atol=1e-9)


@given(ticks=st.floats(0, 700), seed=st.integers(0, 99))
def test_reading_off_the_grid_equals_summing_every_tick(ticks, seed):
    grid = table.make_grid(500)
    survival = np.sort(np.random.default_rng(seed).random(len(grid)))[::-1]
    every = np.interp(np.arange(702), grid, survival)
    assert table.at(grid, ticks) @ survival == pytest.approx(every[int(ticks + 1e-9)])
    assert table.up_to(grid, ticks) @ survival == pytest.approx(
        every @ np.clip(ticks - np.arange(702), 0, 1), abs=1e-6
    )


def test_the_headline_risk_lies_between_the_largest_kinds_and_their_sum(printers):
    outlook = followed(printers.model, printers.log.events.take(slice(4000)))
    forecaster = Forecaster(printers.model)
    headline, *kinds = (f.risk for f in forecaster.forecasts(outlook, [None, 0, 1], [900, 7200, 86400]))
    assert (np.max(kinds, axis=0) <= headline + 1e-9).all()
    assert (headline <= np.sum(kinds, axis=0) + 1e-9).all()
    np.testing.assert_array_equal(forecaster.forecast(outlook, 1, [900, 7200, 86400]).risk, kinds[1])
