"""EM's steps against hmmlearn, closed forms and exhaustive search."""

from graphlib import CycleError
from itertools import combinations, product

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.hmm import graphs
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.packing import pack
from modewatch.models.hmm.sampling import random_hmm, sample
from modewatch.offline_training.modes import em
from modewatch.offline_training.modes.batches import Batches
from modewatch.offline_training.modes.drafts import Draft
from modewatch.offline_training.modes.networks import search
from modewatch.offline_training.modes.networks.completion import complete
from modewatch.offline_training.modes.networks.scores import MOST_CELLS, FamilyScores
from modewatch.offline_training.modes.networks.units import Units
from modewatch.offline_training.modes.sequences import Sequences, whole


def prepared(hmm, values, offsets):
    units = Units.of(hmm.levels, values)
    slices = whole(Sequences(values, offsets, offsets[1:], hmm.levels))
    return Draft.of(hmm, units, outliers=False), Batches.of(values, slices, units, None, hold=True)


def iterated(hmm, values, offsets, iterations):
    draft, data = prepared(hmm, values, offsets)
    return em.refine(draft, data, -1, iterations).draft.finished(data.units)


def assert_same_chain(ours, theirs):
    np.testing.assert_allclose(ours.start, theirs.startprob_, atol=1e-9)
    np.testing.assert_allclose(ours.transition, theirs.transmat_, atol=1e-9)


def hmmlearn_options(hmm):
    prior = 1 + 0.1 / hmm.modes
    return {"startprob_prior": prior, "transmat_prior": prior, "init_params": "", "n_iter": 4, "tol": -np.inf}


def test_gaussian_iterations_match_hmmlearns():
    random = np.random.default_rng(0)
    hmm = random_hmm((0, 0), 3, random, degree=0)
    values, _, offsets = sample(random_hmm((0, 0), 3, random), 30, 400, random)

    def moments(model):
        rows = [
            [(node.intercept[0], node.deviation[0] ** 2) for node in each.nodes] for each in model.networks
        ]
        return np.moveaxis(rows, 2, 0)

    theirs = GaussianHMM(3, covars_prior=0, **hmmlearn_options(hmm))
    theirs.startprob_, theirs.transmat_ = hmm.start, hmm.transition
    theirs.means_, theirs.covars_ = moments(hmm)
    theirs.fit(values, np.diff(offsets))
    ours = iterated(hmm, values, offsets, 4)
    assert_same_chain(ours, theirs)
    np.testing.assert_allclose(moments(ours), [theirs.means_, theirs.covars_.diagonal(0, 1, 2)], rtol=1e-8)


def test_categorical_iterations_match_hmmlearns():
    random = np.random.default_rng(0)
    hmm = random_hmm((5,), 3, random)
    values, _, offsets = sample(random_hmm((5,), 3, random), 40, 25, random)
    theirs = CategoricalHMM(3, emissionprob_prior=1 + 1 / 5, **hmmlearn_options(hmm))
    theirs.startprob_, theirs.transmat_ = hmm.start, hmm.transition
    theirs.emissionprob_ = np.array([each.nodes[0].probabilities[0] for each in hmm.networks])
    theirs.fit(values.astype(int), np.diff(offsets))
    ours = iterated(hmm, values, offsets, 4)
    assert_same_chain(ours, theirs)
    tables = [each.nodes[0].probabilities[0] for each in ours.networks]
    np.testing.assert_allclose(tables, theirs.emissionprob_, atol=1e-9)


def test_one_modes_regressions_are_least_squares_for_each_category():
    random = np.random.default_rng(2)
    mixed = (random_hmm((2, 0, 0, 0), 1, random) for _ in range(100))
    hmm = next(each for each in mixed if {(0, 1, 2), ()} <= set(each.networks[0].structure[1:]))
    values, _, offsets = sample(hmm, 1, 3000, random)
    values[:, 1:] = values[:, 1:] * [1e-3, 1, 1e4] + [1e3, 0, -1e6]
    learned = iterated(hmm, values, offsets, 1).networks[0]
    assert {len(node.deviation) for node in learned.nodes[1:]} == {1, 2}
    for child, node in list(enumerate(learned.nodes))[1:]:
        for code, deviation in enumerate(node.deviation):
            rows = values[values[:, 0] == code] if 0 in node.parents else values
            inputs = rows[:, [parent for parent in node.parents if parent]]
            inputs, output = inputs - inputs.mean(axis=0), rows[:, child] - rows[:, child].mean()
            weights = np.linalg.lstsq(inputs, output)[0]
            np.testing.assert_allclose(node.weights[code], weights, rtol=1e-6)
            assert deviation == pytest.approx((output - inputs @ weights).std(), rel=1e-6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(levels=st.lists(st.sampled_from([0, 0, 2]), min_size=1, max_size=4), seed=st.integers(0, 1000))
def test_an_iteration_never_loses_likelihood_with_missing_values(levels, seed):
    random = np.random.default_rng(seed)
    hmm = random_hmm((*levels[:3], 0, 0), 2, random)
    values, _, offsets = sample(random_hmm(hmm.levels, 2, random), 10, 100, random)
    values[random.random(values.shape) < 0.3] = np.nan
    draft, data = prepared(hmm, values, offsets)
    scores = [float(em.refine(draft, data, -1, limit).totals.log_likelihood) for limit in range(5)]
    assert scores == sorted(scores)


@pytest.mark.parametrize("levels", [(0, 0, 0, 0), (2, 3, 0, 0, 0), (3, 3, 3, 12, 0, 0)])
def test_completed_rows_have_the_moments_of_the_rows_that_they_stand_for(levels):
    random = np.random.default_rng(4)
    hmm = random_hmm(levels, 1, random, degree=2)
    values = sample(hmm, 1, 30_000, random).values
    holed = np.where(random.random(values.shape) < 0.5, np.nan, values)
    rows, weights, _ = complete(pack(hmm), 0, holed, np.arange(len(holed)), np.ones(len(holed)))
    # A category is no reading in a row of doubt: it only says whose doubt that is.
    rows[:, np.flatnonzero(levels)] *= rows[:, -1:]
    full = np.column_stack([values, np.ones(len(values))])
    spread = np.sqrt((full**2).sum(axis=0))
    assert np.abs((rows.T * weights @ rows - full.T @ full) / np.outer(spread, spread)).max() < 0.02


def scores_of(hmm, rows, penalty):
    values = sample(hmm, 1, rows, np.random.default_rng(0)).values
    units = Units.of(hmm.levels, values)
    complete_rows = np.column_stack([units.standardise(values), np.ones(rows)])
    return FamilyScores(units, complete_rows, np.ones(rows), penalty, regimes_apart=False).neighbours


def total(neighbours, structure):
    return sum(neighbours(child, parents)[child] for child, parents in enumerate(structure))


def every_network(levels, sizes):
    def families(child):
        others = [v for v in range(len(levels)) if v != child and (levels[v] or not levels[child])]
        return [parents for size in sizes for parents in combinations(others, size)]

    for structure in product(*map(families, range(len(levels)))):
        try:
            graphs.parents_first(structure)
        except CycleError:
            continue
        yield structure


@pytest.mark.parametrize("levels", [(2, 2, 2, 2), (0, 0, 0, 0), (0, 3, 0, 2)])
def test_tabu_search_and_the_spanning_tree_match_exhaustive_search(levels):
    hmm = random_hmm(levels, 1, np.random.default_rng(1), degree=2)
    bic, plain = scores_of(hmm, 1000, np.log(1000) / 2), scores_of(hmm, 1000, 0)
    found = search.best_network(levels, bic, [((),) * 4])
    assert total(bic, found) == pytest.approx(
        max(total(bic, each) for each in every_network(levels, range(4)))
    )
    tree = search.spanning_tree(levels, plain)
    assert total(plain, tree) == pytest.approx(
        max(total(plain, each) for each in every_network(levels, (0, 1)))
    )


def test_a_networks_score_is_its_log_likelihood_less_the_penalty():
    hmm = random_hmm((2, 0, 3, 0, 0), 1, np.random.default_rng(3))
    values, _, offsets = sample(hmm, 1, 5000, np.random.default_rng(0))
    log_likelihood = Emissions(iterated(hmm, values, offsets, 1)).log_likelihoods(values).sum()
    log_likelihood += len(values) * np.log(Units.of(hmm.levels, values).scale).sum()
    score = total(scores_of(hmm, 5000, 2.0), hmm.networks[0].structure)
    assert score == pytest.approx(log_likelihood - 2.0 * hmm.emission_parameters, abs=0.5)


def test_the_search_keeps_missing_categories_cheap_even_when_every_arc_pays():
    hmm = random_hmm((3,) * 12 + (0,) * 4, 1, np.random.default_rng(0))
    found = search.best_network(hmm.levels, scores_of(hmm, 300, 0), [((),) * 16])
    assert MOST_CELLS / 3 < graphs.largest_table(hmm.levels, found) <= MOST_CELLS


def test_a_fit_stopped_by_its_limit_does_not_claim_to_have_converged():
    random = np.random.default_rng(0)
    values, _, offsets = sample(random_hmm((0, 0, 0), 3, random), 10, 100, random)
    draft, data = prepared(random_hmm((0, 0, 0), 3, random), values, offsets)
    effort = em.Effort(tolerance=1e-5, iterations=2, searches=2, regimes_apart=False, from_empty=True)
    assert not em.fit(draft, data, "asymmetric", effort).converged
    settled = em.fit(draft, data, "asymmetric", effort._replace(iterations=100, searches=20))
    assert settled.converged
    assert em.refine(settled.draft, data, 0, 1).totals.log_likelihood < settled.totals.log_likelihood + 0.02
