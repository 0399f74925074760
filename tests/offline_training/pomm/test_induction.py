from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.pomm import divergence, two_humped
from modewatch.models.errors import InputError
from modewatch.models.pomm.passages import LetterPassages, observe_passages
from modewatch.offline_training.pomm.growth import add_state
from modewatch.offline_training.pomm.induction import markov_chain, pomm_struct
from modewatch.offline_training.pomm.pairs import PassageEvidence, select_pairs
from modewatch.offline_training.pomm.phit import PhitLimits, PommDraft, normalised, pomm_phit


def random_draft(letters, random):
    letters = np.array(letters)
    blocks = np.arange(letters.max() + 1)[:, None] == letters
    moves = random.dirichlet(np.ones(len(letters)), (len(letters), 1))
    return PommDraft(letters, moves, normalised(blocks * random.uniform(0.1, 1, blocks.shape)))


def all_passages(sequences):
    return {pair: observe_passages(sequences, *pair) for pair in product(range(3), repeat=2)}


def test_the_expected_counts_are_those_of_every_path_enumerated():
    draft = random_draft([0, 0, 1, 1, 2], np.random.default_rng(0))
    passages = LetterPassages(np.array([1, 3, 4, 2, 4]), np.array([True, True, True, False, False]))
    log_likelihood, moves, entries = 0, np.zeros((5, 5)), np.zeros(5)
    for steps, ended in zip(*passages, strict=True):
        paths = np.array(list(product(range(5), repeat=steps + 1)))
        hits = draft.letters[paths[:, 1:]] == 1
        paths = paths[~hits[:, :-1].any(axis=1) & (hits[:, -1] == ended)]
        chances = draft.entries[0, paths[:, 0]] * draft.moves[paths[:, :-1], 0, paths[:, 1:]].prod(axis=1)
        log_likelihood += np.log(chances.sum())
        np.add.at(moves, (paths[:, :-1], paths[:, 1:]), (chances / chances.sum())[:, None])
        np.add.at(entries, paths[:, 0], chances / chances.sum())
    expected = PassageEvidence({(0, 1): passages}, {(0, 1): 1.0}).expect(draft)
    assert expected.log_likelihood == pytest.approx(log_likelihood)
    np.testing.assert_allclose(expected.moves[:, 0], moves, atol=1e-12)
    np.testing.assert_allclose(expected.entries[0], entries, atol=1e-12)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10_000), st.integers(12, 60), st.booleans())
def test_pomm_phit_never_lowers_its_likelihood_between_trims(seed, length, only_local):
    sequences = two_humped().sample(20, length, seed)
    observed, random = all_passages(sequences), np.random.default_rng(seed)
    evidence = PassageEvidence(observed, select_pairs(markov_chain(sequences), observed, 5))
    draft, local = add_state(random_draft([0, 1, 1, 2, 2], random), 3, random, in_series=seed % 2 == 0)
    fit = pomm_phit(draft, evidence, PhitLimits(40, trim_loss=1e-3), local if only_local else None)
    for climb in fit.climbs:
        assert np.diff(climb).min() >= -1e-9
    assert fit.log_likelihood > fit.climbs[0][0]
    np.testing.assert_allclose(fit.draft.moves.sum(axis=(1, 2)), 1)


def test_local_estimation_leaves_the_other_moves_alone():
    random = np.random.default_rng(0)
    observed = all_passages(two_humped().sample(20, 50))
    draft, local = add_state(random_draft([0, 1, 2], random), 2, random, in_series=True)
    fit = pomm_phit(
        draft, PassageEvidence(observed, dict.fromkeys(observed, 1.0)), PhitLimits(20, trims=0), local
    )
    np.testing.assert_array_equal(fit.draft.moves[~local], draft.moves[~local])
    assert np.abs(fit.draft.moves - draft.moves).max() > 0.05


def test_trimming_removes_the_moves_that_the_true_model_lacks():
    observed = all_passages(two_humped().sample(100, 100))
    evidence = PassageEvidence(observed, dict.fromkeys(observed, 1.0))
    fit = pomm_phit(random_draft([0, 1, 2], np.random.default_rng(0)), evidence, PhitLimits(trims=10))
    assert (fit.draft.moves[:, 0] > 0).tolist() == [
        [False, False, True],
        [True, True, False],
        [False, True, True],
    ]


def test_censored_passages_keep_the_rate_from_being_overestimated():
    times = np.random.default_rng(0).geometric(0.05, 5000)
    evidence = PassageEvidence({(0, 1): LetterPassages(np.minimum(times, 10), times <= 10)}, {(0, 1): 1.0})
    fit = pomm_phit(random_draft([0, 1], np.random.default_rng(0)), evidence, PhitLimits(trims=0))
    assert fit.draft.moves[0, 0, 1] == pytest.approx(0.05, rel=0.06)


def test_a_pair_that_the_chain_already_fits_is_not_selected():
    sequences = two_humped().sample(200, 100)
    weights = select_pairs(markov_chain(sequences), all_passages(sequences), 4)
    assert (0, 1) in weights
    assert (1, 0) not in weights
    assert (len(weights), sum(weights.values())) == (4, pytest.approx(1))


@pytest.mark.parametrize("seed", [10, 11])
def test_pomm_struct_is_five_times_closer_to_two_humped_laws_than_a_chain(seed):
    truth = two_humped()
    sequences = truth.sample(300, 100, seed)
    learned = pomm_struct(sequences, seed=seed).models[-1]
    assert divergence(learned, truth) < divergence(markov_chain(sequences), truth) / 5
    law = learned.passage_law(0, 1, 30)
    assert law[2] > law[5] < law[8]


def test_a_chain_of_order_two_remembers_the_letter_before():
    chain = markov_chain([np.tile([0, 2, 1, 2], 20)], order=2)
    assert chain.passage_law(0, 1, 3) == pytest.approx([0, 1, 0, 0])


@pytest.mark.parametrize("sequences", [[], [[0]], [[0.5, 1.5]], [[-1, 0]], [["a", "b"]]])
def test_sequences_that_are_not_letters_or_too_short_are_refused(sequences):
    with pytest.raises(InputError):
        pomm_struct(sequences)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=12), min_size=1, max_size=3))
def test_any_tiny_sample_gives_valid_models(sequences):
    induced = pomm_struct(sequences, restarts=2, max_states=5)
    assert np.isfinite(induced.log_likelihoods).all()
    assert set(induced.models[-1].letters) == {letter for sequence in sequences for letter in sequence}
