"""Filtering, smoothing and decoding against every path of tiny models, and against hmmlearn."""

from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import forward, smooth, viterbi
from modewatch.models.hmm.sampling import random_hmm, sample


def every_path(start, transition, log_likelihoods):
    steps, states = log_likelihoods.shape
    paths = np.array(list(product(range(states), repeat=steps)))
    with np.errstate(divide="ignore"):
        moves = np.log(start[paths[:, 0]]) + np.log(transition[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    joint = moves + log_likelihoods[range(steps), paths].sum(axis=1)
    return paths, joint, np.exp(joint - logsumexp(joint))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    states=st.integers(1, 5),
    lengths=st.lists(st.integers(1, 5), min_size=1, max_size=3),
    seed=st.integers(0, 1000),
    scale=st.sampled_from([1, 20]),
    one_way=st.booleans(),
)
def test_inference_agrees_with_enumerating_every_path(states, lengths, seed, scale, one_way):
    random = np.random.default_rng(seed)
    start, transition = random.dirichlet(np.ones(states)), random.dirichlet(np.ones(states), states)
    if one_way:
        start, transition = np.eye(states)[0], np.triu(transition) / np.triu(transition).sum(1, keepdims=True)
    offsets = np.cumsum([0, *lengths])
    log_likelihoods = scale * random.normal(size=(offsets[-1], states))
    filtered, smoothed, decoded = (
        f(start, transition, log_likelihoods, offsets) for f in (forward, smooth, viterbi)
    )
    moves = np.zeros((states, states))
    for sequence, (first, length) in enumerate(zip(offsets, lengths, strict=False)):
        paths, joint, posterior = every_path(start, transition, log_likelihoods[first : first + length])
        assert filtered.log_likelihood[sequence] == pytest.approx(logsumexp(joint), abs=1e-10)
        assert smoothed.log_likelihood[sequence] == pytest.approx(logsumexp(joint), abs=1e-10)
        assert decoded.log_probability[sequence] == pytest.approx(joint.max(), abs=1e-10)
        assert decoded.path[first : first + length].tolist() == paths[joint.argmax()].tolist()
        for step in range(length):
            occupancy = np.bincount(paths[:, step], posterior, states)
            np.testing.assert_allclose(smoothed.occupancy[first + step], occupancy, atol=1e-11)
            heads, _, so_far = every_path(start, transition, log_likelihoods[first : first + step + 1])
            belief = np.bincount(heads[:, -1], so_far, states)
            np.testing.assert_allclose(filtered.belief[first + step], belief, atol=1e-11)
            if step:
                np.add.at(moves, (paths[:, step - 1], paths[:, step]), posterior)
    np.testing.assert_allclose(smoothed.transitions, moves, atol=1e-10)


@pytest.mark.parametrize("modes", [2, 7, 13])
def test_independent_gaussians_agree_with_hmmlearn(modes):
    random = np.random.default_rng(modes)
    hmm = random_hmm((0, 0, 0), modes, random, degree=0)
    values, _, offsets = sample(hmm, 3, 300, random)
    theirs = GaussianHMM(modes)
    theirs.startprob_, theirs.transmat_ = hmm.start, hmm.transition
    theirs.means_ = np.array([[node.intercept[0] for node in each.nodes] for each in hmm.networks])
    theirs.covars_ = np.array([[node.deviation[0] ** 2 for node in each.nodes] for each in hmm.networks])
    arguments = hmm.start, hmm.transition, Emissions(hmm).log_likelihoods(values), offsets
    log_likelihood, occupancy = theirs.score_samples(values, np.diff(offsets))
    assert forward(*arguments).log_likelihood.sum() == pytest.approx(log_likelihood, rel=1e-12)
    np.testing.assert_allclose(smooth(*arguments).occupancy, occupancy, atol=1e-10)
    np.testing.assert_array_equal(viterbi(*arguments).path, theirs.predict(values, np.diff(offsets)))


def test_a_million_steps_and_a_reading_1000_deviations_out_leave_a_finite_belief():
    random = np.random.default_rng(0)
    hmm = random_hmm((0, 0), 3, random)
    values, _, offsets = sample(hmm, 1, 1_000_000, random)
    values[[500_000, -1], 0] = 1000 * values[:, 0].std()
    arguments = hmm.start, hmm.transition, Emissions(hmm).log_likelihoods(values), offsets
    filtered = forward(*arguments)
    assert np.isfinite(filtered.log_likelihood).all()
    np.testing.assert_allclose(filtered.belief.sum(axis=1), 1, atol=1e-12)
    np.testing.assert_allclose(smooth(*arguments).occupancy.sum(axis=1), 1, atol=1e-9)


def test_a_reading_that_only_an_unreachable_state_explains_leaves_the_belief_where_it_was():
    arguments = np.array([1.0, 0.0]), np.eye(2), np.array([[0, 0], [-5e5, 0], [0, 0.0]]), [0, 3]
    assert forward(*arguments).belief.tolist() == [[1, 0]] * 3
    assert smooth(*arguments).occupancy.tolist() == [[1, 0]] * 3
    assert forward(*arguments).log_likelihood.tolist() == [-5e5]


def test_cutting_a_sequence_short_leaves_the_earlier_beliefs():
    random = np.random.default_rng(0)
    start, transition = random.dirichlet(np.ones(5)), random.dirichlet(np.ones(5), 5)
    log_likelihoods = 5 * random.normal(size=(200, 5))
    whole = forward(start, transition, log_likelihoods, [0, 200]).belief
    for cut in range(0, 200, 7):
        np.testing.assert_allclose(
            forward(start, transition, log_likelihoods[:cut], [0, cut]).belief, whole[:cut], rtol=1e-13
        )


@pytest.mark.parametrize("offsets", [[], [0, 5], [1, 4], [0, 3, 2, 4]])
def test_offsets_that_do_not_cover_the_steps_are_refused(offsets):
    with pytest.raises(ValueError, match="offsets"):
        smooth(np.ones(1), np.ones((1, 1)), np.zeros((4, 1)), offsets)
