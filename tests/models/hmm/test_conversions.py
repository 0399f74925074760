"""The symmetric models that simulate an HMM-A give every sequence the same likelihood."""

import numpy as np
import pytest

from modewatch.models.errors import InputError
from modewatch.models.hmm.conversions import as_independent, as_shared
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import forward
from modewatch.models.hmm.model import Hmm, Network, ProbabilityTable
from modewatch.models.hmm.sampling import random_hmm, sample

QUALITY, ROOM, INK, MEDIA = range(4)


def assert_same_law(hmm, other):
    random = np.random.default_rng(0)
    values, _, offsets = sample(hmm, 20, 15, random)
    values[random.random(values.shape) < 0.1] = np.nan
    first, second = (
        forward(each.start, each.transition, Emissions(each).log_likelihoods(values), offsets).log_likelihood
        for each in (hmm, other)
    )
    np.testing.assert_allclose(first, second, rtol=1e-11)


def test_the_printer_of_example_3_1_has_24_emission_parameters_and_its_standard_hmm_42():
    random = np.random.default_rng(0)

    def network(parents):
        families = [parents.get(child, ()) for child in range(4)]
        return Network(
            nodes=[
                ProbabilityTable(parents=p, probabilities=random.dirichlet([1, 1], 2 ** len(p)))
                for p in families
            ]
        )

    printer = Hmm(
        levels=(2, 2, 2, 2),
        start=random.dirichlet([1] * 3),
        transition=random.dirichlet([1] * 3, 3),
        networks=(
            network({QUALITY: (ROOM, INK, MEDIA)}),
            network({INK: (ROOM,)}),
            network({QUALITY: (INK,), INK: (ROOM, MEDIA)}),
        ),
    )
    standard = as_shared(printer)
    assert (printer.emission_parameters, standard.emission_parameters) == (24, 42)
    assert_same_law(printer, standard)


@pytest.mark.parametrize("seed", range(4))
def test_random_models_convert_both_ways(seed):
    hmm = random_hmm((2, 3, 2, 2), 3, np.random.default_rng(seed))
    shared, independent = as_shared(hmm), as_independent(hmm)
    assert len({network.structure for network in shared.networks}) == 1
    assert independent.modes == 3 * 24
    assert not any(network.arcs for network in independent.networks)
    assert_same_law(hmm, shared)
    assert_same_law(hmm, independent)


@pytest.mark.parametrize("convert", [as_shared, as_independent])
@pytest.mark.parametrize(("levels", "problem"), [((2, 0), "all categorical"), ((2,) * 18, "fewer sensors")])
def test_a_model_that_cannot_be_converted_is_refused(convert, levels, problem):
    with pytest.raises(InputError, match=problem):
        convert(random_hmm(levels, 4, np.random.default_rng(0)))
