import itertools

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import cauchy, multivariate_normal

from modewatch.models.errors import InputError
from modewatch.models.hmm.conversions import as_shared
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.lags import with_lags
from modewatch.models.hmm.model import Hmm, Lag, Network, Outliers, ProbabilityTable
from modewatch.models.hmm.sampling import sample
from tests.building import NAN, lagged_modes, regression, two_modes

LAG = Lag(variable=0, low=-20, high=20, leap=5)


def previous(*values, offsets=()):
    rows = with_lags([LAG], np.array(values, float)[:, None], np.array([0, *offsets, len(values)]))
    np.testing.assert_array_equal(rows[:, 0], values)
    return rows[:, 1]


@pytest.mark.parametrize(
    ("values", "offsets", "expected"),
    [
        ([1, 2, 3, 4], [2], [NAN, 1, NAN, 3]),
        ([1, NAN, 3, 4], [], [NAN, 1, NAN, 3]),
        ([1, 99, 99, 2, 3], [], [NAN, 1, NAN, NAN, NAN]),
        ([1, 1, 15, 2, 3], [], [NAN, 1, 1, NAN, 2]),
        ([-14, -14, -7, 0, 7, 14], [], [NAN, -14, -14, NAN, 0, 7]),
    ],
    ids=["new sequence", "missing", "out of range", "spike", "ramp"],
)
def test_a_lag_is_the_previous_value_unless_that_may_be_wild(values, offsets, expected):
    np.testing.assert_array_equal(previous(*values, offsets=offsets), expected)


def density(network, row):
    """Of the values that are not NaN, from the network's covariance matrix."""
    weights = np.zeros((len(row), len(row)))
    for child, node in enumerate(network.nodes):
        weights[child, list(node.parents)] = node.weights[0]
    inverse, seen = np.linalg.inv(np.eye(len(row)) - weights), ~np.isnan(row)
    mean = inverse @ [node.intercept[0] for node in network.nodes]
    covariance = inverse @ np.diag([node.deviation[0] ** 2 for node in network.nodes]) @ inverse.T
    return multivariate_normal.pdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)]) if seen.any() else 1


@pytest.mark.parametrize("rate", [0, 0.01])
def test_likelihoods_are_conditional_gaussians_whatever_is_missing(rate):
    outliers = Outliers(rate=[rate] * 2, centre=[0, 0], spread=[1, 1]) if rate else None
    hmm = lagged_modes().hmm.model_copy(update={"outliers": outliers})
    patterns = np.array(list(itertools.product([0, NAN], repeat=4)))
    rows = np.vstack([patterns + values for values in ([0.3, -1, 0.5, 0.2], [9, 0.4, -1.5, 1])])
    for row, found in zip(rows, Emissions(hmm).log_likelihoods(rows), strict=True):
        read = np.flatnonzero(~np.isnan(row[:2]))
        for network, own in zip(hmm.networks, found, strict=True):
            joint = (1 - rate * len(read)) * density(network, row)
            for wild in read:
                without = np.where(np.arange(4) == wild, NAN, row)
                joint += rate * cauchy.pdf(row[wild]) * density(network, without)
            given = density(network, np.array([NAN, NAN, *row[2:]]))
            assert own == pytest.approx(np.log(joint / given), abs=1e-7)


def switch(lag_node):
    follows = ProbabilityTable(parents=(1,), probabilities=[[0.9, 0.1], [0.3, 0.7]])
    lag = Lag(variable=0, low=0, high=1, leap=2)
    networks = [Network(nodes=(follows, lag_node))]
    return Hmm(levels=(2,), start=[1], transition=[[1]], networks=networks, lags=[lag])


def test_a_missing_or_new_previous_category_is_summed_out():
    hmm = switch(ProbabilityTable(parents=(), probabilities=[[0.75, 0.25]]))
    rows = with_lags(hmm.lags, np.array([[1.0], [1], [0], [1], [-1], [1], [NAN]]), np.array([0, 7]))
    found = np.exp(Emissions(hmm).log_likelihoods(rows)[:, 0])
    np.testing.assert_allclose(found, [0.25, 0.7, 0.3, 0.1, 1, 0.25, 1])
    assert (hmm.links(0), hmm.lag_arcs(0), hmm.emission_parameters) == ([], [(0, 0)], 3)
    with pytest.raises(InputError, match="lags"):
        as_shared(hmm)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"lags": [LAG]}, "one node per variable"),
        ({"lags": [LAG, LAG.model_copy(update={"variable": 2})]}, "not a variable's"),
        ({"networks": [Network(nodes=[regression(0, 1)] * 3 + [regression(0, 1, {0: 1})])] * 2}, "be lags"),
    ],
)
def test_lags_that_do_not_fit_are_refused(change, problem):
    with pytest.raises(ValidationError, match=problem):
        Hmm(**{**dict(lagged_modes().hmm), **change})


def test_only_a_model_with_lags_writes_them():
    assert "lags" not in two_modes().hmm.model_dump()
    hmm = lagged_modes().hmm
    assert Hmm.model_validate_json(hmm.model_dump_json()).lags == hmm.lags


def test_samples_follow_their_past_as_the_mode_says():
    values, modes, offsets = sample(lagged_modes().hmm, 400, 50, np.random.default_rng(0))
    for mode, weight in enumerate([0.95, 0.0]):
        rows = np.setdiff1d(np.flatnonzero(modes == mode), offsets)
        assert np.polyfit(values[rows - 1, 0], values[rows, 0], 1)[0] == pytest.approx(weight, abs=0.03)
