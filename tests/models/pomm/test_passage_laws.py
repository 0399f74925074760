from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from scipy import stats
from scipy.spatial.distance import jensenshannon

from modewatch.models.errors import InputError
from modewatch.models.pomm.model import Pomm
from modewatch.models.pomm.passages import LetterPassages, jensen_shannon, observe_passages
from modewatch.models.pomm.table import PassageTable


def random_pomm(seed, letters=(0, 0, 1, 2, 2)):
    rows = np.random.default_rng(seed).dirichlet(np.ones(len(letters)), len(letters) + 1)
    return Pomm(letters=letters, start=rows[0], transition=rows[1:])


def test_passages_start_at_every_source_and_are_censored_where_the_sequence_stops():
    passages = observe_passages([np.array([0, 2, 0, 1, 0, 2, 2]), np.array([1, 0])], 0, 1)
    assert passages.steps.tolist() == [3, 1, 2]
    assert passages.ended.tolist() == [True, True, False]


def test_a_passage_from_a_letter_to_itself_is_its_return_time():
    assert observe_passages([np.array([0, 0, 1, 1, 0])], 0, 0).steps.tolist() == [1, 3]


def test_the_observed_law_under_censoring_matches_scipys_kaplan_meier():
    random = np.random.default_rng(0)
    steps, ended = random.integers(1, 15, 200), random.random(200) < 0.6
    survival = stats.ecdf(stats.CensoredData(steps[ended], right=steps[~ended])).sf.evaluate(np.arange(1, 11))
    np.testing.assert_allclose(1 - LetterPassages(steps, ended).law(10).cumsum()[:-1], survival)


def test_the_divergence_matches_scipys():
    first, second = np.array([0.5, 0.5, 0]), np.array([0.1, 0.2, 0.7])
    assert jensen_shannon(first, second) == pytest.approx(jensenshannon(first, second, base=2) ** 2)


@pytest.mark.parametrize(("source", "target"), [(0, 1), (2, 0), (0, 0)])
def test_a_models_law_is_what_its_own_samples_show(source, target):
    pomm = random_pomm(1)
    observed = observe_passages(pomm.sample(40, 2000, seed=2), source, target).law(12)
    np.testing.assert_allclose(pomm.passage_law(source, target, 12), observed, atol=0.01)


def test_a_target_that_never_comes_leaves_all_the_mass_beyond_the_table():
    assert random_pomm(0).passage_law(0, 7, 4) == pytest.approx([0, 0, 0, 0, 1])


def test_a_passage_from_a_letter_never_emitted_is_refused():
    with pytest.raises(InputError, match="never emits letter 7"):
        random_pomm(0).passage_law(7, 0, 4)


def test_coarse_bins_hold_exactly_the_mass_of_their_steps():
    moves = random_pomm(3).transition
    taboo, hit, entry = 0.9 * moves, np.full(5, 0.1), moves[0]
    fine, coarse = (
        PassageTable(taboo, hit, 40).law(entry),
        PassageTable(taboo, hit, 5, doublings=3).law(entry),
    )
    np.testing.assert_allclose(coarse, [*fine[:-1].reshape(5, 8).sum(axis=1), fine[-1]])


def test_a_very_long_passage_keeps_its_exact_logarithm():
    table = PassageTable(np.array([[0.5]]), np.array([0.5]), 5000)
    assert np.log(table.rows[4999, 0]) + table.log_scales[4999] == pytest.approx(5000 * np.log(0.5))


def test_the_pomm_of_an_hmm_gives_every_sequence_the_same_probability():
    hmm = CategoricalHMM(2, n_features=3)
    hmm.startprob_, hmm.transmat_ = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.4, 0.6]])
    hmm.emissionprob_ = np.array([[0.2, 0.8, 0.0], [0.5, 0.1, 0.4]])
    pomm = Pomm.from_hmm(hmm.startprob_, hmm.transmat_, hmm.emissionprob_)
    assert len(pomm.letters) == 5
    for sequence in product(range(3), repeat=4):
        forward = pomm.start
        for letter in sequence:
            forward = forward * np.equal(pomm.letters, letter) @ pomm.transition
        assert forward.sum() == pytest.approx(np.exp(hmm.score(np.array(sequence)[:, None])))
