"""Samples follow the model's own law, and random networks the paper's."""

from collections import Counter

import numpy as np
from scipy import stats

from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.sampling import random_hmm, random_structure, sample


def test_sampled_modes_follow_the_chain():
    random = np.random.default_rng(0)
    hmm = random_hmm((2,), 3, random)
    modes = sample(hmm, 20_000, 5, random).modes.reshape(-1, 5)
    moves = np.zeros((3, 3))
    np.add.at(moves, (modes[:, :-1], modes[:, 1:]), 1)
    np.testing.assert_allclose(np.bincount(modes[:, 0]) / len(modes), hmm.start, atol=0.015)
    np.testing.assert_allclose(moves / moves.sum(axis=1, keepdims=True), hmm.transition, atol=0.015)


def test_sampled_rows_fall_in_each_mode_as_often_as_the_emissions_say():
    random = np.random.default_rng(1)
    hmm = random_hmm((3, 0, 2, 0), 2, random).model_copy(update={"start": np.array([0.5, 0.5])})
    values, modes, _ = sample(hmm, 40_000, 1, random)
    log_odds = np.diff(Emissions(hmm).log_likelihoods(values))[:, 0]
    for band in np.array_split(np.argsort(log_odds), 10):
        assert abs(modes[band].mean() - stats.logistic.cdf(log_odds[band]).mean()) < 0.025


def test_random_structures_are_uniform_over_the_25_graphs_of_three_variables():
    random = np.random.default_rng(0)
    counts = Counter(random_structure((2, 2, 2), 3, random) for _ in range(1500))
    assert len(counts) == 25
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_no_variable_of_a_random_model_has_more_than_three_arcs():
    for network in random_hmm((2,) * 12, 3, np.random.default_rng(0)).networks:
        assert np.bincount(np.ravel(network.arcs)).max() == 3
